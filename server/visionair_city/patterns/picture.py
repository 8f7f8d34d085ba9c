"""The patterns as rows of small plots."""

import io
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from visionair_city.results import Pattern, Profile
from visionair_city.stations.hourly_readings import HourlyReadings

_TITLES = {
    "station": "Stations (north is up)",
    "hour": "Hour of the day",
    "month": "Month",
    "wind": "Wind from",
    "speed": "Wind speed (m/s)",
    "pollutant": "Pollutant",
}
_BLUE = "#0072B2"


def patterns_png(patterns: list[Pattern], hourly: HourlyReadings, title: str) -> bytes:
    shown = [axis for axis in _TITLES if any(axis in pattern.profiles for pattern in patterns)]
    size = (max(2.3 * len(shown), 7), 0.6 + 2.3 * len(patterns))
    figure = Figure(size, dpi=110, layout="constrained")
    figure.suptitle(f"{title}\nThe dashed line is the pattern's own mean", parse_math=False)
    rows = figure.subfigures(len(patterns), squeeze=False)[:, 0]
    for number, (pattern, row) in enumerate(zip(patterns, rows, strict=True), 1):
        sentence = textwrap.fill(f"{number}. {pattern.sentence}", int(11 * size[0]))
        row.suptitle(sentence, x=0.01, ha="left", size=10, weight="bold", parse_math=False)
        for axis, axes in zip(shown, row.subplots(1, len(shown), squeeze=False)[0], strict=True):
            if axis not in pattern.profiles:
                axes.set_axis_off()
                continue
            axes.set_xlabel(_TITLES[axis], size=9)
            if axis == "station":
                _draw_stations(axes, pattern.profiles[axis], hourly)
            else:
                _draw_bars(axes, pattern.profiles[axis])
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()


def _draw_stations(axes: Axes, profile: Profile, hourly: HourlyReadings) -> None:
    km = hourly.xy_km
    areas = 3 + 130 * (np.array(profile.values) / max(profile.values)) ** 2
    axes.scatter(km[:, 0], km[:, 1], areas, _BLUE, alpha=0.6, edgecolors="white")
    margin_km = 0.12 * np.ptp(km, axis=0).max() + 0.5
    (west, south), (east, north) = km.min(axis=0) - margin_km, km.max(axis=0) + margin_km
    axes.set(xticks=[], yticks=[], xlim=(west, east), ylim=(south, north), aspect="equal")


def _draw_bars(axes: Axes, profile: Profile) -> None:
    positions, every = range(len(profile.values)), 1 + (len(profile.values) - 1) // 8
    axes.bar(positions, profile.values, color=_BLUE)
    axes.axhline(1, color="#555555", linestyle="--", linewidth=0.8)
    axes.set_xticks(positions[::every], profile.labels[::every], size=7)
    axes.set_yticks([])
    axes.spines[["top", "right", "left"]].set_visible(False)
