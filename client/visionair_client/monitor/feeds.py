"""Where frames come from: a camera, a folder, or a recording. A feed also keeps the time."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count
from pathlib import Path
from typing import Any

from visionair_client.monitor.settings import Place
from visionair_data.capture.cameras import FrameGrabber
from visionair_data.capture.frame_files import HDR_ENDING, frame_jpeg
from visionair_data.photos.photo import find_photos
from visionair_data.photos.source import Source, dated
from visionair_data.time_zones import with_offset
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError

_TICK_S = 5.0
_RETRY_S = 30.0
_LOOK_EVERY_S = 1.0
_CLOCKS_MAY_DIFFER = timedelta(minutes=10)
_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class Tick:
    """A feed gives one for each frame, and one every few seconds between frames."""

    now: datetime
    frame: Source | None = None
    """Its time is in `conditions.taken_at`."""
    problem: str = ""
    """Why no frames come, for as long as that lasts."""
    is_backlog: bool = False
    """The frame was in the folder before the monitor started."""
    reading_pm25: float | None = None
    """In a recording, the station's mean for the hour that ends now."""
    monotonic_s: float | None = None
    """The same moment by `time.monotonic`, unless this is a recording."""
    is_paced_by_us: bool = False
    """The feed asks a camera for frames, so a longer gap than `--every` is an outage."""


def _tick(frame: Source | None, problem: str = "", **flags: Any) -> Tick:
    return Tick(datetime.now(UTC), frame, problem, monotonic_s=time.monotonic(), **flags)


def camera_feed(camera: FrameGrabber, place: Place, every: timedelta) -> Iterator[Tick]:
    """Yield a camera's frames by day. At night it is asked only to see that it answers at all."""
    due_s, problem, has_answered = 0.0, "", False
    while True:
        frame = None
        if (started_s := time.monotonic()) >= due_s:
            due_s = started_s + every.total_seconds()
            is_day = place.is_daylight((taken_at := datetime.now(UTC)).timestamp())
            try:
                pixels = camera.grab() if is_day or not has_answered else None
                problem, has_answered = "", True
            except InputError as error:
                pixels, problem, has_answered = None, f"{camera.name}: {error}", False
                due_s = min(due_s, started_s + _RETRY_S)
            if is_day and pixels is not None:
                name = f"{taken_at:%Y%m%dT%H%M%S}Z"
                frame = Source(frame_jpeg(pixels), name, Conditions(taken_at))
        yield _tick(frame, problem, is_paced_by_us=True)
        time.sleep(min(max(due_s - time.monotonic(), 0), _TICK_S))


def folder_feed(folder: Path, zone: tzinfo) -> Iterator[Tick]:
    """Yield a folder's photos in the order of their times, and then each new one."""
    before: dict[str, int] = {}
    done: dict[str, int] = {}
    problem = ""
    for look in count():
        started_s = time.monotonic()
        try:
            stamps, gone = _stamps(folder), ""
        except (InputError, OSError):
            stamps, gone = done, f"{folder}: the folder cannot be read"
        look_s = time.monotonic() - started_s
        # A file counts once it has stopped changing.
        whole = {name: stamp for name, stamp in stamps.items() if before.get(name) == stamp}
        new = [Path(name) for name, stamp in whole.items() if done.get(name) != stamp]
        before, done = stamps, whole
        for taken_at, path in sorted((at, path) for path in new if (at := _taken_at(path, zone))):
            if taken_at > datetime.now(UTC) + _CLOCKS_MAY_DIFFER:
                problem = f"{path}: its time is in the future; check the clock and --timezone"
            else:
                problem = ""
                yield _tick(Source(path, str(path), Conditions(taken_at)), is_backlog=look == 1)
        yield _tick(None, gone or problem)
        time.sleep(max(_LOOK_EVERY_S, 20 * look_s))  # a very large folder is looked at less often


def _stamps(folder: Path) -> dict[str, int]:
    plain = (path for path in find_photos(folder) if HDR_ENDING not in path.stem and path.exists())
    stats = ((str(path), path.stat()) for path in plain)
    return {name: hash((stat.st_size, stat.st_mtime_ns)) for name, stat in stats if stat.st_size}


def _taken_at(path: Path, zone: tzinfo) -> datetime | None:
    """Return the time in a photo's tags or name, or else that of its file, as for `latest.jpg`."""
    try:
        recorded = dated(Source(path, str(path)).metadata(), str(path), path)  # even if damaged
        if recorded.conditions.taken_at and not recorded.zone_from_place:
            return recorded.conditions.taken_at
        local = recorded.clock and with_offset(recorded.clock, zone)
        return local or datetime.fromtimestamp(path.stat().st_mtime, UTC)
    except OSError:
        return None


def recorded_feed(
    frames: Iterable[Source], labels_until: datetime | None, frames_a_second: float | None
) -> Iterator[Tick]:
    """Yield `frames`, which are in the order of their times, and the hours between them.

    Their labels are shown as a station's readings. The device gets them only until `labels_until`.
    """
    last: datetime | None = None
    for frame in frames:
        started_s, now = time.monotonic(), frame.conditions.taken_at
        assert now is not None
        # Nights pass too. After a day with no frame, there is nothing more for them to change.
        for hours in range(1, 25):
            if last and last + hours * _HOUR < now:
                yield Tick(last + hours * _HOUR)
        withheld = labels_until is not None and now >= labels_until
        yield Tick(now, replace(frame, pm25=None) if withheld else frame, reading_pm25=frame.pm25)
        last = now
        if frames_a_second:
            time.sleep(max(started_s + 1 / frames_a_second - time.monotonic(), 0))
