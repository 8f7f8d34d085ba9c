"""Whether a station that reads above all its neighbours is in a real episode, or is broken.

Its PM2.5 alone seldom tells: smoke next door and a monitor that over-reads look alike. Its other
instruments can tell, since they breathe the same air and do not share the fault.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.neighbours import Outside
from visionair_model.arrays import Floats, Mask

WEEK_H = 7 * 24
_STUCK_H = 4
_EPISODE_HALF_LIFE_H = 6
# What burns gives off these gases with its smoke.
_GASES = ("co", "no2", "so2")
# Shares of PM2.5's rise above the neighbours, in logarithms.
_GAS_FOLLOWS = 0.5
_PM10_FOLLOWS = 0.4
_PM10_UNMOVED = 0.15
# PM10 includes PM2.5. Two sound monitors differ by less than this factor.
_OVER_PM10 = 1.2


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Masks of hours × stations, judged without later hours. Most readings are in neither."""

    real: Mask
    """A gas has risen with PM2.5, and so has PM10 if it is measured."""
    broken: Mask
    """The value is stuck, or is more than a PM10 that agrees with the neighbours' own."""

    @classmethod
    def of(cls, values: dict[str, Floats], rise: Floats, hourly: HourlyReadings) -> Self:
        """Judge each reading. `rise` is how far PM2.5 is above the neighbours' range, in logs."""
        pm25 = values["pm25"]
        real, broken = np.zeros(pm25.shape, bool), _is_stuck(pm25)
        usual_rise = _during_rise(rise, rise)
        for gas in values.keys() & _GASES:
            above = _outside(values[gas], hourly).above
            # A station by a road is always high in these, so only what is unusual counts.
            habit = pd.DataFrame(above).ewm(halflife=30 * 24, min_periods=24).mean().shift(WEEK_H)
            real |= _during_rise(above - habit.to_numpy(), rise) > _GAS_FOLLOWS * usual_rise
        if "pm10" in values:
            pm10 = _outside(values["pm10"], hourly)
            real &= ~(_during_rise(pm10.above, rise) < _PM10_FOLLOWS * usual_rise)
            unmoved = _during_rise(pm10.above + pm10.below, rise) < _PM10_UNMOVED * usual_rise
            broken |= unmoved & (_during_rise(pm25 - _OVER_PM10 * values["pm10"], rise) > 0)
        return cls(real & ~broken, broken)


def _is_stuck(pm25: Floats) -> Mask:
    window = pd.DataFrame(pm25).rolling(_STUCK_H)
    return np.array(window.max() == window.min())


def _outside(values: Floats, hourly: HourlyReadings) -> Outside:
    # Raised by a share of the hour's median, so that values near 0 give no gross ratio.
    floor = 0.2 * pd.DataFrame(values).median(axis=1).to_numpy()[:, None]
    return Outside.of(np.log(np.maximum(values, 0) + np.where(floor > 0, floor, np.nan)), hourly)


def _during_rise(series: Floats, rise: Floats) -> Floats:
    """Return the recent mean of `series`, weighted by PM2.5's rise, or NaN if unmeasured."""
    weights = np.where(np.isfinite(series), np.nan_to_num(rise), 0)
    total, weight = (
        pd.DataFrame(part).ewm(halflife=_EPISODE_HALF_LIFE_H).mean().to_numpy()
        for part in (weights * np.nan_to_num(series), weights)
    )
    measured = pd.DataFrame(series).ffill(limit=_EPISODE_HALF_LIFE_H).notna().to_numpy()
    return np.asarray(total / np.where(measured & (weight > 0), weight, np.nan))
