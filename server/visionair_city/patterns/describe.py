"""Each pattern as profiles along the axes, and as a sentence."""

import calendar
from dataclasses import dataclass

import numpy as np

from visionair_city.patterns.factorise import factorise
from visionair_city.patterns.tensors import summarise, supported_rank
from visionair_city.stations.geometry import Projection
from visionair_city.stations.hourly_readings import HourlyReadings, wind_sector
from visionair_model.arrays import Floats
from visionair_model.errors import InputError

DEFAULT_RANK = 4
_ENOUGH_STATIONS = 3
_MIN_HOURS = 7 * 24
_COMPASS = (
    *("north", "north-east", "east", "south-east"),
    *("south", "south-west", "west", "north-west"),
)
_MONTHS = calendar.month_abbr[1:]
_SPEEDS = ("calm air", "light winds", "moderate winds", "strong winds")
# A profile is called uneven only where it rises this far above its mean.
_PEAK = 1.25
_LEAST_SHARE = 0.01
_MOST = 0.7


@dataclass(frozen=True)
class Profile:
    labels: list[str]
    values: list[float]
    """The pattern's strength at each label, with a mean of 1."""


@dataclass(frozen=True)
class Pattern:
    sentence: str
    mean_pm25: float
    """What it adds to the city's mean, in µg/m³."""
    share: float
    profiles: dict[str, Profile]


def find_patterns(hourly: HourlyReadings, rank: int = DEFAULT_RANK) -> list[Pattern]:
    """Return the patterns, the largest first. The `station` profile follows the readings' order."""
    if np.isfinite(hourly.pm25).any(axis=1).sum() < _MIN_HOURS:
        raise InputError("the readings cover less than a week; patterns need more, at best a year")
    if not np.nanmax(hourly.pm25):
        raise InputError("every reading of PM2.5 is 0, so there are no patterns; check the file")
    summary = summarise(hourly)
    factors = factorise(summary.tensors, supported_rank(summary, rank))
    shares = factors.strengths / np.maximum(factors.strengths.sum(axis=1, keepdims=True), 1e-12)
    patterns = []
    for number in np.flatnonzero(shares.max(axis=0) > _LEAST_SHARE):
        # A pattern that a tensor lacks has no meaningful profile along that tensor's own axes.
        present = zip(factors.axes, shares[:, number], strict=True)
        shown = {axis for axes, share in present if share > _LEAST_SHARE for axis in axes}
        shown -= {"wind", "speed"} if shares[0, number] <= _LEAST_SHARE else set()
        profiles = {
            axis: Profile(labels, factors.by_axis[axis][:, number].round(3).tolist())
            for axis, labels in summary.labels.items()
            if axis in shown and len(labels) > 1
        }
        share, mean_pm25 = float(shares[0, number]), float(factors.strengths[0, number])
        amount = f"{share:.0%} of" if share > _LEAST_SHARE else "Hardly any"
        sentence = f"{amount} PM2.5: {', '.join(_phrases(profiles, hourly))}."
        patterns.append(Pattern(sentence, round(mean_pm25, 1), round(share, 3), profiles))
    return patterns


def cautions(hourly: HourlyReadings, rank: int, errors: dict[str, dict[str, float]]) -> list[str]:
    """Return reasons why the patterns may say little. `errors` are those of `hidden_errors`."""
    lines = []
    if (bearable := supported_rank(summarise(hourly), rank)) < rank:
        lines.append(f"so few stations and months can tell apart {bearable} of {rank} patterns")
    if np.isfinite(hourly.pm25).any(axis=0).sum() < _ENOUGH_STATIONS:
        lines.append("patterns from one or two stations describe those places, not the city")
    if any(each["joint tensors"] > each["seasonal mean"] for each in errors.values()):
        lines.append(
            "the patterns predict hidden readings worse than the seasonal mean does, "
            "so they may be chance"
        )
    return lines


def _phrases(profiles: dict[str, Profile], hourly: HourlyReadings) -> list[str]:
    phrases = []
    for axis, profile in profiles.items():
        values, labels = np.array(profile.values), profile.labels
        if axis == "station":
            phrases.append(_where(values, hourly))
        elif values.max() < _PEAK:
            phrases += ["at all hours"] * (axis == "hour")
        elif axis == "hour":
            begins, ends = _peak(values)
            phrases.append(f"from {labels[begins]}:00 to {labels[(ends + 1) % 24]}:00")
        elif axis == "month":
            year = np.array([dict(zip(labels, values, strict=True)).get(m, 0) for m in _MONTHS])
            first, last = (_MONTHS[end] for end in _peak(year))
            phrases.append(f"most in {first}" if first == last else f"most from {first} to {last}")
        elif axis == "wind":
            first, last = (_COMPASS[end] for end in _peak(values))
            phrases.append(f"with wind from the {first}" + f" to {last}" * (first != last))
        elif axis == "speed":
            phrases.append(f"in {_SPEEDS[values.argmax()]}")
        else:
            rich = [labels[i] for i in np.argsort(-values)[:2] if values[i] >= _PEAK]
            phrases.append(f"rich in {' and '.join(rich)}")
    return phrases


def _where(values: Floats, hourly: HourlyReadings) -> str:
    """Say where a pattern is: in a district only if most of its strongest stations are there."""
    if values.max() < _PEAK:
        return "across the city"
    strongest = np.argsort(-values, kind="stable")[: np.sum(values > (1 + values.max()) / 2)]
    km = Projection.around(hourly.lat, hourly.lon).km(hourly.lat, hourly.lon)
    heading = km[strongest].mean(axis=0)
    side, along = _COMPASS[int(wind_sector(-heading[0], -heading[1]))], km @ heading
    # From the median, which a few remote stations cannot move out of town.
    radius_km = np.linalg.norm(km - np.median(km, axis=0), axis=1)
    parts = {
        f"in the {side}": along >= np.sort(along)[-max(len(strongest), len(values) // 5)],
        "in the centre": radius_km <= np.median(radius_km),
        "on the outskirts": radius_km > np.median(radius_km),
    }
    for name, inside in parts.items():
        if len(strongest) > 1 and inside[strongest].mean() > _MOST:
            return f"strongest {name}"
    return f"strongest at {' and '.join(hourly.names[strongest[:2]])}"


def _peak(values: Floats) -> tuple[int, int]:
    """Return the ends of the run above the mean that holds the maximum, on an axis that wraps."""
    top = int(values.argmax())
    low = np.flatnonzero(np.roll(values, -top) <= 1)
    return (top + int(low[-1]) + 1) % len(values), (top + int(low[0]) - 1) % len(values)
