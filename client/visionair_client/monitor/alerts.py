"""When people are told: the air crosses a limit, or the camera or the labels need attention.

Each subject is a switch that turns only after the evidence has lasted, and each turn is one
message. The switches and the unsent messages are stored together, so a restart repeats nothing.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from pydantic import BaseModel

from visionair_client.monitor.freshness import Situation
from visionair_client.monitor.report import Report
from visionair_client.page.guidance import shown_scale
from visionair_model.aqi import aqi, episode_limits

# An hour and two hours, less the seconds by which an hourly camera's next frame may come early.
_EPISODE_STARTS_AFTER = timedelta(minutes=59)
_EPISODE_ENDS_AFTER = timedelta(minutes=119)
# Chances that the air is above the limit. They lie apart so that air which hovers at the limit does
# not start and end an episode all day, and a false all-clear is the worse mistake. At even odds,
# replays of Milan and Vancouver start episodes in clean air.
_STARTS_FROM, _ENDS_BELOW = 2 / 3, 1 / 5
_FORGOTTEN_AFTER = timedelta(days=2)
_LONGEST_BREAK = timedelta(minutes=90)
_LIMIT_OF_FORMAT_1 = 25
_AFTERNOON_HOUR, _LATEST_SUMMARY_HOUR = 12, 22


def alert_limits_pm25(scale: str, given: Sequence[float]) -> list[float]:
    """Return the given limits or else the scale's own, and the start of each category above."""
    chosen = given or [episode_limits(scale).episode_pm25]
    starts = [band.from_pm25 for band in shown_scale(scale).bands if band.from_pm25 > min(chosen)]
    return sorted({*chosen, *(one for one in starts if all(abs(one - c) >= 1 for c in chosen))})


class Alert(BaseModel):
    at: datetime
    subject: str
    """One of `episode`, `day`, `camera`, `labels`, `disk` and `history`."""
    begins: bool
    title: str
    body: str
    delivered_to: list[str] = []
    """Digests of the addresses and targets that have it."""


class Switch(BaseModel):
    on: bool = False
    contradicted_since: datetime | None = None
    checked_at: datetime | None = None
    """The time of its latest evidence."""

    def turns(
        self, evidence: bool, now: datetime, patience: timedelta, longest_gap: timedelta
    ) -> bool:
        """Take evidence, and return whether the switch turns. A long gap restarts the wait."""
        if evidence == self.on or self.unchecked_for(now) > longest_gap:
            self.contradicted_since = None
        self.checked_at = now
        if evidence == self.on:
            return False
        self.contradicted_since = min(self.contradicted_since or now, now)
        if now - self.contradicted_since < patience:
            return False
        self.on, self.contradicted_since = not self.on, None
        return True

    def unchecked_for(self, now: datetime) -> timedelta:
        return abs(now - (self.checked_at or self.contradicted_since or now))


class Alerts(BaseModel):
    switches: dict[str, Switch] = {}
    unsent: list[Alert] = []
    summed_up: date | None = None

    def follow_limits(self, limits_pm25: Sequence[float], given: Sequence[float]) -> None:
        """Drop the switches of other limits. Format 1 had one switch, for the lowest `given`."""
        if episode := self.switches.pop("episode", None):
            self.switches[_named(min(given, default=_LIMIT_OF_FORMAT_1))] = episode
        unused = {name for name in self.switches if name.startswith("above ")}
        for name in unused.difference(map(_named, limits_pm25)):
            del self.switches[name]

    def move_in_time(self, by: timedelta) -> None:
        """Follow a jump of the clock, so that evidence and unsent messages keep their true age."""
        for switch in self.switches.values():
            switch.contradicted_since = None
            switch.checked_at = switch.checked_at and switch.checked_at + by
        for alert in self.unsent:
            alert.at += by

    def limit_exceeded(self, limits_pm25: Sequence[float]) -> float | None:
        """Return the highest limit for which an alert stands."""
        return max((one for one in limits_pm25 if self._switch(_named(one)).on), default=None)

    def watch_air(
        self, report: Report, situation: Situation, limits_pm25: Sequence[float], scale: str
    ) -> Alert | None:
        """Raise an alert if the air has crossed a limit. Darkness and fog never lower one."""
        if not situation.fresh or not situation.is_daylight:
            return None
        air, newest = situation.fresh_air, situation.fresh[-1].frame
        # Smoke can thicken until the camera seems covered, which then counts as more of the same.
        is_covered = situation.health == "dirty" and not newest.has_air
        if not (evidence := newest if is_covered else air and air.frame):
            return None
        # By the frames' times, so that one frame cannot become evidence by growing old.
        seen_at, gap = datetime.fromtimestamp(int(evidence.time_s), UTC), situation.longest_gap
        before = self.limit_exceeded(limits_pm25) or 0
        for limit in limits_pm25:
            switch = self._switch(_named(limit))
            if is_covered or not air:
                was_above = switch.on or bool(switch.contradicted_since)
                switch.turns(was_above, seen_at, _EPISODE_STARTS_AFTER, gap)
                continue
            chance = air.mean.distribution.chance_from(limit)
            if switch.on and switch.unchecked_for(seen_at) > _FORGOTTEN_AFTER:
                # An alert of long ago is told again if it holds, and otherwise no longer stands.
                switch.on = chance >= _STARTS_FROM
                before = 0
            if not switch.on:
                switch.turns(chance >= _STARTS_FROM, seen_at, _EPISODE_STARTS_AFTER, gap)
            else:
                stands = air.is_hidden or chance >= _ENDS_BELOW
                switch.turns(stands, seen_at, _EPISODE_ENDS_AFTER, gap)
        after = self.limit_exceeded(limits_pm25) or 0
        if after == before:
            return None
        if rises := after > before:
            title = f"PM2.5 is above {after:g} µg/m³, {aqi(after, scale).category} or worse"
        else:
            title = f"PM2.5 has fallen below {min(x for x in limits_pm25 if x > after):g} µg/m³"
        sentences = [f"{report.headline}.", *report.details, *report.warnings]
        for band in shown_scale(scale).bands:
            if band.category == report.likely_category:
                sentences.append(f"Most likely {band.category}. Most people: {band.most_people}")
                sentences.append(f"Those at risk: {band.at_risk}")
        sentences.append(f"Seen on {report.time or report.updated_at:%d %b at %H:%M}.")
        return self._raise("episode", report.updated_at, rises, title, " ".join(sentences))

    def sum_up_the_day(self, report: Report) -> Alert | None:
        """Raise the day's summary at dusk, or late in the evening where the sun does not set."""
        now, today = report.updated_at, report.today
        from_hour = _AFTERNOON_HOUR if report.status == "night" else _LATEST_SUMMARY_HOUR
        if now.hour < from_hour or self.summed_up == now.date():
            return None
        self.summed_up = now.date()
        body = "The camera saw too little of the air to say. That does not mean clean air."
        if today:
            category = f", which is {today.category} on the {report.scale} scale"
            body = f"The day's mean PM2.5 was {today}{category if today.conclusive else ''}."
        if report.last and report.last.time.date() == now.date():
            body += f" When it was last seen, at {report.last.time:%H:%M}, it was {report.last}."
        return self._raise("day", now, False, f"The air on {now:%d %b}", body)

    def watch_trouble(
        self, subject: str, trouble: str | None, now: datetime, patience: timedelta
    ) -> Alert | None:
        """Raise an alert if a trouble has begun or ended. Empty means none, and None unknown."""
        switch = self._switch(subject)
        if trouble is None:
            switch.contradicted_since = None
            return None
        if not switch.turns(bool(trouble), now, patience, _LONGEST_BREAK):
            return None
        needs, is_ = ("need", "are") if subject.endswith("s") else ("needs", "is")
        title = f"The {subject} " + (f"{needs} attention" if trouble else f"{is_} in order again")
        return self._raise(subject, now, switch.on, title, trouble or "Nothing more needs doing.")

    def _raise(self, subject: str, at: datetime, begins: bool, title: str, body: str) -> Alert:
        self.unsent.append(Alert(at=at, subject=subject, begins=begins, title=title, body=body))
        return self.unsent[-1]

    def _switch(self, subject: str) -> Switch:
        return self.switches.setdefault(subject, Switch())


def _named(limit_pm25: float) -> str:
    return f"above {limit_pm25:g}"
