"""The monitor's step: from a tick of its feed to a report, and to the alerts that this raises."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo

from visionair_client.device import Device
from visionair_client.estimating.estimate import Estimate
from visionair_client.monitor.alerts import Alert, Alerts
from visionair_client.monitor.averages import combined
from visionair_client.monitor.camera_watch import CameraWatch
from visionair_client.monitor.feeds import Tick, is_daylight
from visionair_client.monitor.history import HIDDEN, SEEN, FrameRecord, History, Reading
from visionair_client.monitor.labelling import Labeller
from visionair_client.monitor.log import Log
from visionair_client.monitor.readings import ReadingSource
from visionair_client.monitor.report import Air, Playing, Report, Situation, air_now, report_of
from visionair_client.monitor.settings import Settings
from visionair_data.photos.source import Source
from visionair_data.tables.times import zone_at
from visionair_model.storage.database import PASSING_ERRORS

_ALERTS = "alerts"
_RECALLED = timedelta(days=3)
_LONGEST_BREAK = timedelta(hours=1)
_LABEL_PATIENCE_FRAMES, _LONGEST_LABEL_PATIENCE = 72, timedelta(hours=6)
_DISK_PATIENCE_FRAMES, _LONGEST_DISK_PATIENCE = 3, timedelta(minutes=15)


@dataclass(frozen=True)
class Place:
    lat: float
    lon: float

    @property
    def zone(self) -> tzinfo:
        return zone_at(self.lat, self.lon)


class Monitor:
    """`step` is for one thread. Any thread may read `report`, `seen_frame` and `history`."""

    def __init__(
        self,
        settings: Settings,
        place: Place,
        device: Device,
        history: History,
        sources: list[ReadingSource],
        log: Log,
        playing: Playing | None = None,
    ) -> None:
        self.settings, self.place, self.zone, self.history = settings, place, place.zone, history
        self._device, self._log, self._playing = device, log, playing
        self._labeller = Labeller(sources, settings, device, history, log)
        self._camera = CameraWatch(place.lat, place.lon, settings.every)
        self._disk_problems: dict[str, str] = {}
        self.alerts = Alerts.model_validate_json(history.note(_ALERTS) or "{}")
        self.report: Report | None = None
        self.seen_frame: Source | None = None
        """The latest that showed the air."""

    def step(self, tick: Tick) -> Report:
        before, now = self.report, tick.now
        if before is None:
            earlier = self.history.frames((now - _RECALLED).timestamp(), now.timestamp())
            self._camera.recall(datetime.fromtimestamp(one.time_s, self.zone) for one in earlier)
            if not earlier or now.timestamp() - earlier[-1].time_s > _LONGEST_BREAK.total_seconds():
                self.alerts.start_waits_again()
        self._labeller.fetch(now)
        taken = self._take(tick.frame) if tick.frame else None
        if before and tick.is_backlog and not taken:  # a restart passes over years of them
            self._camera.update(tick)
            return before
        if tick.reading_pm25 is not None:
            end_s = now.timestamp()
            self.history.add_readings([Reading(end_s, "station", end_s - 3600, tick.reading_pm25)])
        self._camera.update(tick)
        self._log.trouble("the camera", self._camera.health.reason, now)
        situation = self._situation(now)
        report = report_of(self.history, situation, self.zone, self.settings.scale, self._playing)
        if taken:
            self._log_frame(*taken, report)
        if report.status == "night" and (before is None or before.status != "night"):
            self._log.say("Waiting for daylight.", now)
        with self._on_disk("labels"):
            self._labeller.apply()
        for alert in filter(None, self._raise_alerts(report, situation)):
            self._log.say(f"Alert: {alert.title}. {alert.body}", now)
        self.save()
        self.report = report.model_copy(update={"episode": self.alerts.is_on("episode")})
        return self.report

    def save(self) -> None:
        self.history.keep_note(_ALERTS, self.alerts.model_dump_json())
        with self._on_disk("history"):
            self.history.save()

    def _situation(self, now: datetime) -> Situation:
        camera, is_day = self._camera, is_daylight(now, self.place.lat, self.place.lon)
        return Situation(
            now, is_day, camera.health.state, camera.spacing, camera.warnings, camera.sight
        )

    def _take(self, frame: Source) -> tuple[FrameRecord, Estimate] | None:
        """None for one that it has had before, as when a folder is read again."""
        taken_at = frame.conditions.taken_at
        assert taken_at is not None
        if self.history.has_frame(taken_at.timestamp()):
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
            self._camera.saw(taken_at, Estimate(source.name))
            return None
        record = _record(taken_at, estimate)
        self.history.add_frame(record)
        self._camera.saw(taken_at, estimate)
        if record.outcome == SEEN:
            self.seen_frame = source
        return record, estimate

    def _log_frame(self, record: FrameRecord, estimate: Estimate, report: Report) -> None:
        if record.outcome != SEEN:
            # A refusal goes on to advise a person who holds a phone.
            why = estimate.refused or "Rain, fog, glare or thick smoke hides the view"
            line = f"No value. {why.split('. ')[0]}."
        else:
            line = f"PM2.5 {Air.of(combined([record]), self.settings.scale)} in this frame"
            if report.time and report.time.timestamp() == int(record.time_s):
                line += f"; now {report}" + f", {report.category}" * report.conclusive
            line += "."
        marked = "[synthetic] " * (self._playing == "synthetic") + line
        self._log.say(marked, datetime.fromtimestamp(record.time_s, self.zone))

    def _raise_alerts(self, report: Report, situation: Situation) -> Iterator[Alert | None]:
        alerts, camera, now = self.alerts, self._camera, situation.now
        yield alerts.watch_air(report, air_now(self.history, situation), self.settings.alert_above)
        trouble = camera.trouble(now)
        yield alerts.watch_trouble("camera", trouble, now, camera.patience(trouble))
        trouble = None
        with self._on_disk("doubts"):
            trouble = self._labeller.trouble(now)
        patience = min(_LABEL_PATIENCE_FRAMES * camera.spacing, _LONGEST_LABEL_PATIENCE)
        yield alerts.watch_trouble("labels", trouble, now, patience)
        trouble = next(filter(None, self._disk_problems.values()), "")
        self._log.trouble("the disk", trouble, now)
        patience = min(_DISK_PATIENCE_FRAMES * camera.spacing, _LONGEST_DISK_PATIENCE)
        yield alerts.watch_trouble("disk", trouble, now, patience)

    @contextmanager
    def _on_disk(self, job: str) -> Iterator[None]:
        """A full disk, or a long `add` beside the monitor, is noted and waited out."""
        try:
            yield
        except PASSING_ERRORS as error:
            self._disk_problems[job] = str(error)
        else:
            self._disk_problems[job] = ""


def _record(taken_at: datetime, estimate: Estimate) -> FrameRecord:
    time_s, pm25, low, high = taken_at.timestamp(), estimate.pm25, estimate.low, estimate.high
    if pm25 is None or low is None or high is None:
        return FrameRecord(time_s, estimate.refusal_kind or "refused")
    outcome = HIDDEN if estimate.view_hidden else SEEN
    about = estimate.anchor, estimate.times_usual_haze
    quantiles = estimate.distribution.quantiles.astype("<f4").tobytes()
    return FrameRecord(time_s, outcome, pm25, low, high, *about, quantiles)
