import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from visionair.cli import app
from visionair_model.errors import InputError
from visionair_server.dashboard.city import WatchedCity


@pytest.fixture
def city(tmp_path, monkeypatch):
    """Runs a city command in this process, which saves its imports."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        result = CliRunner().invoke(app, ["city", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return run


@pytest.fixture
def estimate(city, readings_file, tmp_path):
    def run(points):
        (tmp_path / "points.csv").write_text(points, encoding="utf-8")
        output = city("estimate", readings_file, "--at", "points.csv").stdout
        return pd.read_csv(io.StringIO(output), dtype={"name": str})

    return run


def test_estimate_prints_the_points_in_order_with_an_interval(visionair, readings_file, tmp_path):
    (points := tmp_path / "points.csv").write_text(
        "lat,lon,time\n45.5,9.2,2025-01-11T12:00+01:00\n-33.9,-70.7,2025-01-11T12:00+01:00\n"
        "45.5,9.2,2025-01-02T12:00+01:00\n45.5,9.2,2026-01-01T00:00Z\n"
    )
    result = visionair("city", "estimate", readings_file, "--at", points)

    found = pd.read_csv(io.StringIO(result.stdout))
    assert list(found) == ["lat", "lon", "time", "pm25", "low", "high"]
    assert found[["lat", "lon", "time"]].equals(pd.read_csv(points))
    assert found.eval("low < pm25 < high").tolist() == [True, False, True, False]
    assert "1 of 4 points: more than 75 km" in result.stderr
    assert "1 of 4 points: no station has a reading" in result.stderr
    assert "from 2025-01-01 00:00 to 2025-01-12 23:00" in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    "points",
    [
        "\ufeffMy points\n\nLatitude;Longitude;Time\n45,5;9,2;11.01.2025 12:59\n;;\n",
        "date,time,lat,lng\n2025-01-11,12:00,45.5,9.2",
        "lat\tlon\ttimestamp\n45.5\t9.2\t2025-01-11T11:30Z",
    ],
)
def test_points_as_people_type_them(estimate, points):
    clean = estimate("lat,lon,time\n45.5,9.2,2025-01-11T12:00+01:00")
    assert estimate(points).iloc[:, -3:].equals(clean.iloc[:, -3:])


def test_the_users_own_columns_come_back_as_text(estimate):
    found = estimate(
        "name,lat,lon,time,pm25,shift\n=1+1,45.5,9.2,2025-01-11 12:00,999,-2\n"
        "007,45.5,9.2,2025-01-11 12:00,,3"
    )
    assert found["name"].tolist() == ["'=1+1", "007"]
    assert (found["given_pm25"][0], found["shift"][0]) == (999, -2)
    assert found["pm25"][0] == found["pm25"][1] < 200


def test_a_points_own_weather_is_used(estimate):
    found = estimate(
        "lat,lon,time,humidity_pct\n45.55,9.3,2025-01-11 12:00,20\n45.55,9.3,2025-01-11 12:00,95"
    )
    assert found["pm25"][0] < found["pm25"][1]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ("lat,lon\n45.5,9.2", "lat, lon and time"),
        ("lat,lon,time\n", "no rows"),
        ("lat,lon,time\n45.5,9.2,2025-01-11 12:00\n116,9.2,2025-01-11 12:00", "line 3.*latitude"),
        ("lat,lon,time\n45.5,9.2,2025-01-11 12:00\n45.5,9.2,", "line 3.*not a time"),
        ("lat,lon,time\n45.5,9.2,01/11/2025 12:00", "--day-first"),
        ("lat,lon,time\n45.5,9.2,2025-01-11 12:00\n45.5,9.2,2025-01-11", "line 3.*no time of day"),
        ("lat,lon,time\n45.5,9.2,2025-03-30 02:30", "line 2.*clocks change.*offset"),
        ("lat,lon,time" + 2 * "\n45.5,9.2,2025-10-26 02:30", "line 2.*clocks change.*offset"),
    ],
)
def test_bad_points_are_refused_with_their_line(estimate, points, cause):
    with pytest.raises(InputError, match=f"points.csv.*{cause}"):
        estimate(points)


def test_map_writes_a_picture_and_cells_that_agree_with_estimate(
    city, estimate, readings_file, tmp_path
):
    city("map", readings_file, "--time", "2025-01-11T12:00", "--out", "noon.png", "--with", "uair")

    assert Image.open(tmp_path / "noon.png").width > 1000
    document = json.loads((tmp_path / "noon.geojson").read_text())
    kinds = pd.Series([feature["properties"]["kind"] for feature in document["features"]])
    assert kinds.value_counts().tolist()[1:] == [10, 3]
    assert (document["time"], document["synthetic"]) == ("2025-01-11T12:00:00+01:00", False)
    cell = document["features"][400]
    lon, lat = np.mean(cell["geometry"]["coordinates"][0][:4], axis=0)
    there = estimate(f"lat,lon,time\n{lat},{lon},2025-01-11 12:00")
    assert cell["properties"]["pm25"] == pytest.approx(there["pm25"][0], rel=0.03)
    assert cell["properties"]["uair_category"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["map", "--time", "2031-01-01"], "the readings run from 2025-01-01 00:00"),
        (["map", "--time", "noon"], "not a time"),
        (["map", "--bounds", "9,46,10,45"], "west,south,east,north"),
        (["map", "--bounds", "0,40,20,50"], "over the limit"),
        (["evaluate", "--from", "2030-01-01"], "check --from"),
        (["evaluate", "--limits", "50,20"], "rising"),
    ],
)
def test_bad_options_are_refused(city, readings_file, options, cause):
    with pytest.raises(InputError, match=cause):
        city(*options, readings_file)


def test_map_does_not_replace_a_file_of_the_users(city, readings_file, tmp_path):
    (own := tmp_path / "milan.geojson").write_text("my roads")
    with pytest.raises(InputError, match="--overwrite"):
        city("map", readings_file, "--out", "milan")
    assert own.read_text() == "my roads"


def test_evaluate_scores_and_ablates_the_listed_folds(city, readings_file, tmp_path):
    (tmp_path / "folds.csv").write_text(
        "station,fold\n" + "".join(f"s{n},{n % 2}\n" for n in range(8))
    )
    options = "--folds-file", "folds.csv", "--from", "2025-01-12", "--ablate", "--json"

    scores = json.loads(city("evaluate", readings_file, *options).stdout)["scores"]

    assert {"kriging alone", "without wind", "with counts", "U-Air co-trained"} < set(scores)
    assert {found["readings"] for found in scores.values()} == {8 * 24}
    own = scores["city map"]
    confusion = np.array(own["confusion"])
    assert own["classes"]["Unhealthy"]["recall"] == confusion[3, 3] / confusion[3].sum()
    assert own["classes"]["Unhealthy"]["precision"] == confusion[3, 3] / confusion[:, 3].sum()


@pytest.mark.parametrize(
    "command", [["evaluate", "--from", "2025-12-30"], ["patterns", "--count", "1"]]
)
def test_without_readings_the_rendered_city_is_used_and_called_synthetic(city, command):
    assert "synthetic" in city(*command).stdout.splitlines()[0]


def test_stamp_end_moves_the_readings_alone_or_is_refused(city, made_up, tmp_path):
    readings = made_up(4, 1)
    ended = readings.assign(time=readings["time"] + pd.Timedelta(hours=1))
    readings.to_csv("starts.csv", index=False)
    ended.to_csv("conflict.csv", index=False)
    ended.drop(columns="minutes").to_csv("ends.csv", index=False)
    (tmp_path / "points.csv").write_text("lat,lon,time,minutes\n45.5,9.2,2025-01-01 12:30,0")
    command = "estimate", "--at", "points.csv"

    assert (
        city(*command, "ends.csv", "--stamp", "end").stdout == city(*command, "starts.csv").stdout
    )
    with pytest.raises(InputError, match=r"conflict\.csv.*drop --stamp end"):
        city(*command, "conflict.csv", "--stamp", "end")


def test_patterns_leave_out_a_doubted_station_and_say_so(city, made_up):
    readings = made_up(6, 9)[["station", "lat", "lon", "time", "pm25"]]
    stuck = (readings["station"] == "s0") & (readings.index >= 6 * 60)
    readings.assign(pm25=readings["pm25"].mask(stuck, 900)).to_csv("stuck.csv", index=False)

    result = city("patterns", "stuck.csv", "--count", "1", "--json")

    (pattern,) = json.loads(result.stdout)["patterns"]
    assert pattern["mean_pm25"] == pytest.approx(readings["pm25"].mean(), rel=0.1)
    assert "set aside: s0" in " ".join(result.stderr.split())


def test_the_dashboard_says_whose_option_a_remedy_is(tmp_path):
    (path := tmp_path / "readings.csv").write_text("time,pm25\n2025-01-01T00:00Z,12.5")
    with pytest.raises(InputError, match=r"--stations.*dataset read"):
        WatchedCity([path], None).maps()


def test_beijing_in_march_2015(city, real_data):
    """The published best is 24.02, and kriging with fixed parameters scores 23.68 and 0.74."""
    folder = real_data / "beijing-urbanair"
    options = "--from 2015-03-01 --to 2015-04-01 --score-filled --limits 35,75,115,150,250 --json"
    result = city(
        "evaluate",
        folder / "readings.csv.gz",
        "--folds-file",
        folder / "folds.csv",
        *options.split(),
    )

    scores = json.loads(result.stdout)["scores"]
    own = scores["city map"]
    assert (own["readings"], own["unanswered"]) == (30 * 744, 0)
    assert own["rmse"] < 22.9
    assert own["right_class"] > 0.75
    assert 0.85 < own["coverage"] < 0.95
    assert scores["inverse distance"]["rmse"] == pytest.approx(25.41, abs=0.1)
