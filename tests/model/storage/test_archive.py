import io
import random
import sqlite3
from contextlib import closing
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from visionair_model.errors import InputError
from visionair_model.storage.archive import packed, save_backup, unpack


def zipped(files):
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def unpacked(content, folder):
    return unpack(io.BytesIO(content), folder, ["*.sqlite", "*.key"], 10**6, "no backup")


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_store_that_is_being_written_is_copied_as_last_committed(tmp_path, journal):
    with closing(sqlite3.connect(tmp_path / "a.sqlite")) as writer:
        writer.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE t AS SELECT 1 AS n")
        writer.execute("INSERT INTO t VALUES (2)")
        content = packed(tmp_path, ["*.sqlite"])
    assert unpacked(content, tmp_path / "out") == ["a.sqlite"]
    with closing(sqlite3.connect(tmp_path / "out/a.sqlite")) as copy:
        assert copy.execute("SELECT n FROM t").fetchall() == [(1,)]


def test_a_damaged_store_is_named(tmp_path):
    (tmp_path / "a.sqlite").write_text("not a database" * 20)
    with pytest.raises(InputError, match=r"a\.sqlite: is damaged"):
        packed(tmp_path, ["*.sqlite"])


def test_only_the_expected_files_are_unpacked_and_privately(tmp_path):
    names = ["a.key", "../b.key", "inner/c.key", f"{tmp_path}/d.key", "notes.txt"]
    unpacked(zipped(dict.fromkeys(names, "x")), tmp_path / "out")
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "out", tmp_path / "out/a.key"]
    assert (tmp_path / "out/a.key").stat().st_mode & 0o077 == 0


def test_too_much_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="up to 1 MB"):
        unpacked(zipped({"a.key": "x", "b.key": bytes(10**6)}), tmp_path)
    assert not list(tmp_path.iterdir())


def test_any_damage_is_refused_in_a_line_or_changes_no_content(tmp_path):
    sound, rng = zipped({"a.key": "secret" * 9}), random.Random(0)
    for at in range(len(sound)):
        for content in (sound[:at], sound[:at] + rng.randbytes(1) + sound[at + 1 :]):
            try:
                names = unpacked(content, tmp_path)
            except InputError:
                continue
            assert all((tmp_path / name).read_text() == "secret" * 9 for name in names)


def test_a_backup_is_private_and_overwrites_nothing(tmp_path):
    save_backup(b"first", file := tmp_path / "backup.zip")
    with pytest.raises(InputError, match="already exists"):
        save_backup(b"second", file)
    assert (file.read_bytes(), file.stat().st_mode & 0o077) == (b"first", 0)
