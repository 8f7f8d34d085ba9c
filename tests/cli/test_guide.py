"""Runs the guides' steps in a shell, with a rendered camera and made-up readings."""

import itertools
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest

from visionair_client.device import Device
from visionair_sim.world.air import Air
from visionair_sim.world.city import City
from visionair_sim.world.optics import Sun, render

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the guide is for a POSIX shell")

GUIDES = Path(__file__).parents[2] / "docs/guides"
PATIENCE_S = 240
NOW = datetime.now(UTC)
# On the equator where it is noon, so that `monitor` has daylight whenever this runs.
LON = round(179 - 358 * (NOW.hour + NOW.minute / 60) / 24, 2)
PM25_BY_DAYS_AGO = [30, 12, 70, 25, 110]
SHOTS = itertools.count()
# The one departure from the page: a round lasts a sixth of the deadline.
COMMAND = f"""
visionair() {{
  if [ "$1 $2" = "server run" ]; then set -- "$@" --deadline 24s --dashboard-port 0; fi
  '{sys.executable}' -m visionair "$@"
}}
"""


def shot(phone):
    city, rng = City(0), np.random.default_rng([phone, next(SHOTS) // 2])  # it is asked twice
    air = Air(pm25=PM25_BY_DAYS_AGO[0], humidity_pct=50)
    return city.camera(phone).photograph(render(city.view(phone, 0), air, Sun(60, 180), rng), rng)


class CamerasAndWeather(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.send_response(200)
        if url.path == "/weather":
            query = dict(parse_qsl(url.query))
            hours = pd.date_range(query["start_date"], f"{query['end_date']} 23:00", freq="h")
            hourly = {
                "time": [*hours.strftime("%Y-%m-%dT%H:%M")],
                "temperature_2m": [20 + day % 3 for day in hours.day],
                "relative_humidity_2m": [50] * len(hours),
            }
            units = dict(zip(hourly, ("iso8601", "°C", "%"), strict=True))
            answer = {name: float(query[name]) for name in ("latitude", "longitude")}
            answer |= {"utc_offset_seconds": 0, "hourly_units": units, "hourly": hourly}
            body = json.dumps(answer).encode()
        else:
            self.send_header("Content-Type", "image/jpeg")
            body = shot(int(url.path[1:]))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.alerts.append(alert["title"])
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def steps(guide):
    """The shell blocks under "Step by step". The first holds the reader's own values."""
    section = (GUIDES / guide).read_text("utf-8").split("\n## Step by step")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


class Reader:
    """Follows the guides on several machines, each of which is a folder."""

    def __init__(self, folder, url):
        self.folder, self.url, self.running = folder, url, []
        monitor, network = steps("monitoring.md"), steps("network.md")
        self.values, self.blocks = monitor[0] + network[0], monitor[1:] + network[1:]
        self.unused = set(self.blocks)
        self.port = free_port()

    def follow(self, words, machine, name=None):
        """Runs the one block that has these words. Gives a function that reads its output."""
        [block] = [block for block in self.blocks if words in block]
        self.unused.discard(block)
        own = {
            "VISIONAIR_CAMERA": f"{self.url}/{machine[-1]}",
            "LAT": 0.5,
            "LON": LON,
            "STATION_LAT": 0.505,
            "STATION_LON": LON,
            "STATION_ZONE": "UTC",
            "STAMP": "start",
            "PAGE_PORT": 0,
            "ALERTS": self.url.replace("http", "json"),
            "NAME": name,
            "SERVER": "127.0.0.1",
            "LISTEN": "127.0.0.1",
            "PORT": self.port,
        }
        assert set(own) <= set(re.findall(r"(\w+)=", self.values))
        values = self.values + "".join(f"{key}={value}\n" for key, value in own.items())
        environment = os.environ | {"VISIONAIR_HOME": str(self.at(machine) / "home")}
        for service in ("FORECAST", "ARCHIVE"):
            environment[f"VISIONAIR_OPEN_METEO_{service}_URL"] = f"{self.url}/weather"
        environment.pop("VISIONAIR_SERVER", None)
        log = self.folder / f"{len(list(self.folder.glob('*.log')))}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                ["sh", "-ec", COMMAND + values + block],
                cwd=self.at(machine),
                env=environment,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        self.running.append((process, log))
        if "# keeps running" not in block:
            assert process.wait(PATIENCE_S) == 0, log.read_text("utf-8")
        return lambda: log.read_text("utf-8")

    def at(self, machine):
        (self.folder / machine).mkdir(exist_ok=True)
        return self.folder / machine

    def wait_for(self, words, output):
        deadline = time.monotonic() + PATIENCE_S
        while words not in output():
            failed = any(process.poll() for process, _ in self.running)
            if failed or time.monotonic() > deadline:
                logs = (log.read_text("utf-8")[-1500:] for _, log in self.running)
                pytest.fail("\n".join([f"no {words!r} in:", *logs]))
            time.sleep(0.1)

    def download(self, machine):
        """As a station's own site gives it: no place, no zone."""
        first = pd.Timestamp(NOW - timedelta(days=4, hours=6)).floor("h")
        hours = pd.date_range(first, NOW + timedelta(hours=1), freq="h")
        pm25 = [PM25_BY_DAYS_AGO[round((NOW - hour) / timedelta(days=1))] for hour in hours]
        table = pd.DataFrame({"Date": hours.strftime("%Y-%m-%d %H:%M"), "PM2.5": pm25})
        table.to_csv(self.at(machine) / "station.csv", index=False)

    def stop_the_last(self):
        process, _ = self.running.pop()
        os.killpg(process.pid, signal.SIGINT)
        process.wait(PATIENCE_S)


def free_port():
    """Below those of outgoing connections, which could take it before the server starts."""
    while True:
        port = 20_000 + secrets.randbelow(10_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


@pytest.fixture
def cameras():
    with ThreadingHTTPServer(("127.0.0.1", 0), CamerasAndWeather) as server:
        server.alerts = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def reader(tmp_path, cameras):
    yield (reader := Reader(tmp_path, f"http://127.0.0.1:{cameras.server_port}"))
    for process, _ in reader.running:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_the_guide_leads_from_a_camera_to_a_published_round(reader, cameras):
    follow, wait_for, first = reader.follow, reader.wait_for, "camera-0"
    wait_for("PM2.5 between", follow("monitor --lat", first))
    reader.stop_the_last()
    reader.download(first)
    follow("dataset read", first)
    wait_for("in this frame", follow("monitor --readings", first))
    reader.stop_the_last()
    with Device(reader.at(first) / "home") as device:
        kept = [(entry.pm25, entry.conditions.humidity_pct) for entry in device.entries()]
    assert kept == [(PM25_BY_DAYS_AGO[0], 50)] * 2
    follow("--test-alert", first)
    assert cameras.alerts == ["Air quality: A test"]
    follow("--systemd", first)
    assert "visionair monitor" in (reader.at(first) / "visionair.service").read_text()

    shutil.copy(reader.at(first) / "readings.csv", reader.at("server"))
    follow("server init", "server")
    wait_for("Serving", follow("server run", "server"))
    devices = []
    for camera in (first, "camera-1", "camera-2"):
        follow("server invite", "server", name=camera)
        shutil.move(reader.at("server") / "invitation.txt", reader.at(camera))
        devices.append(follow("--join", camera))
    for device in devices[1:]:
        wait_for("The bulletin labelled 1 photo", device)
    for device in devices:
        wait_for("Now using the checkpoint of round 1", device)
    status = follow("server status", "server")()
    for words in ("3 ready", "Published: round 1", "PM2.5 readings, the newest of"):
        assert words in status
    assert "federation at 127.0.0.1" in follow("visionair library", first)()
    assert not reader.unused
