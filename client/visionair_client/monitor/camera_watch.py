"""Whether frames come as they should, and what they say of the camera."""

from collections import deque
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

from visionair_client.estimating.estimate import Estimate
from visionair_client.health.state import HEALTHY, CameraState, Health
from visionair_client.library.sight import Sight
from visionair_client.monitor.averages import NOW_S
from visionair_client.monitor.feeds import Tick
from visionair_client.monitor.freshness import LONGEST_DELAY_S, Sighting, Situation, overdue_after
from visionair_client.monitor.history import SEEN, FrameRecord
from visionair_client.monitor.settings import Place

_NONE_COMES = "No new picture comes."
_ONLY_OLD = "Its new pictures have old times; check the clocks and --timezone."
_OR_SMOKE = " Very thick smoke can look the same, so go by official readings."
# In frames: for a camera that is down or well again, and for one whose picture is wrong. A drop on
# the lens dries by itself.
_SHORT_PATIENCE, _LONG_PATIENCE = 6, 36
_LONGEST_PATIENCE = timedelta(hours=4)


class CameraWatch:
    def __init__(self, place: Place, every: timedelta) -> None:
        self._place, self._every = place, every
        self._gaps_s = deque[float](maxlen=9)
        self._latest: Estimate | None = None
        self._had_problem = False
        self._warnings: list[str] = []
        self.health = HEALTHY
        self.sight: Sight | None = None
        self.forget_times()

    def forget_times(self) -> None:
        """Forget when frames came, since those times mean nothing once the clock has jumped."""
        self._sightings: list[Sighting] = []
        self._heard_s: float | None = None

    @property
    def spacing(self) -> timedelta:
        """The usual time between frames. A folder or a recording has its own."""
        return max(self._every, timedelta(seconds=median_low(self._gaps_s or [0])))

    def recall(self, times_s: Iterable[float]) -> None:
        """Take the times of stored frames, so that an hourly folder is not taken for dead."""
        self._gaps_s.extend(later - earlier for earlier, later in pairwise(times_s))

    def saw(self, frame: FrameRecord, estimate: Estimate, now: datetime) -> None:
        """Note a new frame. One that is older than the last says nothing of the present."""
        if self._sightings:
            if (gap_s := frame.time_s - self._sightings[-1].frame.time_s) <= 0:
                return
            self._gaps_s.append(gap_s)
        since_s = min(now.timestamp(), frame.time_s + LONGEST_DELAY_S)
        self._heard_s = max(self._heard_s or since_s, since_s)
        kept_s = NOW_S + overdue_after(self.spacing).total_seconds()
        kept = [one for one in self._sightings if one.since_s >= since_s - kept_s]
        self._sightings, self._latest = [*kept, Sighting(since_s, frame)], estimate
        # A camera that is aimed anew must lose its old view's grade, and a dark frame must not.
        if estimate.sight or estimate.pm25 is not None:
            self.sight = estimate.sight
        if frame.outcome == SEEN:
            self._warnings = estimate.warnings

    def update(self, tick: Tick) -> Situation:
        """Judge the camera's health at this tick, and return all that a report rests on."""
        if tick.is_paced_by_us:
            self._gaps_s.clear()
        now_s, wait = tick.now.timestamp(), overdue_after(self.spacing)
        if self._heard_s is None or tick.is_backlog:
            self._heard_s = now_s
        due_s, is_day = now_s - wait.total_seconds(), self._place.is_daylight(now_s)
        if tick.problem:
            self.health = Health(CameraState.DOWN, f"{tick.problem}.")
        elif self._heard_s < due_s and is_day and self._place.is_daylight(due_s):
            if tick.frame or self.health.state != CameraState.DOWN:
                self.health = Health(CameraState.DOWN, _ONLY_OLD if tick.frame else _NONE_COMES)
        elif tick.frame or self._had_problem:
            self.health = self._latest.health if self._latest else HEALTHY
        self._had_problem = bool(tick.problem)
        about = self._sightings, self._warnings, self.sight
        return Situation(tick.now, is_day, self.health.state, self.spacing, *about)

    def trouble(self, now: datetime) -> str | None:
        """Return what the owner should see to, or None at night and before anything is known."""
        if not self._place.is_daylight(now.timestamp()):
            return None
        if (state := self.health.state) != CameraState.OK:
            return self.health.reason + (_OR_SMOKE if state == CameraState.DIRTY else "")
        return (self._latest.refused or "") if self._latest else None

    def patience(self, trouble: str | None) -> timedelta:
        """Return how long this trouble, or its end, must last before the owner is told."""
        is_plain = not trouble or self.health.state == CameraState.DOWN
        frames = _SHORT_PATIENCE if is_plain else _LONG_PATIENCE
        return min(frames * self.spacing, _LONGEST_PATIENCE)
