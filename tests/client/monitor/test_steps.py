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
from visionair_client.monitor.monitor import Monitor
from visionair_client.monitor.readings import ReadingFiles, SensorReadings
from visionair_client.monitor.settings import MonitorSettings
from visionair_data.manifests.manifest import manifest_sources
from visionair_model.storage import database

MINUTE = timedelta(minutes=1)
MILAN = {"lat": 45.52, "lon": 9.2}


@pytest.fixture(scope="module")
def photos(real_data):
    sources = manifest_sources(real_data / "milan/manifest.csv")
    return [replace(s, pm25=None) for s in sources if s.conditions.taken_at.hour == 11]


@pytest.fixture
def start(private_home, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_FOR_LOCK_S", 0)

    def started(*sources, **settings):
        return Monitor(private_home, MonitorSettings(**MILAN, **settings), device, sources)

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
    assert "--sensor: it reads more than any air holds" in capsys.readouterr().err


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
    seen, bridged = (
        step(monitor, photos, 0, 0),
        monitor.step(Tick(photos[0].conditions.taken_at + MINUTE)),
    )
    assert (bridged.status, bridged.warnings) == ("live", seen.warnings)
    assert seen.warnings


@pytest.mark.parametrize(("pause_minutes", "is_told"), [(15, True), (1440, False)])
def test_time_in_which_it_did_not_run_is_no_evidence(start, photos, pause_minutes, is_told):
    settings = {"typical_pm25": 300, "alert_above": [0.1]}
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


def test_the_picture_outlasts_a_restart_and_goes_with_the_numbers_when_all_is_forgotten(
    start, photos, command
):
    now = step(start(show_picture=True), photos, 0, 0).updated_at
    (monitor := start(show_picture=True)).step(Tick(now))
    assert monitor.picture.startswith(b"\xff\xd8")
    assert monitor.history.first_frame_s()
    command("forget", "--all")
    monitor.step(Tick(now))
    assert (monitor.history.first_frame_s(), monitor.picture) == (None, None)
    assert step(start(), photos, 0, 0).last is None  # as when its folder is read again


def test_a_deleted_reading_is_taken_back_and_a_newer_download_keeps_the_old(
    start, photos, tmp_path
):
    def run_with(*hours):
        rows = (f"A,45.52,9.2,{noon + (60 * h - 30) * MINUTE},60,{20 + h}\n" for h in hours)
        (path := tmp_path / "r.csv").write_text(
            "station,lat,lon,time,minutes,pm25\n" + "".join(rows)
        )
        step(
            monitor := start(ReadingFiles(MonitorSettings(**MILAN, readings=[path]))), photos, 0, 0
        )
        with Device() as device:
            return [one.pm25 for one in monitor.history.readings(0, 2e9)], device.entries()[0].pm25

    noon = photos[0].conditions.taken_at
    assert run_with(-2, -1, 0) == ([18, 19, 20], 20)
    assert run_with(-2, -1) == ([18, 19], None)
    assert run_with(2, 3) == ([18, 19, 22, 23], None)
    assert run_with(-5, -4) == ([15, 16, 18, 19, 22, 23], None)


def test_a_camera_with_two_presets_learns_both(start, real_data):
    monitor = start()
    frames = manifest_sources(real_data / "awkward-files-2/two_presets/both.csv")
    reports = [monitor.step(Tick(frame.conditions.taken_at, frame)) for frame in frames]
    assert {report.health for report in reports[-12:]} == {"ok"}
    assert all(frame.anchor == "labels" for frame in monitor.history.frames(0, 2e9)[-12:])


def test_the_view_is_graded_on_its_first_day_and_a_bad_frame_keeps_the_grade(start, photos):
    monitor = start()
    sights = [step(monitor, photos, number, 5 * number).sight for number in range(8)]
    assert sights[0] is None
    assert sights[-1].grade == "good"
    assert step(monitor, photos, 0, 45, photo=b"<html>").sight == sights[-1]
