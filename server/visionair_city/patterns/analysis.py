"""Finding a city's patterns in its mean readings, and testing them on readings that are hidden."""

import calendar
from functools import cached_property

import numpy as np
import pandas as pd

from visionair_city.patterns.factorise import Factorisation, Tensor, factorise
from visionair_city.patterns.sentences import describe
from visionair_city.results import Pattern, Profile
from visionair_city.stations.hourly_readings import HourlyReadings, wind_sector
from visionair_city.stations.neighbours import WEEK_H
from visionair_data.tables.units import POLLUTANTS
from visionair_model.arrays import Floats, Ints
from visionair_model.errors import InputError

_POLLUTANT_NAMES = dict(zip(POLLUTANTS, ("PM2.5", "PM10", "NO₂", "SO₂", "O₃", "CO"), strict=True))
_SPEED_LIMITS_MS = (1, 2, 4)
_MAIN_AXES = ("station", "hour", "month")
# Each tensor shares two axes with the others. With one, a pattern's wind depends on the seed.
_WIND_AXES = [
    ("station", "wind", "speed"),
    *((axis, "month", own) for axis in ("station", "hour") for own in ("wind", "speed")),
]
_POLLUTANT_AXES = [("pollutant", "station", "hour"), ("pollutant", "station", "month")]
_MAIN_IMPORTANCE = 4
_MIN_SHARE = 0.01
_HIDDEN_SHARE = 0.2


class PatternAnalysis:
    """Up to `count` patterns. A `station` profile follows the order of the readings' stations."""

    def __init__(self, hourly: HourlyReadings, count: int = 4) -> None:
        if len(hourly.reported_hours) < WEEK_H:
            raise InputError("the readings cover less than a week; patterns need a week or more")
        if not np.nanmax(hourly.pm25):
            raise InputError("every reading of PM2.5 is 0, which shows no pattern; check the file")
        self._hourly, self._count = hourly, count
        self._positions, self._labels = _axes(hourly)
        self._tensors = _mean_tensors(hourly)
        # There is at most one pattern for each station, and one parameter for two known entries.
        known = np.isfinite(self._tensors[0].values)
        self._stations = int(known.any(axis=(1, 2)).sum())
        parameters = self._stations + sum(known.shape[1:])
        self._rank = max(1, min(count, self._stations, int(known.sum()) // (2 * parameters)))

    @cached_property
    def patterns(self) -> list[Pattern]:
        """The patterns, with the largest first."""
        found = factorise(self._tensors, self._rank)
        shares = found.strengths / np.maximum(found.strengths.sum(axis=1, keepdims=True), 1e-12)
        present = np.flatnonzero(shares.max(axis=0) > _MIN_SHARE).tolist()
        return [self._pattern(found, number, shares[:, number]) for number in present]

    def _pattern(self, found: Factorisation, number: int, shares: Floats) -> Pattern:
        # A pattern that a tensor lacks has no meaningful profile along that tensor's own axes.
        tensors = zip(self._tensors, shares, strict=True)
        shown = {axis for tensor, share in tensors if share > _MIN_SHARE for axis in tensor.axes}
        share, mean_pm25 = float(shares[0]), float(found.strengths[0, number])
        if share <= _MIN_SHARE:
            shown -= {"wind", "speed"}
        profiles = {
            axis: Profile(labels, found.by_axis[axis][:, number].round(3).tolist())
            for axis, labels in self._labels.items()
            if axis in shown and len(labels) > 1
        }
        amount = f"{share:.0%} of" if share > _MIN_SHARE else "Hardly any"
        sentence = f"{amount} PM2.5: {describe(profiles, self._hourly)}."
        return Pattern(sentence, round(mean_pm25, 1), round(share, 3), profiles)

    @cached_property
    def hidden_rmse(self) -> dict[str, dict[str, float]]:
        """Each method's RMSE in µg/m³ on a hidden fifth of the main tensor, by what was hidden.

        The readings behind a hidden entry are taken out of every tensor, for every pollutant.
        """
        rng, truth, errors = np.random.default_rng(0), self._tensors[0].values, {}
        for what, hours in (("single entries", 24), ("whole months of a station", 1)):
            drawn = rng.random((truth.shape[0], hours, truth.shape[2])) < _HIDDEN_SHARE
            hidden = drawn & np.isfinite(truth)
            seen = np.where(hidden, np.nan, truth)
            # An entry is scored only if its station, and its hour and month, are still seen.
            scored = hidden & np.isfinite(seen).any(axis=0)
            scored &= np.isfinite(seen).any(axis=(1, 2), keepdims=True)
            if not scored.any():
                continue
            hidden_readings = hidden[tuple(self._positions[axis] for axis in _MAIN_AXES)]
            tensors = _mean_tensors(self._hourly.masked(hidden_readings))
            seasonal = pd.DataFrame(seen.reshape(len(seen), -1)).mean().to_numpy()
            filled = {
                "joint tensors": factorise(tensors, self._rank).first_tensor,
                "one tensor": factorise(tensors[:1], self._rank).first_tensor,
                "seasonal mean": seasonal.reshape(seen.shape[1:]),
            }
            errors[what] = {
                method: float(np.sqrt(np.mean((found - truth)[scored] ** 2)))
                for method, found in filled.items()
            }
        return errors

    def cautions(self) -> list[str]:
        """Return the reasons why the patterns may say little."""
        lines, rank, count = [], self._rank, self._count
        if rank < count:
            lines.append(f"so few stations and months can tell apart {rank} of {count} patterns")
        if self._stations < 3:
            lines.append("patterns from one or two stations describe those places, not the city")
        if any(each["joint tensors"] > each["seasonal mean"] for each in self.hidden_rmse.values()):
            lines.append(
                "the patterns predict hidden readings worse than the seasonal mean does, "
                "so they may be chance"
            )
        return lines


def _mean_tensors(hourly: HourlyReadings) -> list[Tensor]:
    """Average the readings over three axes at a time. The first tensor is PM2.5 by `_MAIN_AXES`."""
    positions, labels = _axes(hourly)

    def means(axes: tuple[str, ...], values: Floats, importance: float = 1) -> Tensor:
        shape = tuple(len(labels[axis]) for axis in axes)
        known = np.isfinite(values)
        indices = tuple(np.broadcast_to(positions[axis], values.shape)[known] for axis in axes)
        entry = np.ravel_multi_index(indices, shape)
        count, total = (np.bincount(entry, w, np.prod(shape)) for w in (None, values[known]))
        mean = (total / np.where(count, count, np.nan)).reshape(shape)
        return Tensor(axes, mean, count.reshape(shape).astype(float), importance)

    tensors = [means(_MAIN_AXES, hourly.pm25, _MAIN_IMPORTANCE)]
    if "wind" in labels:
        east, north = hourly.values["wind_east_ms"], hourly.values["wind_north_ms"]
        windy = np.where(np.hypot(east, north) > 0, hourly.pm25, np.nan)  # Calm has no sector.
        tensors += [means(axes, windy) for axes in _WIND_AXES]
    if "pollutant" in labels:
        relative = np.array([v / np.nanmean(v) for v in _pollutants(hourly).values()])
        tensors += [means(axes, relative) for axes in _POLLUTANT_AXES]
    return [tensor for tensor in tensors if np.isfinite(tensor.values).any()]


def _pollutants(hourly: HourlyReadings) -> dict[str, Floats]:
    series = {name: hourly.values[name] for name in POLLUTANTS if name in hourly.values}
    return {name: values for name, values in series.items() if np.nansum(values) > 0}


def _axes(hourly: HourlyReadings) -> tuple[dict[str, Ints], dict[str, list[str]]]:
    """Return each reading's position on each axis, shaped to broadcast, and each axis's labels."""
    clock = pd.date_range(hourly.time_of(0), periods=hourly.hours, freq="h")
    months, month = np.unique(clock.month, return_inverse=True)
    positions = {
        "station": np.arange(len(hourly.names)),
        "hour": clock.hour.to_numpy()[:, None],
        "month": month[:, None],
    }
    labels = {
        "station": list(hourly.names),
        "hour": [f"{hour:02}" for hour in range(24)],
        "month": [calendar.month_abbr[number] for number in months],
    }
    if "wind_east_ms" in (values := hourly.values):
        positions["wind"] = wind_sector(values["wind_east_ms"], values["wind_north_ms"])
        labels["wind"] = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
        positions["speed"] = np.digitize(values["wind_speed_ms"], _SPEED_LIMITS_MS)
        labels["speed"] = ["0–1", "1–2", "2–4", "4+"]
    if len(pollutants := _pollutants(hourly)) > 1:
        positions["pollutant"] = np.arange(len(pollutants))[:, None, None]
        labels["pollutant"] = [_POLLUTANT_NAMES[name] for name in pollutants]
    return positions, labels
