"""Getting one frame from a camera, a snapshot URL or a stream.

A source is opened anew for each frame. That costs little at one frame in minutes, never yields a
stale frame from a buffer of ours, and needs no reconnecting after an outage.
"""

import hashlib
import re
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.message import Message
from email.utils import parsedate_to_datetime
from functools import cache, partial
from typing import Any, ClassVar, Protocol

import cv2
import httpx

from visionair_data.capture.certificates import parse_fingerprint, pinned_context, tls_problem
from visionair_data.capture.video import TIMEOUT_S, LocalCamera, opened, settled_frame
from visionair_data.photos.photo import read_photo
from visionair_model.arrays import Pixels
from visionair_model.errors import InputError

MAX_FRAME_BYTES = 50_000_000
OLDEST_SNAPSHOT_S = 300
# An ESP32 answers with the frame that an earlier request made it take, and holds up to two.
_MOST_REQUESTS = 3
_STREAM_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps")
_usual_context = cache(httpx.create_ssl_context)  # Loading the authorities is slow.
_VIDEO_TYPES = re.compile(r"video/.*|.*mpegurl|application/dash\+xml")


class FrameGrabber(Protocol):
    @property
    def name(self) -> str:
        """A name that may be printed. A URL's user, path and query can each hold a password."""

    def grab(self) -> Pixels:
        """Return the present picture, or raise `InputError` with the cause."""


def parse_camera(text: str, fingerprint: str | None = None) -> FrameGrabber:
    """Return the camera with this number or URL. `fingerprint` pins an https certificate."""
    if fingerprint and not text.strip().lower().startswith("https://"):
        raise InputError("--fingerprint is for an https URL; leave it out, or change the URL")
    if re.fullmatch(r"\d{1,3}", text := text.strip()):
        return LocalCamera(int(text))
    if re.fullmatch(r"/dev/(video\d+|v4l/.+)", text):
        return LocalCamera(text)
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    # An @ after the host means that a / ? or # in the password was taken for the host's end.
    if url.host and "@" not in url.fragment + url.raw_path.decode() and (url.port or 0) < 2**16:
        if url.scheme in ("http", "https"):
            return WebCamera(url, parse_fingerprint(fingerprint) if fingerprint else None)
        if url.scheme in _STREAM_SCHEMES:
            return VideoStream(url)
    raise InputError(
        "the source is no camera number, http(s), rtsp or rtmp URL, or existing file or folder; "
        "check it, and in a password write / ? # @ as %2F %3F %23 %40"
    )


@dataclass(frozen=True)
class VideoStream:
    url: httpx.URL = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.url.scheme}://{self.url.netloc.decode()}"

    def grab(self) -> Pixels:
        waits = cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, cv2.CAP_PROP_READ_TIMEOUT_MSEC
        options = [part for wait in waits for part in (wait, round(1000 * TIMEOUT_S))]
        with opened(str(self.url), cv2.CAP_FFMPEG, options) as video:
            return settled_frame(video)


class _DigestAuth(httpx.DigestAuth):
    """Digest login with RFC 7616's SHA-512-256 too, which httpx lacks."""

    _ALGORITHM_TO_HASH_FUNCTION: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        **httpx.DigestAuth._ALGORITHM_TO_HASH_FUNCTION,
        **dict.fromkeys(("SHA-512-256", "SHA-512-256-SESS"), partial(hashlib.new, "sha512_256")),
    }

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        try:
            yield from super().auth_flow(request)
        except (KeyError, NotImplementedError, ValueError, httpx.ProtocolError):
            raise InputError(
                "it asks for a kind of Digest login that is not supported; set it to MD5 or SHA-256"
            ) from None


@dataclass(frozen=True)
class WebCamera(VideoStream):
    """A snapshot, an MJPEG stream or other video, told apart by what the server sends."""

    fingerprint: str | None = None
    _pictures: dict[str, set[int]] = field(default_factory=dict, repr=False, compare=False)
    """Hashes of up to two pictures that came with the latest Last-Modified."""

    def grab(self) -> Pixels:
        content: bytes | None = b""
        for _ in range(_MOST_REQUESTS):
            earlier, (content, headers) = content, self._snapshot()
            if content is None:
                if self.fingerprint:
                    raise InputError("--fingerprint cannot protect video; give its snapshot URL")
                return super().grab()
            is_dated = self._is_dated_truly(content, headers)
            if content == earlier:
                break
        if is_dated and _age_s(headers) > OLDEST_SNAPSHOT_S:
            raise InputError(f"its picture is over {OLDEST_SNAPSHOT_S // 60} minutes old")
        try:
            return read_photo(content or b"", max_side_px=None).pixels
        except InputError:
            raise InputError("it sent no whole picture; use its snapshot or stream URL") from None

    def _snapshot(self) -> tuple[bytes | None, httpx.Headers]:
        """Request a picture, and return it with the headers. For video, the picture is None."""
        try:
            with self._answer() as response:
                return None if _is_video(response) else _picture(response), response.headers
        except httpx.TimeoutException:
            raise InputError(f"no picture within {TIMEOUT_S:g} s") from None
        except httpx.HTTPError as error:
            raise InputError(tls_problem(error, TIMEOUT_S) or "the connection failed") from None
        except httpx.InvalidURL:
            raise InputError("the connection failed") from None

    def _is_dated_truly(self, content: bytes, headers: httpx.Headers) -> bool:
        """Return False once different pictures have borne one date, such as the firmware's."""
        modified = headers.get("last-modified", "")
        seen = self._pictures.get(modified, set())
        self._pictures.clear()
        self._pictures[modified] = seen if len(seen) > 1 else seen | {hash(content)}
        return len(self._pictures[modified]) == 1

    @contextmanager
    def _answer(self) -> Iterator[httpx.Response]:
        """Open the response. The password goes only to the named host, and only as it asks."""
        url = self.url.copy_with(username=None, password=None)
        with httpx.Client(
            timeout=TIMEOUT_S,
            headers={"Cache-Control": "no-cache"},
            verify=pinned_context(self.fingerprint) if self.fingerprint else _usual_context(),
            trust_env=not self.fingerprint,  # The pin is not checked inside a proxy's tunnel.
        ) as client:
            with client.stream("GET", url, follow_redirects=True) as response:
                challenged = response.status_code == 401 and self.url.userinfo
                as_secure = response.url.scheme in (url.scheme, "https")
                if not (challenged and as_secure and response.url.netloc == url.netloc):
                    yield _accepted(response)
                    return
            digest = "digest" in response.headers.get("www-authenticate", "").lower()
            scheme = _DigestAuth if digest else httpx.BasicAuth
            auth = scheme(self.url.username, self.url.password)
            with client.stream("GET", response.url, auth=auth) as response:
                yield _accepted(response)


def _accepted(response: httpx.Response) -> httpx.Response:
    if response.status_code in (401, 403):
        raise InputError(f"HTTP {response.status_code}; check the user name and password")
    if response.status_code != 200:
        raise InputError(f"HTTP {response.status_code}")
    return response


def _age_s(headers: httpx.Headers) -> float:
    """Return a picture's age, or 0 if unknown. The camera's own clock may be far from ours."""
    times = {"date": datetime.now(UTC)}
    for name in ("date", "last-modified"):
        with suppress(ValueError, OverflowError):
            written = parsedate_to_datetime(headers.get(name, ""))
            times[name] = written if written.tzinfo else written.replace(tzinfo=UTC)
    in_cache_s = int(age[:9]) if (age := headers.get("age", "")).isdecimal() else 0
    modified = times.get("last-modified", times["date"])
    return max(in_cache_s, (times["date"] - modified).total_seconds())


def _content_type(response: httpx.Response) -> Message:
    header = Message()
    header["content-type"] = response.headers.get("content-type", "")
    return header


def _is_video(response: httpx.Response) -> bool:
    return bool(_VIDEO_TYPES.fullmatch(_content_type(response).get_content_type()))


def _picture(response: httpx.Response) -> bytes:
    """Return the whole body, or the first JPEG of a multipart stream."""
    # Cameras disagree on whether the header's boundary includes its two dashes.
    boundary = _content_type(response).get_boundary("").lstrip("-").encode()
    deadline = time.monotonic() + TIMEOUT_S
    body = bytearray()
    start = -1
    for chunk in response.iter_bytes():
        unseen = max(0, len(body) - len(boundary) - 3)
        body += chunk
        if boundary and start < 0:
            start = body.find(b"\xff\xd8\xff", unseen)
        if start >= 0 and (end := body.find(b"--" + boundary, max(start, unseen))) > 0:
            return bytes(body[start:end])
        if len(body) > MAX_FRAME_BYTES:
            raise InputError(f"its picture is larger than {MAX_FRAME_BYTES // 10**6} MB")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
    return bytes(body[max(start, 0) :])
