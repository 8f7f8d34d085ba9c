"""A city's readings as arrays of hours × stations."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from visionair_city.stations.geometry import Projection
from visionair_data.readings.series import distance_km, measured
from visionair_data.tables.units import POLLUTANTS
from visionair_data.time_zones import zone_at
from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.conditions import WEATHER
from visionair_model.errors import InputError

HOUR_S = 3600
MAX_STATIONS = 300
MAX_STATION_HOURS = 10_000_000
MAX_SPAN_KM = 500
WIND_VECTOR = ("wind_east_ms", "wind_north_ms")
_MOVED_KM = 1.0


@dataclass(frozen=True, eq=False)
class HourlyReadings:
    """The readings by hour and station. A station that moved has a column for each place."""

    names: NDArray[np.object_]
    lat: Floats
    lon: Floats
    start_s: int
    """When hour 0 starts, in Unix seconds."""
    values: dict[str, Floats]
    """An array for each quantity, with NaN in gaps. The wind's direction is in `WIND_VECTOR`."""

    @classmethod
    def of(cls, readings: pd.DataFrame) -> Self:
        """Arrange a table of readings, without the rows that an hourly map cannot use."""
        rows = _usable_rows(readings)
        offset_s = _hour_offset_s(rows.dropna(subset="pm25"))
        # A reading counts for the hour in which it ends, so that no hour holds anything later.
        hour = (period_ends_s(rows) - offset_s - 1) // HOUR_S
        origin = rows.groupby("station")[["lat", "lon"]].transform("first")
        moved = distance_km(rows["lat"], rows["lon"], origin["lat"], origin["lon"]) // _MOVED_KM
        by_site = rows.groupby([rows["station"], moved])
        names, lat, lon = (by_site[name].first().to_numpy() for name in ("station", "lat", "lon"))
        shape = (int(np.ptp(hour)) + 1, len(names))
        _refuse_too_large(rows, shape, names, lat, lon)

        if {"wind_speed_ms", "wind_dir_deg"} <= set(rows):
            speed = rows["wind_speed_ms"]
            angle = np.radians(np.where(speed == 0, 0, rows["wind_dir_deg"]))  # Calm needs none.
            rows["wind_east_ms"] = -speed * np.sin(angle)
            rows["wind_north_ms"] = -speed * np.cos(angle)
        cell = (hour - hour.min()) * len(names) + by_site.ngroup().to_numpy()
        values = {
            name: _hourly_means(cell, rows[name].to_numpy(float), rows["minutes"].to_numpy(), shape)
            for name in (*POLLUTANTS, *WEATHER, *WIND_VECTOR)
            if name in rows and name != "wind_dir_deg"
        }
        return cls(names, lat, lon, int(hour.min()) * HOUR_S + offset_s, values)

    @property
    def pm25(self) -> Floats:
        return self.values["pm25"]

    @property
    def weather(self) -> dict[str, Floats]:
        return {name: series for name, series in self.values.items() if name not in POLLUTANTS}

    @property
    def hours(self) -> int:
        return len(self.pm25)

    @cached_property
    def reported_hours(self) -> Ints:
        """The hours in which any station measured PM2.5."""
        return np.flatnonzero(np.isfinite(self.pm25).any(axis=1))

    @property
    def last_hour(self) -> int:
        return int(self.reported_hours[-1])

    @cached_property
    def zone(self) -> tzinfo:
        return zone_at(*self._first_place)

    @cached_property
    def _first_place(self) -> tuple[float, float]:
        """The place of the first station to report, which no later reading can change."""
        station = np.isfinite(self.pm25).argmax() % len(self.names)
        return float(self.lat[station]), float(self.lon[station])

    @cached_property
    def xy_km(self) -> Floats:
        """Each station's kilometres east and north of the stations' centre."""
        return Projection.around(self.lat, self.lon).km(self.lat, self.lon)

    def distances_km(self, lat: Floats, lon: Floats) -> Floats:
        """Return the distance from each place to each station, as places × stations."""
        return distance_km(lat[:, None], lon[:, None], self.lat, self.lon)

    def hour_of(self, time_s: Ints | int) -> Ints:
        return np.asarray((time_s - self.start_s) // HOUR_S)

    def end_s(self, hour: Ints) -> Ints:
        return self.start_s + (hour + 1) * HOUR_S

    def time_of(self, hour: int) -> datetime:
        """Return when an hour starts, on the city's clock."""
        return datetime.fromtimestamp(self.start_s + hour * HOUR_S, self.zone)

    def solar_hours(self, hour: Ints) -> Ints:
        """Return the hours since 1970 in local solar time, which has no summer time."""
        return hour + self.start_s // HOUR_S + round(self._first_place[1] / 15)

    def period_in_words(self) -> str:
        first, last = map(self.time_of, (0, self.last_hour))
        return f"the readings run from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"

    def cautions(self, readings: pd.DataFrame) -> list[str]:
        """Return a warning that names the stations of `readings` that were left out, if any."""
        unused = sorted(set(readings["station"]) - set(self.names))
        names = ", ".join(unused[:5]) + " and others" * (len(unused) > 5)
        line = f"left out, as they lack coordinates or measured hourly readings: {names}"
        return [line] if unused else []

    def without(self, names: Collection[str]) -> Self:
        keep = ~np.isin(self.names, list(names))
        values = {name: series[:, keep] for name, series in self.values.items()}
        return type(self)(self.names[keep], self.lat[keep], self.lon[keep], self.start_s, values)

    def masked(self, where: Mask, quantities: Collection[str] | None = None) -> Self:
        """Return a copy with gaps where the mask is true, in some quantities or else in all."""
        gaps = {n: np.where(where, np.nan, self.values[n]) for n in quantities or self.values}
        return replace(self, values=self.values | gaps)


def unix_seconds(times: "pd.Series[pd.Timestamp]") -> Ints:
    return np.asarray(times.dt.as_unit("s").astype("int64").to_numpy())


def period_ends_s(readings: pd.DataFrame) -> Ints:
    length_s = (readings["minutes"].to_numpy() * 60).round().astype(int)
    return np.asarray(unix_seconds(readings["time"]) + length_s)


def wind_sector(east_ms: Floats, north_ms: Floats) -> Ints:
    """Return where the wind comes from: 0 is north, 1 north-east, and so on to 7."""
    from_deg = np.degrees(np.arctan2(-east_ms, -north_ms))
    return np.asarray(np.round(np.nan_to_num(from_deg) / 45) % 8, int)


def _usable_rows(readings: pd.DataFrame) -> pd.DataFrame:
    rows = measured(readings)
    if "pm25" not in rows or rows["pm25"].isna().all():
        raise InputError("the readings hold no measured PM2.5; add a pm25 column")
    rows = rows[rows["lat"].notna()]
    if rows["pm25"].isna().all():
        raise InputError("no station has coordinates; add lat and lon columns, or give --stations")
    rows = rows[rows["minutes"] <= 60]
    if rows["pm25"].isna().all():
        raise InputError("every reading is a mean of more than an hour; download hourly readings")
    return rows.assign(pm25=rows["pm25"].clip(lower=0))


def _hour_offset_s(rows: pd.DataFrame) -> int:
    """Return how long after a full UTC hour the readings' hours start: 30 minutes in India.

    The first hourly readings decide. If the first readings are shorter, the local clock does.
    """
    end_s = period_ends_s(rows)
    hourly = (end_s < end_s.min() + HOUR_S) & (rows["minutes"].to_numpy() == 60)
    if hourly.any():
        return int(np.bincount(end_s[hourly] % HOUR_S).argmax())
    first = rows.iloc[end_s.argmin()]
    local = first["time"].astimezone(zone_at(first["lat"], first["lon"]))
    return int(local.utcoffset().total_seconds()) % HOUR_S


def _refuse_too_large(
    rows: pd.DataFrame, shape: tuple[int, int], names: NDArray[np.object_], lat: Floats, lon: Floats
) -> None:
    hours, stations = shape
    if stations > MAX_STATIONS:
        raise InputError(
            f"the readings come from {stations:,} places, over the limit of {MAX_STATIONS}; "
            "keep the fixed stations of one city"
        )
    if hours * stations > MAX_STATION_HOURS:
        raise InputError(
            f"{stations} stations from {rows['time'].min():%Y-%m-%d} to "
            f"{rows['time'].max():%Y-%m-%d} are over the limit of {MAX_STATION_HOURS:,} "
            "station-hours; keep a shorter period"
        )
    apart_km = distance_km(lat[:, None], lon[:, None], lat, lon)
    if apart_km.max() > MAX_SPAN_KM:
        stray = np.median(apart_km, axis=1).argmax()
        raise InputError(
            f"the station {names[stray]!r} is {apart_km[stray].max():,.0f} km from another, over "
            f"the limit of {MAX_SPAN_KM} km; check its lat and lon, or map one city at a time"
        )


def _hourly_means(cell: Ints, values: Floats, minutes: Floats, shape: tuple[int, int]) -> Floats:
    """Return the time-weighted mean of the values in each cell of an array of that shape."""
    known = np.isfinite(values)
    total, weight = (
        np.bincount(cell[known], part[known], shape[0] * shape[1])
        for part in (values * minutes, minutes)
    )
    return (total / np.where(weight > 0, weight, np.nan)).reshape(shape)
