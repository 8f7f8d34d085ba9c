"""The state of the air and of the camera, as the page, the API, MQTT and the alerts all give it.

Anyone may read a report, so it holds no address, file name or place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Literal, Self

from pydantic import BaseModel, Field

from visionair_client.estimating.verdict import verdict_of
from visionair_client.library.sight import Sight
from visionair_client.monitor import averages
from visionair_client.monitor.averages import HOUR_S, Mean
from visionair_client.monitor.history import LONGEST_READING_S, SEEN, FrameRecord, History
from visionair_model.aqi import SCALES, aqi
from visionair_model.estimator.scale import MAX_PM25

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


class Air(BaseModel):
    """PM2.5 in µg/m³ with its 90% interval. Null means unknown."""

    pm25: float | None = Field(
        default=None, description="Null also while nothing anchors the level."
    )
    low: float | None = None
    high: float | None = None
    aqi: int | None = None
    category: str | None = None
    conclusive: bool = Field(default=False, description="Whether the interval supports one number.")

    @classmethod
    def of(cls, mean: Mean, scale: str, /, **more: object) -> Self:
        pm25, low, high = (round(value, 1) for value in mean[:3])
        known = {"low": low, "high": high, **more}
        if mean.anchored:
            index, lead = (
                aqi(pm25, scale),
                verdict_of(mean.distribution, "labels", None, scale).lead,
            )
            known |= {"pm25": pm25, "aqi": index.index, "category": index.category}
            known |= {"conclusive": lead == "number"}
        return cls.model_validate(known)

    def __str__(self) -> str:
        if self.high == MAX_PM25:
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


def last_seen(history: History, now_s: float) -> tuple[Mean, FrameRecord] | None:
    """The air when it was last seen, and the newest frame of it."""
    if (seen_s := history.last_seen_s(now_s)) is None:
        return None
    frames = history.frames(seen_s - averages.COMBINED_WITHIN_S - 1, seen_s)
    return averages.latest([frame for frame in frames if frame.outcome == SEEN]), frames[-1]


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
    since_s = now_s - situation.current_for.total_seconds()
    if seen := last_seen(history, now_s):
        mean, frame = seen
        known["last"] = last = LastSeen.of(
            mean, scale, time=_local(frame.time_s, zone), age_s=round(now_s - frame.time_s)
        )
        if frame.time_s >= since_s and situation.is_daylight:
            anchor: Literal["labels"] | None = "labels" if mean.anchored else None
            haze = averages.latest_times_usual_haze([f for f in frames if f.outcome == SEEN])
            verdict = verdict_of(mean.distribution, anchor, haze, scale)
            known |= {"headline": verdict.headline, "details": verdict.details, "time": last.time}
            known |= {"chance_unhealthy": verdict.chance_unhealthy, "warnings": situation.warnings}
            return Report.of(mean, scale, status="live", trend=_trend(frames, mean), **known)
    status = _status(situation, any(frame.time_s >= since_s for frame in frames))
    if status in ("blind", "down"):
        # A view that smoke has hidden counts as a dirty lens: no picture tells the two apart.
        known["details"] = [_WHY_BLIND if situation.health in ("ok", "dirty") else _WHY_FAULTY]
        if situation.sight and situation.sight.grade == "blind":
            known["details"] = [situation.sight.sentence]
    return Report.model_validate(known | {"status": status, "headline": _NO_VALUE[status]})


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
    change = averages.log_ratio(now.pm25, averages.latest(before).pm25)
    return "rising" if change > _CHANGE else "falling" if change < -_CHANGE else "steady"


def _local(time_s: float, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(int(time_s), zone)
