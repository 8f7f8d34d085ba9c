import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from visionair_data.live import json_client as service_module
from visionair_data.live.open_meteo import fetch_weather
from visionair_model.conditions import Conditions

UNITS = {
    "temperature_2m": "°C",
    "relative_humidity_2m": "%",
    "wind_speed_10m": "m/s",
    "wind_direction_10m": "°",
    "surface_pressure": "hPa",
    "precipitation": "mm",
}


def open_meteo(path, query):
    """Temperature is the UTC hour, humidity the day of the month, and rain a tenth of the hour."""
    first, last = (datetime.fromisoformat(query[name]) for name in ("start_date", "end_date"))
    hours = [first + timedelta(hours=n) for n in range(24 * ((last - first).days + 1))]
    rows = [(t.hour, t.day, 5.6, 270, 990.0, t.hour / 10) for t in hours]
    columns = dict(zip(UNITS, zip(*rows, strict=True), strict=True))
    return {
        "latitude": float(query["latitude"]),
        "longitude": float(query["longitude"]),
        "utc_offset_seconds": 0,
        "hourly_units": {"time": "iso8601"} | UNITS,
        "hourly": {"time": [f"{t:%Y-%m-%dT%H:%M}" for t in hours]}
        | {name: columns[name] for name in query["hourly"].split(",")},
    }


def delhi(when="2025-02-06T11:40+05:30", **known):
    return Conditions(datetime.fromisoformat(when), 28.6139, 77.2391, **known)


def test_fills_only_what_is_unknown_and_sends_a_rounded_place(service):
    service.answer = open_meteo
    (got,), problems = fetch_weather([delhi(humidity_pct=80)])
    # 06:10 UTC: the values of 06:00, and the rain that is stamped 07:00.
    assert got == delhi(
        temperature_c=6,
        humidity_pct=80,
        wind_speed_ms=5.6,
        wind_dir_deg=270,
        pressure_hpa=990,
        precip_mm=0.7,
    )
    assert problems == []
    (request,) = service.requests
    assert request.path == "/v1/archive"
    assert (request.query["latitude"], request.query["longitude"]) == ("28.6", "77.2")
    assert fetch_weather([got]) == ([got], [])


def test_a_year_of_photos_just_before_midnight_takes_few_requests_and_then_none(service):
    service.answer = open_meteo
    times = [datetime(2024, 1, 1, 23, 45, tzinfo=UTC) + timedelta(days=n) for n in range(365)]
    photos = [delhi(when.isoformat()) for when in times]
    filled, _ = fetch_weather(photos)
    assert [c.humidity_pct for c in filled] == [(t + timedelta(days=1)).day for t in times]
    assert {c.precip_mm for c in filled} == {0}
    assert (asked := len(service.requests)) <= 30
    assert fetch_weather(photos[100:101])[0] == filled[100:101]
    assert len(service.requests) == asked


def test_recent_weather_comes_from_the_forecast_and_is_soon_asked_again(service, private_home):
    service.answer = open_meteo
    photo = delhi(datetime.now(UTC).isoformat())
    assert fetch_weather([photo])[0][0].pressure_hpa == 990
    (cached,) = private_home.rglob("*.json")
    os.utime(cached, (time.time() - 3600,) * 2)
    fetch_weather([photo])
    assert [request.path for request in service.requests] == ["/v1/forecast"] * 2


def test_a_damaged_cache_is_fetched_again(service, private_home):
    service.answer = open_meteo
    expected = fetch_weather([delhi()])
    next(private_home.rglob("*.json")).write_text('{"hourly"')
    assert fetch_weather([delhi()]) == expected


def test_photos_without_a_usable_time_or_place_ask_nothing(service):
    photos = [Conditions(), Conditions(lat=1, lon=2), delhi("2199-01-01T00:00Z")]
    filled, (unknown, future) = fetch_weather(photos)
    assert filled == photos
    assert "2 photos: the time or place is unknown" in unknown
    assert "1 photo: the time is in the future" in future
    assert service.requests == []


@pytest.mark.parametrize("temperature", [None, -999])
def test_missing_and_absurd_values_stay_unknown(service, temperature):
    def answer(path, query):
        document = open_meteo(path, query)
        document["hourly"]["temperature_2m"] = [temperature] * len(document["hourly"]["time"])
        return document

    service.answer = answer
    (got,), _ = fetch_weather([delhi()])
    assert (got.temperature_c, got.pressure_hpa) == (None, 990)


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        ((400, {"error": True, "reason": "Bad\nrange"}, {}), "Bad range", 2),
        ((429, {"error": True, "reason": "Daily limit"}, {}), "rate limit", 1),
        ((503, b"", {}), "HTTP 503", 3),
        (b"<html>Sign in to this network</html>", "documented form", 1),
        ([], "documented form", 1),
        (b" " * 20_000_001, "larger than 20 MB", 1),
    ],
    ids=["refused", "limited", "overloaded", "html", "list", "huge"],
)
def test_a_failure_is_one_line_and_is_not_cached(service, private_home, answer, cause, requests):
    service.answer = lambda *_: answer
    photos = [delhi(), delhi("2024-06-01T12:00+05:30")]
    filled, (problem,) = fetch_weather(photos)
    assert filled == photos
    assert cause in problem
    assert len(service.requests) == requests
    assert not list(private_home.rglob("*.json"))


def test_the_cache_still_answers_when_the_service_is_gone(service):
    service.answer = open_meteo
    (known,), _ = fetch_weather([delhi()])
    service.stop()
    filled, (problem,) = fetch_weather([delhi("2024-06-01T12:00+05:30"), delhi()])
    assert filled[1] == known
    assert "cannot be reached" in problem


def test_a_silent_service_times_out(service, monkeypatch):
    monkeypatch.setattr(service_module, "TIMEOUT_S", 0.05)
    service.answer = lambda *_: time.sleep(1)
    assert "no answer within" in fetch_weather([delhi()])[1][0]
