"""Timed capture: a frame at each interval while the sun is up."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from visionair_data.capture.cameras import FrameGrabber
from visionair_data.capture.frame_files import (
    HDR_ENDING,
    STEM_FORMAT,
    camera_mark,
    delete_frames_before,
    save_frame,
)
from visionair_data.capture.frozen import FreezeWatch
from visionair_data.capture.hdr import merge_bracket
from visionair_data.capture.video import LocalCamera
from visionair_data.sun import is_daylight_in_region
from visionair_data.time_zones import zone_at
from visionair_model.arrays import Pixels
from visionair_model.errors import InputError

# A source that is down is tried again this soon, so that a blip does not cost a whole interval.
_RETRY_S = 30.0


@dataclass(frozen=True)
class CapturePlan:
    folder: Path
    lat: float
    lon: float
    every_s: float
    night: bool = False
    hdr: bool = False
    keep: timedelta | None = None
    """Frames older than this are deleted; by default none is."""
    writes_place: bool = False


def capture(
    source: FrameGrabber, plan: CapturePlan, say: Callable[[str], None]
) -> Iterator[list[Path]]:
    """Yield the files of each capture, for ever. `say` hears of a change of state, once."""
    if plan.hdr and not isinstance(source, LocalCamera):
        raise InputError(
            f"{source.name}: exposure cannot be set through a URL; leave out --hdr, "
            "or bracket in the camera and give the files"
        )
    plan.folder.mkdir(parents=True, exist_ok=True)
    place = plan.lat, plan.lon
    zone, mark, watch = zone_at(*place), camera_mark(*place), FreezeWatch()
    state, foreign = "", set[str]()
    while True:
        started, wait_s = time.monotonic(), plan.every_s
        saved: list[Path] = []
        if not plan.night and not is_daylight_in_region(time.time(), *place):
            trouble = "waiting for daylight (--night captures anyway)"
        else:
            try:
                plain, bracket = _frames(source, plan, watch)
            except InputError as error:
                trouble, wait_s = f"{error}; will keep trying", min(wait_s, _RETRY_S)
            else:
                if plan.keep:  # Before saving, so that a full disk gets room.
                    cutoff = (datetime.now(UTC) - plan.keep).astimezone(zone)
                    delete_frames_before(cutoff, plan.folder, place, mark, foreign)
                saved, trouble = _save(plain, bracket, plan, datetime.now(zone), mark)
        if trouble != state:
            say(f"{datetime.now(zone):%H:%M:%S} {source.name}: {trouble or 'capturing'}")
            state = trouble
        if saved:
            yield saved
        time.sleep(max(0, started + wait_s - time.monotonic()))


def _frames(
    source: FrameGrabber, plan: CapturePlan, watch: FreezeWatch
) -> tuple[Pixels, dict[float, Pixels]]:
    if plan.hdr and isinstance(source, LocalCamera):
        plain, bracket = source.bracket()
    else:
        plain, bracket = source.grab(), {}
    # Saved again, a frozen picture would be labelled with air that it does not show.
    if watch.is_frozen(plain, time.monotonic()):
        raise InputError("its picture has not changed, except perhaps for a clock")
    return plain, bracket


def _save(
    plain: Pixels, bracket: dict[float, Pixels], plan: CapturePlan, when: datetime, mark: str
) -> tuple[list[Path], str]:
    """Save a capture. Return its files, and why the HDR picture is missing if it is."""
    stem, place = when.strftime(STEM_FORMAT), (plan.lat, plan.lon) if plan.writes_place else None
    saved = [save_frame(plain, plan.folder, stem, when, place, mark)]
    if len(bracket) == 1:
        return saved, "saving plain frames only: its exposure cannot be set"
    if bracket:
        try:
            merged = merge_bracket(list(bracket.values()), list(bracket))
        except InputError as error:
            return saved, f"saving plain frames only: {error}"
        saved.append(save_frame(merged, plan.folder, stem + HDR_ENDING, when, place, mark))
    return saved, ""
