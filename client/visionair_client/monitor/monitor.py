"""The monitor's step: from a tick of its feed to a report, and to the alerts that this raises."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from visionair_client.device import Device
from visionair_client.estimating.estimate import Estimate
from visionair_client.monitor.alerts import Alert, Alerts, alert_limits_pm25
from visionair_client.monitor.averages import combined
from visionair_client.monitor.camera_watch import CameraWatch
from visionair_client.monitor.clock_watch import ClockWatch
from visionair_client.monitor.feeds import Tick
from visionair_client.monitor.freshness import Situation
from visionair_client.monitor.history import HIDDEN, SEEN, FrameRecord, History, Reading
from visionair_client.monitor.labelling import Labeller
from visionair_client.monitor.log import Log
from visionair_client.monitor.readings import ReadingSource
from visionair_client.monitor.report import Air, Playing, Report, report_of
from visionair_client.monitor.settings import MonitorSettings
from visionair_client.monitor_files import FORGOTTEN_NOTE, PICTURE_NOTE
from visionair_data.photos.source import Source
from visionair_model.storage.database import PASSING_ERRORS

_ALERTS = "alerts"
_RECALLED = timedelta(days=3)
_LABEL_PATIENCE_FRAMES, _LONGEST_LABEL_PATIENCE = 72, timedelta(hours=6)
_DISK_PATIENCE_FRAMES, _LONGEST_DISK_PATIENCE = 3, timedelta(minutes=15)


class Monitor:
    """Only one thread may call `step`, but any may read `report`, `picture` and `history`."""

    def __init__(
        self,
        home: Path,
        settings: MonitorSettings,
        device: Device,
        sources: Sequence[ReadingSource] = (),
        playing: Playing | None = None,
    ) -> None:
        place, self._device, self._playing = settings.place, device, playing
        self.settings, self.zone, self.log = settings, place.zone, Log(place.zone)
        self.history = History(home, place.is_daylight, shows_readings=settings.publishes_readings)
        self._labeller = Labeller(sources, settings, device, self.history, self.log)
        self._camera, self._clock = CameraWatch(place, settings.every), ClockWatch()
        self._limits_pm25 = alert_limits_pm25(settings.scale, settings.alert_above)
        self._disk_problems: dict[str, str] = {}
        self._latest: tuple[Report, float] | None = None
        self.alerts = Alerts.model_validate_json(self.history.note(_ALERTS) or "{}")
        self.alerts.follow_limits(self._limits_pm25, settings.alert_above)
        self._misdated: dict[float, str] = {}
        self._forgotten_until_s = float(self.history.note(FORGOTTEN_NOTE) or 0)
        self.picture: bytes | None = None
        """With `--show-picture`, the library's copy of the latest frame that showed the air."""

    @property
    def report(self) -> Report | None:
        """The last step's report, which expires if the steps stall. None before the first."""
        if self._latest is None:
            return None
        report, made_s = self._latest
        age = timedelta(seconds=0 if self._playing else time.monotonic() - made_s)
        return report if age <= report.valid_until - report.updated_at else report.expired(age)

    def withdraw_report(self) -> None:
        """Let the last report expire at once, as when a step has failed."""
        if self._latest:
            self._latest = self._latest[0].expired(timedelta(0)), self._latest[1]

    def step(self, tick: Tick) -> Report:
        """Take in the tick's frame and any new readings, raise alerts, and return the report."""
        now, started_s = tick.now, tick.monotonic_s or time.monotonic()
        before = self._latest and self._latest[0]
        if before is None:
            earlier = self.history.frames((now - _RECALLED).timestamp(), now.timestamp())
            self._camera.recall(one.time_s for one in earlier)
        if tick.monotonic_s:
            self._follow_the_clock(now, tick.monotonic_s)
        self._labeller.fetch(now)
        taken = self._take(tick.frame, tick) if tick.frame else None
        situation = self._camera.update(tick)
        if before and tick.is_backlog and not taken:  # a restart passes over years of them
            return before
        if tick.reading_pm25 is not None:
            end_s = now.timestamp()
            self.history.add_readings([Reading(end_s, "station", end_s - 3600, tick.reading_pm25)])
        self.log.trouble("the camera", self._camera.health.reason, now)
        report = report_of(self.history, situation, self.zone, self.settings.scale, self._playing)
        if taken:
            self._log_frame(*taken, report)
        if report.status == "night" and (before is None or before.status != "night"):
            self.log.say("Waiting for daylight.", now)
        with self._on_disk("labels"):
            self._labeller.apply()
        if self.settings.show_picture:  # read anew, since the photo may have been forgotten
            with self._on_disk("picture"):
                self.picture = self._device.picture(self.history.note(PICTURE_NOTE) or "")
        for alert in filter(None, self._raise_alerts(report, situation)):
            self.log.say(f"Alert: {alert.title}. {alert.body}", now)
        self.save()
        above_pm25 = self.alerts.limit_exceeded(self._limits_pm25)
        report = report.model_copy(update={"episode": bool(above_pm25), "alert_above": above_pm25})
        self._latest = report, started_s
        return report

    def save(self) -> None:
        self.history.keep_note(_ALERTS, self.alerts.model_dump_json())
        with self._on_disk("history"):
            self.history.save()

    def _follow_the_clock(self, now: datetime, monotonic_s: float) -> None:
        if jump := self._clock.jump(now, monotonic_s):
            by, misdated = jump
            dropped = f" The {len(misdated)} frames that it had misdated are dropped."
            self.log.say("The computer's clock has jumped." + (dropped if misdated else ""), now)
            self._camera.forget_times()
            self.alerts.move_in_time(by)
            self._misdated |= misdated
            if not misdated:
                self._labeller.pause(-by)
        if self._misdated:
            with self._on_disk("misdated frames"):
                self.history.remove_frames(self._misdated)
                self._device.forget(list(self._misdated.values()))
                self._misdated = {}

    def _take(self, frame: Source, tick: Tick) -> tuple[FrameRecord, Estimate] | None:
        """Estimate and keep a frame. Return None for one that is left out or was taken before."""
        taken_at = frame.conditions.taken_at
        assert taken_at is not None
        time_s = taken_at.timestamp()
        if not self.history.shows(time_s) or self.history.frames(time_s - 0.001, time_s):
            return None
        if not tick.is_paced_by_us and time_s <= self._forgotten_until_s:
            return None
        # The library counts days by the time's own offset.
        local = replace(frame.conditions, taken_at=taken_at.astimezone(self.zone))
        source = self._labeller.completed(replace(frame, conditions=local), taken_at)
        estimate = None
        with self._on_disk("frames"):
            estimate = self._device.take_frame(source, self.settings.scale)
        if estimate is None:
            with suppress(*PASSING_ERRORS):  # it cannot be kept, but may still be measured
                [estimate] = self._device.estimate([source], aqi_scale=self.settings.scale)
        if estimate is None:  # The library is at fault, and the camera must not be blamed.
            self._camera.saw(FrameRecord(time_s, "unmeasured"), Estimate(source.name), tick.now)
            return None
        self.history.add_frame(record := _record(time_s, estimate))
        self._camera.saw(record, estimate, tick.now)
        photo_id = source.id() or ""
        if tick.is_paced_by_us:  # A folder's photos have the camera's own time.
            self._clock.note_frame(time_s, photo_id)
        if record.outcome == SEEN:
            self.history.keep_note(PICTURE_NOTE, photo_id)
        return record, estimate

    def _log_frame(self, record: FrameRecord, estimate: Estimate, report: Report) -> None:
        if record.outcome != SEEN:
            # A refusal goes on to advise a person who holds a phone.
            why = estimate.refused or "Rain, fog, glare or thick smoke hides the view"
            line = f"No value. {why.split('. ')[0]}."
        else:
            line = f"PM2.5 {Air.of(combined([record]), self.settings.scale)} in this frame"
            if report.text and report.time and report.time.timestamp() == int(record.time_s):
                line += f"; now {report}" + (f", {report.category}" if report.conclusive else "")
            line += "."
        marked = f"[synthetic] {line}" if self._playing == "synthetic" else line
        self.log.say(marked, datetime.fromtimestamp(record.time_s, self.zone))

    def _raise_alerts(self, report: Report, situation: Situation) -> Iterator[Alert | None]:
        alerts, camera, now, settings = self.alerts, self._camera, situation.now, self.settings
        yield alerts.watch_air(report, situation, self._limits_pm25, settings.scale)
        if settings.daily_summary:
            yield alerts.sum_up_the_day(report)
        trouble = camera.trouble(now)
        yield alerts.watch_trouble("camera", trouble, now, camera.patience(trouble))
        trouble = None
        with self._on_disk("doubts"):
            trouble = self._labeller.trouble(now)
        patience = min(_LABEL_PATIENCE_FRAMES * camera.spacing, _LONGEST_LABEL_PATIENCE)
        yield alerts.watch_trouble("labels", trouble, now, patience)
        trouble = next(filter(None, self._disk_problems.values()), "")
        self.log.trouble("the disk", trouble, now)
        patience = min(_DISK_PATIENCE_FRAMES * camera.spacing, _LONGEST_DISK_PATIENCE)
        yield alerts.watch_trouble("disk", trouble, now, patience)

    @contextmanager
    def _on_disk(self, job: str) -> Iterator[None]:
        """Note a full disk or a locked library as this job's problem, and carry on."""
        try:
            yield
            self._disk_problems[job] = ""
        except PASSING_ERRORS as error:
            self._disk_problems[job] = str(error)


def _record(time_s: float, estimate: Estimate) -> FrameRecord:
    pm25, low, high = estimate.pm25, estimate.low, estimate.high
    if pm25 is None or low is None or high is None:
        return FrameRecord(time_s, estimate.refusal_kind or "refused")
    outcome = HIDDEN if estimate.view_hidden else SEEN
    about = estimate.anchor, estimate.times_usual_haze
    quantiles = estimate.distribution.quantiles.astype("<f4").tobytes()
    return FrameRecord(time_s, outcome, pm25, low, high, *about, quantiles)
