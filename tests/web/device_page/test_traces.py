"""The log counts what left, and deleting leaves no place or date in the device's folder."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from visionair_client.membership import Membership
from visionair_client.monitor.history import SEEN, FrameRecord, History
from visionair_model.protocol import wire
from visionair_sim.datasets import cache

FETCH = {"lat": 45.4781, "lon": 9.2273, "fetch_weather": True}


def estimate(device, content, **query):
    return device.post("/api/estimate", content=content, params=query).raise_for_status().json()


def files_with(home, *traces):
    files = (path for path in home.rglob("*") if path.is_file())
    return {path.suffix for path in files if any(one in path.read_bytes() for one in traces)}


def test_the_log_counts_retries_and_not_the_cache(device, noon_photo, poor_service):
    poor_service.statuses = [500, 503, 200]
    poor_service.awake.set()
    for _ in range(2):
        assert estimate(device, noon_photo, **FETCH)["conditions"]["temperature_c"] == 23.5
    device.post("/api/photos", content=noon_photo, params=FETCH).raise_for_status()

    log = device.get("/api/privacy").json()
    assert log["requests"] == len(poor_service.requests) == 3
    expected = "a request for the weather at 45.5, 9.2, from {start_date} to {end_date}"
    assert [one["what"] for one in log["sent"]] == [expected.format(**poor_service.requests[0])]
    assert "2025-06-01" not in log["sent"][0]["what"]


def test_a_hanging_weather_service_holds_up_no_other_photo(
    device, noon_photo, shots, poor_service, eventually
):
    poor_service.statuses = [200]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(estimate, device, noon_photo, **FETCH)
        try:
            eventually(lambda: poor_service.requests)
            assert estimate(device, shots[1].jpeg)["measurement"]
            device.post("/api/photos", content=shots[1].jpeg).raise_for_status()
            assert not waiting.done()
        finally:
            poor_service.awake.set()
    assert waiting.result()["origins"]["weather"] == "fetched"


def test_deleting_everything_leaves_no_trace_and_the_budget_spent(
    device, noon_photo, private_home, weather_requests
):
    with Membership() as membership:
        membership.keep_note("rho_spent", 0.5)
        membership.record("air.test", wire.PUSH, "An unmasked update", {}, b"an exact step", 1)
    device.put("/api/place", json={"lat": 45.4781, "lon": 9.2273})
    query = {"fetch_weather": True, "fetch_typical_pm25": True}
    device.post("/api/photos", content=noon_photo, params=query).raise_for_status()
    traces = b"45.5", b"45.4781", b"2025-0", b"an exact step"
    assert files_with(private_home, *traces) == {".sqlite", ".json"}
    before, erased_at = device.get("/api/privacy").json(), time.time()

    assert device.post("/api/forget", json={"everything": True}).json() == {"photos": 1}
    device.delete("/api/place").raise_for_status()

    assert files_with(private_home, *traces) == set()
    after = device.get("/api/privacy").json()
    assert after["standing"]["epsilon_spent"] == before["standing"]["epsilon_spent"] > 0
    assert after["requests"] == before["requests"] == 3
    lookups, update = after["sent"]
    assert lookups["at"] >= erased_at
    assert (update["what"], update["has_content"]) == ("An unmasked update", False)


def test_forgetting_all_erases_the_look_up_of_a_photo_that_was_never_kept(
    device, noon_photo, private_home, weather_requests, command
):
    estimate(device, noon_photo, **FETCH)
    assert files_with(private_home, b"45.5") == {".sqlite", ".json"}
    command("forget", "--all")
    assert files_with(private_home, b"45.5") == set()


@pytest.mark.parametrize("deleted", ["one photo", "place", "lookups"])
def test_any_deletion_erases_the_look_ups(device, noon_photo, shots, weather_requests, deleted):
    def traces():
        held = device.get("/api/holdings").json()
        return held["lookups"], held["cached_answers"]

    device.post("/api/photos", content=shots[1].jpeg).raise_for_status()
    for requests in 1, 2:
        kept = device.post("/api/photos", content=noon_photo, params=FETCH).json()["kept"]
        assert traces() == (1, 1)
        if deleted == "one photo":
            device.post("/api/forget", json={"ids": [kept["id"]]}).raise_for_status()
        else:
            device.delete(f"/api/{deleted}").raise_for_status()
        assert traces() == (0, 0)
        assert [one["times"] for one in device.get("/api/privacy").json()["sent"]] == [requests]


def test_deleting_everything_erases_the_research_cache_and_the_monitors_history(
    device, private_home
):
    history = History(private_home)
    history.add_frame(FrameRecord(100, SEEN, anchor="a trace"))
    history.keep_note("id", "roof")
    history.save()
    cache.keep(cache.key_of("photo"), b"a trace")
    (cache.folder() / "mine.txt").write_text("not the cache's")
    assert files_with(private_home, b"a trace") == {".sqlite", ".v1"}

    device.post("/api/forget", json={"everything": True}).raise_for_status()

    assert files_with(private_home, b"a trace") == set()
    assert (cache.folder() / "mine.txt").exists()
    assert History(private_home).note("id") == "roof"
