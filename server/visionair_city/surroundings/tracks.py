"""U-Air's features of traffic (speeds) and mobility (trips that start and end), from GPS tracks."""

from pathlib import Path

import numpy as np
import pandas as pd

from visionair_city.stations import columns
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.surroundings.layers import Layer, NeighbourhoodSums
from visionair_data.readings.conversion.values import is_true
from visionair_data.readings.reader import ReadOptions
from visionair_data.readings.series import distance_km
from visionair_model.arrays import Floats, Ints, Mask

_VEHICLE = ("vehicle", "vehicle id", "id", "taxi", "taxi id", "track", "track id", "device")
_MAX_GAP_S = 20 * 60
_MAX_KMH = 160
_BANDS_KMH = (20, 40)


def read_tracks(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Read GPS fixes, sorted by `vehicle` and `time_s`, with `lat`, `lon` and `occupied`."""
    parts = []
    for table in columns.tables_with(path, {"vehicle": _VEHICLE} | columns.TIME | columns.PLACE):
        fixes = columns.coordinates_in(table, strict=False)
        fixes["vehicle"] = columns.names_in(table, _VEHICLE)
        fixes["time_s"] = columns.unix_seconds_in(table, options)
        occupied = table.find(["occupied", "occupancy"])
        fixes["occupied"] = True if occupied is None else is_true(table, occupied)
        parts.append(fixes)
    fixes = pd.concat(parts).dropna().drop_duplicates(["vehicle", "time_s"])
    return fixes.sort_values(["vehicle", "time_s"], ignore_index=True)


def traffic_layer(fixes: pd.DataFrame, hourly: HourlyReadings) -> Layer:
    """Return a layer of the speeds' mean and standard deviation, and their share in each band."""
    lat, lon, time_s = (fixes[name].to_numpy() for name in ("lat", "lon", "time_s"))
    seconds = np.maximum(np.diff(time_s, prepend=time_s[0]), 1)
    kmh = 3600 * distance_km(np.roll(lat, 1), np.roll(lon, 1), lat, lon) / seconds
    is_speed = _continues_track(fixes) & (kmh <= _MAX_KMH)
    bands = np.eye(len(_BANDS_KMH) + 1)[np.searchsorted(_BANDS_KMH, kmh)]
    amounts = pd.DataFrame(np.c_[kmh, kmh**2, bands] * is_speed[:, None])
    sums_at = NeighbourhoodSums(lat, lon, amounts, hourly.end_s(hourly.hour_of(time_s)))

    def layer(lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        sums = sums_at(lat, lon, end_s)
        count = sums[:, 2:].sum(axis=1, keepdims=True)
        means = sums / np.where(count > 0, count, np.nan)
        means[:, 1] = np.sqrt(np.maximum(means[:, 1] - means[:, 0] ** 2, 0))
        return means

    return layer


def trips_layer(fixes: pd.DataFrame, hourly: HourlyReadings) -> Layer:
    """Return a layer of departures and arrivals. A trip lasts while a vehicle is occupied."""
    occupied, continues = fixes["occupied"].to_numpy(), _continues_track(fixes)
    on_trip = continues & np.roll(occupied, 1)
    events = fixes.assign(departures=occupied & ~on_trip, arrivals=~occupied & on_trip)
    # The end of a track also ends its trip, but that is known only once the gap has passed.
    ends = fixes[occupied & ~np.append(continues[1:], False)]
    ends = ends.assign(departures=False, arrivals=True, time_s=ends["time_s"] + _MAX_GAP_S)
    events = pd.concat([events, ends], ignore_index=True)
    lat, lon, time_s = (events[name].to_numpy() for name in ("lat", "lon", "time_s"))
    end_s = hourly.end_s(hourly.hour_of(time_s))
    return NeighbourhoodSums(lat, lon, events[["departures", "arrivals"]], end_s)


def _continues_track(fixes: pd.DataFrame) -> Mask:
    """Mark the fixes that soon follow another of the same vehicle."""
    return np.asarray(fixes.groupby("vehicle")["time_s"].diff() <= _MAX_GAP_S)
