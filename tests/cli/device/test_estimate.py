import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import visionair as api
from visionair.cli import app, console
from visionair_client.device import Device
from visionair_client.estimating.predictor import Predictor
from visionair_model.estimator.scale import MAX_PM25

FIELDS = {"photo", "pm25", "low", "high", "aqi", "taken_at", "features", "refused"}
FIELDS |= {"anchor", "times_usual_haze", "unhealthy_from_pm25", "chance_unhealthy", "conclusive"}
FIELDS |= {"quantiles", "at_least", "sight", "refusal_kind"}


@pytest.fixture(scope="module")
def photo(album):
    return album.with_name("0-00.jpg")


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_one_photo_needs_no_model_and_stores_nothing(visionair, photo, private_home, tmp_path):
    result = visionair("estimate", photo, "--scale", "china", cwd=tmp_path)
    for words in ("PM2.5", "90% interval", "HJ 633-2026", "Unknown view", "visionair add"):
        assert words in result.stdout
    assert result.stderr == ""
    assert not list(tmp_path.iterdir())


def test_the_command_leads_with_a_number_only_where_the_interval_supports_it(photo, fix_interval):
    def printed(*options):
        with console.out.capture() as captured:
            app(["estimate", str(photo), *options], standalone_mode=False)
        return [line.strip() for line in captured.get().splitlines()[1:]]

    fix_interval(5, 12, 30)
    unanchored, anchored = printed(), printed("--typical-pm25=8")
    assert unanchored[0] == "PM2.5 between 5 and 30 µg/m³ (90% interval)"
    assert not any("12" in line for line in unanchored)
    assert any("--typical-pm25" in line for line in unanchored)
    assert anchored[:3] == [
        "PM2.5 12 µg/m³ (90% interval 5 to 30)",
        "US EPA 2024 56, Moderate; could be Good to Moderate",
        "Chance of unhealthy air (35.5 µg/m³ or more): 3%.",
    ]
    assert not any("--typical-pm25" in line for line in anchored)
    (found,) = api.estimate(photo, typical_pm25=8)
    assert (found.conclusive, found.unhealthy_from_pm25) == (True, 35.5)
    assert found.chance_unhealthy == pytest.approx(0.03, abs=0.005)
    assert not api.estimate(photo)[0].conclusive


def test_a_saturated_view_reads_at_least_and_shows_no_upper_end(photo, fix_interval, capsys):
    fix_interval(120, 300, MAX_PM25)
    app(["estimate", str(photo), "--typical-pm25=8"], standalone_mode=False)
    _, headline, *rest = capsys.readouterr().out.splitlines()
    assert headline.strip().startswith("PM2.5 at least 120 µg/m³")
    assert not any("300" in line or "2000" in line for line in (headline, *rest))


@pytest.mark.parametrize(("limit_pm25", "grade"), [(5, "good"), (80, "weak"), (400, "blind")])
def test_the_owner_is_told_how_good_a_view_is(album, monkeypatch, capsys, limit_pm25, grade):
    def predict(self, rows, *arguments, real=Predictor.predict):
        limits, never = np.full(len(rows), limit_pm25), np.zeros(len(rows), bool)
        return replace(real(self, rows, *arguments), detection_limit_pm25=limits, saturated=never)

    def run(*arguments):
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr()

    monkeypatch.setattr(Predictor, "predict", predict)
    rows = pd.read_csv(album).query("site == 'phone-0' and view == 0")
    photos = [album.with_name(name) for name in rows["photo"][:4]]
    sentence = f"This view is {grade}"
    assert sentence in run("add", *photos).out
    assert sentence in run("library").out
    assert json.loads(run("library", "--json").out)["views"][0]["sight"]["grade"] == grade

    said, found = run("estimate", *photos[:2]), json.loads(run("estimate", photos[0], "--json").out)
    assert said.out.count(sentence) == {"good": 1, "weak": 2, "blind": 0}[grade]
    assert found["sight"]["grade"] == grade
    if grade == "blind":
        assert (said.out, said.err.count("Aim at dark hills")) == ("", 2)
        assert (found["pm25"], found["refusal_kind"]) == (None, "no_distance")


def test_the_anchor_is_the_best_that_there_is(album):
    rows = pd.read_csv(album).query("site == 'phone-0' and view == 0")
    *kept, asked = (album.with_name(name) for name in rows["photo"][:6])

    def anchor(**known):
        return api.estimate(asked, **known)[0].anchor

    fresh = {"past_pm25": 30, "past_age_h": 1, "past_km": 2}
    assert anchor() is anchor(**fresh | {"past_age_h": 40}) is None
    assert (anchor(**fresh), anchor(**fresh, typical_pm25=20)) == ("past", "typical")
    assert api.estimate(asked)[0].times_usual_haze is None

    api.add(kept)
    assert (anchor(**fresh), anchor(**fresh, typical_pm25=20)) == ("past", "typical")
    by_haze = sorted(api.estimate(kept), key=lambda found: found.times_usual_haze)
    assert by_haze[0].times_usual_haze < 1 < by_haze[-1].times_usual_haze
    assert anchor() is None

    api.add(kept, typical_pm25=20)
    for day, name in enumerate(kept[:2], 1):
        api.add(name, pm25=30, taken_at=datetime.fromisoformat(f"2025-03-0{day}T12:00+01:00"))
    assert anchor(typical_pm25=20) == "labels"
    with Device() as device:
        assert {entry.conditions.typical_pm25 for entry in device.entries()} == {20}


def test_estimating_imports_nothing_heavy_and_opens_no_socket(photo):
    program = f"""
import sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and print("SOCKET", event))
from visionair.cli import app
app(["estimate", {str(photo)!r}], standalone_mode=False)
heavy = {{"tensorflow", "keras", "flwr", "pandas", "sklearn", "visionair_server", "visionair_sim"}}
print("LOADED", sorted(heavy & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], encoding="utf-8")
    assert "LOADED []" in printed
    assert "SOCKET" not in printed


def test_a_bad_file_does_not_stop_a_batch(command, photo, tmp_path):
    for name in ("a.jpg", "[bold]d.jpg"):
        shutil.copy(photo, tmp_path / name)
    (tmp_path / "b.jpg").write_bytes(b"\0\0\0\x18ftypmp42")
    Image.new("RGB", (400, 300), "grey").save(tmp_path / "c.png")
    (tmp_path / "notes.txt").write_text("no table")
    names = ["a.jpg", "b.jpg", "gone.jpg", "c.png", "notes.txt", "[bold]d.jpg"]
    result = command("estimate", *names, "--json", status=1)
    found = lines(result)
    assert [line["photo"] for line in found] == names
    assert [line["pm25"] is None for line in found] == [False, True, True, True, True, False]
    assert all(
        line.keys() >= FIELDS and bool(line["refused"]) != bool(line["aqi"]) for line in found
    )
    assert found[0]["low"] < found[0]["pm25"] < found[0]["high"]
    assert set(found[0]["aqi"]) == {"scale", "index", "category"}
    assert len(result.stderr.splitlines()) == 4
    assert "[bold]d.jpg" in command("estimate", tmp_path, status=1).stdout


def test_options_manifest_and_api_agree(command, photo, tmp_path):
    known = {"lat": 28.6, "lon": 77.2, "temperature_c": 20, "humidity_pct": 55, "past_pm25": 180}
    known["typical_pm25"] = 90
    options = [f"--{name.replace('_', '-')}={value}" for name, value in known.items()]
    [typed] = lines(command("estimate", photo, "--json", "--taken-at=2025-01-05 11:00", *options))
    assert typed["taken_at"] == "2025-01-05T11:00:00+05:30"
    pd.DataFrame([{"photo": photo, "taken_at": typed["taken_at"], **known}]).to_csv(
        tmp_path / "m.csv"
    )
    [listed] = api.estimate(tmp_path / "m.csv", humidity_pct=99)
    [called] = api.estimate(str(photo), taken_at=datetime.fromisoformat(typed["taken_at"]), **known)
    assert listed.to_json() == called.to_json() == typed
    assert api.estimate(photo)[0].pm25 < typed["pm25"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--humidity-pct=140", "humidity_pct is 140"),
        ("--typical-pm25=0", "typical_pm25 is 0, outside 1 to 500"),
        ("--temperature-c=nan", "temperature_c is nan"),
        ("--taken-at=2025-01-05T11:00", "no offset"),
        ("--taken-at=2025-01-05", "no time of day"),
        ("--taken-at=05/01/2025", "not a time"),
        ("--model=gone.safetensors", "no such model"),
    ],
)
def test_a_bad_option_gets_one_line(command, photo, option, cause):
    [line] = command("estimate", photo, option, status=1).stderr.splitlines()
    assert cause in line


def test_a_failed_weather_request_is_reported_and_the_estimate_goes_on(command, photo):
    result = command("estimate", photo, "--fetch-weather")  # no place, so nothing is asked
    assert "warning" in result.stderr
    assert "PM2.5" in result.stdout


def test_explain_adds_up_and_draws_a_picture(command, photo, tmp_path):
    [found] = lines(command("estimate", photo, "--explain", "--json"))
    why = found["explanation"]
    assert why["baseline"] + sum(why["contributions"].values()) == pytest.approx(
        found["pm25"], abs=0.2
    )
    assert why["contributions"].keys() == found["features"].keys()
    assert Image.open(tmp_path / found["picture"]).width == 640


def test_add_then_forget(command, album, tmp_path):
    rows = pd.read_csv(album).query("site == 'phone-0' and view == 0")
    names = [shutil.copy(album.with_name(name), tmp_path) for name in rows["photo"][:5]]
    assert "View 1: 4 photos, with labels on 0 days" in command("add", *names[:4]).stdout
    assert "labels on 1 day." in command("add", names[0], "--pm25", 40).stdout
    assert api.estimate(names[4])[0].view == "known"

    moved = shutil.move(names[0], tmp_path / "renamed.jpg")
    assert "cannot be recalled" in command("forget", moved).stdout
    (tmp_path / rows["photo"].iloc[1]).unlink()
    assert api.forget(names[1]) == 1
    assert api.estimate(names[4])[0].view == "unknown"
    assert "not in this device's library" in command("forget", names[4], status=1).stderr
    assert command("library", "--photos").stdout.count(".jpg") == 2
    assert "empty" in command("forget", "--all").stdout


def test_one_reading_cannot_label_photos_of_different_days(album, tmp_path):
    rows = pd.read_csv(album).drop(columns="pm25")
    rows.assign(photo=[album.with_name(name) for name in rows["photo"]]).to_csv(tmp_path / "m.csv")
    with pytest.raises(api.InputError, match="cannot label photos from"):
        api.add(tmp_path / "m.csv", pm25=30)


def test_one_reading_cannot_label_several_undated_photos(album):
    photos = [album.with_name(f"0-0{number}.jpg") for number in range(2)]
    with pytest.raises(api.InputError, match="unknown time"):
        api.add(photos, pm25=30)
    moment = datetime.fromisoformat("2025-03-01T12:00+01:00")
    assert not any(added.refused for added in api.add(photos, pm25=30, taken_at=moment))


def test_a_webcams_file_name_gives_its_time(photo, tmp_path):
    noon, night = (shutil.copy(photo, tmp_path / f"20250206-{hour}00.jpg") for hour in (12, 22))
    first, second = api.estimate([noon, night], lat=45.5, lon=9.2)
    assert first.taken_at.isoformat() == "2025-02-06T12:00:00+01:00"
    assert "below the horizon" in second.refused


def test_output_survives_a_windows_code_page(visionair, photo):
    result = visionair("estimate", photo, env=os.environ | {"PYTHONIOENCODING": "cp1251"})
    assert "µg/m³" in result.stdout


def test_every_phone_photo_is_read_and_only_outdoor_views_get_a_number(visionair, real_data):
    result = visionair("estimate", ".", "--json", cwd=real_data / "phone-photos", status=1)
    found = {line["photo"]: line for line in lines(result)}
    assert len(found) == 23
    assert all(line["features"] for line in found.values())
    for name in (
        "galaxy-s7-night.jpg",
        "iphone8-indoor.heic",
        "iphone11-gps-offset.heic",
        "galaxy-s24-blank.heic",
    ):
        assert found[name]["refused"]
    assert found["nokia-harbour-gps-offset.jpg"]["pm25"]
    assert found["pixel6-ultrahdr-park.jpg"]["pm25"]
    turned = [found[f"orientation-{number}.jpg"]["pm25"] for number in range(1, 9)]
    assert max(turned) - min(turned) < 1
