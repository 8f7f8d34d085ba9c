"""Noticing that the computer's clock was set, by comparing it with a clock that cannot be."""

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

_JUMP_S = 120
_LONGEST_EXCURSION_S = 6 * 3600
_FRAMES_REMEMBERED = 500


class DatedFrame(NamedTuple):
    time_s: float
    photo_id: str


class Jump(NamedTuple):
    by: timedelta
    misdated: list[DatedFrame]
    """If the clock has returned from a brief excursion, the frames that were taken during it."""


@dataclass
class _Setting:
    offset_s: float
    began_s: float
    frames: deque[DatedFrame] = field(default_factory=lambda: deque(maxlen=_FRAMES_REMEMBERED))


class ClockWatch:
    def __init__(self) -> None:
        self._settings = deque[_Setting](maxlen=2)

    def jump(self, now: datetime, monotonic_s: float) -> Jump | None:
        """Returns the jump since the last call, if there was one."""
        settings, offset_s = self._settings, now.timestamp() - monotonic_s
        by_s = offset_s - settings[-1].offset_s if settings else 0
        if settings and abs(by_s) < _JUMP_S:
            settings[-1].offset_s = offset_s
            return None
        if len(settings) == 2 and abs(offset_s - settings[0].offset_s) < _JUMP_S:
            # Of two settings, the one that has held for longer is taken to be right.
            held_s = settings[1].began_s - settings[0].began_s
            if monotonic_s - settings[1].began_s <= min(held_s, _LONGEST_EXCURSION_S):
                return Jump(timedelta(seconds=by_s), list(settings.pop().frames))
        settings.append(_Setting(offset_s, monotonic_s))
        return Jump(timedelta(seconds=by_s), []) if by_s else None

    def dated(self, frame: DatedFrame) -> None:
        """Notes a frame whose time came from this clock."""
        if self._settings:
            self._settings[-1].frames.append(frame)
