"""Made-up files in the shapes of real downloads and folders, against the results they came with."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import visionair as api
from visionair_client.device import Device
from visionair_data.capture.cameras import parse_camera
from visionair_data.photos.photo import read_photo
from visionair_model.errors import InputError

DOWNLOADS = [
    *("aqs_hourly", "aurn_selector", "aurn_trimmed", "eea_timeseries", "epa_daily", "fmi_english"),
    *("home_assistant", "iqair_history", "iqair_hourly", "laqn", "own_sheet_no2", "taiwan_wide"),
    "zone_column",
]


@pytest.fixture
def awkward(real_data):
    folder = real_data / "awkward-files"
    return folder, json.loads((folder / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download_with_and_without_its_columns_named(run, awkward, name):
    folder, results = awkward
    expected = results[f"{name}.csv"]
    # Nothing in this file says whether its times start or end their hours.
    options = expected["options"] + ["--stamp", "start"] * (name == "zone_column")
    pairs = zip(options[::2], options[1::2], strict=True)
    unnamed = [word for pair in pairs if pair[0] != "--column" for word in pair]
    for given in {
        *map(tuple, (options, unnamed, expected.get("options_that_should_also_work", options)))
    }:
        printed = run("dataset", "read", folder / f"{name}.csv", *given)
        table = pd.read_csv(io.StringIO(printed.out)).dropna(subset="pm25")
        found = {
            "pm25_readings": len(table),
            "first_start_utc": table["time"].min(),
            "last_start_utc": table["time"].max(),
            "mean_pm25": round(table["pm25"].mean(), 3),
            "stations": table["station"].nunique(),
            "filled": "filled" in table,
            **{
                name: table[name].iloc[0]
                for name in ("lat", "lon", "pressure_hpa")
                if name in table
            },
        }
        remarks = ("command", "options", "options_that_should_also_work", "note", "check", "also")
        facts = {fact: value for fact, value in expected.items() if fact not in remarks}
        assert {fact: found.get(fact) for fact in facts} == facts
        assert "pm25 from" in printed.err
    if name == "own_sheet_no2":
        assert table[["temperature_c", "wind_speed_ms"]].notna().all(axis=None)


def test_a_humidity_typed_as_a_fraction_is_refused(run, tmp_path):
    assert "per cent, as 83" in run("estimate", tmp_path, "--humidity-pct", 0.83, status=1).err
    with pytest.raises(InputError, match="per cent, as 83"):
        api.estimate(tmp_path, humidity_pct=0.83)


def test_add_and_estimate_take_no_counter_for_a_clock(run, awkward, tmp_path):
    whole, photos = (awkward[0] / "whole.jpg").read_bytes(), tmp_path / "photos"
    photos.mkdir()
    (counted := photos / "20250206_0958.jpg").write_bytes(whole)
    assert api.estimate(counted, lat=45.5, lon=9.2)[0].taken_at.hour == 9
    (photos / "20250206_0960.jpg").write_bytes(whole)
    assert api.estimate(counted, lat=45.5, lon=9.2)[0].taken_at is None
    run("add", counted, "--lat", 45.5, "--lon", 9.2)
    with Device() as device:
        assert [entry.conditions.taken_at for entry in device.entries()] == [None]


@pytest.mark.parametrize("name", ["timelapse_counters", "timelapse_unread"])
def test_a_time_lapse_folder(run, awkward, tmp_path, name):
    folder, results = awkward
    run("dataset", "build", folder / name, *results[name]["options"], "--out", tmp_path / "m.csv")
    manifest = pd.read_csv(tmp_path / "m.csv")
    times = pd.to_datetime(manifest["taken_at"], utc=True)
    assert {
        photo.partition(f"{name}/")[2]: None if pd.isna(time) else time.isoformat()
        for photo, time in zip(manifest["photo"], times, strict=True)
    } == results[name]["taken_at_utc"]


def test_a_photo_whose_lower_half_is_missing(run, awkward):
    folder, _ = awkward
    printed = run("estimate", folder / "grey_half.jpg", status=1)
    assert "cut short" in printed.out + printed.err
    assert read_photo(folder / "whole.jpg").pixels.std() > 0


@pytest.fixture
def camera(awkward):
    folder, _ = awkward
    command = [sys.executable, folder / "camera_server.py", folder / "whole.jpg"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f"http://user:madeup@127.0.0.1:{int(server.stdout.readline())}"
        server.terminate()


def test_cameras_that_send_half_a_picture_or_an_old_one(run, camera, tmp_path):
    for path in ("whole", "trailer", "extraneous", "digest-and-basic", "digest-sha256"):
        assert parse_camera(f"{camera}/{path}").grab().std() > 0
    for path in ("half", "half-with-end", "half-zero-padded"):
        with pytest.raises(InputError, match="no whole picture"):
            parse_camera(f"{camera}/{path}").grab()
    with pytest.raises(InputError, match="minutes old"):
        parse_camera(f"{camera}/old").grab()

    options = ("--night", "--count", 2, "--every", "3s", "--lat", 45.52, "--lon", 9.2)
    printed = run("dataset", "capture", f"{camera}/one-behind", *options, "--out", tmp_path)
    for file in printed.out.splitlines():
        photo = read_photo(Path(file))
        # The corner's grey level is four times the second at which the camera took it.
        taken_s = round(photo.pixels[4:12, 4:12].mean() / 4)
        assert (photo.metadata.conditions.taken_at.second - taken_s) % 60 <= 1


def test_vancouver_from_its_downloads(run, real_data, tmp_path):
    vancouver, photos = real_data / "vancouver", tmp_path / "photos"
    # The clocks change in two of these months, and the third has the smoke.
    months = ("2016-11", "2017-03", "2017-08")
    truth = pd.read_csv(vancouver / "manifest.csv")
    truth = truth[truth["taken_at"].str.startswith(months)].iloc[::16]
    photos.mkdir()
    (downloads := tmp_path / "downloads").mkdir()
    for name in ("pm25", *(f"weather-51442-{month.replace('-', '')}" for month in months)):
        (downloads / f"{name}.csv").symlink_to(vancouver / "downloads" / f"{name}.csv")
    for name in truth["photo"]:
        (tmp_path / name).symlink_to(vancouver / name)
    run(
        *("dataset", "build", photos, "--lat", 49.28, "--lon", -123.13, "--max-km", 11),
        *("--readings", downloads, "--stations", vancouver / "stations.csv"),
        *("--readings-timezone=-08:00", "--stamp", "end", "--out", tmp_path / "built.csv"),
    )
    built = pd.read_csv(tmp_path / "built.csv", index_col="photo").loc[truth["photo"]]
    built["wind_dir_deg"] %= 360
    for name in ("temperature_c", "humidity_pct", "pressure_hpa", "wind_speed_ms", "wind_dir_deg"):
        assert built[name].tolist() == pytest.approx(truth[name].tolist(), abs=0.01, nan_ok=True)

    stations = pd.read_csv(vancouver / "downloads/pm25.csv", index_col=0)
    stations.index = pd.to_datetime(stations.index + "-08:00", utc=True)
    at_photos = stations.loc[pd.to_datetime(truth["taken_at"], utc=True)]
    by_distance = [at_photos.filter(like=name) for name in ("Clark", "Mahon", "Narrows", "Airport")]
    nearest = pd.concat(by_distance, axis=1).where(lambda pm25: pm25 >= 0).bfill(axis=1).iloc[:, 0]
    assert built["pm25"].tolist() == pytest.approx(nearest.tolist(), abs=0.001)
