"""The monitor's sources of readings, and its watch over the pace of frames."""

import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice

import numpy as np
import pytest

from visionair_client.estimating.estimate import Estimate
from visionair_client.monitor.camera_watch import CameraWatch
from visionair_client.monitor.feeds import Tick, camera_feed, folder_feed
from visionair_client.monitor.history import FrameRecord, History
from visionair_client.monitor.readings import OpenAq, ReadingFiles
from visionair_client.monitor.settings import MonitorSettings, Place
from visionair_data.photos.source import Source
from visionair_data.sun import sun_elevation_deg
from visionair_model.errors import InputError

NOON = datetime(2025, 6, 1, 12, tzinfo=UTC)
HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
PM25 = {"id": 2, "name": "pm25", "units": "µg/m³"}


def test_openaqs_nearest_station_labels_the_hour_that_it_measured(monkeypatch, private_home):
    class Service(BaseHTTPRequestHandler):
        """Sensor N is N × 400 m north of the camera, and reads 10 N."""

        def do_GET(self):
            if "/locations" in self.path:
                places = ({"latitude": 45 + 0.0036 * n, "longitude": 0} for n in (1, 2))
                results = [
                    {"id": n, "coordinates": place, "sensors": [{"id": n, "parameter": PM25}]}
                    for n, place in enumerate(places, 1)
                ]
            else:
                ends = {"datetimeFrom": NOON - HOUR, "datetimeTo": NOON}
                period = {end: {"utc": time.isoformat()} for end, time in ends.items()}
                value = 10 * int(self.path.split("/")[2])
                results = [{"value": value, "parameter": PM25, "period": period}]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"results": results}).encode())

    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("VISIONAIR_OPENAQ_URL", f"http://127.0.0.1:{server.server_port}")
        (history := History(private_home)).add_readings(
            OpenAq(MonitorSettings(lat=45, lon=0), "key").fetch(NOON)
        )
        with pytest.raises(InputError, match=r"0\.4 km away"):
            OpenAq(MonitorSettings(lat=45, lon=0, max_km=0.1), "key").fetch(NOON)
        server.shutdown()
    times = (NOON - HOUR, NOON - MINUTE, NOON, NOON + MINUTE)
    assert [history.label_at(time.timestamp()) for time in times] == [None, 10, 10, None]


def test_a_readings_file_gives_its_weather_too(tmp_path):
    (path := tmp_path / "readings.csv").write_text(
        "station,lat,lon,time,minutes,pm25,humidity_pct\nA,45,0,2025-06-01T11:00Z,60,9,93\n"
    )
    source = ReadingFiles(MonitorSettings(lat=45, lon=0, readings=[path]))
    assert [reading.pm25 for reading in source.fetch(NOON)] == [9]
    assert source.fetch(NOON) == []
    assert source.weather(NOON - MINUTE).humidity_pct == 93
    assert source.weather(NOON + 6 * HOUR).humidity_pct is None


def test_a_folder_is_down_by_its_own_pace_and_only_by_day():
    def health(watch, *times):
        for now in times:
            watch.update(Tick(now))
        return watch.health.state

    hourly, unknown = (CameraWatch(Place(45, 0), 5 * MINUTE) for _ in range(2))
    hourly.recall((NOON - ago * HOUR).timestamp() for ago in (2, 1, 0))
    assert health(hourly, NOON, NOON + HOUR + 5 * MINUTE) == "ok"
    assert health(hourly, NOON + 2 * HOUR) == "down"
    assert health(unknown, NOON + 9 * HOUR, NOON + 14 * HOUR) == "ok"


@pytest.mark.parametrize("is_backlog", [True, False])
def test_old_photos_are_a_fault_only_if_they_keep_coming(is_backlog):
    watch = CameraWatch(Place(45, 0), 5 * MINUTE)
    for minutes in range(0, 60, 5):
        now = NOON + minutes * MINUTE
        watch.saw(FrameRecord((now - 5 * HOUR).timestamp(), "hidden"), Estimate("frame"), now)
        watch.update(Tick(now, Source(b"", "frame"), is_backlog=is_backlog))
        watch.update(Tick(now))
    assert ("--timezone" in watch.trouble(now)) != is_backlog


def test_a_damaged_old_photo_is_not_taken_for_the_cameras_newest(tmp_path):
    (tmp_path / "20250601-1200.jpg").write_bytes(b"cut short")
    frame = next(tick.frame for tick in folder_feed(tmp_path, UTC) if tick.frame)
    assert frame.conditions.taken_at == NOON


def test_at_night_a_camera_is_asked_only_until_it_has_answered():
    class Camera:
        name, asked = "camera 0", 0

        def grab(self):
            self.asked += 1
            if self.asked == 1:
                raise InputError("it cannot be opened")
            return np.zeros((48, 160, 3), np.uint8)

    midnight = (-15 * datetime.now(UTC).hour + 180) % 360 - 180
    feed = camera_feed(camera := Camera(), Place(0, midnight), timedelta(microseconds=1))
    watch, states = CameraWatch(Place(0, midnight), HOUR), []
    for tick in (next(feed) for _ in range(4)):
        watch.update(tick)
        states.append((tick.frame, watch.health.state))
    assert states == [(None, "down"), (None, "ok"), (None, "ok"), (None, "ok")]
    assert camera.asked == 2


def test_a_nas_boxs_thumbnails_are_no_frames(real_data):
    feed = folder_feed(real_data / "awkward-files-2/nas_thumbnails", UTC)
    frames = [tick.frame for tick in islice(feed, 3) if tick.frame]
    assert [frame.conditions.taken_at.year for frame in frames] == [2025]


def test_the_monitors_day_tells_no_more_of_its_place_than_whole_degrees():
    rng = np.random.default_rng(0)
    for lat, lon, day in zip(*rng.integers((-66, -179, 0), (66, 179, 365), (20, 3)).T, strict=True):
        places = [
            Place(lat + north, lon + east) for north, east in rng.uniform(-0.49, 0.49, (2, 2))
        ]
        for when in (NOON + int(day) * 24 * HOUR + n * 7 * MINUTE for n in range(205)):
            (is_day,) = {place.is_daylight(when.timestamp()) for place in places}
            elevation_deg = sun_elevation_deg(when, places[0].lat, places[0].lon)
            assert elevation_deg >= 5 if is_day else elevation_deg < 7
