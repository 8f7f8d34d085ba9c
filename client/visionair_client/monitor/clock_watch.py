"""Noticing that the computer's clock was set, by comparing it with a clock that cannot be."""

from collections import deque
from dataclasses import dataclass
from datetime import datetime, timedelta

_JUMP_S = 120
_LONGEST_EXCURSION_S = 6 * 3600
_FRAMES_REMEMBERED = 500


@dataclass
class _ClockSetting:
    offset_s: float
    began_s: float
    frames: deque[tuple[float, str]]
    """The times and ids of the latest frames that it dated."""


class ClockWatch:
    def __init__(self) -> None:
        self._settings = deque[_ClockSetting](maxlen=2)

    def jump(self, now: datetime, monotonic_s: float) -> tuple[timedelta, dict[float, str]] | None:
        """Return how far the clock has jumped since the last call, if it has.

        If it has come back from a brief excursion, also return the frames that it misdated then.
        """
        settings, offset_s = self._settings, now.timestamp() - monotonic_s
        by_s = offset_s - settings[-1].offset_s if settings else 0
        if settings and abs(by_s) < _JUMP_S:
            settings[-1].offset_s = offset_s
            return None
        if len(settings) == 2 and abs(offset_s - settings[0].offset_s) < _JUMP_S:
            # Of two settings, the one that has held for longer is taken to be right.
            held_s = settings[1].began_s - settings[0].began_s
            if monotonic_s - settings[1].began_s <= min(held_s, _LONGEST_EXCURSION_S):
                return timedelta(seconds=by_s), dict(settings.pop().frames)
        settings.append(_ClockSetting(offset_s, monotonic_s, deque(maxlen=_FRAMES_REMEMBERED)))
        return (timedelta(seconds=by_s), {}) if by_s else None

    def note_frame(self, time_s: float, photo_id: str) -> None:
        """Remember a frame whose time came from this clock."""
        if self._settings:
            self._settings[-1].frames.append((time_s, photo_id))
