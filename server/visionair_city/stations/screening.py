"""Quality control: which readings to doubt, and in which hours the stations are in dispute.

A station's *doubt* grows while it stays outside its neighbours' range. Its reading has the weight
1 / (1 + doubt), and from `SET_ASIDE_DOUBT` on it is *set aside*. Fewer than five stations cannot
outvote a wrong one, so a gross disagreement among them is a *dispute*.
"""

from collections import Counter
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from visionair_city.results import StationReading
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.neighbours import (
    WEEK_H,
    departure_from_neighbours,
    diagnose,
    long_term_mean,
)
from visionair_city.stations.series import StationSeries, extended, held, moving_mean, to_pm25
from visionair_model.arrays import Floats, Ints, Mask

SET_ASIDE_DOUBT = 3.0
_STATIONS_TO_OUTVOTE = 5
# Half a percent of the UCI stations' readings pass this excess without being doubted.
_OUTLIER_EXCESS = 2.0
# A dispute starts at the first ratio of highest to lowest reading, and lingers above the second.
_DISPUTE_RATIO, _AGREEMENT_RATIO = 2.0, 1.5
# This is added before readings are compared, so that clean air gives no large ratio.
_RATIO_OFFSET_UG_M3 = 10.0
# Beyond this distance, the map keeps under a fifteenth of a hot spot's rise.
_HOT_SPOT_KM = 5.0


class Screening:
    """Judgements shaped like the `series`. They use no later hour, unless a method says so."""

    def __init__(self, hourly: HourlyReadings) -> None:
        self.hourly, self.series = hourly, StationSeries(hourly)
        logs = np.log(extended(hourly.pm25) + _RATIO_OFFSET_UG_M3)
        above, below, tolerance = departure_from_neighbours(logs, hourly)
        confirmed, has_fault = diagnose(hourly, above)
        high = _excess(above, tolerance)
        self._excess = high * ~confirmed + _excess(below, tolerance)
        self.doubt = self._while_in_use(_doubt(self._excess))
        self.set_aside = self.doubt >= SET_ASIDE_DOUBT
        # A broken station is doubted, and its other instruments show a fault.
        self.broken = (self._while_in_use(has_fault) > 0) & (self.doubt > 0)
        # The score, from 0 to 1, says how clearly a station with no sign of a fault has lately
        # read above its neighbours. It lasts as long as the doubt that those readings caused.
        score = np.minimum(np.maximum(high, _doubt(high) / SET_ASIDE_DOUBT), 1)
        self.hot_spot_score = self._while_in_use(score * ~has_fault)
        self.possible_hot_spot = self.set_aside & (self.hot_spot_score > 0)

        self._unbroken_pm25 = np.where(self.broken, np.nan, to_pm25(self.series.sqrt_pm25))
        compared = pd.DataFrame(self._unbroken_pm25 + _RATIO_OFFSET_UG_M3)
        too_few = compared.count(axis=1) < _STATIONS_TO_OUTVOTE
        ratio = (compared.max(axis=1) / compared.min(axis=1)).where(too_few)
        # These two mark hours. An hour is unsettled for up to a day after a dispute.
        self.disputed = np.asarray(ratio > _DISPUTE_RATIO)
        lately = ratio.rolling(24, min_periods=1).max() > _DISPUTE_RATIO
        self.unsettled = np.asarray(lately & (ratio > _AGREEMENT_RATIO))

    def training_values(self, hours: slice) -> Floats:
        """Return the square roots to learn from: measured in their own hour, and not set aside."""
        usable = (self.series.age_h[hours] == 0) & ~self.set_aside[hours]
        return np.where(usable, self.series.sqrt_pm25[hours], np.nan)

    def without_faults(self) -> HourlyReadings:
        """Return the readings without the PM2.5 that was set aside, judged with hindsight."""
        return self.hourly.masked(self._faulty[: self.hourly.hours], ["pm25"])

    def only_corroborated(self) -> HourlyReadings:
        """Return the readings with only the PM2.5 that other stations support, with hindsight."""
        unsure = self._faulty | self._without_majority | (self._excess > _OUTLIER_EXCESS)
        return self.hourly.masked(unsure[: self.hourly.hours], ["pm25"])

    def is_undecided(self, hour: Ints, lat: Floats, lon: Floats) -> Mask:
        """Mark the places and hours whose estimate depends on which station is right."""
        suspect = self._faulty[hour] | (self._excess[hour] > _OUTLIER_EXCESS)
        is_near = self.hourly.distances_km(lat, lon) <= _HOT_SPOT_KM
        near_hot_spot = suspect & (self.hot_spot_score[hour] > 0) & is_near
        contested = self._without_majority[hour] & np.isfinite(self._unbroken_pm25[hour])
        return np.asarray(self.disputed[hour] | (near_hot_spot | contested).any(axis=1))

    def readings_at(self, hour: int) -> list[StationReading]:
        hourly = self.hourly
        pm25 = hourly.pm25[hour] if hour < hourly.hours else np.full(len(hourly.names), np.nan)
        shown = [None if np.isnan(value) else round(value, 1) for value in pm25.tolist()]
        marks = self.set_aside[hour].tolist(), self.possible_hot_spot[hour].tolist()
        return list(map(StationReading, hourly.names, hourly.lat, hourly.lon, shown, *marks))

    def cautions(self, hours: ArrayLike) -> list[str]:
        """Return the warnings that a user should get about the stations in these hours."""
        names, lines = self.hourly.names, []
        measured_hours = np.intersect1d(hours, range(self.hourly.hours))
        for marked, problem in (
            (
                self.set_aside & ~self.possible_hot_spot,
                "far out of line with their neighbours, and set aside",
            ),
            (
                self.possible_hot_spot,
                "far above their neighbours, from a hot spot or a fault, "
                "and followed only close by",
            ),
        ):
            if counts := Counter(names[np.nonzero(marked[measured_hours])[1]]):
                listed = ", ".join(f"{name} ({count:,} h)" for name, count in counts.most_common(5))
                lines.append(f"{problem}: {listed}")
        if disputed := np.intersect1d(hours, np.flatnonzero(self.disputed)).tolist():
            time, pm25 = self.hourly.time_of(disputed[-1]), self._unbroken_pm25[disputed[-1]]
            low, high = np.nanargmin(pm25), np.nanargmax(pm25)
            lines.append(
                f"the stations disagree grossly in {len(disputed):,} h, and are too few to tell "
                f"which is right; check them ({time:%Y-%m-%d %H:%M}: {names[low]} {pm25[low]:.0f}, "
                f"{names[high]} {pm25[high]:.0f} µg/m³)"
            )
        return lines

    @cached_property
    def _faulty(self) -> Mask:
        """The readings that were set aside, and the run of stray readings that led up to them."""
        verdict = np.where(self.set_aside, 1, np.where(self._excess <= 1, 0, np.nan))
        set_aside_later = pd.DataFrame(verdict).bfill().to_numpy() == 1
        return np.asarray(self.set_aside | (set_aside_later & (self._excess > 1)))

    @cached_property
    def _without_majority(self) -> Mask:
        """The readings of unsettled hours that no majority of the stations agrees with."""
        marked = np.zeros(self.doubt.shape, bool)
        for hour in np.flatnonzero(self.unsettled):
            pm25 = self._unbroken_pm25[hour] + _RATIO_OFFSET_UG_M3
            agree = np.abs(np.log(pm25[:, None] / pm25)) <= np.log(_AGREEMENT_RATIO)
            marked[hour] = 2 * agree.sum(axis=1) <= np.isfinite(pm25).sum()
        return marked

    def _while_in_use(self, judgement: Floats | Mask) -> Floats:
        """Keep the judgement of a silent station's last reading while that reading is used."""
        return np.nan_to_num(held(np.where(np.isfinite(self._excess), judgement, np.nan)))


def _excess(departure: Floats, tolerance: Floats) -> Floats:
    """Return a departure as a multiple of the tolerance, or of the station's usual one if less."""
    usual = 0.12 + 2 * np.sqrt(long_term_mean(departure**2, min_hours=WEEK_H))
    return np.asarray(departure / np.fmin(tolerance, usual))


def _doubt(excess: Floats) -> Floats:
    """Return a doubt that takes most of a day to grow, since a real plume passes within hours.

    An excess of over 6 is doubted at once.
    """
    strength = np.maximum(excess / 6, 1.5 * moving_mean(np.minimum(excess, 3), 24))
    return np.asarray(np.minimum(20 * (np.maximum(strength - 1, 0) * (1 + excess)) ** 2, 1e4))
