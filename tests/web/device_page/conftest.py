import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest

from visionair_client.device import BULLETIN_FILE, Device
from visionair_client.estimating.predictor import Prediction
from visionair_client.library.bulletin_lookup import completed
from visionair_data.bulletin.bulletin import Bulletin


@pytest.fixture
def upload():
    def choose(page, content, name="photo.jpg"):
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Choose a photo").press("Enter")
        chooser.value.set_files({"name": name, "mimeType": "", "buffer": content})

    return choose


@pytest.fixture
def fix_hidden(monkeypatch):
    """Whether rain hides a view follows from its estimate, which `fix_interval` makes up."""

    def fix(hidden):
        every = property(lambda found: np.resize(hidden, len(found.pm25)))
        monkeypatch.setattr(Prediction, "view_hidden", every)

    return fix


@pytest.fixture
def kept():
    """The library's only photo."""

    def only():
        with Device() as library:
            (entry,) = library.entries()
        return entry

    return only


@pytest.fixture
def noon_photo(stamped):
    """With a time and no place. The stand-ins for Open-Meteo and the bulletin cover that time."""
    return stamped("2025:06:01 12:00:00", "+02:00")


@pytest.fixture
def deliver_bulletin(private_home):
    """Do what `join` does with a bulletin whose station, at 45.5, 9.2, reads 44 and 17 °C."""

    def deliver():
        hours = pd.date_range("2025-06-01 04:00", periods=10, freq="h", tz="UTC")
        station = {"station": "a", "lat": 45.5, "lon": 9.2, "minutes": 60.0, "time": hours}
        readings = pd.DataFrame(station | {"pm25": 44.0, "temperature_c": 17.0})
        bulletin = Bulletin.of(readings, 7, hours[-1])
        private_home.mkdir(exist_ok=True)
        (private_home / BULLETIN_FILE).write_bytes(bulletin.to_bytes())
        with Device() as library:
            library.complete(completed(library.entries(), bulletin, 1))

    return deliver


@pytest.fixture
def poor_service(monkeypatch, cleanup):
    """A weather service on loopback that answers with `statuses` in turn, once `awake` is set."""
    state = SimpleNamespace(statuses=[], requests=[], awake=threading.Event())

    class Service(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(dict(parse_qsl(urlsplit(self.path).query)))
            state.awake.wait()
            units = {"time": "iso8601", "temperature_2m": "°C"}
            hourly = {"time": ["2025-06-01T10:00"], "temperature_2m": [23.5]}
            place = {"latitude": 45.5, "longitude": 9.2, "utc_offset_seconds": 0}
            self.send_response(state.statuses.pop(0))
            self.end_headers()
            self.wfile.write(json.dumps(place | {"hourly_units": units, "hourly": hourly}).encode())

    service = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Service))
    threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
    cleanup.callback(service.shutdown)
    cleanup.callback(state.awake.set)
    url = f"http://127.0.0.1:{service.server_port}/"
    monkeypatch.setenv("VISIONAIR_OPEN_METEO_ARCHIVE_URL", url)
    monkeypatch.setattr("visionair_data.live.json_client.RETRY_PAUSES_S", (0, 0))
    monkeypatch.setattr("visionair_data.live.json_client.TIMEOUT_S", 600)
    return state
