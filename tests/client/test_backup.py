import math
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from visionair_client.backup import backup_of, restore
from visionair_client.membership import Membership
from visionair_data.capture import frame_files
from visionair_model.errors import InputError
from visionair_model.protocol.accounting import rho_of


@pytest.mark.parametrize(("key_file", "spent"), [("new.key", 0.6), ("old.key", 0.5)])
def test_joining_before_an_import_does_not_renew_the_budget(tmp_path, key_file, spent):
    with Membership(tmp_path / "old") as old:
        old.keep_notes({"enrolment": {"key_file": "old.key"}, "rho_spent": 0.5, "paused": True})
    with Membership(tmp_path / "new") as new:
        new.keep_notes({"enrolment": {"key_file": key_file}, "rho_spent": 0.1})
        for _ in range(2):
            restore(backup_of(old.home), new.home)
            assert (new.rho_spent, new.paused) == (pytest.approx(spent), True)


def test_an_old_copy_under_a_new_key_is_charged_for_what_it_may_have_spent_since(tmp_path):
    day = datetime.now(UTC).toordinal() - 200
    with Membership(tmp_path / "old") as old, Membership(tmp_path / "new") as new:
        old.keep_notes({"enrolment": {"key_file": "old.key"}, "taught_until_day": day})
        old.keep_note("counted_on_day", day)
        new.keep_note("enrolment", {"key_file": "new.key"})
        restore(backup_of(old.home), new.home)
        assert new.rho_spent == pytest.approx((1 - 1 / math.e) * rho_of(8), rel=0.01)
        old.note_counted()
        assert old.most_rho_spent() == 0


def test_a_backup_replaces_an_emptied_membership(tmp_path):
    with Membership(home := tmp_path / "device") as membership:
        membership.keep_note("rho_spent", 0.5)
    content = backup_of(home)
    (home / "federation.sqlite").write_bytes(b"")
    with pytest.raises(InputError, match="is empty"):
        backup_of(home)
    restore(content, home)
    with Membership(home) as membership:
        assert membership.rho_spent == 0.5


def test_a_membership_of_a_newer_release_is_not_taken_for_a_damaged_one(command, private_home):
    with Membership() as membership:
        membership.keep_note("rho_spent", 0.5)
    command("backup", "backup.zip")
    with closing(sqlite3.connect(file := private_home / "federation.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    (line,) = command("restore", "backup.zip", "--replace", status=1).stderr.splitlines()
    assert line.startswith(f"error: {file}: a federation log of format 99")
    assert file.read_bytes() == before


def test_a_restored_device_has_its_monitors_files_and_knows_its_frames(private_home, tmp_path):
    with Membership() as membership:
        membership.keep_note("rho_spent", 0.5)
    for name in (names := ("monitor.json", "monitor.id", "monitor.env")):
        (private_home / name).write_text(name)
    when, place, pixels = datetime(2025, 6, 1, tzinfo=UTC), (45.5, 9.2), np.zeros((8, 8, 3), "u1")
    mark = frame_files.camera_mark(*place)
    frame = frame_files.save_frame(pixels, tmp_path, "20250601-000000", when, None, mark)
    content = backup_of(private_home)
    shutil.rmtree(private_home)

    restore(content, private_home)

    assert all((private_home / name).read_text() == name for name in names)
    mark = frame_files.camera_mark(*place)
    frame_files.delete_frames_before(when + timedelta(days=1), tmp_path, place, mark, set())
    assert not frame.exists()
