"""The state of the air and of the camera, as the page, the API, MQTT and the alerts all give it.

Anyone may read a report, so it holds no address, file name or place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, Field

from visionair_client.estimating.verdict import verdict_of
from visionair_client.features.refusals import NO_DISTANCE
from visionair_client.library.sight import Sight
from visionair_client.monitor import averages
from visionair_client.monitor.averages import HOUR_S, Mean
from visionair_client.monitor.history import HIDDEN, LONGEST_READING_S, SEEN, FrameRecord, History
from visionair_model.aqi import SCALES, aqi

Status = Literal["live", "night", "blind", "down", "starting"]
Playing = Literal["synthetic", "replay"]
Trend = Literal["rising", "steady", "falling"]

_CHANGE = 0.2  # in log(PM2.5 + 5): about half of a calibrated view's half-width
_GRACE = timedelta(minutes=15)
_LONGEST_CURRENT = timedelta(hours=3)
_NO_VALUE: dict[Status, str] = {
    "night": "It is too dark: a camera sees the air only by day",
    "blind": "The camera cannot see the air just now",
    "down": "The camera sends no pictures",
    "starting": "Waiting for a picture",
}
_WHY_BLIND = (
    "Rain, fog, glare, a dirty lens or very thick smoke can hide the view. Go by official readings."
)
_WHY_FAULTY = "The camera needs attention. Go by official readings."
_NO_DISTANCE = "This view cannot show the air"


class Air(BaseModel):
    """PM2.5 in µg/m³ with its 90% interval. Null means unknown."""

    pm25: float | None = Field(
        default=None, description="Null also while nothing anchors the level."
    )
    low: float | None = None
    high: float | None = Field(default=None, description="Null also with `at_least`.")
    at_least: bool = Field(
        default=False,
        description="Haze hid the scenery: go by `low`, since `pm25` and `aqi` may be far too low.",
    )
    aqi: int | None = None
    category: str | None = None
    conclusive: bool = Field(default=False, description="Whether the interval supports one number.")

    @classmethod
    def of(cls, mean: Mean, scale: str, /, **more: object) -> Self:
        pm25, low, high = mean.shown()
        known = {"low": low, "high": high, "at_least": mean.at_least, **more}
        if pm25 is not None:
            index = aqi(pm25, scale)
            lead = verdict_of(mean.distribution, "labels", None, scale).lead
            known |= {"pm25": pm25, "aqi": index.index, "category": index.category}
            known |= {"conclusive": lead == "number"}
        return cls.model_validate(known)

    def __str__(self) -> str:
        if self.at_least:
            return f"at least {self.low:.0f} µg/m³"
        if self.pm25 is None:
            return f"between {self.low:.0f} and {self.high:.0f} µg/m³"
        return f"{self.pm25:.0f} µg/m³ ({self.low:.0f} to {self.high:.0f})"


class LastSeen(Air):
    time: datetime
    age_s: int


class LastReading(BaseModel):
    pm25: float
    time: datetime = Field(description="The end of its period.")
    kind: Literal["sensor", "station"]


class Report(Air):
    """The air now. Its numbers are null unless `status` is `live`."""

    time: datetime | None = Field(default=None, description="Of the newest frame in the estimate.")
    status: Status
    health: str = Field(description="The camera's: ok, frozen, moved, dirty, replaced or down.")
    sight: Sight | None = Field(default=None, description="How well its view shows the air.")
    headline: str
    details: list[str] = []
    warnings: list[str] = Field(default=[], description="Reasons to doubt the estimate.")
    chance_unhealthy: float | None = None
    trend: Trend | None = None
    episode: bool = False
    last: LastSeen | None = Field(default=None, description="The air when the camera last saw it.")
    hour: Air | None = Field(default=None, description="The last whole hour.")
    nowcast: Air | None = Field(default=None, description="The US EPA's NowCast, on its own scale.")
    today: Air | None = None
    reading: LastReading | None = Field(default=None, description="From the last three hours.")
    scale: str
    playing: Playing | None = Field(description="Null for a real camera, now.")
    updated_at: datetime


@dataclass(frozen=True)
class Situation:
    """What the monitor knows besides its history."""

    now: datetime
    is_daylight: bool
    health: str
    spacing: timedelta
    """The usual time between frames."""
    warnings: Sequence[str] = ()
    """About the latest frame."""
    sight: Sight | None = None

    @property
    def current_for(self) -> timedelta:
        """How long a frame speaks for the air: long enough to bridge one that is lost."""
        return min(1.5 * self.spacing + _GRACE, _LONGEST_CURRENT)


class Current(NamedTuple):
    """The air at one frame, as the frames up to it give it."""

    mean: Mean
    frame: FrameRecord
    times_usual_haze: float | None

    @classmethod
    def at(cls, history: History, time_s: float) -> Self:
        """Of the frames with the same outcome as the one at this time."""
        frames = history.frames(time_s - averages.COMBINED_WITHIN_S - 1, time_s)
        alike = [one for one in frames if one.outcome == frames[-1].outcome and one.has_air]
        return cls(averages.latest(alike), frames[-1], averages.latest_times_usual_haze(alike))

    @property
    def is_hidden(self) -> bool:
        return self.frame.outcome == HIDDEN


def air_now(history: History, situation: Situation) -> Current | None:
    """What the report and the alerts rest on. A frame that showed the air bridges a hidden one."""
    frames = _current_frames(history, situation)
    if not situation.is_daylight or _is_blind(situation.sight, frames):
        return None
    seen = [one for one in frames if one.outcome == SEEN]
    usable = seen or [one for one in frames if one.outcome == HIDDEN and one.has_air]
    return Current.at(history, usable[-1].time_s) if usable else None


def _is_blind(sight: Sight | None, frames: Sequence[FrameRecord]) -> bool:
    """Whether the view is known to be blind, so that its earlier guesses count for nothing."""
    judged = [one for one in frames if one.has_air or one.outcome == NO_DISTANCE.kind]
    return bool(sight and sight.grade == "blind" and judged and not judged[-1].has_air)


def _current_frames(history: History, situation: Situation) -> list[FrameRecord]:
    now_s = situation.now.timestamp()
    return history.frames(now_s - situation.current_for.total_seconds() - 0.001, now_s)


def report_of(
    history: History, situation: Situation, zone: tzinfo, scale: str, playing: Playing | None
) -> Report:
    now_s, now = situation.now.timestamp(), _local(situation.now.timestamp(), zone)
    frames = history.frames(now_s - 26 * HOUR_S, now_s)
    hours = averages.hourly(frames, zone)
    whole_hour_s = averages.hour_start_s(now_s + 0.001, zone) - HOUR_S
    hour, nowcast = hours.get(whole_hour_s), averages.nowcast(hours, whole_hour_s)
    today = averages.daily(hours, zone).get(now.date())
    known: dict[str, object] = {
        "health": situation.health,
        "sight": situation.sight,
        "hour": hour and Air.of(hour, scale),
        "nowcast": nowcast and Air.of(nowcast, "us"),
        "today": today and Air.of(today, scale),
        "scale": SCALES[scale].title,
        "playing": playing,
        "updated_at": now,
    }
    if readings := history.readings(now_s - LONGEST_READING_S, now_s):
        end_s, kind, _, pm25 = readings[-1]
        known["reading"] = LastReading(pm25=round(pm25, 1), time=_local(end_s, zone), kind=kind)
    if (seen_s := history.last_seen_s(now_s)) is not None:
        when = {"time": _local(seen_s, zone), "age_s": round(now_s - seen_s)}
        known["last"] = LastSeen.of(Current.at(history, seen_s).mean, scale, **when)
    current = _current_frames(history, situation)
    if _is_blind(situation.sight, frames):
        known |= dict.fromkeys(("last", "hour", "nowcast", "today"))
    status = _status(situation, frames_come=bool(current))
    if (air := air_now(history, situation)) is None:
        return Report.model_validate(known | _without_air(status, situation, current))
    mean = air.mean
    anchor: Literal["labels"] | None = "labels" if mean.anchored else None
    verdict = verdict_of(
        mean.distribution, anchor, air.times_usual_haze, scale, view_hidden=air.is_hidden
    )
    known |= {"headline": verdict.headline, "details": verdict.details}
    known["time"] = _local(air.frame.time_s, zone)
    if air.is_hidden:
        known["details"] = [*verdict.details, _why_unseen(situation)]
        return Report.model_validate(known | {"status": status})
    known["chance_unhealthy"] = verdict.chance_unhealthy
    known["warnings"] = [*_outvoted(air, scale), *situation.warnings]
    return Report.of(mean, scale, status="live", trend=_trend(frames, mean), **known)


def _outvoted(air: Current, scale: str) -> list[str]:
    """A bird and the first sight of smoke look alike until the next frame."""
    if air.frame.pm25 <= air.mean.high:
        return []
    alone = Air.of(averages.combined([air.frame]), scale)
    return [f"The newest frame alone reads {alone}, which may be the first sight of smoke."]


def _without_air(
    status: Status, situation: Situation, current: Sequence[FrameRecord]
) -> dict[str, object]:
    if status == "blind" and current[-1].outcome == NO_DISTANCE.kind:
        return {"status": status, "headline": _NO_DISTANCE, "details": [f"{NO_DISTANCE}."]}
    details = [_why_unseen(situation)] if status in ("blind", "down") else []
    return {"status": status, "headline": _NO_VALUE[status], "details": details}


def _why_unseen(situation: Situation) -> str:
    # A view that smoke has hidden counts as a dirty lens: no picture tells the two apart.
    return _WHY_BLIND if situation.health in ("ok", "dirty") else _WHY_FAULTY


def _status(situation: Situation, frames_come: bool) -> Status:
    if not situation.is_daylight:
        return "night"
    if situation.health == "down":
        return "down"
    return "blind" if frames_come else "starting"


def _trend(frames: Sequence[FrameRecord], now: Mean) -> Trend | None:
    """Against the air as it was given two hours before."""
    seen = [frame for frame in frames if frame.outcome == SEEN]
    before = [frame for frame in seen if frame.time_s <= seen[-1].time_s - 2 * HOUR_S]
    if not before or before[-1].time_s < seen[-1].time_s - 3 * HOUR_S:
        return None
    then = averages.latest(before)
    if now.at_least and then.at_least:  # A saturated view shows no change.
        return None
    change = averages.log_ratio(now.pm25, then.pm25)
    return "rising" if change > _CHANGE else "falling" if change < -_CHANGE else "steady"


def _local(time_s: float, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(int(time_s), zone)
