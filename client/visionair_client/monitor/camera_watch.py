"""Whether frames come as they should, and what they say of the camera."""

from collections import deque
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

from visionair_client.estimating.estimate import Estimate
from visionair_client.health.state import HEALTHY, CameraState, Health
from visionair_client.library.sight import Sight
from visionair_client.monitor.feeds import Tick, is_daylight

_NONE_COMES = "No new picture comes."
_ONLY_OLD = "Its new pictures have old times; check its clock and --timezone."
_FRAMES_MISSED = 3
# In frames: for a camera that is down or well again, and for one whose picture is wrong. A drop on
# the lens dries by itself.
_SHORT_PATIENCE, _LONG_PATIENCE = 6, 36
_LONGEST_PATIENCE = timedelta(hours=3)


class CameraWatch:
    def __init__(self, lat: float, lon: float, every: timedelta) -> None:
        self._place, self._every = (lat, lon), every
        self._times = deque[datetime](maxlen=10)
        self._started: datetime | None = None
        self._latest: Estimate | None = None
        self._had_problem = False
        self.warnings: list[str] = []
        """About the latest frame that showed the air, which is the one that a report rests on."""
        self.health = HEALTHY
        self.sight: Sight | None = None

    @property
    def spacing(self) -> timedelta:
        """The usual time between frames. A folder or a recording has its own."""
        gaps_s = [(later - earlier).total_seconds() for earlier, later in pairwise(self._times)]
        return max(self._every, timedelta(seconds=median(gaps_s or [0])))

    def recall(self, times: Iterable[datetime]) -> None:
        """Those of the frames before a restart, so that an hourly folder is not taken for dead."""
        self._times.extend(times)

    def saw(self, taken_at: datetime, estimate: Estimate) -> None:
        if not self._times or taken_at > self._times[-1]:
            self._times.append(taken_at)
            self._latest = estimate
            # A camera that is aimed anew must lose its old view's grade, and a dark frame must not.
            if estimate.sight or estimate.pm25 is not None:
                self.sight = estimate.sight
            if estimate.pm25 is not None and not estimate.view_hidden:
                self.warnings = estimate.warnings

    def update(self, tick: Tick) -> None:
        if self._started is None or tick.is_backlog:
            self._started = tick.now
        if tick.problem:
            self.health = Health(CameraState.DOWN, f"{tick.problem}.")
        elif self._is_silent(tick.now, max([self._started, *self._times])):
            if tick.frame or self.health.state != CameraState.DOWN:
                self.health = Health(CameraState.DOWN, _ONLY_OLD if tick.frame else _NONE_COMES)
        elif tick.frame or self._had_problem:
            self.health = self._latest.health if self._latest else HEALTHY
        self._had_problem = bool(tick.problem)

    def trouble(self, now: datetime) -> str | None:
        """What its owner should see to. None at night, and before anything is known."""
        if not is_daylight(now, *self._place):
            return None
        if self.health.state != CameraState.OK:
            return self.health.reason
        return (self._latest.refused or "") if self._latest else None

    def patience(self, trouble: str | None) -> timedelta:
        is_plain = not trouble or self.health.state == CameraState.DOWN
        frames = _SHORT_PATIENCE if is_plain else _LONG_PATIENCE
        return min(frames * self.spacing, _LONGEST_PATIENCE)

    def _is_silent(self, now: datetime, last: datetime) -> bool:
        since = now - max(_FRAMES_MISSED * self.spacing, timedelta(seconds=10))
        return last < since and all(is_daylight(when, *self._place) for when in (since, now))
