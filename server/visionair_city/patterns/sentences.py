"""Putting a pattern's profiles into words."""

import calendar

import numpy as np

from visionair_city.results import Profile
from visionair_city.stations.hourly_readings import HourlyReadings, wind_sector
from visionair_model.arrays import Floats

_COMPASS = (
    *("north", "north-east", "east", "south-east"),
    *("south", "south-west", "west", "north-west"),
)
_MONTHS = calendar.month_abbr[1:]
_SPEEDS = ("calm air", "light winds", "moderate winds", "strong winds")
# A profile has a peak only where it reaches this multiple of its mean.
_PEAK = 1.25
_DISTRICT_SHARE = 0.7


def describe(profiles: dict[str, Profile], hourly: HourlyReadings) -> str:
    phrases = []
    for axis, profile in profiles.items():
        values, labels = np.array(profile.values), profile.labels
        if axis == "station":
            phrases.append(_where(values, hourly))
        elif values.max() < _PEAK:
            phrases += ["at all hours"] if axis == "hour" else []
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
    return ", ".join(phrases)


def _where(values: Floats, hourly: HourlyReadings) -> str:
    """Say where a pattern is: in a district only if most of its strongest stations are there."""
    if values.max() < _PEAK:
        return "across the city"
    strongest = np.argsort(-values, kind="stable")[: np.sum(values > (1 + values.max()) / 2)]
    km = hourly.xy_km
    heading = km[strongest].mean(axis=0)
    side, along = _COMPASS[int(wind_sector(-heading[0], -heading[1]))], km @ heading
    # The centre is the median, which a few remote stations cannot move out of town.
    radius_km = np.linalg.norm(km - np.median(km, axis=0), axis=1)
    districts = {
        f"in the {side}": along >= np.sort(along)[-max(len(strongest), len(values) // 5)],
        "in the centre": radius_km <= np.median(radius_km),
        "on the outskirts": radius_km > np.median(radius_km),
    }
    for name, inside in districts.items():
        if len(strongest) > 1 and inside[strongest].mean() > _DISTRICT_SHARE:
            return f"strongest {name}"
    return f"strongest at {' and '.join(hourly.names[strongest[:2]])}"


def _peak(values: Floats) -> tuple[int, int]:
    """Return the ends of the run above the mean that holds the maximum, on an axis that wraps."""
    top = int(values.argmax())
    low = np.flatnonzero(np.roll(values, -top) <= 1)
    return (top + int(low[-1]) + 1) % len(values), (top + int(low[0]) - 1) % len(values)
