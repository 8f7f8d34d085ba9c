"""Each station's time series as the map uses it. No value depends on a later hour.

The map works on the square-root scale, sqrt(PM2.5 + 5), where errors are about as large in clean
air as in smog. A logarithm would make those of clean air the largest.
"""

import numpy as np
import pandas as pd

from visionair_city.stations.hourly_readings import WIND_VECTOR, HourlyReadings
from visionair_model.arrays import Floats

MAX_AGE_H = 6
"""How long a station's last reading is used after the station has fallen silent."""
_OFFSET_UG_M3 = 5.0


class StationSeries:
    """Arrays of hours × stations, which run `MAX_AGE_H` past the last reading."""

    def __init__(self, hourly: HourlyReadings) -> None:
        self.hourly = hourly
        measured = np.sqrt(extended(hourly.pm25) + _OFFSET_UG_M3)
        hour = np.arange(len(measured))[:, None]
        last_measured = np.maximum.accumulate(np.where(np.isfinite(measured), hour, -np.inf))
        self.age_h = np.minimum(hour - last_measured, MAX_AGE_H + 1)
        self.sqrt_pm25 = np.where(self.age_h == 0, measured, _following_the_city(measured))
        # The changes since the hour before, and from the mean of the last few hours.
        self.hourly_change = np.nan_to_num(np.diff(self.sqrt_pm25, axis=0, prepend=np.nan))
        self.recent_change = np.nan_to_num(self.sqrt_pm25 - moving_mean(self.sqrt_pm25, 2))
        self.weather = {name: held(extended(values)) for name, values in hourly.weather.items()}
        # The city's mean wind in the last hours, as hours × (east, north). Unknown wind is calm.
        winds = (self.weather.get(name, np.zeros((len(measured), 1))) for name in WIND_VECTOR)
        means = np.column_stack([pd.DataFrame(wind).mean(axis=1).fillna(0) for wind in winds])
        self.wind_ms = moving_mean(means, 1)


def to_pm25(sqrt_pm25: Floats) -> Floats:
    """Convert from the square-root scale to µg/m³."""
    return np.asarray(np.maximum(np.maximum(sqrt_pm25, 0) ** 2 - _OFFSET_UG_M3, 0))


def extended(values: Floats) -> Floats:
    """Append `MAX_AGE_H` hours of gaps."""
    return np.pad(values, ((0, MAX_AGE_H), (0, 0)), constant_values=np.nan)


def held(values: Floats) -> Floats:
    """Fill the first `MAX_AGE_H` hours of each gap with the value before it."""
    return pd.DataFrame(values).ffill(limit=MAX_AGE_H).to_numpy()


def moving_mean(values: Floats, half_life_h: float, min_hours: int = 0) -> Floats:
    """Return the exponentially weighted mean of each column, up to each hour."""
    return pd.DataFrame(values).ewm(halflife=half_life_h, min_periods=min_hours).mean().to_numpy()


def _following_the_city(sqrt_pm25: Floats) -> Floats:
    """Fill short gaps with a station's last value, moved by the city's median change since."""
    changes = pd.DataFrame(sqrt_pm25).dropna(how="all").diff()
    # The median of fewer than three changes would pass on one station's fault.
    median = changes.median(axis=1).where(changes.count(axis=1) >= 3)
    city = median.reindex(range(len(sqrt_pm25))).fillna(0).cumsum().to_numpy()[:, None]
    return np.asarray(np.maximum(held(sqrt_pm25 - city) + city, np.sqrt(_OFFSET_UG_M3)))
