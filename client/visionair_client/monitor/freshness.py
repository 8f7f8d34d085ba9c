"""Whether what the camera last saw is still the air now. Every status is derived here.

The evidence is the frames that came while this process ran on this clock. Stored frames are no
evidence: after a restart or a jump of the clock, their age is not known for sure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

from visionair_client.features.refusals import NO_DISTANCE
from visionair_client.library.sight import Sight
from visionair_client.monitor import averages
from visionair_client.monitor.averages import Mean
from visionair_client.monitor.history import HIDDEN, SEEN, FrameRecord

Status = Literal["live", "night", "blind", "down", "starting", "stale"]

LONGEST_DELAY_S = 15 * 60
"""A frame that took longer to arrive, as by an upload, has already begun to age."""
_LONGEST_BRIDGE, _SLACK = timedelta(minutes=15), timedelta(minutes=2)
_LONGEST_LIFETIME = timedelta(minutes=80)
_LONGEST_SILENCE = timedelta(minutes=15)
_SENDS_NOTHING_NEW = ("down", "frozen")


def overdue_after(spacing: timedelta) -> timedelta:
    """Return how long the next frame is waited for. With frequent frames, one may be lost."""
    return spacing + min(spacing, _LONGEST_BRIDGE) + _SLACK


class Sighting(NamedTuple):
    since_s: float
    """The time from which the frame's age is counted."""
    frame: FrameRecord


class CurrentAir(NamedTuple):
    """The air at one frame, combined with the frames just before it."""

    mean: Mean
    frame: FrameRecord
    times_usual_haze: float | None
    outlier: FrameRecord | None
    """The newest frame, if it reads above the others' interval, which was extended to hold it."""

    @classmethod
    def at(cls, frame: FrameRecord, frames: Sequence[FrameRecord]) -> "CurrentAir":
        with_air = [one for one in frames if one.has_air]
        alike = [o for o in with_air if o.outcome == frame.outcome and o.time_s <= frame.time_s]
        mean, newest = averages.latest(alike), with_air[-1]
        # A bird and the first sight of smoke look alike until the next frame.
        if outlier := newest if newest.pm25 > mean.high else None:
            whole = mean.distribution.widened(low=mean.low, high=newest.pm25)
            mean = mean._replace(high=newest.pm25, whole=whole)
        return cls(mean, frame, averages.latest_times_usual_haze(alike), outlier)

    @property
    def is_hidden(self) -> bool:
        return self.frame.outcome == HIDDEN


@dataclass(frozen=True)
class Situation:
    now: datetime
    is_daylight: bool
    health: str
    spacing: timedelta
    """The usual time between frames."""
    sightings: Sequence[Sighting]
    """The latest frames, oldest first."""
    warnings: Sequence[str] = ()
    """The warnings of the latest frame that showed the air."""
    sight: Sight | None = None

    @property
    def lifetime(self) -> timedelta:
        return min(overdue_after(self.spacing), _LONGEST_LIFETIME)

    @property
    def longest_gap(self) -> timedelta:
        """Frames that are no further apart than this count as unbroken evidence for an alert."""
        return max(2 * overdue_after(self.spacing), _LONGEST_SILENCE)

    @cached_property
    def fresh(self) -> list[Sighting]:
        oldest_s = (self.now - self.lifetime).timestamp()
        return [one for one in self.sightings if one.since_s >= oldest_s]

    @cached_property
    def fresh_air(self) -> CurrentAir | None:
        """What the fresh frames say, whatever has happened to the camera since. Alerts use it."""
        frames = [one.frame for one in self.fresh]
        if not self.is_daylight or is_blind(self.sight, frames):
            return None
        usable = [one for one in frames if one.outcome == SEEN] or [o for o in frames if o.has_air]
        return CurrentAir.at(usable[-1], [o.frame for o in self.sightings]) if usable else None

    @cached_property
    def air(self) -> CurrentAir | None:
        """What may be shown as the air now. Only a healthy camera's frame bridges a lost one."""
        if (air := self.fresh_air) is None or self.health in _SENDS_NOTHING_NEW:
            return None
        return air if self.health == "ok" or air.frame is self.fresh[-1].frame else None

    @property
    def status(self) -> Status:
        """The status is never `stale` here. A report becomes that after its `valid_until`."""
        if not self.is_daylight:
            return "night"
        if self.health in _SENDS_NOTHING_NEW:
            return "down"
        if self.air and not self.air.is_hidden and self.health == "ok":
            return "live"
        return "blind" if self.fresh else "starting"

    @property
    def valid_until(self) -> datetime:
        """Until when a report of this moment holds, if the monitor gives no other."""
        shown = [one for one in self.fresh if self.air and one.frame is self.air.frame]
        ages = (timedelta(seconds=self.now.timestamp() - one.since_s) for one in shown)
        return self.now + min([_LONGEST_SILENCE, *(self.lifetime - age for age in ages)])


def is_blind(sight: Sight | None, frames: Sequence[FrameRecord]) -> bool:
    """Return whether the view is known to be blind, so that its earlier estimates are void."""
    judged = [one for one in frames if one.has_air or one.outcome == NO_DISTANCE.kind]
    return bool(sight and sight.grade == "blind" and judged and not judged[-1].has_air)
