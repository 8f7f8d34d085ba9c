"""A monitor is left running while things around it fail."""

import csv
import json
import os
import shutil
import signal
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from visionair_client.device import Device

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals and limits of Linux")
CAMERA = ["Roof: The camera needs attention", "Roof: The camera is in order again"]


def table(monitor, **query):
    return list(csv.DictReader(monitor.page.get("estimates.csv", params=query).text.splitlines()))


def test_it_outlives_its_broker_its_camera_its_webhook_and_a_kill(
    start, home_network, broker, noon, password, private_home, command
):
    network, address = home_network, home_network.address
    secrets = {
        "VISIONAIR_CAMERA": f"http://admin:{password}@{address}/camera?key={password}",
        "VISIONAIR_MQTT_URL": broker.url,
        "VISIONAIR_ALERT_URLS": f"json://{address}/hook/{password} json://{address}/flaky",
    }
    options = ("--every", "0.4s", "--port", 0, "--name", "Roof", "--typical-pm25", 10)
    monitor = start(*noon, *options, **secrets)
    monitor.after_frames(2)
    now = monitor.now()
    assert (now["status"], now["health"], now["playing"]) == ("live", "ok", None)
    assert now["low"] < now["pm25"] < now["high"]
    assert abs(datetime.fromisoformat(now["time"]) - datetime.now(UTC)) < timedelta(minutes=5)
    assert "already running" in command("monitor", f"http://{address}/camera", status=1).stderr

    def is_announced(status="live"):
        return broker.last("/availability") == "online" and f'"{status}"' in broker.last("/state")

    monitor.until(is_announced)
    entity = json.loads(broker.last("/pm25/config"))
    monitor.until(lambda: broker.last("/sight/config") and broker.last("/at_least/config"))
    assert (entity["device_class"], entity["device"]["name"]) == ("pm25", "Roof")
    assert json.loads(broker.heard[entity["state_topic"]])["pm25"] > 0
    assert broker.heard[entity["availability_topic"]] == "online"
    assert 0 < broker.expiry_s[entity["state_topic"]] <= entity["expire_after"] <= 300

    broker.stop()
    network.down = {"camera", "flaky"}
    monitor.until(lambda: network.titles() and "broker cannot be reached" in monitor.log)
    assert (monitor.now()["health"], monitor.now()["status"]) == ("down", "down")
    broker.start()
    monitor.until(lambda: is_announced("down"))
    assert json.loads(broker.last("/pm25/config")) == entity

    monitor.until(lambda: "did not reach address 2" in monitor.log)
    frames = table(monitor, by="frame")
    monitor.kill()
    network.down = {"camera"}
    monitor = start(**secrets)
    monitor.until(lambda: network.titles("flaky"))
    assert table(monitor, by="frame") == frames
    network.down = set()
    monitor.until(lambda: len(network.titles("flaky")) == 2)
    assert network.titles() == network.titles("flaky") == CAMERA
    assert json.loads(broker.last("/pm25/config")) == entity

    shown = [monitor.page.get(path).text for path in ("page.json", "metrics", "estimates.csv")]
    stored = [path.read_bytes().decode("latin-1") for path in private_home.glob("monitor.*")]
    assert password not in "".join([*shown, *stored, str(broker.heard), str(network.messages)])
    assert not any(word in "".join(shown) for word in ("0.5123", str(noon[-1]), address))
    assert monitor.page.get("picture.jpg").status_code == 404
    monitor.kill()
    deadline = time.monotonic() + 60
    while broker.last("/availability") != "offline":  # the broker sends the monitor's will
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_sensor_labels_the_frames_and_neither_a_full_disk_nor_a_backup_loses_a_number(
    start, home_network, noon, command, tmp_path
):
    import resource

    network, address = home_network, home_network.address
    options = (f"http://{address}/camera", "--sensor", address, "--every", "0.4s", "--port", 0)
    monitor = start(*noon, *options, VISIONAIR_ALERT_URLS=f"json://{address}/hook")
    monitor.after_frames(3)
    assert monitor.now()["reading"]["kind"] == "sensor"
    network.down = {"sensor"}
    monitor.until(lambda: "--sensor: it cannot be reached" in monitor.log)
    network.down = set()

    limits = resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    monitor.until(network.titles)
    monitor.after_frames(2)
    during = table(monitor, by="frame")
    assert monitor.now()["status"] == "live"
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, limits)
    monitor.until(lambda: len(network.titles()) == 2)
    assert network.titles() == [
        "Air quality: The disk needs attention",
        "Air quality: The disk is in order again",
    ]
    command("backup", backup := tmp_path / "backup.zip")
    assert backup.stat().st_mode & 0o077 == 0
    assert "stop that first" in command("restore", backup, "--replace", status=1).stderr
    monitor.process.send_signal(signal.SIGTERM)
    assert monitor.process.wait(60) == 0
    assert "--replace" in command("restore", backup, status=1).stderr
    shutil.rmtree(os.environ["VISIONAIR_HOME"])
    command("restore", backup)
    with Device() as device:
        labels = [entry.pm25 for entry in device.entries() if entry.pm25 is not None]
    assert len(labels) >= 3
    assert all(9.8 <= label <= 10.9 for label in labels)
    assert table(start(), by="frame")[: len(during)] == during


def test_a_folder_gives_its_past_and_then_each_new_photo(start, photograph, noon, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    now, readings = datetime.now(UTC).replace(microsecond=0), tmp_path / "readings.csv"
    hours = [now - timedelta(days=days, hours=hours) for days in (3, 2, 1) for hours in (1, 0, -1)]
    for when in hours:
        (folder / f"{when:%Y%m%dT%H%M%S}Z.jpg").write_bytes(photograph())
    (folder / f"{now - timedelta(hours=1):%Y%m%dT%H%M%S}Z.jpg").write_bytes(b"not a photo")

    def write_readings(times):
        rows = [
            f"{name},{noon[1] + north},{noon[3]},{start.isoformat()},60,{pm25}"
            for number, start in enumerate(when - timedelta(minutes=30) for when in times)
            for name, north, pm25 in (("near", 0.001, 10 + number % 3), ("far", 0.005, 30 + number))
        ]
        (tmp_path / "new").write_text("\n".join(["station,lat,lon,time,minutes,pm25", *rows]))
        (tmp_path / "new").replace(readings)

    write_readings(hours[:3])
    monitor = start(folder, *noon, "--readings", readings, "--port", 0)
    monitor.until(lambda: "No value" in monitor.log)
    assert monitor.now()["pm25"] is None

    def labels():
        with Device() as device:
            return sorted(entry.pm25 or 0 for entry in device.entries())

    assert labels() == [0] * 6 + [10, 11, 12]
    write_readings(hours)
    monitor.until(lambda: labels() == sorted([10, 11, 12] * 3))
    (folder / "latest.jpg").write_bytes(photograph())
    assert 5 < monitor.until(lambda: monitor.now()["pm25"]) < 20

    days = table(monitor, by="day")
    assert [(row["hours"], row["reading_pm25"]) for row in days] == [("3", "11.0")] * 3
    second = days[1]["time"]
    assert [row["time"][:10] for row in table(monitor, **{"from": second, "to": second})] == (
        [second] * len(table(monitor, **{"from": second, "to": second}))
    )
    assert len(table(monitor, by="frame", to=second)) == 6
    assert len(table(monitor, by="frame", **{"from": "0001-01-01", "to": "9999-12-31"})) == 11
    for query in ({"from": "soon"}, {"by": "week"}, {"from": "2025-01-02", "to": "2025-01-01"}):
        assert monitor.page.get("estimates.csv", params=query).status_code == 422
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(monitor.page.get("metrics").text)
        for sample in family.samples
    }
    assert samples["visionair_pm25_ug_m3", "estimate", "now"] == monitor.now()["pm25"]
    assert (samples["visionair_status", "live"], samples["visionair_status", "night"]) == (1, 0)

    monitor.kill()
    folder.rename(tmp_path / "unplugged")
    readings.unlink()
    monitor = start()
    monitor.until(lambda: monitor.now()["health"] == "down" and "--readings" in monitor.log)
    (tmp_path / "unplugged").rename(folder)
    (folder / "latest.jpg").write_bytes(photograph())
    monitor.until(lambda: monitor.now()["health"] == "ok")
    monitor.after_frames(1 - monitor.log.count("in this frame"))
    assert len(table(monitor, by="frame")) == 12
