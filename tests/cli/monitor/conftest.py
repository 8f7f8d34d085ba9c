"""A monitor's surroundings, all on loopback: a camera, a sensor, a webhook and a real broker."""

import itertools
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from visionair_sim.world.air import Air
from visionair_sim.world.city import WEBCAM, City
from visionair_sim.world.optics import Sun, render

PATIENCE_S = 90
PASSWORD = "hunter2-secret"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def password():
    return PASSWORD


@pytest.fixture
def noon():
    """A place on the equator where the sun is high whenever this runs."""
    now = datetime.now(UTC)
    return "--lat", 0.5123, "--lon", round(179 - 358 * (now.hour + now.minute / 60) / 24, 4)


@pytest.fixture(scope="session")
def photograph():
    """One view, under another sky each time."""
    city, numbers = City(3), itertools.count()
    camera, scene = city.camera(WEBCAM), city.view(WEBCAM, 0)

    def take(pm25=10):
        rng = np.random.default_rng(next(numbers))
        return camera.photograph(render(scene, Air(pm25, 50), Sun(60, 180), rng), rng)

    return take


@pytest.fixture
def home_network(cleanup, photograph):
    """Serves /camera, /json and /hook. A name in `down` hangs up; `messages` is what /hook got."""

    # A camera is asked until it gives one picture twice.
    pictures = itertools.chain.from_iterable([photograph()] * 2 for _ in itertools.count())
    lock = threading.Lock()

    class Devices(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/camera") and "camera" not in server.down:
                with lock:
                    self.answer(next(pictures))
            elif self.path == "/json" and "sensor" not in server.down:
                sensor = {"SensorId": "1", "pm2_5_cf_1": 16 + server.polls % 3}
                server.polls += 1
                self.answer(json.dumps(sensor | {"current_humidity": 50}).encode())
            elif self.path == "/measures/current":
                self.answer(b"", 404)

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            name = message.get("topic") or self.path.split("/")[1]
            if name not in server.down:
                server.messages.setdefault(name, []).append(message)
            self.answer(b"", 500 if name in server.down else 200)

        def answer(self, body, status=200):
            self.send_response(status)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Devices))
    server.down, server.messages, server.polls = set(), {}, 0
    server.address = f"127.0.0.1:{server.server_port}"
    server.titles = lambda name="hook": [one["title"] for one in server.messages.get(name, [])]
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    cleanup.callback(server.shutdown)
    return server


class Broker:
    """Mosquitto with a password and no persistence. `heard` is the last message of each topic."""

    def __init__(self, folder, cleanup):
        if not (program := shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("no Mosquitto")
        # Below the ports of outgoing connections, which could take it during a restart.
        for _ in itertools.count():
            self.port = 20_000 + secrets.randbelow(10_000)
            with suppress(OSError), socket.create_server(("127.0.0.1", self.port)):
                break
        passwords, settings = folder / "passwords", folder / "mosquitto.conf"
        subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "air", PASSWORD], check=True)
        settings.write_text(
            f"user root\nlistener {self.port} 127.0.0.1\npassword_file {passwords}\n"
        )
        self._command, self.heard, self.expiry_s = [program, "-c", settings], {}, {}
        self.url = f"mqtt://air:{PASSWORD}@127.0.0.1:{self.port}"
        self.start()
        cleanup.callback(self.stop)
        listener = Client(CallbackAPIVersion.VERSION2, protocol=MQTTProtocolVersion.MQTTv5)
        listener.username_pw_set("air", PASSWORD)
        listener.on_connect = lambda *_: listener.subscribe("#")
        listener.on_message = lambda _, __, message: self._hear(message)
        listener.reconnect_delay_set(1, 1)
        listener.connect_async("127.0.0.1", self.port)
        listener.loop_start()
        cleanup.callback(listener.loop_stop)
        cleanup.callback(listener.disconnect)

    def _hear(self, message):
        self.expiry_s[message.topic] = getattr(message.properties, "MessageExpiryInterval", None)
        self.heard[message.topic] = message.payload.decode()

    def start(self):
        """Returns once it listens, since a client that comes too early waits a second."""
        self.heard.clear()
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        while self._process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.01)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def last(self, ending):
        return next((text for topic, text in [*self.heard.items()] if topic.endswith(ending)), "")


@pytest.fixture
def broker(tmp_path, cleanup):
    return Broker(tmp_path, cleanup)


class Running:
    """`visionair monitor` in a process of its own. `log` is what it has said so far."""

    def __init__(self, arguments, environment, cleanup):
        command = [sys.executable, "-m", "visionair", "monitor", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        self.process = subprocess.Popen(command, env=os.environ | environment, **pipes)
        cleanup.callback(self.kill)
        self.log = ""
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        link = self.process.stdout.readline().strip()
        self.page = cleanup.enter_context(httpx.Client(base_url=link, trust_env=False, timeout=60))
        self.until(lambda: link and self.page.get("api/now").is_success)

    def _read_log(self):
        for line in self.process.stderr:
            self.log += line

    def now(self):
        return self.page.get("api/now").json()

    def until(self, check):
        deadline = time.monotonic() + PATIENCE_S
        while not (result := check()):
            assert self.process.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            time.sleep(0.1)
        return result

    def after_frames(self, count):
        wanted = self.log.count("in this frame") + count
        self.until(lambda: self.log.count("in this frame") >= wanted)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        assert "Traceback" not in self.log, self.log
        assert PASSWORD not in self.log


@pytest.fixture
def start(cleanup):
    return lambda *arguments, **environment: Running(arguments, environment, cleanup)
