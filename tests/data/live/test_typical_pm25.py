import json
from datetime import UTC, date, datetime

import pandas as pd
import pytest

from visionair_client.device import Device
from visionair_data.live.open_meteo import fetch_typical_pm25, last_twelve_months
from visionair_model.conditions import Conditions

VANCOUVER = Conditions(datetime(2016, 6, 3, 20, tzinfo=UTC), 49.2827, -123.1207)


def air_quality(*cycle):
    """Hourly PM2.5 that repeats these values."""

    def answer(path, query):
        hours = pd.date_range(query["start_date"], f"{query['end_date']} 23:00", freq="h")
        return {
            "latitude": float(query["latitude"]),
            "longitude": float(query["longitude"]),
            "utc_offset_seconds": 0,
            "hourly_units": {"time": "iso8601", "pm2_5": "μg/m³"},
            "hourly": {
                "time": [*hours.strftime("%Y-%m-%dT%H:%M")],
                "pm2_5": [cycle[hour % len(cycle)] for hour in range(len(hours))],
            },
        }

    return answer


def test_the_median_of_a_year_is_asked_for_once_by_a_rounded_place_alone(service):
    service.answer = air_quality(3, 5.2, None, 400)
    asked = [VANCOUVER, Conditions(lat=49.31, lon=-123.09), Conditions(None, 1, 2, typical_pm25=9)]
    for _ in range(2):
        filled, problems = fetch_typical_pm25(asked)
        assert ([known.typical_pm25 for known in filled], problems) == ([5.2, 5.2, 9], [])
    (request,) = service.requests
    first, last = map(str, last_twelve_months(datetime.now(UTC).date()))
    assert request.path == "/v1/air-quality"
    assert request.query == {
        "latitude": "49.3",
        "longitude": "-123.1",
        "start_date": first,
        "end_date": last,
        "hourly": "pm2_5",
        "timezone": "GMT",
    }


def test_the_period_is_twelve_whole_months():
    assert last_twelve_months(date(2028, 2, 29)) == (date(2027, 2, 1), date(2028, 1, 31))


def test_the_cleanest_air_stays_within_the_range(service):
    service.answer = air_quality(0.2)
    assert fetch_typical_pm25([VANCOUVER])[0][0].typical_pm25 == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (air_quality(5, None, None), "less than half a year"),
        (air_quality(None), "less than half a year"),
        (lambda *_: {"hourly": 7}, "not in the documented form"),
        (lambda *_: (503, {}, {}), "HTTP 503"),
    ],
)
def test_a_failure_is_one_line_and_changes_nothing(service, answer, cause):
    service.answer = answer
    filled, (placeless, failed) = fetch_typical_pm25([VANCOUVER, VANCOUVER, Conditions()])
    assert filled == [VANCOUVER, VANCOUVER, Conditions()]
    assert "1 photo: the place is unknown" in placeless
    assert "2 photos" in failed
    assert cause in failed


def test_the_commands_fetch_only_on_request_and_give_credit(service, command, album):
    service.answer = air_quality(6)
    there = (album.with_name("0-00.jpg"), "--lat=49.28", "--lon=-123.12")
    assert json.loads(command("estimate", *there, "--json").stdout)["anchor"] is None
    assert service.requests == []
    fetched = command("estimate", *there, "--json", "--fetch-typical-pm25")
    assert json.loads(fetched.stdout)["anchor"] == "typical"
    assert all(words in fetched.stderr for words in ("6 µg/m³", "CAMS", "Open-Meteo"))
    command("add", *there, "--fetch-typical-pm25")
    with Device() as device:
        assert device.entries()[0].conditions.typical_pm25 == 6
    assert len(service.requests) == 1
