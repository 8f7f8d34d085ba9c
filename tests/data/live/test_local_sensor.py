"""The answers have the fields of AirGradient's and PurpleAir's documentation."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from visionair_data.live.local_sensor import LocalSensor
from visionair_model.errors import InputError

AIRGRADIENT = {"serialno": "ecda3b1eaaaf", "model": "O-1PST", "pm02": 20, "rhum": 50}
PURPLEAIR = {"SensorId": "44:17:93:1:e8:e6", "place": "outside", "current_humidity": 50}
PURPLEAIR |= {"pm2_5_cf_1": 98.0, "pm2_5_cf_1_b": 102.0, "pm2_5_atm": 66.0, "pm2.5_aqi": 156}


@pytest.fixture
def read():
    class Sensor(BaseHTTPRequestHandler):
        def do_GET(self):
            found = self.path == server.path
            self.send_response(200 if found else 404)
            self.end_headers()
            self.wfile.write(server.body if found else b"Not found")

        def log_message(self, *_):
            pass

    def read(answer, path=None, typed=""):
        server.body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        server.path = path or ("/json" if b"SensorId" in server.body else "/measures/current")
        return LocalSensor.at(f"127.0.0.1:{server.server_port}{typed}").pm25()

    with HTTPServer(("127.0.0.1", 0), Sensor) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield read
        server.shutdown()


def test_each_make_is_found_and_gets_epas_correction_once(read):
    assert read(PURPLEAIR) == pytest.approx(0.524 * 100 - 0.0862 * 50 + 5.75, abs=0.01)
    assert read(AIRGRADIENT) == pytest.approx(0.524 * 20 - 0.0862 * 50 + 5.75, abs=0.01)
    assert read(AIRGRADIENT | {"pm02Compensated": 0, "firmware": "3.1.10"}) == 0
    assert read(AIRGRADIENT | {"pm02Compensated": 0, "firmware": "3.1.7"}) == read(AIRGRADIENT)
    assert read(PURPLEAIR, "/json?live=true", typed="/json?live=true") == read(PURPLEAIR)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (AIRGRADIENT | {"model": "I-9PSL"}, "indoor"),
        (AIRGRADIENT | {"model": "DIY-PRO-I-4.2PS"}, "indoor"),
        (AIRGRADIENT | {"model": "DIY-BASIC-I-4.0PS"}, "indoor"),
        (AIRGRADIENT | {"channels": {"1": {"pm02": 40}, "2": {"pm02": 0}}}, "channels disagree"),
        (PURPLEAIR | {"place": "inside"}, "indoor"),
        (PURPLEAIR | {"pm2_5_cf_1_b": 3}, "channels disagree"),
        (PURPLEAIR | {"current_humidity": None}, "no humidity"),
        (AIRGRADIENT | {"pm02": -1}, "no PM2.5"),
        (AIRGRADIENT | {"pm02": float("nan")}, "no PM2.5"),
        (b"<html>A router</html>", "does not answer as"),
        (b"[1]", "does not answer as"),
        (b" " * 200_000, "does not answer as"),
    ],
    ids=range(12),
)
def test_what_would_label_wrongly_is_refused(read, answer, cause):
    with pytest.raises(InputError, match=cause):
        read(answer)


@pytest.mark.parametrize("address", ["ftp://127.0.0.1", "http://", "127.0.0.1:99999"])
def test_so_is_an_address_that_is_none(address):
    with pytest.raises(InputError, match="--sensor"):
        LocalSensor.at(address)
