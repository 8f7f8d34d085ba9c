"""When people are told: an episode starts or ends, or the camera or the labels need attention.

Each subject is a switch that turns only after the evidence has lasted, and each turn is one
message. The switches and the unsent messages are stored together, so a restart repeats nothing.
"""

from datetime import datetime, timedelta

from pydantic import BaseModel

from visionair_client.monitor.report import Current, Report

ALERT_VARIABLE = "VISIONAIR_ALERT_URLS"
# An hour and two hours, less the seconds by which an hourly camera's next frame may come early.
_EPISODE_STARTS_AFTER = timedelta(minutes=59)
_EPISODE_ENDS_AFTER = timedelta(minutes=119)
# Chances that the air is above the limit. They lie apart so that air which hovers at the limit does
# not start and end an episode all day, and a false all-clear is the worse mistake. At even odds,
# replays of Milan and Vancouver start episodes in clean air.
_STARTS_FROM, _ENDS_BELOW = 2 / 3, 1 / 5


class Alert(BaseModel):
    at: datetime
    subject: str
    """`episode`, `camera`, `labels` or `disk`."""
    begins: bool
    title: str
    body: str
    delivered_to: list[str] = []
    """Digests of the addresses that have it."""


class Switch(BaseModel):
    on: bool = False
    contradicted_since: datetime | None = None

    def turns(self, evidence: bool | None, now: datetime, patience: timedelta) -> bool:
        """Whether it turns now. None is no evidence either way, and starts the wait again."""
        if evidence in (None, self.on):
            self.contradicted_since = None
            return False
        self.contradicted_since = min(self.contradicted_since or now, now)
        if now - self.contradicted_since < patience:
            return False
        self.on, self.contradicted_since = not self.on, None
        return True


class Alerts(BaseModel):
    switches: dict[str, Switch] = {}
    unsent: list[Alert] = []

    def is_on(self, subject: str) -> bool:
        return self._switch(subject).on

    def start_waits_again(self) -> None:
        """Time in which the monitor did not run is no evidence."""
        for switch in self.switches.values():
            switch.contradicted_since = None

    def watch_air(self, report: Report, air: Current | None, limit_pm25: float) -> Alert | None:
        """Darkness never ends an episode. Nor does a hidden view, but it may start one."""
        switch = self._switch("episode")
        if air is None or (air.is_hidden and switch.on):
            switch.contradicted_since = None
            return None
        chance = air.mean.distribution.chance_from(limit_pm25)
        evidence = chance >= (_ENDS_BELOW if switch.on else _STARTS_FROM)
        patience = _EPISODE_ENDS_AFTER if switch.on else _EPISODE_STARTS_AFTER
        assert report.time
        # By the frames' times, so that one frame cannot become evidence by growing old.
        if not switch.turns(evidence, report.time, patience):
            return None
        title = f"PM2.5 is above {limit_pm25:g} µg/m³" if switch.on else "The episode is over"
        sentences = [f"{report.headline}.", *report.details, *report.warnings]
        sentences.append(f"Seen at {report.time:%H:%M}.")
        return self._raise("episode", report.updated_at, title, " ".join(sentences))

    def watch_trouble(
        self, subject: str, trouble: str | None, now: datetime, patience: timedelta
    ) -> Alert | None:
        """`trouble` is what is wrong, empty if nothing is, and None if that cannot be told."""
        switch = self._switch(subject)
        if not switch.turns(None if trouble is None else bool(trouble), now, patience):
            return None
        needs, is_ = ("need", "are") if subject.endswith("s") else ("needs", "is")
        title = f"The {subject} " + (f"{needs} attention" if trouble else f"{is_} in order again")
        return self._raise(subject, now, title, trouble or "Nothing more needs doing.")

    def _raise(self, subject: str, at: datetime, title: str, body: str) -> Alert:
        alert = Alert(at=at, subject=subject, begins=self.is_on(subject), title=title, body=body)
        self.unsent.append(alert)
        return alert

    def _switch(self, subject: str) -> Switch:
        return self.switches.setdefault(subject, Switch())
