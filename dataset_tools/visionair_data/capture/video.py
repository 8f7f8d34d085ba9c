"""Frames through OpenCV: a local camera, with its exposure, or a video stream."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np

from visionair_data.photos.srgb import to_linear
from visionair_model.arrays import Pixels
from visionair_model.errors import InputError

TIMEOUT_S = 15.0
_BRACKET_STOPS = (-2, 0, 2)
_METERING_STEPS = 6
# A camera's first frames come before its exposure has settled, and a stream's before a key frame.
_SETTLING_FRAMES = 15
# OpenCV gives no cause.
_OF_A_STREAM = "check the user name and password, and then the rest of the URL"
_OF_A_CAMERA = (
    "check that it is plugged in and that you are in the group video. "
    "For a Raspberry Pi's camera module, give a folder that rpicam-still writes to"
)


@dataclass(frozen=True)
class LocalCamera:
    device: int | str

    @property
    def name(self) -> str:
        return f"camera {self.device}"

    def grab(self) -> Pixels:
        with opened(self.device) as video:
            return settled_frame(video)

    def bracket(self) -> tuple[Pixels, dict[float, Pixels]]:
        """Return an automatically exposed frame, and a bracket around it by its true stops."""
        with opened(self.device) as video:
            plain = settled_frame(video)
            with _manual_exposure(video) as (stops, expose):
                # What a driver reports in automatic mode is often not the exposure in use.
                for _ in range(_METERING_STEPS):
                    stops, frame = expose(stops)
                    error = _brightness_stops(frame) - _brightness_stops(plain)
                    if abs(error) < 0.4:
                        break
                    stops -= math.copysign(max(abs(error), 1), error)
                return plain, dict(expose(stops + step) for step in _BRACKET_STOPS)


@contextmanager
def _manual_exposure(
    video: cv2.VideoCapture,
) -> Iterator[tuple[float, Callable[[float], tuple[float, Pixels]]]]:
    """Give the present exposure in stops, and a function that takes a frame at another."""
    # Video4Linux counts exposure in 100 µs and calls manual mode 1; Windows counts in stops and
    # calls it 0.
    linux = video.getBackendName() == "V4L2"
    mode, setting = video.get(cv2.CAP_PROP_AUTO_EXPOSURE), video.get(cv2.CAP_PROP_EXPOSURE)

    def granted_stops() -> float:
        value = video.get(cv2.CAP_PROP_EXPOSURE)
        return math.log2(max(value, 1)) if linux else value

    def expose(stops: float) -> tuple[float, Pixels]:
        video.set(cv2.CAP_PROP_EXPOSURE, round(max(2**stops, 1) if linux else stops))
        return granted_stops(), settled_frame(video)

    try:
        video.set(cv2.CAP_PROP_AUTO_EXPOSURE, int(linux))
        yield granted_stops(), expose
    finally:
        video.set(cv2.CAP_PROP_EXPOSURE, setting)
        # Windows cannot report the mode, and automatic is what a day's light needs.
        video.set(cv2.CAP_PROP_AUTO_EXPOSURE, mode if linux else 1)


def _brightness_stops(frame: Pixels) -> float:
    return math.log2(to_linear(frame[::8, ::8]).mean() + 1e-4)


@contextmanager
def opened(
    source: int | str, backend: int = cv2.CAP_ANY, options: list[int] | None = None
) -> Iterator[cv2.VideoCapture]:
    # OpenCV's and FFmpeg's own complaints quote the URL, password and all.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    video = cv2.VideoCapture(source, backend, options or [])
    try:
        if not video.isOpened():
            is_stream = isinstance(source, str) and "://" in source
            raise InputError(f"it cannot be opened; {_OF_A_STREAM if is_stream else _OF_A_CAMERA}")
        yield video
    finally:
        video.release()


def settled_frame(video: cv2.VideoCapture) -> Pixels:
    latest = None
    deadline = time.monotonic() + TIMEOUT_S
    for _ in range(_SETTLING_FRAMES):
        arrived, frame = video.read()
        latest = frame if arrived else latest
        if not arrived or time.monotonic() > deadline:
            break
    if latest is None:
        raise InputError("it sent no picture")
    return np.asarray(cv2.cvtColor(latest, cv2.COLOR_BGR2RGB), np.uint8)
