"""What is known of each station at each hour, from that hour and earlier ones alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from visionair_city.stations.diagnosis import WEEK_H, Diagnosis
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.neighbours import Outside
from visionair_model.arrays import Floats, Mask

MAX_AGE_H = 6
"""How long a silent station's last reading is carried along with the city's level."""
SET_ASIDE = 3.0
"""The doubt above which a reading is not learned from, and is shown as doubted."""
ENOUGH_TO_JUDGE = 5
"""With fewer stations, a wrong one may never be doubted."""

# Half a percent of the UCI stations' readings pass this without being doubted.
_GROSS_EXCESS = 2.0
_GROSS_RATIO = 2.0
_LINGERING_RATIO = 1.5
_OFFSET_UG_M3 = 5.0


def to_level(pm25: Floats) -> Floats:
    """Return the map's working scale. A square root evens out errors, and a log would overdo it."""
    return np.asarray(np.sqrt(pm25 + _OFFSET_UG_M3))


def to_pm25(level: Floats) -> Floats:
    return np.asarray(np.maximum(np.maximum(level, 0) ** 2 - _OFFSET_UG_M3, 0))


@dataclass(frozen=True, eq=False)
class Signals:
    """Hours × stations, running `MAX_AGE_H` past the last reading."""

    level: Floats
    """The reading on the scale of `to_level`, or NaN where a station has been silent too long."""
    age_h: Floats
    doubt: Floats
    """It is 0 for a reading that agrees with its neighbours. A reading weighs 1 / (1 + doubt)."""
    broken: Mask
    """Doubted, with evidence of a fault besides its disagreement."""
    prominence: Floats
    """How clearly, from 0 to 1, a station that may be sound has lately led its neighbours."""
    excess: Floats
    """A reading's distance outside its neighbours' range, over the distance that is allowed."""
    step: Floats
    """The change in level since the hour before."""
    drift: Floats
    """The level less its mean over the last few hours."""
    weather: dict[str, Floats]
    wind_ms: Floats
    """Hours × (east, north): the city's mean over the last hours, 0 if unknown."""

    @classmethod
    def of(cls, hourly: HourlyReadings) -> Self:
        values = {
            name: np.pad(series, ((0, MAX_AGE_H), (0, 0)), constant_values=np.nan)
            for name, series in hourly.values.items()
        }
        level, age_h = _carried(to_level(values["pm25"]))
        outside = Outside.of(np.log(values["pm25"] + 2 * _OFFSET_UG_M3), hourly)
        diagnosis = Diagnosis.of(values, outside.above, hourly)
        high, low = (_excess(side, outside.allowed) for side in (outside.above, outside.below))
        excess = high * ~diagnosis.real + low
        doubt = _while_carried(_doubt(excess), excess)
        broken = _while_carried(diagnosis.broken, excess).astype(bool) & (doubt > 0)
        # Doubt outlasts the hours that caused it, and so must what makes up for it.
        lead = np.minimum(np.maximum(high, _doubt(high) / SET_ASIDE), 1)
        prominence = _while_carried(lead * ~diagnosis.broken, excess)
        del values["pm25"]
        step = np.nan_to_num(np.diff(level, axis=0, prepend=np.nan))
        drift = np.nan_to_num(level - _recent_mean(level, 2))
        weather = {n: pd.DataFrame(v).ffill(limit=MAX_AGE_H).to_numpy() for n, v in values.items()}
        wind_ms = np.zeros((len(level), 2))
        for axis, name in enumerate(("wind_east_ms", "wind_north_ms")):
            if name in weather:
                city = pd.DataFrame(weather[name]).mean(axis=1).fillna(0).to_numpy()
                wind_ms[:, axis] = _recent_mean(city, 1)[:, 0]
        return cls(level, age_h, doubt, broken, prominence, excess, step, drift, weather, wind_ms)

    @cached_property
    def disputed(self) -> Mask:
        """The hours in which the stations disagree grossly, and are too few to judge."""
        return self._ratio_among_few > _GROSS_RATIO

    @cached_property
    def unsettled(self) -> Mask:
        """The hours of a dispute, and those of the next day in which the gap has only narrowed."""
        lately = pd.Series(self.disputed).rolling(24, min_periods=1).max() > 0
        return np.asarray(lately & (self._ratio_among_few > _LINGERING_RATIO))

    @cached_property
    def possible_hot_spot(self) -> Mask:
        """The readings that are set aside for being high, though nothing shows a fault."""
        return np.asarray((self.doubt >= SET_ASIDE) & (self.prominence > 0))

    def contested(self) -> Mask:
        """Mark the readings of an unsettled hour that no majority of its stations agrees with."""
        contested = np.zeros(self.level.shape, bool)
        for hour in np.flatnonzero(self.unsettled):
            padded = self._padded[hour]
            alike = np.abs(np.log(padded[:, None] / padded)) <= np.log(_LINGERING_RATIO)
            contested[hour] = 2 * alike.sum(axis=1) <= np.isfinite(padded).sum()
        return contested

    def outlying(self) -> Mask:
        """Mark the readings far beyond all their neighbours, even before doubt has built up."""
        return np.asarray(self.excess > _GROSS_EXCESS)

    @cached_property
    def _padded(self) -> Floats:
        """The PM2.5 of all that may be right, raised so that clean air gives no gross ratio."""
        return np.where(self.broken, np.nan, to_pm25(self.level) + 2 * _OFFSET_UG_M3)

    @cached_property
    def _ratio_among_few(self) -> Floats:
        padded, counted = self._padded, np.isfinite(self._padded)
        highest = padded.max(axis=1, where=counted, initial=0)
        lowest = padded.min(axis=1, where=counted, initial=np.inf)
        return np.where(counted.sum(axis=1) < ENOUGH_TO_JUDGE, highest / lowest, 1)

    def faulty(self) -> Mask:
        """Mark what was set aside and, in hindsight, the run of stray readings that led to it."""
        aside = self.doubt >= SET_ASIDE
        verdict = np.where(aside, 1, np.where(self.excess <= 1, 0, np.nan))
        led_to_it = pd.DataFrame(verdict).bfill().to_numpy() == 1
        return np.asarray(aside | (led_to_it & (self.excess > 1)))

    def trusted(self, hours: slice) -> Floats:
        """Return the levels to learn from: those measured in their own hour, and not set aside."""
        fresh = (self.age_h[hours] == 0) & (self.doubt[hours] < SET_ASIDE)
        return np.where(fresh, self.level[hours], np.nan)


def _recent_mean(series: Floats, half_life_h: float) -> Floats:
    return pd.DataFrame(series).ewm(halflife=half_life_h).mean().to_numpy()


def _carried(level: Floats) -> tuple[Floats, Floats]:
    """Fill short gaps by moving a station's last level with the city's. Return their ages too."""
    changes = pd.DataFrame(level).dropna(how="all").diff()
    # The median of fewer than three changes would pass on one station's fault.
    typical = changes.median(axis=1).where(changes.count(axis=1) >= 3)
    city = typical.reindex(range(len(level))).fillna(0).cumsum().to_numpy()[:, None]
    carried = pd.DataFrame(level - city).ffill(limit=MAX_AGE_H).to_numpy() + city
    hour = np.arange(len(level))[:, None]
    age_h = hour - np.maximum.accumulate(np.where(np.isfinite(level), hour, -np.inf))
    carried = np.where(age_h == 0, level, np.maximum(carried, np.sqrt(_OFFSET_UG_M3)))
    return carried, np.minimum(age_h, MAX_AGE_H + 1)


def _while_carried(series: Floats | Mask, excess: Floats) -> Floats:
    """Extend what was judged of a station's last reading for as long as that reading is used."""
    judged = pd.DataFrame(np.where(np.isfinite(excess), series, np.nan))
    return judged.ffill(limit=MAX_AGE_H).fillna(0).to_numpy()


def _excess(outside: Floats, allowed: Floats) -> Floats:
    """Return `outside` over the lesser of a station's habit and what its remoteness explains."""
    # The last week is left out, so that a fault does not become its own excuse.
    squares = pd.DataFrame(outside**2).ewm(halflife=30 * 24, min_periods=WEEK_H).mean()
    by_habit = 0.12 + 2 * np.sqrt(squares.shift(WEEK_H).to_numpy())
    return np.asarray(outside / np.fmin(allowed, by_habit))


def _doubt(excess: Floats) -> Floats:
    """Return a doubt that grows while a station stays outside its nearest neighbours' range.

    A real plume passes within hours, so it takes most of a day to be doubted, unless a reading is
    gross.
    """
    strength = np.maximum(excess / 6, 1.5 * _recent_mean(np.minimum(excess, 3), 24))
    return np.asarray(np.minimum(20 * (np.maximum(strength - 1, 0) * (1 + excess)) ** 2, 1e4))
