"""Learning with counts (Bilenko): how often a neighbourhood has read above the city's median.

Readings are counted by square of the map under three keys: always, by time of day, and by wind.
Counts add up, so each day's table is a running sum, and a station is easily left out of it.
"""

import numpy as np
import pandas as pd

from visionair_city.interpolation.targets import StationContext, weighted
from visionair_city.stations.hourly_readings import wind_sector
from visionair_city.stations.screening import Screening
from visionair_model.arrays import Floats, Mask

_SQUARE_SIDES_KM = (36, 12, 4)
_MIN_COUNT = 30
_DAY_PARTS = 6
_CALM_MS = 0.5
_KEY_VALUES = 1 + _DAY_PARTS + 9  # The wind has eight sectors and calm.


class CountTables:
    def __init__(self, screening: Screening) -> None:
        values, wind_ms = screening.training_values(slice(None)), screening.series.wind_ms
        over_median = values - pd.DataFrame(values).median(axis=1).to_numpy()[:, None]
        day, clock = np.divmod(screening.hourly.solar_hours(np.arange(len(values))), 24)
        sector = np.where(np.linalg.norm(wind_ms, axis=1) < _CALM_MS, 8, wind_sector(*wind_ms.T))
        self._day = day - day[0]
        self._keys = [0 * day, 1 + clock * _DAY_PARTS // 24, 1 + _DAY_PARTS + sector]
        daily = np.zeros((self._day[-1] + 2, _KEY_VALUES, values.shape[1], 2), np.float32)
        labels = np.stack([over_median > 0, over_median < 0], axis=-1).astype(np.float32)
        for key in self._keys:
            np.add.at(daily, (self._day + 1, key), labels)
        self._on_earlier_days = daily.cumsum(axis=0)

    def look_up(self, context: StationContext, key: int) -> tuple[Floats, Floats, Mask]:
        """Return counts of (above, below) by target and station, and in each target's square.

        The square is the smallest that has enough counts, or else the whole city. The last result
        marks the targets at which it is the smallest of all.
        """
        day, key_value = self._day[context.hour], self._keys[key][context.hour]
        by_station = self._on_earlier_days[day, key_value] * context.allowed[..., None]
        counts = by_station.sum(axis=1)
        for side_km in _SQUARE_SIDES_KM:
            same = context.target_km[:, None] // side_km == context.station_km // side_km
            in_square = np.einsum("ts,tsl->tl", same.all(axis=2), by_station)
            enough = in_square.sum(axis=1) >= _MIN_COUNT
            counts[enough] = in_square[enough]
        return by_station, counts, enough

    def features(self, context: StationContext) -> Floats:
        """Return, for each key, how the square's log odds differ from the kriging stations'."""
        columns = []
        for key in range(len(self._keys)):
            by_station, counts, is_smallest = self.look_up(context, key)
            expected = weighted(context.kriged.weights, _log_odds(by_station))
            difference = (_log_odds(counts) - expected) * context.kriged.estimate
            columns += [difference * is_smallest, difference * ~is_smallest]
        return np.column_stack(columns)


def _log_odds(counts: Floats) -> Floats:
    return np.log((counts[..., 0] + _MIN_COUNT / 2) / (counts[..., 1] + _MIN_COUNT / 2))
