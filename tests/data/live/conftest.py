import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from visionair_data.live import json_client as service_module
from visionair_data.live import open_meteo, openaq
from visionair_data.live.json_client import RateLimit


@pytest.fixture
def service(monkeypatch):
    """A loopback stand-in for both services.

    `answer(path, query)` gives a document, or a status, a document and headers. `requests` lists
    what arrived, and `waits` the pauses that the client took instead of sleeping.
    """
    state = SimpleNamespace(answer=None, requests=[], waits=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            state.requests.append(SimpleNamespace(path=url.path, query=query, headers=self.headers))
            answer = state.answer(url.path, query)
            status, document, headers = answer if isinstance(answer, tuple) else (200, answer, {})
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(
                document if isinstance(document, bytes) else json.dumps(document).encode()
            )

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    state.url = f"http://127.0.0.1:{server.server_port}"
    state.stop = lambda: (server.shutdown(), server.server_close())
    monkeypatch.setenv("VISIONAIR_OPEN_METEO_FORECAST_URL", f"{state.url}/v1/forecast")
    monkeypatch.setenv("VISIONAIR_OPEN_METEO_ARCHIVE_URL", f"{state.url}/v1/archive")
    monkeypatch.setenv("VISIONAIR_OPEN_METEO_AIR_QUALITY_URL", f"{state.url}/v1/air-quality")
    monkeypatch.setenv("VISIONAIR_OPENAQ_URL", f"{state.url}/v3")
    limits = (openaq, "_RATE_LIMIT"), (open_meteo, "_WEATHER_LIMIT"), (open_meteo, "_PM25_LIMIT")
    for module, name in limits:
        monkeypatch.setattr(module, name, RateLimit(getattr(module, name).requests_by_window_s))
    clock = SimpleNamespace(sleep=state.waits.append, monotonic=lambda: sum(state.waits))
    monkeypatch.setattr(service_module, "time", clock)
    yield state
    state.stop()
