"""Learning with counts (Bilenko): how often a neighbourhood has read above the city's median.

A key is a square of the map, alone or with the time of day or the wind's sector. Counts add up, so
the table for any day is a running sum, and a station is taken out of it by subtraction.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from visionair_city.interpolation.targets import StationContext, weighted
from visionair_city.stations.hourly_readings import HourlyReadings, wind_sector
from visionair_city.stations.signals import Signals
from visionair_model.arrays import Floats, Ints

SQUARES_KM = (4, 12, 36)
"""The squares' sides, from the finest to the coarsest. After those comes the whole city."""
MIN_COUNT = 30
_DAY_PARTS = 6
_CALM_MS = 0.5
_SITUATIONS = 1 + _DAY_PARTS + 9


@dataclass(frozen=True, eq=False)
class NeighbourCounts:
    """How often each target's square has read above and below the city's median."""

    above: Floats
    below: Floats
    backed_off: Ints
    """How many squares were too rare to use."""

    @property
    def log_ratio(self) -> Floats:
        return _log_ratio(self.above, self.below)


@dataclass(frozen=True, eq=False)
class CountTables:
    day: Ints
    situations: Ints
    """Hours × (always, time of day, wind sector): the situations that each hour counts for."""
    before: Floats
    """Days × situations × stations × (above, below), over all earlier days."""

    @classmethod
    def of(cls, hourly: HourlyReadings, signals: Signals) -> Self:
        levels = signals.trusted(slice(None))
        excess = levels - pd.DataFrame(levels).median(axis=1).to_numpy()[:, None]
        day, clock = np.divmod(hourly.solar_hours(np.arange(len(levels))), 24)
        day -= day[0]
        calm = np.linalg.norm(signals.wind_ms, axis=1) < _CALM_MS
        sector = np.where(calm, 8, wind_sector(*signals.wind_ms.T))
        situations = np.c_[0 * day, 1 + clock * _DAY_PARTS // 24, 1 + _DAY_PARTS + sector]
        daily = np.zeros((day[-1] + 2, _SITUATIONS, levels.shape[1], 2), np.float32)
        labels = np.stack([excess > 0, excess < 0], axis=-1).astype(np.float32)
        for situation in situations.T:
            np.add.at(daily, (day + 1, situation), labels)
        return cls(day, situations, daily.cumsum(axis=0))

    def look_up(self, context: StationContext, key: int) -> NeighbourCounts:
        """Return the counts in situation `key` of each target's finest square that has enough."""
        by_station = self._by_station(context, key)
        counts = by_station.sum(axis=1)
        backed_off = np.full(len(counts), len(SQUARES_KM))
        for step, side_km in reversed(list(enumerate(SQUARES_KM))):
            inside = (context.km[:, None] // side_km == context.station_km // side_km).all(axis=2)
            found = np.einsum("ts,tsl->tl", inside, by_station)
            enough = found.sum(axis=1) >= MIN_COUNT
            counts[enough], backed_off[enough] = found[enough], step
        return NeighbourCounts(counts[:, 0], counts[:, 1], backed_off)

    def features(self, context: StationContext) -> Floats:
        """Return, for each key, what the square's record adds to that of the kriging stations."""
        columns = []
        for key in range(self.situations.shape[1]):
            counted, by_station = self.look_up(context, key), self._by_station(context, key)
            known = weighted(context.weights, _log_ratio(by_station[..., 0], by_station[..., 1]))
            gap = (counted.log_ratio - known) * context.kriged
            columns += [gap * (counted.backed_off == 0), gap * (counted.backed_off > 0)]
        return np.column_stack(columns)

    def _by_station(self, context: StationContext, key: int) -> Floats:
        hour = context.targets.hour
        return np.asarray(
            self.before[self.day[hour], self.situations[hour, key]] * context.others[..., None]
        )


def _log_ratio(above: Floats, below: Floats) -> Floats:
    return np.log((above + MIN_COUNT / 2) / (below + MIN_COUNT / 2))
