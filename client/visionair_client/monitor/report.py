"""The state of the air and of the camera, as the page, the API, MQTT and the alerts all give it.

Anyone may read a report, so it holds no address, file name or place.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Literal, Self

from pydantic import BaseModel, Field

from visionair_client.estimating.verdict import Verdict, verdict_of
from visionair_client.features.refusals import NO_DISTANCE
from visionair_client.library.sight import Sight
from visionair_client.monitor import averages
from visionair_client.monitor.averages import HOUR_S, Mean
from visionair_client.monitor.freshness import CurrentAir, Situation, Status, is_blind
from visionair_client.monitor.history import LONGEST_READING_S, SEEN, FrameRecord, History
from visionair_model.aqi import SCALES, aqi

Playing = Literal["synthetic", "replay"]
Trend = Literal["rising", "steady", "falling"]

_CHANGE = 0.2  # in log(PM2.5 + 5): about half of a calibrated view's half-width
_NO_VALUE: dict[Status, str] = {
    "night": "It is too dark: a camera sees the air only by day",
    "blind": "The camera cannot see the air just now",
    "down": "The camera sends no new pictures",
    "starting": "Waiting for a picture",
    "stale": "This is not up to date",
}
_WHY_BLIND = (
    "Rain, fog, glare, a dirty lens or very thick smoke can hide the view. Go by official readings."
)
_WHY_FAULTY = "The camera needs attention. Go by official readings."
_WHY_STALE = "The monitor has stopped reporting. Go by official readings."
_IN_DOUBT = "The camera is dirty or has changed, so its picture is in doubt"
_NO_DISTANCE = "This view cannot show the air"


class Rounded(BaseModel):
    """The numbers as every sentence gives them, so that none is rounded into another category."""

    pm25: str | None
    low: str
    high: str | None


class Air(BaseModel):
    """PM2.5 in µg/m³ with its 90% interval. Null means unknown."""

    pm25: float | None = Field(default=None, description="Null also without an anchor.")
    low: float | None = None
    high: float | None = Field(default=None, description="Null also with `at_least`.")
    at_least: bool = Field(
        default=False,
        description="Haze hid the scenery: go by `low`, since `pm25` and `aqi` may be far too low.",
    )
    aqi: int | None = None
    category: str | None = None
    conclusive: bool = Field(default=False, description="Whether the interval supports one number.")
    text: Rounded | None = None

    @classmethod
    def of(cls, mean: Mean, scale: str, /, **more: object) -> Self:
        pm25, low, high = mean.shown()
        verdict = verdict_of(mean.distribution, "labels", None, scale)
        text = Rounded(
            pm25=None if pm25 is None else verdict.pm25_text,
            low=verdict.low_text,
            high=None if high is None else verdict.high_text,
        )
        known = {"low": low, "high": high, "at_least": mean.at_least, "text": text, **more}
        if pm25 is not None:
            index = aqi(pm25, scale)
            known |= {"pm25": pm25, "aqi": index.index, "category": index.category}
            known |= {"conclusive": verdict.lead == "number"}
        return cls.model_validate(known)

    def __str__(self) -> str:
        if (text := self.text) is None:
            return "unknown"
        if self.at_least:
            return f"at least {text.low} µg/m³"
        if not self.conclusive:
            return f"between {text.low} and {text.high} µg/m³"
        return f"{text.pm25} µg/m³ ({text.low} to {text.high})"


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
    health: str = Field(description="ok, frozen, moved, dirty, replaced, down or unknown.")
    sight: Sight | None = Field(default=None, description="How well its view shows the air.")
    headline: str
    details: list[str] = []
    warnings: list[str] = Field(default=[], description="Reasons to doubt the estimate.")
    chance_unhealthy: float | None = None
    trend: Trend | None = None
    likely_category: str | None = Field(default=None, description="Which the advice is for.")
    episode: bool = Field(default=False, description="Whether an alert of polluted air stands.")
    alert_above: float | None = Field(default=None, description="That alert's limit of PM2.5.")
    last: LastSeen | None = Field(default=None, description="The air when the camera last saw it.")
    hour: Air | None = Field(default=None, description="The last whole hour.")
    nowcast: Air | None = Field(default=None, description="The US EPA's mean of 12 hours.")
    today: Air | None = None
    reading: LastReading | None = Field(default=None, description="From the last three hours.")
    scale: str
    playing: Playing | None = Field(description="Null for a real camera, now.")
    updated_at: datetime
    valid_until: datetime = Field(description="After this, treat the report as `stale`.")

    def expired(self, age: timedelta) -> "Report":
        """Return what is left of a report that no newer one has replaced in time."""
        kept = {"sight", "episode", "alert_above", "scale", "playing", "updated_at", "valid_until"}
        older = {"age_s": (self.last.age_s if self.last else 0) + round(age.total_seconds())}
        return Report(
            status="stale",
            health="unknown",
            headline=_NO_VALUE["stale"],
            details=[_WHY_STALE],
            last=self.last and self.last.model_copy(update=older),
            **self.model_dump(include=kept),
        )


def report_of(
    history: History, situation: Situation, zone: tzinfo, scale: str, playing: Playing | None
) -> Report:
    """Return the report of this moment. Only a healthy camera's clear view gives it numbers."""
    now_s, status, air = situation.now.timestamp(), situation.status, situation.air
    frames = history.frames(now_s - 26 * HOUR_S, now_s)
    known: dict[str, object] = {
        "status": status,
        "health": situation.health,
        "sight": situation.sight,
        "scale": SCALES[scale].title,
        "playing": playing,
        "updated_at": _local(now_s, zone),
        "valid_until": _local(situation.valid_until.timestamp(), zone),
    }
    if readings := history.shown_readings(now_s - LONGEST_READING_S, now_s):
        end_s, kind, _, pm25 = readings[-1]
        known["reading"] = LastReading(pm25=round(pm25, 1), time=_local(end_s, zone), kind=kind)
    if not is_blind(situation.sight, frames):
        known |= _means(frames, now_s, zone, scale)
        if last := air if status == "live" else _last_seen(history, now_s):
            seen_s = last.frame.time_s
            when = {"time": _local(seen_s, zone), "age_s": max(round(now_s - seen_s), 0)}
            known["last"] = LastSeen.of(last.mean, scale, **when)
    if air is None:
        return Report.model_validate(known | _without_air(situation))
    anchor: Literal["labels"] | None = "labels" if air.mean.anchored else None
    verdict = verdict_of(
        air.mean.distribution, anchor, air.times_usual_haze, scale, view_hidden=air.is_hidden
    )
    known |= {"headline": verdict.headline, "time": _local(air.frame.time_s, zone)}
    if situation.health != "ok" and not air.is_hidden:
        guess = f"If its picture can be trusted, PM2.5 is {Air.of(air.mean, scale)}."
        details = [guess, *situation.warnings, "Go by official readings."]
        return Report.model_validate(known | {"headline": _IN_DOUBT, "details": details})
    if air.is_hidden:
        details = [*verdict.details, _why_unseen(situation)]
        return Report.model_validate(known | {"details": details})
    return Report.of(
        air.mean,
        scale,
        details=verdict.details,
        chance_unhealthy=verdict.chance_unhealthy,
        likely_category=_likely_category(verdict, scale),
        warnings=[*_about_an_outlier(air, scale), *situation.warnings],
        trend=_trend(frames, air),
        **known,
    )


def _means(
    frames: Sequence[FrameRecord], now_s: float, zone: tzinfo, scale: str
) -> dict[str, Air | None]:
    hours = averages.hourly(frames, zone)
    whole_hour_s = averages.hour_start_s(now_s + 0.001, zone) - HOUR_S
    means = {
        "hour": hours.get(whole_hour_s),
        "nowcast": averages.nowcast(hours, whole_hour_s),
        "today": averages.daily(hours, zone).get(_local(now_s, zone).date()),
    }
    return {name: mean and Air.of(mean, scale) for name, mean in means.items()}


def _last_seen(history: History, now_s: float) -> CurrentAir | None:
    seen_s = history.last_seen_s(now_s)
    seen = [one for one in history.frames(seen_s - HOUR_S, seen_s) if one.outcome == SEEN]
    return CurrentAir.at(seen[-1], seen) if seen else None


def _likely_category(verdict: Verdict, scale: str) -> str:
    """Return the estimate's category, but no healthy one while unhealthy air is more likely."""
    least = SCALES[scale].first_unhealthy if verdict.chance_unhealthy >= 0.5 else 0
    return SCALES[scale].categories[max(verdict.band, least)]


def _about_an_outlier(air: CurrentAir, scale: str) -> list[str]:
    if air.outlier is None:
        return []
    alone = Air.of(averages.combined([air.outlier]), scale)
    return [f"The newest frame alone reads {alone}, which may be the first sight of smoke."]


def _without_air(situation: Situation) -> dict[str, object]:
    status = situation.status
    if status == "blind" and situation.fresh[-1].frame.outcome == NO_DISTANCE.kind:
        return {"headline": _NO_DISTANCE, "details": [f"{NO_DISTANCE}."]}
    details = [_why_unseen(situation)] if status in ("blind", "down") else []
    return {"headline": _NO_VALUE[status], "details": details}


def _why_unseen(situation: Situation) -> str:
    # A view that smoke has hidden counts as a dirty lens: no picture tells the two apart.
    return _WHY_BLIND if situation.health in ("ok", "dirty") else _WHY_FAULTY


def _trend(frames: Sequence[FrameRecord], air: CurrentAir) -> Trend | None:
    """Compare the air with that of two hours before, if the camera saw it then."""
    now, then_s = air.mean, air.frame.time_s - 2 * HOUR_S
    before = [frame for frame in frames if frame.outcome == SEEN and frame.time_s <= then_s]
    if not before or before[-1].time_s < then_s - HOUR_S:
        return None
    then = averages.latest(before)
    if now.at_least and then.at_least:  # A saturated view shows no change.
        return None
    change = averages.log_ratio(now.pm25, then.pm25)
    return "rising" if change > _CHANGE else "falling" if change < -_CHANGE else "steady"


def _local(time_s: float, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(int(time_s), zone)
