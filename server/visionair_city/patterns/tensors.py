"""Readings averaged over a few axes at a time, and how well the patterns fill in what is hidden."""

import calendar
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from visionair_city.patterns.factorise import Tensor, factorise
from visionair_city.stations.hourly_readings import HOUR_S, HourlyReadings, wind_sector
from visionair_data.tables.units import POLLUTANTS
from visionair_model.arrays import Floats, Ints, Mask

MAIN_AXES = ("station", "hour", "month")
WINDS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
SPEEDS = ("0–1", "1–2", "2–4", "4+")
_SPEED_LIMITS_MS = (1, 2, 4)
_POLLUTANT_NAMES = dict(zip(POLLUTANTS, ("PM2.5", "PM10", "NO₂", "SO₂", "O₃", "CO"), strict=True))
# Two shared axes in each tensor: with one, a pattern's wind changes with the random start.
_WIND_AXES = [
    ("station", "wind", "speed"),
    *((axis, "month", own) for axis in ("station", "hour") for own in ("wind", "speed")),
]
_POLLUTANT_AXES = [("pollutant", "station", "hour"), ("pollutant", "station", "month")]
_MAIN_IMPORTANCE = 4
_HIDDEN_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class PatternTensors:
    tensors: list[Tensor]
    """The first is PM2.5 by `MAIN_AXES`."""
    labels: dict[str, list[str]]


def summarise(hourly: HourlyReadings) -> PatternTensors:
    codes, labels = _codes(hourly)

    def means(axes: tuple[str, ...], values: Floats) -> Tensor:
        shape = tuple(len(labels[axis]) for axis in axes)
        known = np.isfinite(values)
        indices = tuple(np.broadcast_to(codes[axis], values.shape)[known] for axis in axes)
        entry = np.ravel_multi_index(indices, shape)
        count, total = (np.bincount(entry, w, np.prod(shape)) for w in (None, values[known]))
        mean = (total / np.where(count, count, np.nan)).reshape(shape)
        return Tensor(axes, mean, count.reshape(shape).astype(float))

    tensors = [replace(means(MAIN_AXES, hourly.pm25), importance=_MAIN_IMPORTANCE)]
    if "wind" in codes:
        east, north = hourly.values["wind_east_ms"], hourly.values["wind_north_ms"]
        windy = np.where(np.hypot(east, north) > 0, hourly.pm25, np.nan)  # Calm has no sector.
        tensors += [means(axes, windy) for axes in _WIND_AXES]
    if "pollutant" in codes:
        each = np.array([v / np.nanmean(v) for v in _pollutants(hourly).values()])
        tensors += [means(axes, each) for axes in _POLLUTANT_AXES]
    return PatternTensors(
        [tensor for tensor in tensors if np.isfinite(tensor.values).any()], labels
    )


def supported_rank(summary: PatternTensors, rank: int) -> int:
    """Limit `rank` to a pattern for each station, and a parameter for every two known entries."""
    known = np.isfinite(summary.tensors[0].values)
    stations = int(known.any(axis=(1, 2)).sum())
    parameters = stations + sum(known.shape[1:])
    return max(1, min(rank, stations, int(known.sum()) // (2 * parameters)))


def hidden_errors(hourly: HourlyReadings, rank: int, seed: int = 0) -> dict[str, dict[str, float]]:
    """Hide a fifth of the main tensor, and return each method's RMSE on it in µg/m³.

    The readings behind a hidden entry are taken out of every tensor, for every pollutant.
    """
    rng, summary = np.random.default_rng(seed), summarise(hourly)
    truth, rank = summary.tensors[0].values, supported_rank(summary, rank)
    codes, _ = _codes(hourly)
    errors = {}
    for what, hours in (("single entries", 24), ("whole months of a station", 1)):
        drawn = rng.random((truth.shape[0], hours, truth.shape[2])) < _HIDDEN_SHARE
        hidden: Mask = drawn & np.isfinite(truth)
        seen = np.where(hidden, np.nan, truth)
        # Only where something is left to go by: the station, and others in that hour and month.
        scored = hidden & np.isfinite(seen).any(axis=0)
        scored &= np.isfinite(seen).any(axis=(1, 2), keepdims=True)
        if not scored.any():
            continue
        gone = hidden[tuple(codes[axis] for axis in MAIN_AXES)]
        values = {name: np.where(gone, np.nan, series) for name, series in hourly.values.items()}
        tensors = summarise(replace(hourly, values=values)).tensors
        seasonal = pd.DataFrame(seen.reshape(len(seen), -1)).mean().to_numpy()
        filled = {
            "joint tensors": factorise(tensors, rank).tensor(0),
            "one tensor": factorise(tensors[:1], rank).tensor(0),
            "seasonal mean": seasonal.reshape(seen.shape[1:]),
        }
        errors[what] = {
            method: float(np.sqrt(np.mean((found - truth)[scored] ** 2)))
            for method, found in filled.items()
        }
    return errors


def _pollutants(hourly: HourlyReadings) -> dict[str, Floats]:
    series = {name: hourly.values[name] for name in POLLUTANTS if name in hourly.values}
    return {name: values for name, values in series.items() if np.nansum(values) > 0}


def _codes(hourly: HourlyReadings) -> tuple[dict[str, Ints], dict[str, list[str]]]:
    """Return each reading's position on each axis, shaped to broadcast, and their names."""
    start_s = hourly.start_s + HOUR_S * np.arange(hourly.hours)
    clock = pd.to_datetime(start_s, unit="s", utc=True).tz_convert(hourly.zone)
    months, month = np.unique(clock.month, return_inverse=True)
    codes = {
        "station": np.arange(len(hourly.names)),
        "hour": clock.hour.to_numpy()[:, None],
        "month": month[:, None],
    }
    labels = {
        "station": list(hourly.names),
        "hour": [f"{hour:02}" for hour in range(24)],
        "month": [calendar.month_abbr[number] for number in months],
    }
    if "wind_east_ms" in hourly.values:
        codes["wind"] = wind_sector(hourly.values["wind_east_ms"], hourly.values["wind_north_ms"])
        codes["speed"] = np.digitize(hourly.values["wind_speed_ms"], _SPEED_LIMITS_MS)
        labels |= {"wind": list(WINDS), "speed": list(SPEEDS)}
    if len(pollutants := _pollutants(hourly)) > 1:
        codes["pollutant"] = np.arange(len(pollutants))[:, None, None]
        labels["pollutant"] = [_POLLUTANT_NAMES[name] for name in pollutants]
    return codes, labels
