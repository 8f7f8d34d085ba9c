"""Weather for photos, from Open-Meteo."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from visionair_data.live.cache import Cache
from visionair_data.live.json_client import (
    JsonClient,
    OnRequest,
    RateLimit,
    connect,
    rounded,
    unlogged,
)
from visionair_data.live.open_meteo import VARIABLES, Hourly, hourly_values
from visionair_model.conditions import WEATHER, Conditions
from visionair_model.errors import InputError

_FORECAST_URL = "https://api.open-meteo.com/v1/forecast"
_ARCHIVE_URL = "https://archive-api.open-meteo.com/v1/archive"
_RATE_LIMIT = RateLimit({60: 600, 3600: 5000, 86_400: 10_000})
# With the day after, which the last hour needs, a block is the two weeks that count as one call.
# Fixed blocks are also found in the cache again, and do not tell the service the photo's day.
_BLOCK_DAYS = 13
# ERA5 arrives five days late.
_ARCHIVE_LAG = timedelta(days=7)
_ARCHIVE_START = datetime(1940, 2, 1, tzinfo=UTC)


def fetch_weather(
    conditions: Sequence[Conditions], on_request: OnRequest = unlogged
) -> tuple[list[Conditions], list[str]]:
    """The conditions with unknown weather filled in, and one line for each kind of problem."""
    now = datetime.now(UTC)
    problems: Counter[str] = Counter()
    batches: dict[tuple[float, float, int], dict[int, datetime]] = defaultdict(dict)
    for index, known in enumerate(conditions):
        if all(getattr(known, name) is not None for name in WEATHER):
            continue
        if known.taken_at is None or known.lat is None or known.lon is None:
            problems["the time or place is unknown; give both"] += 1
        elif not _ARCHIVE_START <= known.taken_at <= now + timedelta(days=1):
            problems["the time is in the future or before 1940; check the camera's clock"] += 1
        else:
            when = known.taken_at.astimezone(UTC)
            block = when.toordinal() // _BLOCK_DAYS
            batches[rounded(known.lat), rounded(known.lon), block][index] = when

    filled = list(conditions)
    with connect("Open-Meteo", _RATE_LIMIT, on_request=on_request) as service:
        for (lat, lon, block), times in batches.items():
            try:
                hours = _hours(service, lat, lon, date.fromordinal(block * _BLOCK_DAYS), now.date())
            except InputError as error:
                problems[str(error)] += len(times)
                continue
            for index, when in times.items():
                if weather := _weather_at(hours, when):
                    filled[index] = filled[index].filled_from(Conditions(None, **weather))
                else:
                    problems["Open-Meteo has none for that hour"] += 1
    return filled, [
        f"no weather fetched for {count} photo{'s' * (count > 1)}: {cause}"
        for cause, count in problems.items()
    ]


def _hours(service: JsonClient, lat: float, lon: float, first: date, today: date) -> Hourly:
    last = min(first + timedelta(days=_BLOCK_DAYS), today + timedelta(days=2))
    if last < today - _ARCHIVE_LAG:
        url = os.environ.get("VISIONAIR_OPEN_METEO_ARCHIVE_URL") or _ARCHIVE_URL
        cache = Cache.SETTLED
    else:
        url = os.environ.get("VISIONAIR_OPEN_METEO_FORECAST_URL") or _FORECAST_URL
        cache = Cache.RECENT
    query = {
        "latitude": lat,
        "longitude": lon,
        "start_date": first,
        "end_date": last,
        "hourly": ",".join(VARIABLES[name] for name in WEATHER),
        "wind_speed_unit": "ms",
        "timezone": "GMT",
    }
    return service.get(url, query, cache, hourly_values)


def _weather_at(hours: Hourly, when: datetime) -> dict[str, float]:
    """The values at the nearest full hour, and the rain of the hour that holds `when`."""
    nearest, next_full = (
        datetime.fromtimestamp(3600 * whole(when.timestamp() / 3600), UTC)
        for whole in (round, math.ceil)
    )
    times = dict.fromkeys(WEATHER, nearest) | {"precip_mm": next_full}
    return {name: hours[name][time] for name, time in times.items() if time in hours[name]}
