import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pytest

from visionair.cli import main
from visionair.cli.monitor.live import until_stopped

PLACE = "--lat 45.5 --lon 9.2"


@pytest.fixture(autouse=True)
def own_signal_handlers():
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    """In this process, for the ways of running that end by themselves."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frames").mkdir()

    def run(line, status=0, **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys, "argv", ["visionair", "monitor", *line.split()])
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capfd.readouterr()
        assert end.value.code == status, err
        return out, err

    return run


def test_systemd_accepts_the_unit(run, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("no systemd")
    home = tmp_path / 'a "100%" home'
    unit, _ = run(f"frames {PLACE} --systemd", VISIONAIR_HOME=str(home))
    (path := tmp_path / "visionair.service").write_text(unit)
    verified = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert verified.returncode == 0, verified.stderr
    assert "visionair.service" not in verified.stderr  # it only warns of a line that it ignores
    assert "SupplementaryGroups=video" in unit
    assert "systemd-time-wait-sync" in unit
    assert json.loads((home / "monitor.json").read_text())["source"] == str(tmp_path / "frames")


def test_the_cameras_variable_may_name_a_folder_by_a_relative_path(run):
    unit, _ = run(f"{PLACE} --systemd", VISIONAIR_CAMERA="frames")
    assert "ExecStart=" in unit
    _, err = run(f"{PLACE} --systemd", status=1, VISIONAIR_CAMERA="fames")
    assert "no camera number" in err


def test_options_are_remembered_changed_and_reset(run, private_home):
    def remembered():
        return json.loads((private_home / "monitor.json").read_text())

    run(f"frames {PLACE} --show-picture --sensor 127.0.0.1 --every 10 --scale india --systemd")
    run("--alert-above 90 --alert-above 250 --systemd")
    before = remembered()
    assert before["alert_above"] == [90, 250]
    run("--no-show-picture --without sensor --name School --systemd")
    assert (before.pop("show_picture"), before.pop("sensor")) == (True, "127.0.0.1")
    assert remembered() == before | {"name": "School"}
    run("--lat 1 --lon 2 --sensor ftp://127.0.0.1 --systemd", status=1)
    assert remembered()["lat"] == 45.5
    run(f"frames {PLACE} --reset --systemd")
    assert remembered().keys() == {"format", "source", "lat", "lon"}
    assert (private_home / "monitor.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("line", "environment", "words"),
    [
        ("", {}, "try --demo"),
        ("frames", {}, "give --lat and --lon"),
        (f"fames {PLACE}", {}, "no camera number"),
        (f"far.csv {PLACE}", {}, "--replay"),
        (f"frames {PLACE} --timezone Mars", {}, "unknown time zone"),
        (f"frames {PLACE} --readings gone.csv", {}, "gone.csv"),
        (f"frames {PLACE} --readings far.csv", {}, "11.1 km away, beyond --max-km 1"),
        (f"frames {PLACE} --readings nowhere.csv", {}, "has no place"),
        (f"frames {PLACE} --fetch-readings", {"OPENAQ_API_KEY": ""}, "OPENAQ_API_KEY"),
        (f"frames {PLACE} --static-site .", {}, "holds other files"),
        (f"frames {PLACE}", {"VISIONAIR_MQTT_URL": "mqtt://a:sec/ret@127.0.0.1"}, "%2F"),
        (f"frames {PLACE}", {"VISIONAIR_MQTT_URL": "http://a:secret@127.0.0.1"}, "mqtt://"),
        (f"frames {PLACE}", {"VISIONAIR_ALERT_URLS": "nothing://secret"}, "address 1"),
        ("--test-alert", {"VISIONAIR_ALERT_URLS": ""}, "is not set"),
        ("--without doubt", {}, "no remembered option"),
        ("--replay far.csv", {}, "photo"),
    ],
)
def test_bad_input_gets_one_line_and_is_not_remembered(
    run, tmp_path, private_home, line, environment, words
):
    (tmp_path / "far.csv").write_text("station,lat,lon,time,pm25\nA,45.6,9.2,2025-01-01T10:00Z,9")
    (tmp_path / "nowhere.csv").write_text("time,pm25\n2025-01-01T10:00Z,9\n2025-01-01T11:00Z,8")
    out, err = run(f"{line} --port 0", 1, **environment)
    [message] = err.splitlines()
    assert words in message
    assert (out, "secret" in message, (private_home / "monitor.json").exists()) == (
        "",
        False,
        False,
    )


@pytest.mark.parametrize(
    "line",
    ["--demo frames", "--demo --systemd", "--demo --speed 0", "--send", "--every 0", "--lat 3"],
)
def test_wrong_usage(run, line):
    run(line, status=2)


def test_a_test_alert_says_whether_it_arrived(run, home_network, password):
    urls = f"json://{home_network.address}/hook/{password}"
    assert run("--test-alert", VISIONAIR_ALERT_URLS=urls) == ("Sent.\n", "")
    assert home_network.titles() == ["Air quality: A test"]
    home_network.down = {"hook"}
    _, err = run("--test-alert", status=1)
    assert "did not reach address 1" in err
    assert password not in err


def test_addresses_are_split_as_apprise_splits_them(run, home_network):
    names = "first", "second", "third"
    urls = "{},{}, {}".format(*(f"json://{home_network.address}/{name}" for name in names))
    run("--test-alert", VISIONAIR_ALERT_URLS=urls)
    assert [home_network.titles(name) for name in names] == [["Air quality: A test"]] * 3


def test_a_replay_alerts_to_smoke_that_no_label_showed(
    run, home_network, photograph, tmp_path, private_home
):
    rows = ["photo,taken_at,lat,lon,pm25,temperature_c,humidity_pct"]
    for day, pm25 in enumerate([6, 11, 8, 90, 7], 1):
        for hour in range(10, 15):
            (tmp_path / (name := f"frames/{day}-{hour}.jpg")).write_bytes(photograph(pm25))
            rows.append(f"{name},2025-06-0{day}T{hour}:00+02:00,45.5,9.2,{pm25 + hour % 2},20,50")
    (tmp_path / "all.csv").write_text("\n".join(rows))
    (tmp_path / "smoke.csv").write_text("\n".join(rows[:1] + rows[16:18]))
    line = "--labels-until 2025-06-04 --port 0 --then-exit"
    urls = f"json://{home_network.address}/hook"
    _, log = run(f"--replay all.csv {line} --send --static-site site", VISIONAIR_ALERT_URLS=urls)
    assert log.count("in this frame") == 25
    titles = home_network.titles()
    first, *_, last = (title for title in titles if "PM2.5" in title)
    assert first.startswith("Air quality (replay): PM2.5 is above")
    assert last == "Air quality (replay): PM2.5 has fallen below 25 µg/m³"
    page = json.loads((tmp_path / "site/page.json").read_text())
    assert (page["now"]["playing"], len(page["days"]), page["place"]) == ("replay", 5, None)
    assert (
        (tmp_path / "site/estimates.csv")
        .read_text()
        .splitlines()[-1]
        .startswith(page["hours"][-1][0])
    )
    assert not private_home.exists()
    assert "2025-06-04 11:00:00  Alert: PM2.5 is above" in log
    _, log = run(f"--replay smoke.csv {line} --typical-pm25 90 --alert-above 1")
    assert "Alert: PM2.5 is above" in log
    assert home_network.titles() == titles


@pytest.mark.parametrize("site", ["skyline", "evanston"])
def test_chicagos_smoke_is_told_on_its_first_day_and_not_before(run, real_data, tmp_path, site):
    rows = pd.read_csv(real_data / "chicago/manifest.csv")
    rows = rows[(rows["site"] == site) & (rows["taken_at"] < "2026-07-17")]
    photos = [real_data / "chicago" / name for name in rows["photo"]]
    rows.assign(photo=photos).to_csv(tmp_path / "camera.csv")
    _, log = run("--replay camera.csv --labels-until 2026-07-16 --port 0 --then-exit")
    assert set(re.findall(r"(\S+) \S+  Alert: PM2.5 is above", log)) == {"2026-07-16"}, log
    assert not re.search("2026-07-10 .* Alert", log)  # an hourly camera is not a dead one


def test_a_stop_that_a_library_swallows_still_ends_the_monitor():
    ticks = until_stopped(range(3))
    assert next(ticks) == 0
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt):
        next(ticks)
