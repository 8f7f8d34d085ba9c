"""Hourly PM2.5 of reference stations, from OpenAQ's version 3 API."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

import pandas as pd

from visionair_data.live.cache import Cache
from visionair_data.live.json_client import (
    ROUNDING_KM,
    JsonClient,
    Parsed,
    RateLimit,
    connect,
    rounded,
)
from visionair_data.readings.providers.saved_json import Json, openaq_table
from visionair_data.readings.reader import no_readings
from visionair_data.readings.series import distance_km
from visionair_model.conditions import check_range
from visionair_model.errors import InputError

MAX_RADIUS_KM = 100.0
_URL = "https://api.openaq.org/v3"
_RATE_LIMIT = RateLimit({60: 60, 3600: 2000})
_PM25_ID = 2
_PAGE_ROWS = 1000
_MAX_PAGES = 20
_MOST_FAILURES_IN_A_ROW = 5
_LONGEST_QUERY = timedelta(days=365)
_SETTLING = timedelta(days=4)
_WIDEST_CIRCLE_KM = 25
_KM_PER_DEGREE = 111.2


class _Station(NamedTuple):
    number: int
    name: str
    lat: float
    lon: float
    sensors: list[int]


def fetch_readings(
    lat: float,
    lon: float,
    radius_km: float,
    start: datetime,
    end: datetime,
    api_key: str,
    on_problem: Callable[[str], None] = lambda _: None,
) -> pd.DataFrame:
    """Return the readings within `radius_km` for the hours that touch `start` to `end`.

    `on_problem` hears of each sensor that fails. If that leaves no rows, the failure is raised.
    """
    check_range("lat", lat)
    check_range("lon", lon)
    if not 0 < radius_km <= MAX_RADIUS_KM:
        raise InputError(f"OpenAQ: give a radius above 0 and up to {MAX_RADIUS_KM:g} km")
    if not re.fullmatch(r"[!-~]+", api_key := api_key.strip()):
        raise InputError("OpenAQ: the API key is empty or garbled; copy it from your account")

    since = _midnight(start - timedelta(hours=1))
    until = _midnight(end + timedelta(days=1, hours=1))
    tables = [no_readings().assign(pm25=math.nan)]
    with connect("OpenAQ", _RATE_LIMIT, api_key) as service:
        area = _area(rounded(lat), rounded(lon), radius_km + ROUNDING_KM)
        failures: dict[str, InputError] = {}
        in_a_row = 0
        stations = _stations(service, area, since, until)
        for station, sensor in ((one, sensor) for one in stations for sensor in one.sensors):
            # Asking only for the near ones would tell the service what the rounding hides.
            is_near = distance_km(lat, lon, station.lat, station.lon) <= radius_km
            try:
                for hours in _hours(service, station, sensor, since, until):
                    tables += [hours] if is_near and len(hours) else []
                in_a_row = 0
            except InputError as error:
                if is_near:
                    failures.setdefault(station.name, error)
                in_a_row += 1
                if in_a_row < _MOST_FAILURES_IN_A_ROW:
                    service.carry_on()
    if failures and len(tables) == 1:
        raise next(iter(failures.values()))
    for name, failure in failures.items():
        on_problem(f"readings of {name} are missing: {failure}")
    table = pd.concat(tables, ignore_index=True)
    table = table[table["time"].between(start - timedelta(hours=1), end)]
    table = table.drop_duplicates(["station", "time"])
    return table.sort_values(["station", "time"], ignore_index=True)


def _midnight(when: datetime) -> datetime:
    return datetime.combine(when.astimezone(UTC).date(), time(), UTC)


def _area(lat: float, lon: float, radius_km: float) -> dict[str, object]:
    if radius_km <= _WIDEST_CIRCLE_KM:
        return {"coordinates": f"{lat},{lon}", "radius": round(1000 * radius_km)}
    north = math.ceil(10 * radius_km / _KM_PER_DEGREE) / 10
    east = math.ceil(10 * north / math.cos(math.radians(min(abs(lat) + north, 89)))) / 10
    south_west = max(lon - east, -180), max(lat - north, -90)
    north_east = min(lon + east, 180), min(lat + north, 90)
    return {"bbox": ",".join(f"{degrees:.1f}" for degrees in (*south_west, *north_east))}


def _stations(
    service: JsonClient, area: dict[str, object], since: datetime, until: datetime
) -> list[_Station]:
    def could_label(location: Json) -> bool:
        first, last = location.get("datetimeFirst"), location.get("datetimeLast")
        return not (
            location.get("isMobile")
            or location.get("isMonitor") is False
            or (first and datetime.fromisoformat(first["utc"]) > until)
            or (last and datetime.fromisoformat(last["utc"]) < since)
        )

    pages = _pages(
        service,
        "locations",
        area | {"parameters_id": _PM25_ID},
        Cache.RECENT,  # An older list would not know who has reported since.
        lambda locations: [_station(location) for location in filter(could_label, locations)],
    )
    stations = [station for page in pages for station in page]
    uses = Counter(station.name for station in stations)
    return [s._replace(name=f"{s.name} ({s.number})") if uses[s.name] > 1 else s for s in stations]


def _station(location: Json) -> _Station:
    number, place = int(location["id"]), location["coordinates"]
    name = " ".join(str(location.get("name") or f"OpenAQ {number}").split())
    sensors = [int(one["id"]) for one in location["sensors"] if one["parameter"]["name"] == "pm25"]
    return _Station(number, name, float(place["latitude"]), float(place["longitude"]), sensors)


def _hours(
    service: JsonClient, station: _Station, sensor: int, since: datetime, until: datetime
) -> Iterator[pd.DataFrame]:
    def of_sensor(flags: list[Json]) -> list[Json]:
        return [flag for flag in flags if sensor in (flag.get("sensorsIds") or [sensor])]

    def read(results: list[Json]) -> pd.DataFrame:
        if flagged := [one for one in results if (one.get("flagInfo") or {}).get("hasFlags")]:
            pages = _pages(service, f"locations/{station.number}/flags", query, cache, of_sensor)
            flags = [flag for page in pages for flag in page]
            for hour in flagged:
                hour["flagInfo"]["hasFlags"] = not _has_only_notes(hour["period"], flags)
        return openaq_table(results, station.name, station.lat, station.lon)

    while since < until:
        stop = min(since + _LONGEST_QUERY, until)
        query = {"datetime_from": since.isoformat(), "datetime_to": stop.isoformat()}
        cache = Cache.SETTLED if stop < datetime.now(UTC) - _SETTLING else Cache.RECENT
        yield from _pages(service, f"sensors/{sensor}/hours", query, cache, read)
        since = stop


def _has_only_notes(period: Json, flags: list[Json]) -> bool:
    """Return whether a flagged hour's flags are all of level INFO, which casts no doubt on it."""

    def ends(span: Json) -> list[datetime]:
        # A flag that is still in force has no end.
        times = ((span.get(end) or {}).get("utc") for end in ("datetimeFrom", "datetimeTo"))
        return [datetime.fromisoformat(one) if one else datetime.now(UTC) for one in times]

    start, end = ends(period)
    touching = (flag for flag in flags if ends(flag)[0] <= end and start <= ends(flag)[1])
    return {flag["flagType"]["level"] for flag in touching} == {"INFO"}


def _pages(
    service: JsonClient,
    path: str,
    query: Mapping[str, object],
    cache: Cache,
    read: Callable[[list[Json]], Parsed],
) -> Iterator[Parsed]:
    """Yield pages up to the first short one, since an answer's count may be only a lower bound."""
    url = f"{(os.environ.get('VISIONAIR_OPENAQ_URL') or _URL).rstrip('/')}/{path}"
    for page in range(1, _MAX_PAGES + 1):
        rows, parsed = service.get(
            url,
            {**query, "limit": _PAGE_ROWS, "page": page},
            cache,
            lambda answer: (len(answer["results"]), read(answer["results"])),
        )
        yield parsed
        if rows < _PAGE_ROWS:
            return
    raise InputError(f"OpenAQ: {path} did not end after {_MAX_PAGES} pages; try a smaller radius")
