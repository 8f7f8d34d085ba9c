import csv
import json
import threading
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from PIL import Image

PLACE = ("--lat", 45.5234, "--lon", 9.2345)


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (64, 48), "grey").save(tmp_path / "photos" / "20250301-1130.jpg")
    return tmp_path


def test_read_prints_readings_and_tells_the_rest(run, tmp_path):
    (sheet := tmp_path / "roof.csv").write_text(
        "When;Dust\n01/02/2025 10:00;7,5\n01/02/2025 11:00;-999"
    )
    options = ("--column", "time=When", "--column", "pm25=Dust", "--timezone", "+05:30", *PLACE)
    refused = run("dataset", "read", sheet, *options, status=1)
    assert (refused.out, refused.err.count("\n")) == ("", 1)
    assert "--day-first" in refused.err
    result = run("dataset", "read", sheet, *options, "--day-first", "--stamp", "end")
    assert result.out.splitlines() == [
        "station,lat,lon,time,minutes,pm25",
        "roof,45.5234,9.2345,2025-02-01T03:30:00+00:00,60,7.5",
    ]
    assert "missing-value code" in result.err


def test_milan(run, real_data, tmp_path):
    milan, out = real_data / "milan", tmp_path / "milan.csv"
    (one := tmp_path / "one").mkdir()
    first = next(row["photo"] for row in rows(milan / "manifest.csv") if row["pm25"])
    (one / Path(first).name).symlink_to(milan / first)
    options = ("--readings", milan / "station.csv", "--lat", 45.52, "--lon", 9.2, "--out", out)
    assert "2.8 km away or more, beyond --max-km 1" in run("dataset", "build", one, *options).out
    options += ("--max-km", 3, "--overwrite")
    assert "\nlabelled: 330" in run("dataset", "build", milan / "photos", *options).out

    def labels(path):
        return {
            Path(r["photo"]).name: (r["taken_at"], float(r["pm25"]))
            for r in rows(path)
            if r["pm25"]
        }

    assert labels(out) == labels(milan / "manifest.csv")
    assert not any(row["past_pm25"] or row["duplicate_of"] for row in rows(out))


def test_calibrate_then_build(run, work):
    values = np.random.default_rng(0).integers(5, 80, 120)
    start = datetime.fromisoformat("2025-02-26T00:00Z")
    lines = [((start + timedelta(hours=h)).isoformat(), value) for h, value in enumerate(values)]
    for name, part, gain in (
        ("station", lines[:72], 1),
        ("a", lines[:60], 2),
        ("b", lines[60:], 2),
    ):
        (work / f"{name}.csv").write_text(
            "time,pm25\n" + "".join(f"{t},{gain * v}\n" for t, v in part)
        )
    sensor = ("--sensor", "a.csv", "b.csv")
    report = run("dataset", "calibrate", *sensor, "--readings", "station.csv")
    assert "meets EPA's targets" in report.out
    build = ("dataset", "build", *sensor, "photos", *PLACE, "--calibration", "calibration.json")
    run(*build)
    assert float(rows(work / "manifest.csv")[0]["pm25"]) == values[3 * 24 + 10]
    assert "already exists" in run(*build, status=1).err
    assert "also an input" in run(*build, "--out", "a.csv", "--overwrite", status=1).err


class Services(BaseHTTPRequestHandler):
    """Open-Meteo and OpenAQ, in their documented shapes."""

    def do_GET(self):
        self.server.asked.append(url := urlsplit(self.path))
        pm25 = {"name": "pm25", "units": "µg/m³"}
        place = {"latitude": 45.525, "longitude": 9.235}
        period = {
            "datetimeFrom": {"utc": "2025-03-01T10:00:00Z"},
            "datetimeTo": {"utc": "2025-03-01T11:00:00Z"},
        }
        answers = {
            "/locations": {
                "results": [
                    {
                        "id": 1,
                        "name": "Park",
                        "coordinates": place,
                        "sensors": [{"id": 2, "parameter": pm25}],
                    }
                ]
            },
            "/sensors/2/hours": {"results": [{"value": 33.5, "parameter": pm25, "period": period}]},
            "/archive": {
                **place,
                "utc_offset_seconds": 0,
                "hourly_units": {"time": "iso8601", "temperature_2m": "°C"},
                "hourly": {
                    "time": ["2025-03-01T10:00", "2025-03-01T11:00"],
                    "temperature_2m": [8, 8],
                },
            },
        }
        self.send_response(200 if self.server.is_up else 404)
        self.end_headers()
        self.wfile.write(json.dumps(answers[url.path]).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def services(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Services) as server:
        server.asked, server.is_up = [], True
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("VISIONAIR_OPENAQ_URL", url)
        monkeypatch.setenv("VISIONAIR_OPEN_METEO_ARCHIVE_URL", f"{url}/archive")
        monkeypatch.setenv("VISIONAIR_OPEN_METEO_FORECAST_URL", f"{url}/forecast")
        monkeypatch.setenv("OPENAQ_API_KEY", "a-test-key")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_services_are_asked_on_request_only_and_may_fail(run, work, services, monkeypatch):
    build = ("dataset", "build", "photos", *PLACE, "--overwrite")
    fetch = (*build, "--fetch-weather", "--fetch-readings")
    run(*build)
    assert services.asked == []

    services.is_up = False
    failed = run(*fetch).err
    assert "no readings fetched: OpenAQ" in failed
    assert "no weather fetched" in failed

    services.is_up = True
    run(*fetch)
    row = rows(work / "manifest.csv")[0]
    assert (row["pm25"], row["label_source"], row["temperature_c"]) == ("33.5", "station:Park", "8")
    assert parse_qs(services.asked[0].query)["coordinates"] == ["45.5,9.2"]
    assert not any("45.52" in url.query for url in services.asked)

    monkeypatch.delenv("OPENAQ_API_KEY")
    assert "OPENAQ_API_KEY" in run(*fetch, status=1).err
