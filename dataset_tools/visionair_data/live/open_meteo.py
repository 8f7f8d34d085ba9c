"""A photo's weather, and a place's usual PM2.5, from Open-Meteo."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from statistics import median
from typing import Any, NamedTuple

from visionair_data.live.cache import Cache
from visionair_data.live.json_client import JsonClient, OnRequest, RateLimit, connect, rounded
from visionair_model.conditions import RANGES, WEATHER, Conditions
from visionair_model.errors import InputError

# The service's terms ask for both names.
CREDIT = "modelled by CAMS ENSEMBLE (Copernicus), through Open-Meteo.com"

_URLS = {
    "FORECAST": "https://api.open-meteo.com/v1/forecast",
    "ARCHIVE": "https://archive-api.open-meteo.com/v1/archive",
    "AIR_QUALITY": "https://air-quality-api.open-meteo.com/v1/air-quality",
}
_VARIABLES = {
    "temperature_c": "temperature_2m",
    "humidity_pct": "relative_humidity_2m",
    "wind_speed_ms": "wind_speed_10m",
    "wind_dir_deg": "wind_direction_10m",
    "pressure_hpa": "surface_pressure",
    "precip_mm": "precipitation",
    "pm25": "pm2_5",
}
_WEATHER_LIMIT = RateLimit({60: 600, 3600: 5000, 86_400: 10_000})
# Open-Meteo counts a call for every two weeks, so a year is 27 of those that it allows.
_PM25_LIMIT = RateLimit({60: 600 // 27, 3600: 5000 // 27, 86_400: 10_000 // 27})
# With the day after, which the last hour needs, a block is the two weeks that count as one call.
# Fixed blocks are also found in the cache again, and do not tell the service the photo's day.
_BLOCK_DAYS = 13
_ARCHIVE_LAG = timedelta(days=7)  # ERA5 arrives five days late.
_ARCHIVE_START = datetime(1940, 2, 1, tzinfo=UTC)
# With less than half a year, the median would be that of one season.
_FEWEST_HOURS = 365 * 24 // 2

_Hourly = dict[str, dict[float, float]]
"""Values by quantity, and by hours since 1970. Rain is that of the hour before."""


class _Request(NamedTuple):
    api: str
    lat: float
    lon: float
    first: date
    last: date


def fetch_weather(
    conditions: Sequence[Conditions], on_request: OnRequest | None = None
) -> tuple[list[Conditions], list[str]]:
    """Return the conditions with unknown weather filled in, and a line for each problem."""
    with connect("Open-Meteo", _WEATHER_LIMIT, on_request=on_request) as service:
        return _fill(service, conditions, "weather", _weather_request, _weather)


def fetch_typical_pm25(
    conditions: Sequence[Conditions], on_request: OnRequest | None = None
) -> tuple[list[Conditions], list[str]]:
    """Return the conditions with `typical_pm25` filled in, and a line for each problem."""
    with connect("Open-Meteo", _PM25_LIMIT, on_request=on_request) as service:
        return _fill(service, conditions, "usual PM2.5", _pm25_request, _typical_pm25)


def last_twelve_months(today: date) -> tuple[date, date]:
    """Return whole months, which hold every season once, stay in the cache, and date no photo."""
    this_month = today.replace(day=1)
    return this_month.replace(year=today.year - 1), this_month - timedelta(days=1)


def _fill(
    service: JsonClient,
    conditions: Sequence[Conditions],
    what: str,
    request_for: Callable[[Conditions], _Request | None],
    read: Callable[[_Hourly, list[Conditions]], list[dict[str, float]]],
) -> tuple[list[Conditions], list[str]]:
    """Send each request once, and `read` from its answer the values of the photos that need it."""
    problems: Counter[str] = Counter()
    photos: dict[_Request, list[int]] = defaultdict(list)
    for index, known in enumerate(conditions):
        try:
            if request := request_for(known):
                photos[request].append(index)
        except InputError as error:
            problems[str(error)] += 1
    filled = list(conditions)
    for request, indices in photos.items():
        try:
            found = read(_ask(service, request), [conditions[index] for index in indices])
        except InputError as error:
            problems[str(error)] += len(indices)
            continue
        for index, values in zip(indices, found, strict=True):
            filled[index] = filled[index].filled_from(Conditions(None, **values))
            if not values:
                problems["Open-Meteo has none for that hour"] += 1
    return filled, [
        f"no {what} fetched for {count} photo{'s' * (count > 1)}: {cause}"
        for cause, count in problems.items()
    ]


def _weather_request(known: Conditions) -> _Request | None:
    if all(getattr(known, name) is not None for name in WEATHER):
        return None
    if known.taken_at is None or known.lat is None or known.lon is None:
        raise InputError("the time or place is unknown; give both")
    now = datetime.now(UTC)
    if not _ARCHIVE_START <= known.taken_at <= now + timedelta(days=1):
        raise InputError("the time is in the future or before 1940; check the camera's clock")
    day = known.taken_at.astimezone(UTC).toordinal()
    first = date.fromordinal(day - day % _BLOCK_DAYS)
    last = min(first + timedelta(days=_BLOCK_DAYS), now.date() + timedelta(days=2))
    api = "ARCHIVE" if last < now.date() - _ARCHIVE_LAG else "FORECAST"
    return _Request(api, rounded(known.lat), rounded(known.lon), first, last)


def _weather(hours: _Hourly, photos: list[Conditions]) -> list[dict[str, float]]:
    """Return the values at each photo's nearest full hour, and the rain of the hour it is in."""
    found = []
    for hour in (photo.taken_at.timestamp() / 3600 for photo in photos if photo.taken_at):
        full = dict.fromkeys(WEATHER, round(hour)) | {"precip_mm": math.ceil(hour)}
        found.append({name: hours[name][at] for name, at in full.items() if at in hours[name]})
    return found


def _pm25_request(known: Conditions) -> _Request | None:
    if known.typical_pm25 is not None:
        return None
    if known.lat is None or known.lon is None:
        raise InputError("the place is unknown; give it")
    year = last_twelve_months(datetime.now(UTC).date())
    return _Request("AIR_QUALITY", rounded(known.lat), rounded(known.lon), *year)


def _typical_pm25(hours: _Hourly, photos: list[Conditions]) -> list[dict[str, float]]:
    if len(hours["pm25"]) < _FEWEST_HOURS:
        raise InputError("Open-Meteo has less than half a year for that place; give it yourself")
    least, most = RANGES["typical_pm25"]
    usual = round(median(hours["pm25"].values()), 1)
    return [{"typical_pm25": min(max(usual, least), most)}] * len(photos)


def _ask(service: JsonClient, request: _Request) -> _Hourly:
    api, lat, lon, first, last = request
    query = {"latitude": lat, "longitude": lon, "start_date": first, "end_date": last}
    if api == "AIR_QUALITY":
        query["hourly"] = _VARIABLES["pm25"]
    else:
        query |= {"hourly": ",".join(_VARIABLES[name] for name in WEATHER), "wind_speed_unit": "ms"}
    url = os.environ.get(f"VISIONAIR_OPEN_METEO_{api}_URL") or _URLS[api]
    cache = Cache.RECENT if api == "FORECAST" else Cache.SETTLED
    return service.get(url, query | {"timezone": "GMT"}, cache, _hourly_values)


def _hourly_values(answer: Any) -> _Hourly:
    """Return an answer's values, without missing or absurd ones."""
    hourly = answer["hourly"]
    times = [datetime.fromisoformat(time).replace(tzinfo=UTC) for time in hourly["time"]]
    return {
        name: {
            time.timestamp() / 3600: float(value)
            for time, value in zip(times, hourly.get(variable, [None] * len(times)), strict=True)
            if isinstance(value, int | float) and RANGES[name][0] <= value <= RANGES[name][1]
        }
        for name, variable in _VARIABLES.items()
    }
