"""Learning with counts (Bilenko): how often a neighbourhood has read above the city's median.

A key is a square of the map, alone or with the time of day or the wind's sector. Counts add up, so
the table for any day is a running sum, and a station is taken out of it by subtraction.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from visionair_city.interpolation.targets import Outlook, weighted
from visionair_city.stations.hourly_readings import Network, wind_sector
from visionair_city.stations.signals import Signals
from visionair_model.arrays import Floats, Ints

SQUARES_KM = (4, 12, 36)
"""From the finest key to the coarsest. After those comes the whole city."""
MIN_COUNT = 30
_DAY_PARTS = 6
_CALM_MS = 0.5
_CONTEXTS = 1 + _DAY_PARTS + 9


@dataclass(frozen=True, eq=False)
class Counted:
    """For each target."""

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
    contexts: Ints
    """Hours × (always, time of day, wind sector): the contexts that each hour counts for."""
    before: Floats
    """Days × contexts × stations × (above, below), over all earlier days."""

    @classmethod
    def of(cls, network: Network, signals: Signals) -> Self:
        levels = signals.trusted(slice(None))
        excess = levels - pd.DataFrame(levels).median(axis=1).to_numpy()[:, None]
        day, clock = np.divmod(network.solar_hours(np.arange(len(levels))), 24)
        day -= day[0]
        calm = np.linalg.norm(signals.wind_ms, axis=1) < _CALM_MS
        sector = np.where(calm, 8, wind_sector(*signals.wind_ms.T))
        contexts = np.c_[0 * day, 1 + clock * _DAY_PARTS // 24, 1 + _DAY_PARTS + sector]
        daily = np.zeros((day[-1] + 2, _CONTEXTS, levels.shape[1], 2), np.float32)
        labels = np.stack([excess > 0, excess < 0], axis=-1).astype(np.float32)
        for context in contexts.T:
            np.add.at(daily, (day + 1, context), labels)
        return cls(day, contexts, daily.cumsum(axis=0))

    def look_up(self, outlook: Outlook, key: int) -> Counted:
        """The counts of each target's finest square that has enough. `key` picks the context."""
        by_station = self._by_station(outlook, key)
        counts = by_station.sum(axis=1)
        backed_off = np.full(len(counts), len(SQUARES_KM))
        for step, side_km in reversed(list(enumerate(SQUARES_KM))):
            inside = (outlook.km[:, None] // side_km == outlook.station_km // side_km).all(axis=2)
            found = np.einsum("ts,tsl->tl", inside, by_station)
            enough = found.sum(axis=1) >= MIN_COUNT
            counts[enough], backed_off[enough] = found[enough], step
        return Counted(counts[:, 0], counts[:, 1], backed_off)

    def features(self, outlook: Outlook) -> Floats:
        """For each key, what the square's record adds to that of the stations kriged from."""
        columns = []
        for key in range(self.contexts.shape[1]):
            counted, by_station = self.look_up(outlook, key), self._by_station(outlook, key)
            known = weighted(outlook.weights, _log_ratio(by_station[..., 0], by_station[..., 1]))
            news = (counted.log_ratio - known) * outlook.kriged
            columns += [news * (counted.backed_off == 0), news * (counted.backed_off > 0)]
        return np.column_stack(columns)

    def _by_station(self, outlook: Outlook, key: int) -> Floats:
        hour = outlook.targets.hour
        return np.asarray(
            self.before[self.day[hour], self.contexts[hour, key]] * outlook.others[..., None]
        )


def _log_ratio(above: Floats, below: Floats) -> Floats:
    return np.log((above + MIN_COUNT / 2) / (below + MIN_COUNT / 2))
