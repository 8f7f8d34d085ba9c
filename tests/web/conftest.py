import io
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from PIL import ExifTags, Image

from visionair_client.page.site import device_page
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_server.dashboard.site import dashboard
from visionair_server.deployment.folder import ServerFolder
from visionair_server.deployment.validation import Validation, keep_validation
from visionair_server.rounds.run_store import RoundRecord, RunStore
from visionair_server.rounds.settings import Settings
from visionair_web.access import Access
from visionair_web.serving import serving

PATIENCE_S = 120
TOKEN = "the-token-of-every-served-page"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup):
    """Serve `make(*arguments, access)` on a real socket, and give a client for it."""

    def start(make, *arguments):
        link = cleanup.enter_context(serving(make(*arguments, Access(token=TOKEN)), Access()))
        settings = {"timeout": PATIENCE_S, "trust_env": False, "verify": False}
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        return cleanup.enter_context(httpx.Client(base_url=link, headers=bearer, **settings))

    return start


@pytest.fixture
def device(serve, private_home):
    return serve(device_page, private_home)


@pytest.fixture
def board(serve, tmp_path):
    """A dashboard of the runs that `write_run` makes."""
    return serve(dashboard, tmp_path / "runs", None)


@pytest.fixture
def launch(cleanup):
    """Start a serving command as a user does. Gives its process and the link that it prints."""

    def start(*arguments):
        command = [sys.executable, "-m", "visionair", *map(str, arguments), "--port", "0"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        process = cleanup.enter_context(subprocess.Popen(command, **pipes))
        cleanup.callback(process.send_signal, signal.SIGTERM)
        link = process.stdout.readline().strip()
        assert link, process.stderr.read()
        return process, link

    return start


@pytest.fixture(scope="session")
def eventually():
    """The first truthy result of `check`. Runs are read only twice a second."""

    def wait(check):
        deadline = time.monotonic() + PATIENCE_S
        while not (result := check()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return result

    return wait


@pytest.fixture(scope="session")
def add_rounds():
    """Append rounds with these errors. Even rounds lose a device. Other fields can be set."""

    def add(store, errors, shift=0.001, **given):
        for error in errors:
            state = store.latest()
            number = state.round + 1
            late = {} if number % 2 else {"late": 1}
            record = RoundRecord(
                *(number, 5, 5 - len(late), late, {}, 0.5, 1000, 2000, 0.1),
                test_rmse=error,
                finished_at=time.time(),
            )
            record, old = replace(record, **given), state.checkpoint
            provenance = replace(old.provenance, round=number)
            new = replace(old, weights=old.weights + shift, provenance=provenance)
            store.append(
                replace(state, round=number, checkpoint=old if record.held_back else new), record
            )

    return add


@pytest.fixture
def write_run(tmp_path, add_rounds):
    def write(
        name, errors=(30, 20, 15), *, finished=True, data=(), label=50, world=None, **settings
    ):
        folder = tmp_path / "runs" / name
        planned = Settings(**{"rounds": len(errors)} | settings)
        with closing(RunStore.create(folder)) as store:
            store.begin(Checkpoint.untrained(Provenance()))
            plan = {"data": data, "devices": None if data else 7, "settings": asdict(planned)}
            store.keep_note("simulation", plan | {"city": 0, "rendered": 200} | (world or {}))
            for number, error in enumerate(errors, 1):
                spent = planned.epsilon and planned.epsilon * number / planned.rounds
                add_rounds(store, [error], epsilon=spent)
            if finished:
                store.keep_note("results", _results(errors[-1], label))
        return folder

    return write


def _results(rmse, label):
    scores = {"mae": 5.0, "r2": 0.5, "coverage": 0.5, "width": 20.0}
    return {
        "devices": 7,
        "training_photos": 70,
        "test_photos": 2,
        "refused_photos": 0,
        "scores": {"federated": scores | {"rmse": rmse}, "weather alone": scores | {"rmse": 25}},
        "confusion": {"scale": "US", "categories": ["Good", "Bad"], "counts": [[1, 0], [1, 0]]},
        "estimates": {"pm25": [5, label], "estimate": [6, 8], "low": [2, 3], "high": [9, 20]},
    }


@pytest.fixture
def server(tmp_path):
    settings = Settings(secure=True)
    with ServerFolder.create(
        tmp_path / "server", "127.0.0.1", 8443, settings, Checkpoint.load()
    ) as folder:
        yield folder


@pytest.fixture
def validate(tmp_path):
    """Do to a server's folder what starting it with a table of 30 photos does."""

    def keep(server, name="mine.csv", times=1):
        rows = "".join(f"{n / 30 - 0.5},{times * (5 + 2 * n)}\n" for n in range(30))
        (tmp_path / name).write_text(f"haze_degree,pm25\n{rows}")
        keep_validation(server.store, table := Validation.read(tmp_path / name))
        return table

    return keep


@pytest.fixture(scope="session")
def shots():
    """Rendered photos of one view, each on a day of its own. They record no time or place."""
    from visionair_sim.world.city import City

    of_one_view = (shot for shot in City(0).shots(1) if shot.view == 0)
    return list({shot.conditions.taken_at.date(): shot for shot in of_one_view}.values())


@pytest.fixture(scope="session")
def stamped(shots):
    """A rendered photo with this EXIF clock and offset, and no place."""

    def stamp(clock, offset=""):
        exif, jpeg = Image.Exif(), io.BytesIO()
        tags = {ExifTags.Base.DateTimeOriginal: clock, ExifTags.Base.OffsetTimeOriginal: offset}
        exif.get_ifd(ExifTags.IFD.Exif).update(tags)
        Image.open(io.BytesIO(shots[0].jpeg)).save(jpeg, "JPEG", quality=95, exif=exif)
        return jpeg.getvalue()

    return stamp


@pytest.fixture
def weather_requests(monkeypatch, cleanup):
    """The queries that a stand-in for Open-Meteo, on loopback, has been sent."""
    asked = []

    class OpenMeteo(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(parse_qs(urlsplit(self.path).query))
            units = {"time": "iso8601", "temperature_2m": "°C"}
            hourly = {"time": ["2025-06-01T10:00"], "temperature_2m": [23.5]}
            if asked[-1]["hourly"] == ["pm2_5"]:
                hours = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=n) for n in range(8760))
                units = {"time": "iso8601", "pm2_5": "μg/m³"}
                hourly = {"time": [f"{t:%Y-%m-%dT%H:%M}" for t in hours], "pm2_5": [17.5] * 8760}
            place = {"latitude": 45.5, "longitude": 9.2, "utc_offset_seconds": 0}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(place | {"hourly_units": units, "hourly": hourly}).encode())

    service = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), OpenMeteo))
    threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
    cleanup.callback(service.shutdown)
    for kind in ("ARCHIVE", "FORECAST", "AIR_QUALITY"):
        url = f"http://127.0.0.1:{service.server_port}/"
        monkeypatch.setenv(f"VISIONAIR_OPEN_METEO_{kind}_URL", url)
    return asked


# By module, since Playwright holds this thread's event loop for as long as it runs.
@pytest.fixture(scope="module")
def browser(chromium_flags):
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=chromium_flags)
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, cleanup):
    """Open a link. The test fails if the page logs an error or asks any other server for anything.

    The browser has the token of `serve`.
    A test that provokes failed requests clears `page.complaints` of them.
    """
    pages = []

    def open_page(link, width=1440, **options):
        own = urlsplit(str(link)).netloc
        context = browser.new_context(viewport={"width": width, "height": 900}, **options)
        context.add_init_script(f"if (location.host === '{own}') localStorage.token ??= '{TOKEN}'")
        cleanup.callback(context.close)
        page = context.new_page()
        page.emulate_media(reduced_motion="reduce")  # A spinner costs as much as what it waits for.
        page.set_default_timeout(1000 * PATIENCE_S)
        page.complaints = []

        def on_request(request):
            if urlsplit(request.url).netloc not in (own, ""):
                page.complaints.append(f"outside request: {request.url}")

        page.on("request", on_request)
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("console", lambda said: said.type == "error" and page.complaints.append(said.text))
        page.goto(str(link))
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        assert page.complaints == []
        if not page.is_closed():
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
