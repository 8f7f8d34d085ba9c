"""A city's readings as arrays of hours × stations."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
_MOVED_KM = 1.0
_WIND = ("wind_east_ms", "wind_north_ms")


@dataclass(frozen=True, eq=False)
class HourlyReadings:
    """A station that moved has one column for each place, under the same name."""

    names: NDArray[np.object_]
    lat: Floats
    lon: Floats
    start_s: int
    """When hour 0 starts, in Unix seconds."""
    values: dict[str, Floats]
    """An array for each quantity, with NaN in gaps. The wind is also here as a vector."""

    @classmethod
    def of(cls, readings: pd.DataFrame) -> Self:
        """Arrange a table of readings, without the rows that cannot serve an hourly map."""
        rows = _usable(readings)
        end_s = period_ends_s(rows)
        phase_s = _phase_s(rows.dropna(subset="pm25"))
        # A reading counts for the hour in which it ends, so that no hour holds anything later.
        hour = (end_s - phase_s - 1) // HOUR_S
        origin = rows.groupby("station")[["lat", "lon"]].transform("first")
        moved = distance_km(rows["lat"], rows["lon"], origin["lat"], origin["lon"]) // _MOVED_KM
        by_site = rows.groupby([rows["station"], moved])
        sites, column = by_site[["station", "lat", "lon"]].first(), by_site.ngroup().to_numpy()
        lat, lon = sites["lat"].to_numpy(), sites["lon"].to_numpy()
        shape = (int(np.ptp(hour)) + 1, len(sites))
        _check_size(rows, shape, lat, lon)

        if {"wind_speed_ms", "wind_dir_deg"} <= set(rows):
            wind = wind_vector(rows["wind_speed_ms"].to_numpy(), rows["wind_dir_deg"].to_numpy())
            rows = rows.assign(**dict(zip(_WIND, wind, strict=True)))
        cell = (hour - hour.min()) * shape[1] + column
        values = {
            name: _means(cell, rows[name].to_numpy(float), rows["minutes"].to_numpy(), shape)
            for name in (*POLLUTANTS, *WEATHER, *_WIND)
            if name in rows and name != "wind_dir_deg"
        }
        start_s = int(hour.min()) * HOUR_S + phase_s
        return cls(sites["station"].to_numpy(object), lat, lon, start_s, values)

    @property
    def pm25(self) -> Floats:
        return self.values["pm25"]

    @property
    def hours(self) -> int:
        return len(self.pm25)

    @property
    def last_hour(self) -> int:
        """The last hour with a reading of PM2.5."""
        return int(np.flatnonzero(np.isfinite(self.pm25).any(axis=1))[-1])

    @cached_property
    def zone(self) -> tzinfo:
        return zone_at(float(self.lat[self._oldest]), float(self.lon[self._oldest]))

    @cached_property
    def solar_offset_h(self) -> int:
        return round(float(self.lon[self._oldest]) / 15)

    @property
    def _oldest(self) -> int:
        """The first station to report, which no later reading can change."""
        return int(np.isfinite(self.pm25).argmax()) % len(self.names)

    def hour_of(self, time_s: Ints | int) -> Ints:
        return np.asarray((time_s - self.start_s) // HOUR_S)

    def end_s(self, hour: Ints) -> Ints:
        return self.start_s + (hour + 1) * HOUR_S

    def time_of(self, hour: int) -> datetime:
        """Return when an hour starts, on the city's clock."""
        return datetime.fromtimestamp(self.start_s + hour * HOUR_S, UTC).astimezone(self.zone)

    def period(self) -> str:
        first, last = map(self.time_of, (0, self.last_hour))
        return f"the readings run from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"

    def cautions(self, readings: pd.DataFrame) -> list[str]:
        """Return a warning that names the stations of `readings` that were of no use, if any."""
        unused = sorted(set(readings["station"]) - set(self.names))
        names = ", ".join(unused[:5]) + " and others" * (len(unused) > 5)
        line = f"left out, for want of coordinates or measured hourly readings: {names}"
        return [line] if unused else []

    def solar_hours(self, hour: Ints) -> Ints:
        """Return the hours since 1970 by the sun. The remainder by 24 is the time of day."""
        return hour + self.start_s // HOUR_S + self.solar_offset_h

    def without(self, names: Collection[str]) -> Self:
        keep = ~np.isin(self.names, list(names))
        values = {name: series[:, keep] for name, series in self.values.items()}
        return replace(
            self, names=self.names[keep], lat=self.lat[keep], lon=self.lon[keep], values=values
        )

    def without_pm25(self, where: Mask) -> Self:
        """Remove PM2.5 under a mask of hours × stations, which may run past the last hour."""
        pm25 = np.where(where[: self.hours], np.nan, self.pm25)
        return replace(self, values=self.values | {"pm25": pm25})


def unix_seconds(times: "pd.Series[pd.Timestamp]") -> Ints:
    return np.asarray(times.dt.as_unit("s").astype("int64").to_numpy())


def period_ends_s(readings: pd.DataFrame) -> Ints:
    length_s = (readings["minutes"].to_numpy() * 60).round().astype(int)
    return np.asarray(unix_seconds(readings["time"]) + length_s)


def wind_vector(speed_ms: Floats, from_deg: Floats) -> tuple[Floats, Floats]:
    """Return the wind's east and north components. Calm air needs no direction."""
    angle = np.radians(np.where(speed_ms == 0, 0, from_deg))
    return -speed_ms * np.sin(angle), -speed_ms * np.cos(angle)


def wind_sector(east_ms: Floats, north_ms: Floats) -> Ints:
    """Return where the wind comes from: 0 is north, 1 north-east, and so on to 7."""
    from_deg = np.degrees(np.arctan2(-east_ms, -north_ms))
    return np.asarray(np.round(np.nan_to_num(from_deg) / 45) % 8, int)


def _usable(readings: pd.DataFrame) -> pd.DataFrame:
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


def _phase_s(rows: pd.DataFrame) -> int:
    """Return how far into UTC's hours the readings' hours start, or else the local clock's."""
    end_s = period_ends_s(rows)
    hourly = (end_s < end_s.min() + HOUR_S) & (rows["minutes"].to_numpy() == 60)
    if hourly.any():
        return int(np.bincount(end_s[hourly] % HOUR_S).argmax())
    first = rows.iloc[end_s.argmin()]
    local = first["time"].astimezone(zone_at(first["lat"], first["lon"]))
    return int(local.utcoffset().total_seconds()) % HOUR_S


def _check_size(rows: pd.DataFrame, shape: tuple[int, int], lat: Floats, lon: Floats) -> None:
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
        name = rows["station"][(rows["lat"] == lat[stray]) & (rows["lon"] == lon[stray])].iloc[0]
        raise InputError(
            f"the station {name!r} is {apart_km[stray].max():,.0f} km from another, over the limit "
            f"of {MAX_SPAN_KM} km; check its lat and lon, or map one city at a time"
        )


def _means(cell: Ints, values: Floats, minutes: Floats, shape: tuple[int, int]) -> Floats:
    known = np.isfinite(values)
    total, weight = (
        np.bincount(cell[known], part[known], shape[0] * shape[1])
        for part in (values * minutes, minutes)
    )
    return (total / np.where(weight > 0, weight, np.nan)).reshape(shape)
