"""Comparing each station's PM2.5, and its other pollutants, with its nearest neighbours'."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.series import extended, held, moving_mean
from visionair_model.arrays import Floats, Mask

WEEK_H = 7 * 24
_NEIGHBOURS = 6
_CANDIDATES = 40  # The neighbours are the nearest that report, among this many stations.
_STUCK_H = 4
_EPISODE_HALF_LIFE_H = 6
_COMBUSTION_GASES = ("co", "no2", "so2")
# These three are shares of PM2.5's rise above the neighbours, in logarithms.
_GAS_HAS_RISEN = 0.5
_PM10_HAS_RISEN = 0.4
_PM10_IS_UNMOVED = 0.15
# PM10 includes PM2.5, so on sound monitors PM2.5 stays under this multiple of it.
_MAX_PM25_OVER_PM10 = 1.2


class Departure(NamedTuple):
    """How far each value lies outside its neighbours' range. It is NaN without two neighbours."""

    above: Floats
    below: Floats
    tolerance: Floats
    """How far outside a sound station's log PM2.5 may lie, given its distance from the others."""


def departure_from_neighbours(logs: Floats, hourly: HourlyReadings) -> Departure:
    """Compare logarithms, given as hours × stations, with those of the neighbours in that hour."""
    found = Departure(*np.full((3, *logs.shape), np.nan))
    for station, km in enumerate(hourly.distances_km(hourly.lat, hourly.lon)):
        order = np.argsort(km, kind="stable")
        order = order[order != station][:_CANDIDATES]
        others = logs[:, order]
        reporting = np.isfinite(others)
        rank = np.where(reporting, reporting.cumsum(axis=1, dtype=np.int8), _CANDIDATES)
        is_neighbour = rank <= _NEIGHBOURS
        count = is_neighbour.sum(axis=1)
        own = np.where(count >= 2, logs[:, station], np.nan)
        highest = others.max(axis=1, where=is_neighbour, initial=-np.inf)
        lowest = others.min(axis=1, where=is_neighbour, initial=np.inf)
        found.above[:, station] = np.maximum(own - highest, 0)
        found.below[:, station] = np.maximum(lowest - own, 0)
        tolerance = 0.25 + 0.02 * ((rank <= 2) @ km[order]) / 2  # by the two nearest's distance
        # A few neighbours may span a narrow range by chance.
        found.tolerance[:, station] = tolerance * np.sqrt(_NEIGHBOURS / np.maximum(count, 1))
    return found


def diagnose(hourly: HourlyReadings, rise: Floats) -> tuple[Mask, Mask]:
    """Mark the readings whose `rise` above the neighbours is confirmed, and those with a fault.

    In PM2.5 alone, smoke next door looks like a monitor that reads too high. The station's other
    instruments sample the same air, and do not share the fault. A rise is confirmed if a gas has
    risen too, and so has PM10 if it is measured. A fault is a stuck value, or a PM2.5 above a PM10
    that agrees with the neighbours'. Most readings are neither.
    """

    def during_rise(values: Floats) -> Floats:
        """Return the recent mean of `values`, weighted by PM2.5's rise, or NaN if unmeasured."""
        weights = np.where(np.isfinite(values), np.nan_to_num(rise), 0)
        total = moving_mean(weights * np.nan_to_num(values), _EPISODE_HALF_LIFE_H)
        weight = moving_mean(weights, _EPISODE_HALF_LIFE_H)
        return total / np.where(~np.isnan(held(values)) & (weight > 0), weight, np.nan)

    pm25, mean_rise = extended(hourly.pm25), during_rise(rise)
    window = pd.DataFrame(pm25).rolling(_STUCK_H)
    confirmed, has_fault = np.zeros(pm25.shape, bool), np.array(window.max() == window.min())
    for gas in hourly.values.keys() & _COMBUSTION_GASES:
        above = _departure_of(gas, hourly).above
        # A station by a road is always high in these, so only what is unusual there counts.
        unusual = above - long_term_mean(above, min_hours=24)
        confirmed |= during_rise(unusual) > _GAS_HAS_RISEN * mean_rise
    if "pm10" in hourly.values:
        above, below, _ = _departure_of("pm10", hourly)
        confirmed &= ~(during_rise(above) < _PM10_HAS_RISEN * mean_rise)
        over_pm10 = during_rise(pm25 - _MAX_PM25_OVER_PM10 * extended(hourly.values["pm10"])) > 0
        has_fault |= over_pm10 & (during_rise(above + below) < _PM10_IS_UNMOVED * mean_rise)
    return confirmed & ~has_fault, has_fault


def long_term_mean(values: Floats, min_hours: int) -> Floats:
    """Return the mean over the last months, without the last week: a new fault is not usual."""
    return pd.DataFrame(moving_mean(values, 30 * 24, min_hours)).shift(WEEK_H).to_numpy()


def _departure_of(pollutant: str, hourly: HourlyReadings) -> Departure:
    values = extended(hourly.values[pollutant])
    # A share of the hour's median is added, so that values near 0 give no large ratio.
    offset = 0.2 * pd.DataFrame(values).median(axis=1).to_numpy()[:, None]
    logs = np.log(np.maximum(values, 0) + np.where(offset > 0, offset, np.nan))
    return departure_from_neighbours(logs, hourly)
