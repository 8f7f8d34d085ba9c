"""U-Air's features of traffic (speeds) and mobility (trips that start and end), from GPS tracks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_city.stations.columns import (
    PLACE,
    TIME,
    names_in,
    places_in,
    seconds_in,
    tables_with,
)
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.uair.surroundings.layers import Sums
from visionair_data.readings.conversion.values import is_true
from visionair_data.readings.reader import ReadOptions
from visionair_data.readings.series import distance_km
from visionair_model.arrays import Floats, Ints

_VEHICLE = ("vehicle", "vehicle id", "id", "taxi", "taxi id", "track", "track id", "device")
_GAP_S = 20 * 60
_FASTEST_KMH = 160
_BANDS_KMH = (20, 40)


@dataclass(frozen=True, eq=False)
class Speeds:
    sums: Sums
    names = ("mean km/h", "deviation km/h", "share under 20", "share 20 to 40", "share over 40")

    def at(self, lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        sums = self.sums.at(lat, lon, end_s)
        count = sums[:, 2:].sum(axis=1, keepdims=True)
        means = sums / np.where(count > 0, count, np.nan)
        means[:, 1] = np.sqrt(np.maximum(means[:, 1] - means[:, 0] ** 2, 0))
        return means


def read_tracks(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Read GPS fixes, sorted by `vehicle` and `time_s`, with `lat`, `lon` and `occupied`."""
    parts = []
    for table in tables_with(path, {"vehicle": _VEHICLE} | TIME | PLACE):
        occupied = table.find(["occupied", "occupancy"])
        parts.append(
            places_in(table, strict=False).assign(
                vehicle=names_in(table, _VEHICLE),
                time_s=seconds_in(table, options),
                occupied=True if occupied is None else is_true(table, occupied),
            )
        )
    fixes = pd.concat(parts).dropna().drop_duplicates(["vehicle", "time_s"])
    return fixes.sort_values(["vehicle", "time_s"], ignore_index=True)


def track_layers(fixes: pd.DataFrame, hourly: HourlyReadings) -> tuple[Speeds, Sums]:
    """Return the traffic and the trips. A trip lasts while a vehicle is occupied and reporting."""
    lat, lon, time_s, occupied = (fixes[n].to_numpy() for n in ("lat", "lon", "time_s", "occupied"))
    seconds = np.diff(time_s, prepend=time_s[0])
    follows = (fixes["vehicle"] == fixes["vehicle"].shift()).to_numpy() & (seconds <= _GAP_S)
    kmh = 3600 * distance_km(np.roll(lat, 1), np.roll(lon, 1), lat, lon) / np.maximum(seconds, 1)
    timed = follows & (kmh <= _FASTEST_KMH)
    bands = np.eye(len(_BANDS_KMH) + 1)[np.searchsorted(_BANDS_KMH, kmh)]
    speeds = pd.DataFrame(np.c_[kmh, kmh**2, bands] * timed[:, None])

    def hour_end_s(known_s: Ints) -> Ints:
        return hourly.end_s(hourly.hour_of(known_s))

    on_trip = follows & np.roll(occupied, 1)
    # That a track has ended is known only once the gap has passed.
    last = np.flatnonzero(occupied & ~np.append(follows[1:], False))
    trips = pd.DataFrame(
        {
            "departures": np.r_[occupied & ~on_trip, np.zeros(len(last))],
            "arrivals": np.r_[~occupied & on_trip, np.ones(len(last))],
        }
    )
    known_s = np.r_[time_s, time_s[last] + _GAP_S]
    return (
        Speeds(Sums.of(lat, lon, speeds, hour_end_s(time_s))),
        Sums.of(np.r_[lat, lat[last]], np.r_[lon, lon[last]], trips, hour_end_s(known_s)),
    )
