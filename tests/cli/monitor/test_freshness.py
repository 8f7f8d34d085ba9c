"""A monitor is driven through gaps, jumps of its clock, freezes, stalls and restarts.

Its page, history and broker are real. Its clocks are the test's, and each frame says what it reads.
"""

import csv
import json
import random
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest

from visionair_client.device import Device
from visionair_client.estimating.estimate import Estimate
from visionair_client.health.state import CameraState, Health
from visionair_client.monitor.feeds import Tick
from visionair_client.monitor.running import RunningMonitor
from visionair_client.monitor.settings import MonitorSettings
from visionair_data.photos.source import Source
from visionair_model.conditions import Conditions
from visionair_model.estimator.distribution import Distribution

MINUTE, HOUR, YEAR = 60, 3600, 365 * 86_400
# The sun does not set there in June, whatever the year.
SETTINGS = MonitorSettings(lat=89, lon=0, port=0, scale="india")
START_S = datetime(2025, 6, 10, tzinfo=UTC).timestamp()


def estimate_as_named(device, source, scale):
    if source.name == "frozen":
        frozen = Health(CameraState.FROZEN, "It is frozen.")
        return Estimate("frozen", refused="Frozen", refusal_kind="frozen", health=frozen)
    if source.name == "moved":
        moved = replace(source, name="4")
        return replace(estimate_as_named(device, moved, scale), health=Health(CameraState.MOVED))
    air = Distribution.through(0.8 * (pm25 := float(source.name)), pm25, 1.2 * pm25)
    known = {"quantiles": tuple(air.quantiles), "anchor": "labels"}
    return Estimate(source.name, pm25, 0.8 * pm25, 1.2 * pm25, **known)


class World:
    def __init__(self, home, broker, cleanup):
        self.true_s, self.clock_error_s, self.home, self.broker = START_S, 0, home, broker
        self.stack, self.page = cleanup.enter_context(ExitStack()), httpx.Client(trust_env=False)
        cleanup.enter_context(self.page)
        self.restart()

    def restart(self):
        self.stack.close()
        self.running = RunningMonitor(self.home, SETTINGS, sends=True)
        self.stack.enter_context(closing(self.running))
        self.newest, self.is_healthy = None, True
        self.tick(0)

    def tick(self, after_s, frame=None, problem=""):
        self.true_s += after_s
        now = datetime.fromtimestamp(self.true_s + self.clock_error_s, UTC)
        source = frame and Source(b"", str(frame), Conditions(now))
        self.running.take(Tick(now, source, problem, monotonic_s=self.true_s, is_paced_by_us=True))
        if frame or problem:
            self.is_healthy = not problem and isinstance(frame, int)
        if frame and self.is_healthy:
            self.newest = SimpleNamespace(true_s=self.true_s, pm25=frame)

    def get(self, path, **query):
        return self.page.get(self.running.link + path, params=query).raise_for_status()

    def told(self):
        """The report, once the page, the API and the broker are seen to give the same."""
        now, deadline = self.get("api/now").json(), time.monotonic() + 60
        assert self.get("page.json").json()["now"] == now
        self.running.publish()
        shown = ("status", "health", "pm25", "low", "high", "category", "time", "episode")
        while any(json.loads(self.broker.last("/state") or "{}").get(n) != now[n] for n in shown):
            assert time.monotonic() < deadline, (now, self.broker.last("/state"))
            time.sleep(0.002)
        return now

    def table(self, by, day):
        text = self.get("estimates.csv", by=by, **{"from": day, "to": day}).text
        return {row["time"]: row for row in csv.DictReader(text.splitlines())}


@pytest.fixture
def world(private_home, broker, cleanup, monkeypatch):
    worlds = []
    clock = SimpleNamespace(monotonic=lambda: worlds[0].true_s if worlds else START_S)
    for module in ("monitor", "running"):
        monkeypatch.setattr(f"visionair_client.monitor.{module}.time", clock)
    monkeypatch.setenv("VISIONAIR_MQTT_URL", broker.url)
    monkeypatch.delenv("VISIONAIR_ALERT_URLS", raising=False)
    monkeypatch.setattr(Device, "take_frame", estimate_as_named)
    worlds.append(World(private_home, broker, cleanup))
    return worlds[0]


@pytest.mark.parametrize("seed", range(2))
def test_live_always_rests_on_a_fresh_healthy_frame_and_every_output_agrees(world, seed):
    rng, statuses = random.Random(seed), set()
    for _ in range(90):
        event = rng.choices(
            ["frame", "frozen", "dead", "silence", "stall", "jump", "restart"],
            [14, 2, 2, 3, 2, 2, 1],
        )[0]
        if event == "frame":
            world.tick(5 * MINUTE, rng.choice([4, 5, 6, 40, 180]))
        elif event == "frozen":
            world.tick(5 * MINUTE, rng.choice(["frozen", "moved"]))
        elif event == "dead":
            world.tick(5 * MINUTE, problem="it cannot be opened")
        elif event == "silence":
            world.tick(rng.choice([2, 13, 120]) * MINUTE)
        elif event == "stall":
            world.true_s += rng.choice([13, 120]) * MINUTE
        elif event == "jump":
            world.clock_error_s = rng.choice([0, -HOUR - 7, HOUR + 11, 6 * YEAR, -55 * YEAR])
            world.tick(5)
        else:
            world.clock_error_s -= (off_s := rng.choice([0, 2 * HOUR]))  # with no clock battery
            world.true_s += off_s + 1
            world.restart()
        statuses.add((now := world.told())["status"])
        if event == "frame" and world.clock_error_s > -YEAR:
            assert now["status"] == "live"
        if now["status"] != "live":
            assert (now["pm25"], now["high"], now["category"]) == (None, None, None)
            continue
        assert now["health"] == "ok"
        assert world.true_s - world.newest.true_s <= 12 * MINUTE
        assert now["high"] >= world.newest.pm25
        seen_at, day = datetime.fromisoformat(now["time"]).isoformat(), now["time"][:10]
        assert float(world.table("frame", day)[seen_at]["pm25"]) == world.newest.pm25
        hours = {row[0]: row[1] for row in world.get("page.json").json()["hours"]}
        assert all(hours[at] == float(row["pm25"]) for at, row in world.table("hour", day).items())
    assert statuses == {"live", "blind", "down", "starting", "stale"}
    assert "\n1970" not in world.get("estimates.csv").text


def test_a_jump_of_the_clock_and_back_leaves_no_frame_and_silences_no_alert(world):
    for clock_error_s in (0, 0, 0, 6 * YEAR, 6 * YEAR, 0):
        world.clock_error_s = clock_error_s
        world.tick(5 * MINUTE, 5)
    assert len(world.running.monitor.history.frames(0, 4e9)) == 4
    for _ in range(8):
        world.tick(5 * MINUTE, "frozen")
    assert world.told()["health"] == "frozen"
    for _ in range(14):
        world.tick(5 * MINUTE, 180)
    assert world.running.monitor.report.alert_above == 120.5


def test_a_clock_that_slips_back_to_a_brief_setting_costs_no_frame(world):
    for clock_error_s in (0, *[HOUR + 7] * 6, 0):
        world.clock_error_s = clock_error_s
        world.tick(5 * MINUTE, 5)
    assert len(world.running.monitor.history.frames(0, 4e9)) == 8


def test_deleting_the_history_makes_no_second_device(world, private_home):
    world.told()
    world.stack.close()
    (private_home / "monitor.sqlite").unlink()
    world.restart()
    world.tick(MINUTE, 5)
    world.told()
    assert sum(topic.endswith("/state") for topic in world.broker.heard) == 1
