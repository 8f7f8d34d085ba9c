"""A monitor's step on real frames, while things around it go wrong."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from visionair_client.device import LIBRARY_FILE, Device
from visionair_client.monitor.feeds import Tick
from visionair_client.monitor.history import History
from visionair_client.monitor.log import Log
from visionair_client.monitor.monitor import Monitor, Place
from visionair_client.monitor.readings import SensorReadings
from visionair_client.monitor.settings import Settings
from visionair_data.manifests.manifest import manifest_sources
from visionair_model.storage import database

MILAN = Place(45.52, 9.2)


@pytest.fixture(scope="module")
def photos(real_data):
    sources = manifest_sources(real_data / "milan/manifest.csv")
    return [replace(s, pm25=None) for s in sources if s.conditions.taken_at.hour == 11]


@pytest.fixture
def start(private_home, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_FOR_LOCK_S", 0)

    def started(*sources, **settings):
        history, log = History(private_home), Log(print, MILAN.zone)
        return Monitor(Settings(**settings), MILAN, device, history, list(sources), log)

    with Device() as device:
        yield started


def step(monitor, photos, number, minutes, **changes):
    when = photos[0].conditions.taken_at + timedelta(minutes=minutes)
    conditions = replace(photos[number].conditions, taken_at=when)
    return monitor.step(Tick(when, replace(photos[number], conditions=conditions, **changes)))


def test_a_sensor_that_reads_beyond_any_air_does_not_stop_it(start, photos, capsys):
    blocked = SimpleNamespace(pm25=lambda: 5987.0)  # EPA's correction of a PurpleAir's 3333
    report = step(start(SensorReadings(blocked, timedelta(0))), photos, 0, 0)
    assert (report.status, report.reading) == ("live", None)
    assert "--sensor: it reads more than any air holds" in capsys.readouterr().out


def test_a_locked_library_is_not_blamed_on_the_camera(start, photos, private_home):
    step(monitor := start(), photos, 0, 0)
    with closing(sqlite3.connect(private_home / LIBRARY_FILE)) as long_add:
        long_add.execute("BEGIN EXCLUSIVE")
        for minutes in range(5, 60, 5):
            report = step(monitor, photos, 1, minutes)
    assert (report.pm25, report.health) == (None, "ok")
    (alert,) = monitor.alerts.unsent
    assert "locked" in alert.body
    assert step(monitor, photos, 1, 60).status == "live"


def test_a_number_that_bridges_a_lost_frame_keeps_its_warnings(start, photos, monkeypatch):
    monkeypatch.setattr("visionair_client.estimating.estimate._warnings", lambda *_: ["A doubt."])
    monitor = start()
    seen, bridged = step(monitor, photos, 0, 0), step(monitor, photos, 1, 5, photo=b"<html>")
    assert (bridged.status, bridged.warnings) == ("live", seen.warnings)
    assert seen.warnings


@pytest.mark.parametrize(("pause_minutes", "is_told"), [(15, True), (1440, False)])
def test_time_in_which_it_did_not_run_is_no_evidence(start, photos, pause_minutes, is_told):
    settings = {"typical_pm25": 300, "alert_above": 0.1}
    monitor = start(**settings)
    for number in range(2):
        assert not step(monitor, photos, number, 50 * number).episode
    assert step(start(**settings), photos, 2, 50 + pause_minutes).episode == is_told


def test_apprise_stays_out_of_its_memory():
    code = (
        "import sys; from visionair_client.monitor.outputs.notifier import Notifier; "
        "Notifier('json://127.0.0.1', 'Roof'); print('apprise' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"


def test_forgetting_everything_erases_the_monitors_numbers(start, photos, visionair):
    monitor = start()
    step(monitor, photos, 0, 0)
    assert monitor.history.first_frame_s()
    visionair("forget", "--all")
    assert monitor.history.first_frame_s() is None


def test_the_view_is_graded_on_its_first_day_and_a_bad_frame_keeps_the_grade(start, photos):
    monitor = start()
    sights = [step(monitor, photos, number, 5 * number).sight for number in range(8)]
    assert sights[0] is None
    assert sights[-1].grade == "good"
    assert step(monitor, photos, 0, 45, photo=b"<html>").sight == sights[-1]
