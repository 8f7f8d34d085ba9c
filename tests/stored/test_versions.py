"""A newer format is refused and left alone, and no version goes without a fixture."""

import json
import re
import runpy
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import safetensors.numpy

from visionair.cli import main

NEWER = 99


def in_sqlite(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {NEWER}")


def in_json(path):
    # Nothing else of a newer file need look familiar.
    path.write_text(json.dumps({"format": NEWER}))


def in_checkpoint(path):
    about = {"visionair": json.dumps({"format": NEWER})}
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, about)


def in_table(path):
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, {"format": str(NEWER)})


def in_invitation(path):
    path.write_text(re.sub(r"/v\d+/.*", f"/v{NEWER}/anything", path.read_text()))


RESUME = "simulate --resume --out run --rounds 5"
CASES = [
    ("run/model.safetensors", in_checkpoint, "estimate photo.jpg --model run/model.safetensors"),
    ("run/run.sqlite", in_sqlite, RESUME),
    ("run/table.safetensors", in_table, RESUME),
    ("server/run.sqlite", in_sqlite, "server run --dir server --dashboard-port 0"),
    ("server/roster.sqlite", in_sqlite, "server invite --dir server"),
    ("invitation.txt", in_invitation, "join {text}"),
    ("device/library.sqlite", in_sqlite, "add photo.jpg"),
    ("device/federation.sqlite", in_sqlite, "pause --off"),
    ("device/bulletin.json", in_json, "estimate photo.csv"),
    ("device/place.json", in_json, "app --port 0"),
    ("calibration.json", in_json, "dataset build . --calibration calibration.json"),
]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(("name", "raise_version", "words"), CASES, ids=[c[0] for c in CASES])
def test_a_newer_format_gets_one_line_and_is_left_alone(
    latest, unpack, monkeypatch, capsys, name, raise_version, words
):
    unpack(latest)
    raise_version(path := Path(name))
    before = files()
    words = words.format(text=Path("invitation.txt").read_text())
    monkeypatch.setattr(sys, "argv", ["visionair", *words.split()])

    with pytest.raises(SystemExit) as end:
        main()

    assert end.value.code == 1
    out, err = capsys.readouterr()
    assert re.fullmatch(
        rf"error: .*{path.stem}.*: .* of format {NEWER}, newer than .*; upgrade VisionAir\n", err
    )
    assert out == ""
    assert files() == before


def test_the_latest_fixtures_are_of_todays_formats(latest, unpack, contents):
    recorded = unpack(latest)["versions"]
    assert contents.versions() == recorded, (
        "write the next folder with make.py; see docs/architecture.md"
    )


def test_fixtures_are_never_written_over(latest, monkeypatch):
    before = {path: path.read_bytes() for path in latest.iterdir()}
    monkeypatch.syspath_prepend(latest.parent)
    monkeypatch.setattr(sys, "argv", ["make.py", latest.name])

    with pytest.raises(SystemExit, match="exists"):
        runpy.run_path(str(latest.with_name("make.py")), run_name="__main__")

    assert {path: path.read_bytes() for path in latest.iterdir()} == before
