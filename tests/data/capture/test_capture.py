import base64
import hashlib
import signal
import ssl
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta, timezone
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list
from zoneinfo import ZoneInfo

import cv2
import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from visionair_data.capture import cameras
from visionair_data.capture.cameras import parse_camera
from visionair_data.capture.frame_files import camera_mark, save_frame
from visionair_data.capture.timed import CapturePlan, capture
from visionair_data.photos.photo import read_metadata, read_photo
from visionair_data.photos.srgb import to_srgb
from visionair_model.errors import InputError

PASSWORD = "hunter2"
CHALLENGE = 'Digest realm="r", nonce="n", '


def red_frame(number):
    return np.full((48, 64, 3), (200, 8 * number % 256, 30), np.uint8)


class Webcam:
    """A camera on loopback that can be unplugged. Each connection sees a new picture."""

    def __init__(self):
        self.port, self.number, self.frozen, self.video, self.logins = 0, 0, False, b"", []
        self.started = time.time()
        self.start()

    def start(self):
        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.server.webcam, self.port = self, self.server.server_port
        self.server.handle_error = lambda *_: None
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def url(self, path, scheme="http"):
        return f"{scheme}://admin:{PASSWORD}@127.0.0.1:{self.port}/{path}?pwd={PASSWORD}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        webcam = self.server.webcam
        webcam.number += not webcam.frozen
        webcam.logins.append(login := self.headers.get("Authorization", ""))
        jpeg = cv2.imencode(".jpg", red_frame(webcam.number)[..., ::-1])[1].tobytes()
        match self.path[1:].split("?")[0]:
            case "basic" if login[6:] != base64.b64encode(f"admin:{PASSWORD}".encode()).decode():
                self.send(401, {"WWW-Authenticate": 'Basic realm="r"'})
            case "digest" if not self.digest_is_right(login):
                self.send(401, {"WWW-Authenticate": 'Digest realm="r", nonce="n"'})
            case "SHA-512-256" if not self.digest_is_right(login, "sha512_256"):
                self.send(401, {"WWW-Authenticate": CHALLENGE + "algorithm=SHA-512-256"})
            case "algorithm=SHA-3" | "qop=auth-int" as demand:
                self.send(401, {"WWW-Authenticate": CHALLENGE + demand})
            case "dated":
                self.send_response_only(200)
                for name, ago_s in webcam.dates.items():
                    self.send_header(name, formatdate(webcam.started - ago_s, usegmt=True))
                self.end_headers()
                self.wfile.write(jpeg)
            case "snapshot" | "basic" | "digest" | "SHA-512-256":
                self.send(200, {"Content-Type": "image/jpeg"}, jpeg)
            case "mjpeg":
                self.send(200, {"Content-Type": "multipart/x-mixed-replace; boundary=--cut"})
                while True:
                    self.wfile.write(b"--cut\r\nContent-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n")
                    time.sleep(0.01)
            case "video":
                self.send(200, {"Content-Type": "video/x-msvideo"}, webcam.video)
            case "moved":
                self.send(302, {"Location": webcam.elsewhere})
            case "cut":
                self.send(200, {"Content-Type": "image/jpeg"}, jpeg[:-30])
            case "page":
                self.send(200, {"Content-Type": "text/html"}, b"<html>")
            case "silent":
                time.sleep(1)
            case _:
                self.send(404, {})

    def digest_is_right(self, login, algorithm="md5"):
        def hashed(text):
            return hashlib.new(algorithm, text.encode()).hexdigest()

        fields = parse_keqv_list(parse_http_list(login.removeprefix("Digest ")))
        secret, request = hashed(f"admin:r:{PASSWORD}"), hashed(f"GET:{self.path}")
        return fields.get("response") == hashed(f"{secret}:n:{request}")

    def send(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def webcam():
    camera = Webcam()
    yield camera
    camera.stop()


def longitude_at(solar_hour):
    now = datetime.now(UTC)
    return (15 * (solar_hour - now.hour - now.minute / 60) + 180) % 360 - 180


@pytest.mark.parametrize("path", ["snapshot", "mjpeg"])
def test_capture_outlasts_a_source_that_goes_away(webcam, tmp_path, path):
    said = []

    def say(line):
        said.append(line)
        if "connection failed" in line:
            threading.Timer(0.1, webcam.start).start()

    plan = CapturePlan(tmp_path, -3.25, longitude_at(12), every_s=0.01)
    frames = capture(parse_camera(webcam.url(path)), plan, say)
    saved = next(frames)
    webcam.stop()
    saved += next(frames) + next(frames)

    assert len(said) == 2
    assert said[1].endswith(f"http://127.0.0.1:{webcam.port}: capturing")
    assert sorted(tmp_path.glob("*.*")) == sorted(saved)
    for number, file in zip((3, 6, 9), saved, strict=True):  # Two answers of three may be stale.
        photo = read_photo(file)
        assert np.allclose(photo.pixels, red_frame(number), atol=3)
        assert abs(photo.metadata.conditions.taken_at - datetime.now(UTC)) < timedelta(minutes=1)
        assert photo.metadata.conditions.lat is None


class SaidError(Exception):
    pass


def interrupt(line):
    raise SaidError(line)


def test_nothing_is_taken_at_night(webcam, tmp_path):
    frames = capture(
        parse_camera(webcam.url("snapshot")),
        CapturePlan(tmp_path, 0, longitude_at(0), 1),
        interrupt,
    )
    with pytest.raises(SaidError, match="waiting for daylight"):
        next(frames)
    assert webcam.number == 0


def test_a_frozen_picture_is_saved_once(webcam, tmp_path):
    webcam.frozen = True
    plan = CapturePlan(tmp_path, 0, longitude_at(0), 0.01, night=True)
    with pytest.raises(SaidError, match="has not changed"):
        list(capture(parse_camera(webcam.url("snapshot")), plan, interrupt))
    assert len(list(tmp_path.glob("*.*"))) == 1


@pytest.mark.parametrize("login", ["basic", "digest"])
def test_logs_in_as_the_camera_asks(webcam, login):
    assert parse_camera(webcam.url(login)).grab().shape == (48, 64, 3)
    assert {header.split(" ")[0].lower() for header in webcam.logins if header} == {login}
    with pytest.raises(InputError, match="check the user name and password"):
        parse_camera(webcam.url(login).replace(PASSWORD, "wrong")).grab()


def test_newer_and_unknown_kinds_of_digest(webcam):
    assert parse_camera(webcam.url("SHA-512-256")).grab().shape == (48, 64, 3)
    for demand in ("algorithm=SHA-3", "qop=auth-int"):
        with pytest.raises(InputError, match="kind of Digest login that is not supported"):
            parse_camera(webcam.url(demand)).grab()


DAY_S = 86_400


@pytest.mark.parametrize(
    ("dates", "frozen", "is_taken"),
    [
        ({"Date": 0, "Last-Modified": 3 * DAY_S}, True, False),
        ({"Last-Modified": 3600}, True, False),
        ({"Date": 0, "Last-Modified": 60}, True, True),
        ({"Date": 900 * DAY_S, "Last-Modified": 900 * DAY_S}, True, True),
        ({"Date": 0, "Last-Modified": 900 * DAY_S}, False, True),
    ],
    ids=["old", "old by our clock", "fresh", "wrong clock", "date of the firmware"],
)
def test_an_old_snapshot_is_not_taken_for_a_new_one(webcam, dates, frozen, is_taken):
    webcam.dates, webcam.frozen = dates, frozen
    camera = parse_camera(webcam.url("dated"))
    if is_taken:
        assert camera.grab().shape == (48, 64, 3)
    else:
        with pytest.raises(InputError, match="minutes old"):
            camera.grab()


def test_a_self_signed_certificate_is_named_and_can_be_pinned(webcam, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=camera")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
    certificate, pem = builder.sign(key, hashes.SHA256()), serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (file := tmp_path / "camera.pem").write_bytes(secret + certificate.public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    webcam.server.socket = context.wrap_socket(webcam.server.socket, server_side=True)
    url, fingerprint = webcam.url("basic", "https"), certificate.fingerprint(hashes.SHA256())

    with pytest.raises(InputError, match=f"self.signed.*--fingerprint {fingerprint.hex()}"):
        parse_camera(url).grab()
    with pytest.raises(InputError, match=f"not the pinned one, but {fingerprint.hex()}"):
        parse_camera(url, "0" * 64).grab()
    assert webcam.logins == []
    assert parse_camera(url, fingerprint.hex(":").upper()).grab().shape == (48, 64, 3)


@pytest.mark.parametrize("keep", [None, timedelta(days=7)])
def test_retention_deletes_only_its_own_old_frames(webcam, tmp_path, keep):
    def frame(days, folder=tmp_path, place=None, ending="", camera=None):
        when = (datetime.now(UTC) - timedelta(days)).astimezone(ZoneInfo("Europe/Rome"))
        return save_frame(
            red_frame(days),
            folder,
            f"{when:%Y%m%d-%H%M%S}{ending}",
            when,
            place,
            camera or camera_mark(45.5, 9.2),
        )

    source = parse_camera(webcam.url("snapshot"))
    old = {frame(8), frame(8, ending="-hdr"), frame(400, place=(45.5, 9.2))}
    frame(14, camera=camera_mark(45.6, 9.2))
    frame(6), frame(9, place=(45.6, 9.2)), frame(10, tmp_path / "best"), frame(11, ending="-sunset")
    frame(12).rename(tmp_path / "20200101-120000.jpg")
    (tmp_path / frame(13, tmp_path / "best").name).symlink_to(next((tmp_path / "best").iterdir()))
    Image.new("RGB", (8, 8)).save(tmp_path / "20200102-120000.jpg")
    (tmp_path / "20200103-120000.jpg").write_text("mine")
    before = set(tmp_path.rglob("*"))
    plan = CapturePlan(tmp_path, 45.5, 9.2, 1, night=True, keep=keep)
    [new] = next(capture(source, plan, print))
    assert read_metadata(new).conditions.lat is None
    assert before - set(tmp_path.rglob("*")) == (old if keep else set())


def test_the_password_does_not_follow_a_redirect(webcam):
    other = Webcam()
    webcam.elsewhere = f"http://127.0.0.1:{other.port}/basic"
    with pytest.raises(InputError, match="401"):
        parse_camera(webcam.url("moved")).grab()
    other.stop()
    assert other.logins == [""]


def test_other_video_is_decoded(webcam, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (64, 48))
    for _ in range(5):
        writer.write(red_frame(9)[..., ::-1].copy())
    writer.release()
    webcam.video = (tmp_path / "a.avi").read_bytes()
    assert np.allclose(parse_camera(webcam.url("video")).grab(), red_frame(9), atol=8)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("cut", "no whole"), ("page", "no whole"), ("gone", "404"), ("silent", "no picture within")],
)
def test_a_bad_answer_names_its_cause(webcam, monkeypatch, path, cause):
    monkeypatch.setattr(cameras, "TIMEOUT_S", 0.5)
    with pytest.raises(InputError, match=cause):
        parse_camera(webcam.url(path)).grab()


@pytest.mark.parametrize(
    "url",
    [
        f"ftp://admin:{PASSWORD}@127.0.0.1/",
        f"admin:{PASSWORD}@127.0.0.1/",
        f"http://admin:{PASSWORD}/x@127.0.0.1/",
        f"http://admin:123#{PASSWORD}@127.0.0.1/",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError) as raised:
        parse_camera(url)
    assert PASSWORD not in str(raised.value)


def test_the_command_saves_frames_and_never_the_password(webcam, visionair, tmp_path):
    options = ("--lat", 28.6, "--lon", 77.2, "--night", "--every", 0.001, "--count", 3)
    result = visionair("dataset", "capture", webcam.url("digest"), "--out", tmp_path, *options)
    files = sorted(tmp_path.glob("*.jpg"))
    assert sorted(result.stdout.splitlines()) == sorted(map(str, files))
    assert len(files) == 3
    assert read_metadata(files[0]).conditions.taken_at.utcoffset() == timedelta(hours=5.5)
    assert PASSWORD not in result.stdout + result.stderr + str([f.read_bytes() for f in files])


def test_a_dead_stream_is_reported_without_its_password_until_stopped(webcam, tmp_path):
    command = [sys.executable, "-m", "visionair", "dataset", "capture", webcam.url("live", "rtsp")]
    command += ["--lat", "1", "--lon", "1", "--night"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        first = process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        rest = process.stderr.read()
    assert "cannot be opened; check the user name and password" in first
    assert PASSWORD not in first + rest
    assert process.returncode == 0


@given(
    st.floats(-89, 89),
    st.floats(0.01, 180),
    st.sampled_from([-1, 1]),
    st.sampled_from([-9.5, 0, 5.75]),
)
def test_time_and_place_survive_in_exif(tmp_path_factory, lat, lon, sign, offset_h):
    when = datetime(2025, 3, 1, 0, 10, 5, tzinfo=timezone(timedelta(hours=offset_h)))
    path = save_frame(red_frame(0), tmp_path_factory.mktemp("f"), "a", when, (lat, sign * lon))
    known = read_metadata(path).conditions
    assert known.taken_at.isoformat() == when.isoformat()
    assert (known.lat, known.lon) == pytest.approx((lat, sign * lon), abs=1e-6)
    assert path.stat().st_mode & 0o077 == 0


def test_a_file_is_never_overwritten(tmp_path):
    (tmp_path / "a.jpg").write_text("mine")
    assert save_frame(red_frame(0), tmp_path, "a", None, None).name == "a-2.jpg"
    assert (tmp_path / "a.jpg").read_text() == "mine"


class Driver:
    """Stands in for a Video4Linux camera whose reported exposure is not its automatic one."""

    def __init__(self, light, obeys):
        self.light, self.obeys = light, obeys
        self.settings = {cv2.CAP_PROP_AUTO_EXPOSURE: 3, cv2.CAP_PROP_EXPOSURE: 156}
        self.get = self.settings.get
        self.isOpened, self.release, self.getBackendName = (
            lambda: True,
            lambda: None,
            lambda: "V4L2",
        )

    def set(self, name, value):
        if self.obeys:
            self.settings[name] = value

    def read(self):
        manual = self.get(cv2.CAP_PROP_AUTO_EXPOSURE) == 1
        gain = self.get(cv2.CAP_PROP_EXPOSURE) / 12 if manual else 1
        return True, to_srgb(gain * self.light[..., ::-1])


@pytest.mark.parametrize("obeys", [True, False])
def test_a_local_camera_is_bracketed_and_left_as_it_was(monkeypatch, tmp_path, light, obeys):
    driver, said = Driver(light(1), obeys), []
    before = dict(driver.settings)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: driver)
    plan = CapturePlan(tmp_path, 0, longitude_at(12), 1, hdr=True)
    plain, *merged = next(capture(parse_camera("0"), plan, said.append))
    assert driver.settings == before
    assert len(merged) == obeys
    assert any("exposure cannot be set" in line for line in said) != obeys
    for path in merged:
        a, b = (read_photo(file).pixels.ravel() for file in (plain, path))
        assert np.corrcoef(a, b)[0, 1] > 0.99
