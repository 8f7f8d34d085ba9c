"""Hourly PM2.5 of reference stations, from OpenAQ's version 3 API."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta

import pandas as pd

from visionair_data.live.cache import Cache
from visionair_data.live.json_client import JsonClient, Parsed, RateLimit, connect, rounded
from visionair_data.readings.providers.saved_json import Json, openaq_table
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
# The most that rounding moves a point. The actual distance would give the point away.
_ROUNDING_KM = 7.9
_COLUMNS = {
    "station": "str",
    "lat": "float64",
    "lon": "float64",
    "time": "datetime64[us, UTC]",
    "minutes": "float64",
    "pm25": "float64",
}


@dataclass(frozen=True)
class _Station:
    number: int
    name: str
    lat: float
    lon: float
    sensors: tuple[int, ...]


def fetch_readings(
    lat: float,
    lon: float,
    radius_km: float,
    start: datetime,
    end: datetime,
    api_key: str,
    on_problem: Callable[[str], None] = lambda _: None,
) -> pd.DataFrame:
    """Readings within `radius_km` for the hours that touch `start` to `end`; no rows if none.

    `on_problem` hears of each sensor that fails. If that leaves no rows, the failure is raised.
    """
    check_range("lat", lat)
    check_range("lon", lon)
    if not 0 < radius_km <= MAX_RADIUS_KM:
        raise InputError(f"OpenAQ: give a radius above 0 and up to {MAX_RADIUS_KM:g} km")
    if start.utcoffset() is None or end.utcoffset() is None or start > end:
        raise InputError("OpenAQ: give a start and a later end, each with an offset")
    if not re.fullmatch(r"[!-~]+", api_key := api_key.strip()):
        raise InputError("OpenAQ: the API key is empty or garbled; copy it from your account")

    since = _midnight(start - timedelta(hours=1))
    until = _midnight(end + timedelta(days=1, hours=1))
    tables = [pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)]
    with connect("OpenAQ", _RATE_LIMIT, api_key) as service:
        area = _area(rounded(lat), rounded(lon), radius_km + _ROUNDING_KM)
        failures: list[tuple[_Station, InputError]] = []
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
                failures += [(station, error)] if is_near else []
                in_a_row += 1
                if in_a_row < _MOST_FAILURES_IN_A_ROW:
                    service.carry_on()
    if failures and len(tables) == 1:
        raise failures[0][1]
    for station, failure in dict(failures).items():
        on_problem(f"readings of {station.name} are missing: {failure}")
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
    corners = (
        max(lon - east, -180),
        max(lat - north, -90),
        min(lon + east, 180),
        min(lat + north, 90),
    )
    return {"bbox": ",".join(f"{degrees:.1f}" for degrees in corners)}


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
    return [replace(s, name=f"{s.name} ({s.number})") if uses[s.name] > 1 else s for s in stations]


def _station(location: Json) -> _Station:
    return _Station(
        number=int(location["id"]),
        name=str(location.get("name") or f"OpenAQ {location['id']}"),
        lat=float(location["coordinates"]["latitude"]),
        lon=float(location["coordinates"]["longitude"]),
        sensors=tuple(
            int(sensor["id"])
            for sensor in location["sensors"]
            if sensor["parameter"]["name"] == "pm25"
        ),
    )


def _hours(
    service: JsonClient, station: _Station, sensor: int, since: datetime, until: datetime
) -> Iterator[pd.DataFrame]:
    def read(results: list[Json]) -> pd.DataFrame:
        if results == []:
            return pd.DataFrame()
        if flagged := [one for one in results if (one.get("flagInfo") or {}).get("hasFlags")]:
            path = f"locations/{station.number}/flags"
            flags: Iterator[list[Json]] = _pages(service, path, {**query}, cache, list)
            of_sensor = [
                f for page in flags for f in page if sensor in (f.get("sensorsIds") or [sensor])
            ]
            for hour in flagged:
                hour["flagInfo"]["hasFlags"] = not _has_only_notes(hour["period"], of_sensor)
        return openaq_table(results, station.name, station.lat, station.lon)

    while since < until:
        stop = min(since + _LONGEST_QUERY, until)
        query = {"datetime_from": since.isoformat(), "datetime_to": stop.isoformat()}
        cache = Cache.SETTLED if stop < datetime.now(UTC) - _SETTLING else Cache.RECENT
        yield from _pages(service, f"sensors/{sensor}/hours", {**query}, cache, read)
        since = stop


def _has_only_notes(period: Json, flags: list[Json]) -> bool:
    """An hour says only that it has flags. Those of level INFO cast no doubt on its value."""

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
    query: dict[str, object],
    cache: Cache,
    read: Callable[[list[Json]], Parsed],
) -> Iterator[Parsed]:
    """Up to the first short page: the count in an answer's `meta` may be only a lower bound."""
    url = f"{(os.environ.get('VISIONAIR_OPENAQ_URL') or _URL).rstrip('/')}/{path}"
    for page in range(1, _MAX_PAGES + 1):
        rows, parsed = service.get(
            url,
            query | {"limit": _PAGE_ROWS, "page": page},
            cache,
            lambda answer: (len(answer["results"]), read(answer["results"])),
        )
        yield parsed
        if rows < _PAGE_ROWS:
            return
    raise InputError(f"OpenAQ: {path} did not end after {_MAX_PAGES} pages; try a smaller radius")
