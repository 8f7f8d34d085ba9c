"""Noticing that the computer's clock was set, by comparing it with a clock that cannot be."""

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

_JUMP_S = 120
_FRAMES_REMEMBERED, _SETTINGS_REMEMBERED = 2000, 8


class DatedFrame(NamedTuple):
    time_s: float
    photo_id: str


class Jump(NamedTuple):
    by: timedelta
    misdated: list[DatedFrame]
    """If the clock has returned to an earlier setting, the frames that were taken in between."""


@dataclass
class _Setting:
    offset_s: float
    frames: deque[DatedFrame] = field(default_factory=lambda: deque(maxlen=_FRAMES_REMEMBERED))


class ClockWatch:
    def __init__(self) -> None:
        self._settings = deque[_Setting](maxlen=_SETTINGS_REMEMBERED)

    def jump(self, now: datetime, monotonic_s: float) -> Jump | None:
        """Returns the jump since the last call, if there was one."""
        settings, offset_s = self._settings, now.timestamp() - monotonic_s
        by_s = offset_s - settings[-1].offset_s if settings else 0
        misdated: list[DatedFrame] = []
        if any(abs(offset_s - one.offset_s) < _JUMP_S for one in settings):
            while abs(offset_s - settings[-1].offset_s) >= _JUMP_S:
                misdated += settings.pop().frames
            settings[-1].offset_s = offset_s
        else:
            settings.append(_Setting(offset_s))
        return Jump(timedelta(seconds=by_s), misdated) if abs(by_s) >= _JUMP_S else None

    def dated(self, frame: DatedFrame) -> None:
        """Notes a frame whose time came from this clock."""
        if self._settings:
            self._settings[-1].frames.append(frame)
