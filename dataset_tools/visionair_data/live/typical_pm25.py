"""A place's usual PM2.5, from Open-Meteo's modelled air quality."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from statistics import median

from visionair_data.live.cache import Cache
from visionair_data.live.json_client import (
    JsonClient,
    OnRequest,
    RateLimit,
    connect,
    rounded,
    unlogged,
)
from visionair_data.live.open_meteo import VARIABLES, hourly_values
from visionair_model.conditions import RANGES, Conditions
from visionair_model.errors import InputError

# The service's terms ask for both names.
CREDIT = "modelled by CAMS ENSEMBLE (Copernicus), through Open-Meteo.com"

_URL = "https://air-quality-api.open-meteo.com/v1/air-quality"
# Open-Meteo counts a call for every two weeks, so a year is 27 of those that it allows.
_RATE_LIMIT = RateLimit({60: 600 // 27, 3600: 5000 // 27, 86_400: 10_000 // 27})
# With less than half a year, the median would be that of one season.
_FEWEST_HOURS = 365 * 24 // 2


def fetch_typical_pm25(
    conditions: Sequence[Conditions], on_request: OnRequest = unlogged
) -> tuple[list[Conditions], list[str]]:
    """The conditions with an unknown `typical_pm25` filled in, and a line for each problem."""
    problems: Counter[str] = Counter()
    places: dict[tuple[float, float], list[int]] = defaultdict(list)
    for index, known in enumerate(conditions):
        if known.typical_pm25 is not None:
            continue
        if known.lat is None or known.lon is None:
            problems["the place is unknown; give it"] += 1
        else:
            places[rounded(known.lat), rounded(known.lon)].append(index)

    filled = list(conditions)
    with connect("Open-Meteo", _RATE_LIMIT, on_request=on_request) as service:
        for (lat, lon), indices in places.items():
            try:
                usual = _median_pm25(service, lat, lon)
            except InputError as error:
                problems[str(error)] += len(indices)
                continue
            for index in indices:
                filled[index] = replace(filled[index], typical_pm25=usual)
    return filled, [
        f"no usual PM2.5 fetched for {count} photo{'s' * (count > 1)}: {cause}"
        for cause, count in problems.items()
    ]


def last_twelve_months(today: date) -> tuple[date, date]:
    """Whole months hold every season once, are found in the cache again, and date no photo."""
    this_month = today.replace(day=1)
    return this_month.replace(year=today.year - 1), this_month - timedelta(days=1)


def _median_pm25(service: JsonClient, lat: float, lon: float) -> float:
    first, last = last_twelve_months(datetime.now(UTC).date())
    query = {
        "latitude": lat,
        "longitude": lon,
        "start_date": first,
        "end_date": last,
        "hourly": VARIABLES["pm25"],
        "timezone": "GMT",
    }
    url = os.environ.get("VISIONAIR_OPEN_METEO_AIR_QUALITY_URL") or _URL
    hours = service.get(url, query, Cache.SETTLED, hourly_values)["pm25"]
    if len(hours) < _FEWEST_HOURS:
        raise InputError("Open-Meteo has less than half a year for that place; give it yourself")
    least, most = RANGES["typical_pm25"]
    return min(max(round(median(hours.values()), 1), least), most)
