"""Following the reader's refusals leads to the right readings, and never to other ones."""

import io
import json
import re
import shlex

import pandas as pd
import pytest

from visionair.cli import main

OPTION = re.compile(r"--(?:column|encoding|header-rows|time-format|stamp) (?:'[^']*'|[\w=-])+")
MAX_STEPS = 5


@pytest.fixture
def follow(monkeypatch, capsys):
    """Try every option that a refusal spells out, and so on. Returns each table that comes out."""

    def follow(path, *options, steps=MAX_STEPS):
        monkeypatch.setattr("sys.argv", ["visionair", "dataset", "read", str(path), *options])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        if stop.value.code == 0:
            return [pd.read_csv(io.StringIO(printed.out))]
        assert (stop.value.code, printed.err.count("\n")) == (1, 1), printed.err
        advice = [shlex.split(found) for found in OPTION.findall(printed.err)]
        # HEADING is for the user to fill in. A user whose times end their periods says so at once.
        advice = [a for a in advice if "HEADING" not in a[1] and a[1] not in ("end", *options)]
        return [t for a in advice if steps for t in follow(path, *options, *a, steps=steps - 1)]

    return follow


@pytest.fixture
def awkward(real_data):
    folder = real_data / "awkward-files-2"
    return folder, json.loads((folder / "expected.json").read_text("utf-8"))


def facts(table):
    table = table.dropna(subset="pm25")
    return {
        "pm25_readings": len(table),
        "first_start_utc": table["time"].min(),
        "last_start_utc": table["time"].max(),
        "mean_pm25": round(table["pm25"].mean(), 3),
        "stations": table["station"].nunique(),
    }


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        *(("two_header_rows", heading) for heading in (None, "*", "Yukari Mahalle", "#2", "#4")),
        *(("walk_numbered_values", heading) for heading in (None, "*", "#1", "#6", "#7")),
        *(("korean_date_colon_hour", heading) for heading in (None, "#3")),
        *(("units_in_cells", heading) for heading in (None, "#3")),
        ("unnamed_time_column", None),
        *((name, None) for name in ("korean_cp949", "unnamed_time_pandas", "short_dates")),
    ],
)
def test_the_advice_gives_the_expected_readings(follow, awkward, name, mistake):
    folder, results = awkward
    expected = {"stations": 1} | results[f"{name}.csv"]
    options = [*expected["options"], *(["--column", f"pm25={mistake}"] if mistake else [])]
    tables = follow(folder / f"{name}.csv", *options)
    assert tables or mistake
    for found in map(facts, tables):
        assert found == {fact: expected[fact] for fact in found}


def test_an_airports_weather(run, awkward):
    folder, results = awkward
    command = ["dataset", "read", folder / "airport_weather.csv"]
    command += results["airport_weather.csv"]["options"]
    refusal = run(*command, status=1).err
    assert "'tmpf'" in refusal
    advice = re.search(r"--column temperature_c=HEADING --unit \S+", refusal)[0]
    command += advice.replace("HEADING", "tmpf").split()
    command += ["--column", "humidity_pct=relh", "--column", "wind_speed_ms=sknt"]
    assert "--unit wind_speed_ms=UNIT" in run(*command).err
    table = pd.read_csv(io.StringIO(run(*command, "--unit", "wind_speed_ms=knots").out))
    weather = table[["temperature_c", "humidity_pct", "wind_speed_ms"]].round(3)
    assert weather.to_numpy().tolist() == [[10, 71, 5.144]] * 6


def test_thumbnails_an_empty_latitude_and_a_twelve_hour_name(run, awkward, tmp_path):
    folder, results = awkward
    options = ("--lat", 45.52, "--lon", 9.2, "--overwrite", "--out", out := tmp_path / "m.csv")
    readings = ("--readings", folder / "one_empty_latitude.csv")
    run("dataset", "build", folder / "nas_thumbnails", *readings, *options)
    assert pd.read_csv(out)["pm25"].tolist() == [31]
    run("dataset", "build", folder / "twelve_hour_names", *options)
    times = [time.isoformat() for time in pd.to_datetime(pd.read_csv(out)["taken_at"], utc=True)]
    assert times == list(results["twelve_hour_names"]["taken_at_utc"].values())


def rows(pattern):
    values = zip((10, 11, 12), (7, 19, 4), strict=True)
    return "".join(pattern.format(hour=hour, pm25=pm25) + "\n" for hour, pm25 in values)


ISO = "2025-03-04 {hour}:00"
SHEETS = {
    "no time heading": ",pm25\n" + rows(ISO + ",{pm25}"),
    "headings in a code page": "Время,PM10,PM2.5\n" + rows(ISO + ",80,{pm25}"),
    "a header of three rows": "Date,North,\n,PM10,PM2.5\n,mg/m3,mg/m3\n"
    + rows(ISO + ",0.0800,0.0{pm25:02}0"),
    "quantities above the header": ",,Temp,PM2.5\nRow,Time,A,B\n" + rows(f"1,{ISO},60,{{pm25}}"),
    "a merged heading": "Time,PM10,,PM2.5,\n" + rows(ISO + ",fair,80,good,{pm25}"),
    "a short date": "Date;Time;PM2.5\n" + rows("250304;{hour}00;{pm25}"),
    "a colon before the hour": "Time,PM2.5\n" + rows("2025-03-04:{hour},{pm25}"),
    "units in the cells": "Time,PM2.5,Temp\n" + rows(ISO + ",{pm25} µg/m³,3 °C"),
}


@pytest.mark.parametrize("name", SHEETS)
def test_the_advice_reads_a_sheet_and_no_column_passes_for_its_pm25(follow, tmp_path, name):
    path = tmp_path / "export.json.csv"
    path.write_text(SHEETS[name], "cp1251" if "code page" in name else "utf-8")
    tables = follow(path, "--timezone", "UTC")
    assert tables
    for column in ("*", "#2", "#3", "#4") if "code page" not in name else ():
        tables += follow(
            path, "--timezone", "UTC", "--stamp", "start", "--column", f"pm25={column}"
        )
    for table in tables:
        assert table["pm25"].tolist() == [7, 19, 4]
        assert table["time"][0] == "2025-03-04T10:00:00+00:00"


def test_a_file_without_a_header(run, tmp_path):
    (path := tmp_path / "log.csv").write_text(rows(ISO + "Z,80,{pm25}"))
    advice = re.search("--column .*", run("dataset", "read", path, status=1).err)[0]
    options = (*shlex.split(advice), "--column", "pm25=#3", "--stamp", "start")
    printed = run("dataset", "read", path, *options)
    assert pd.read_csv(io.StringIO(printed.out))["pm25"].tolist() == [7, 19, 4]
    assert "pm25 from '#3'" in printed.err


@pytest.mark.parametrize("heading", ["PM2.5 temperature", "Temp inside", "PM10-PM2.5", "PM0.3"])
def test_a_miscounted_position_is_not_read_as_pm25(command, tmp_path, heading):
    (tmp_path / "t.csv").write_text(f"time,PM2.5,{heading}\n2025-03-04T10:00Z,5,21\n")
    refused = command("dataset", "read", "t.csv", "--column", "pm25=#3", status=1)
    assert "PM2.5" in refused.stderr
