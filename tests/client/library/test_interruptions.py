import json
import os
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from visionair_client.device import LIBRARY_FILE, Device
from visionair_client.library import migration
from visionair_model.errors import UnavailableError
from visionair_model.storage import database


def killed(*arguments):
    command = [sys.executable, Path(__file__).with_name("killed.py"), *arguments]
    return json.loads(subprocess.check_output(command))


@pytest.fixture
def device(small_frames, private_home):
    with Device() as device:
        device.add([replace(frame, pm25=4.5 + row) for row, frame in enumerate(small_frames[:6])])
        yield device


@pytest.fixture
def released(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[2] / "stored/v1/files.zip") as files:
        files.extractall(tmp_path / "released")
    return tmp_path / "released"


def test_a_killed_first_add_is_whole_or_undone(small_frames, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    before, after, found = killed("add", empty, *(frame.photo for frame in small_frames[:6]))
    assert (before[3:], after[3:]) == (["unknown", 0], ["known", 5])
    assert set(map(tuple, found)) == {tuple(before), tuple(after)}


def test_a_killed_forget_is_whole_or_undone(device, small_frames, private_home):
    before, after, found = killed("forget", private_home, small_frames[9].photo)
    assert before[:3] != after[:3]
    assert set(map(tuple, found)) == {tuple(before), tuple(after)}


def test_a_killed_migration_is_finished_by_the_next_command(released):
    _, after, found = killed("open", released / "device", released / "photo.csv")
    assert after[3] == "calibrated"
    assert all(answers == after for answers in found)


def test_ctrl_c_undoes_an_add_and_others_read_on_meanwhile(device, small_frames):
    def interrupt(stage, done, total):
        if stage == "Measuring haze":
            with Device() as other:
                assert list(other.estimate(small_frames[20:21])) == before
            raise KeyboardInterrupt

    before = list(device.estimate(small_frames[20:21]))
    with pytest.raises(KeyboardInterrupt):
        device.add(small_frames[6:10], interrupt)
    assert list(device.estimate(small_frames[20:21])) == before


def test_forgetting_overwrites_the_journal_too(device, small_frames, private_home, tmp_path):
    (journal := private_home / f"{LIBRARY_FILE}-journal").touch()
    os.link(journal, on_the_disk := tmp_path / "blocks")
    traces = device.picture(small_frames[2].id())[5000:5032], small_frames[2].name.encode()
    device.forget([small_frames[2].id()])
    assert set(on_the_disk.read_bytes()) == {0}
    (left,) = private_home.iterdir()
    assert not any(trace in left.read_bytes() for trace in traces)


@pytest.mark.parametrize(
    ("limit", "cause"), [("max_page_count = 1", "disk is full"), ("query_only = 1", "read-only")]
)
def test_a_library_that_cannot_be_written_is_named_with_the_cause(
    device, small_frames, private_home, monkeypatch, limit, cause
):
    connect = database._connect
    monkeypatch.setattr(
        database, "_connect", lambda path: connect(path).execute(f"PRAGMA {limit}").connection
    )
    with Device() as limited:
        with pytest.raises(UnavailableError, match=cause) as refusal:
            limited.add(small_frames[6:40])
        assert str(refusal.value).startswith(str(private_home / LIBRARY_FILE))
        assert "restore" not in str(refusal.value)
        assert len(limited.entries()) == 6


def test_a_new_library_needs_no_migration(small_frames, monkeypatch):
    monkeypatch.setattr(migration, "_migrate", lambda *_: pytest.fail("it was migrated"))
    with Device() as device:
        assert not device.add(small_frames[:1])[0].refused


def test_frozen_frames_that_the_first_release_kept_stay_but_no_longer_train(released):
    with closing(sqlite3.connect(released / "device" / LIBRARY_FILE)) as old, old:
        old.execute(
            "INSERT INTO photos SELECT 'copy', 'copy.jpg', day, 3, "
            "json_set(conditions, '$.taken_at', '2026-06-01T12:00+05:30'), features, view, "
            "placement, view_features, bulletin, 0, picture FROM photos "
            "ORDER BY json_extract(conditions, '$.taken_at') DESC LIMIT 1"
        )
    with Device(released / "device") as device:
        assert [e.id for e in device.entries() if e.health == "frozen"] == ["copy"]
        assert (device.entry("copy").pm25, 3 in device.examples().pm25) == (3, False)


@pytest.mark.parametrize("stopped_in", ["Reading photos", "Measuring haze"])
def test_a_long_add_lets_others_write_and_keeps_its_photos_when_it_is_stopped(
    small_frames, monkeypatch, stopped_in
):
    def interrupt(stage, done, total):
        if (stage, done) == (stopped_in, 6):
            raise KeyboardInterrupt

    def write_meanwhile(_):
        with Device() as other:
            taken.append(taken or other.take_frame(small_frames[20]))

    taken = []
    monkeypatch.setattr("visionair_client.device._SAVE_EVERY_S", 0)
    monkeypatch.setattr("visionair_client.device._MOST_PHOTOS_IN_ONE_TRANSACTION", 4)
    monkeypatch.setattr(database, "_WAIT_FOR_LOCK_S", 0)
    pause = write_meanwhile if stopped_in == "Reading photos" else lambda _: None
    monkeypatch.setattr("visionair_client.library.library.time", SimpleNamespace(sleep=pause))
    with Device() as device, pytest.raises(KeyboardInterrupt):
        device.add(small_frames[:8], interrupt)
    with Device() as device:
        kept = {source.id() for source in small_frames[:5]}
        assert kept <= set(device.ids_at(device.view_ids()[0]))
        assert (small_frames[20].id() in device.ids()) == bool(taken)
