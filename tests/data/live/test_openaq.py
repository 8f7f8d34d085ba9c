import json
from datetime import UTC, datetime, timedelta

import pytest

from visionair_data.live.openaq import fetch_readings
from visionair_model.errors import InputError

KEY = "0123456789abcdef-secret"
HERE = (28.6139, 77.2391)
START = datetime(2025, 1, 10, 6, 30, tzinfo=UTC)
HOUR = timedelta(hours=1)
PM25 = {"id": 2, "name": "pm25", "units": "µg/m³"}


def location(number, name, lat=28.615, **more):
    return {
        "id": number,
        "name": name,
        "isMobile": False,
        "isMonitor": True,
        "coordinates": {"latitude": lat, "longitude": 77.24},
        "sensors": [
            {"id": 10 * number, "parameter": PM25},
            {"id": 10 * number + 1, "parameter": {"id": 7, "name": "no2", "units": "ppm"}},
        ],
        "datetimeFirst": {"utc": "2016-01-01T00:00:00Z"},
        "datetimeLast": {"utc": "2026-01-01T00:00:00Z"},
    } | more


def openaq(*locations):
    """Each reading is 100 plus the UTC hour in which its period starts."""

    def answer(path, query):
        limit, page = int(query["limit"]), int(query["page"])
        rows = slice(limit * (page - 1), limit * page)
        results = locations[rows]
        if path.endswith("/hours"):
            since, until = (datetime.fromisoformat(query[f"datetime_{e}"]) for e in ("from", "to"))
            assert until - since <= timedelta(days=366)
            starts = [since + n * HOUR for n in range((until - since) // HOUR)[rows]]
            results = [
                {
                    "value": 100 + start.hour,
                    "parameter": PM25,
                    "coordinates": None,
                    "period": {
                        "datetimeFrom": {"utc": start.isoformat()},
                        "datetimeTo": {"utc": (start + HOUR).isoformat()},
                    },
                }
                for start in starts
            ]
        return {"meta": {"found": f">{limit}"}, "results": results}

    return answer


def fetch(radius_km=1, hours=2, key=KEY):
    return fetch_readings(*HERE, radius_km, START, START + hours * HOUR, key)


def test_readings_of_near_reference_stations_without_telling_where_we_are(service, private_home):
    service.answer = openaq(
        location(1, "ITO"),
        location(2, "Far", lat=28.66),
        location(3, "Van", isMobile=True),
        location(4, "Balcony", isMonitor=False),
        location(5, "Closed", datetimeLast={"utc": "2019-01-01T00:00:00Z"}),
    )
    table = fetch()
    assert table.to_dict("records") == [
        {"station": "ITO", "lat": 28.615, "lon": 77.24, "minutes": 60}
        | {"time": START.replace(hour=hour, minute=0), "pm25": 100 + hour}
        for hour in (6, 7, 8)
    ]
    search, *series = service.requests
    assert (search.query["coordinates"], search.query["radius"]) == ("28.6,77.2", "8900")
    assert [request.path for request in series] == ["/v3/sensors/10/hours", "/v3/sensors/20/hours"]
    assert {request.headers["X-API-Key"] for request in service.requests} == {KEY}
    assert fetch().equals(table)
    assert len(service.requests) == 3
    assert not any(KEY in f"{path}{path.read_text()}" for path in private_home.rglob("*.json"))


def test_more_than_a_year_arrives_whole_through_pages(service):
    service.answer = openaq(location(1, "ITO"))
    table = fetch(hours=9000)
    assert len(table) == 9001
    assert (table["time"].diff().dropna() == HOUR).all()


def test_namesakes_stay_apart(service):
    service.answer = openaq(location(1, "Centre"), location(2, "Centre"))
    assert set(fetch()["station"]) == {"Centre (1)", "Centre (2)"}


def test_a_wide_search_uses_a_box_and_may_find_nothing(service):
    service.answer = openaq()
    table = fetch(radius_km=30)
    assert service.requests[0].query["bbox"] == "76.7,28.2,77.7,29.0"
    assert table.empty
    assert list(table) == ["station", "lat", "lon", "time", "minutes", "pm25"]


def test_a_station_without_readings_gives_no_rows(service):
    locations = openaq(location(1, "ITO"))
    service.answer = lambda path, q: {"results": []} if "hours" in path else locations(path, q)
    assert fetch().empty


@pytest.mark.parametrize("status", [404, 408, 422, 500])
def test_one_failing_sensor_loses_no_other_stations_rows(service, status):
    usual, said = openaq(location(1, "A"), location(2, "B"), location(3, "C")), []
    service.answer = lambda path, q: (status, {}, {}) if "/20/" in path else usual(path, q)
    table = fetch_readings(*HERE, 1, START, START + 2 * HOUR, KEY, said.append)
    assert table["station"].tolist() == [*"AAACCC"]
    [problem] = said
    assert "B are missing" in problem
    assert str(status) in problem


def test_a_service_whose_every_sensor_fails_is_left_alone(service):
    usual = openaq(*(location(n, f"S{n}") for n in range(1, 30)))
    service.answer = lambda path, q: (404, {}, {}) if "hours" in path else usual(path, q)
    with pytest.raises(InputError, match="HTTP 404"):
        fetch()
    assert len(service.requests) == 6


def test_no_more_than_sixty_requests_a_minute(service):
    stations = openaq(*(location(n, f"S{n}") for n in range(1, 63)))
    times = []

    def answer(path, query):
        times.append(sum(service.waits))
        return {"results": []} if "hours" in path else stations(path, query)

    service.answer = answer
    fetch()
    assert (times[59], times[60]) == (0, 60)


@pytest.mark.parametrize("status", [200, 429])
def test_waits_until_the_services_own_limit_resets(service, status):
    usual = openaq(location(1, "ITO"))
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "42"}
    service.answer = lambda *request: (
        (status, usual(*request), spent) if len(service.requests) == 1 else usual(*request)
    )
    assert len(fetch()) == 3
    assert sum(service.waits) == pytest.approx(42)


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (401, {}, "refused the API key"),
        (422, {}, "HTTP 422"),
        (429, {"x-ratelimit-reset": "1800"}, "try in 30 minutes"),
        (302, {"Location": "/elsewhere"}, "HTTP 302"),
        (200, {}, "documented form"),
    ],
)
def test_a_failure_names_its_cause_but_not_the_key(service, private_home, status, headers, cause):
    service.answer = lambda *_: (status, {"reason": KEY, "detail": KEY}, headers)
    with pytest.raises(InputError, match=cause) as raised:
        fetch()
    assert KEY not in str(raised.value)
    assert len(service.requests) == 1
    assert not list(private_home.rglob("*.json"))


def test_an_answer_that_repeats_the_key_is_not_cached(service, private_home):
    service.answer = lambda *_: {"meta": {"key": KEY}, "results": []}
    fetch()
    assert not list(private_home.rglob("*.json"))


@pytest.mark.parametrize("key", ["", "two\nlines", "“quoted”"])
def test_a_garbled_key_is_refused_unsent(service, key):
    with pytest.raises(InputError, match="empty or garbled"):
        fetch(key=key)
    assert service.requests == []


def test_the_official_clients_recorded_answers(service, real_data):
    folder = real_data / "formats" / "openaq"
    service.answer = lambda path, _: json.loads(
        (folder / f"v3_sdk_{'measurements' if 'hours' in path else 'locations'}.json").read_bytes()
    )
    start, end = (datetime(2023, 10, day, tzinfo=UTC) for day in (1, 20))
    table = fetch_readings(35.135, -106.585, 1, start, end, KEY)
    assert service.requests[1].path == "/v3/sensors/3920/hours"
    assert table["pm25"].tolist() == [6, 7.5]
    assert table["time"][0] == datetime(2023, 10, 16, 12, tzinfo=UTC)


def test_a_mere_note_spoils_no_hour_but_an_error_or_a_gap_does(service):
    def flag(level, hour, **more):
        begins = START.replace(hour=hour, minute=10)
        period = {"datetimeFrom": begins, "datetimeTo": begins + HOUR / 2}
        times = {end: {"utc": time.isoformat()} for end, time in period.items()}
        return {"flagType": {"level": level}} | times | more

    def answer(path, query):
        if path == "/v3/locations/1/flags":
            flags = [flag("INFO", 6), flag("ERROR", 6, sensorsIds=[11]), flag("ERROR", 7)]
            return {"results": [*flags, flag("INFO", 7)]}
        found = openaq(location(1, "ITO"))(path, query)
        for hour in found["results"] if path.endswith("/hours") else ():
            hour["flagInfo"] = {"hasFlags": hour["value"] in (106, 107)}
            hour["coverage"] = {"percentComplete": 25 if hour["value"] == 108 else 75}
        return found

    service.answer = answer
    assert fetch(hours=3)["pm25"].tolist() == [106, 109]
