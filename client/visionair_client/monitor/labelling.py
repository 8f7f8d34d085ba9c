"""Giving frames what the pixels do not say: labels, the weather and the place's usual level."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from visionair_client.device import Device
from visionair_client.library.details import with_derived
from visionair_client.monitor.history import LONGEST_READING_S, History, Reading
from visionair_client.monitor.log import Log
from visionair_client.monitor.readings import ReadingSource
from visionair_client.monitor.settings import MonitorSettings
from visionair_data.live.open_meteo import fetch_typical_pm25, fetch_weather
from visionair_data.photos.source import Source
from visionair_model.conditions import RANGES, Conditions
from visionair_model.errors import InputError

_RECENT = timedelta(days=7)
_REVIEW_EVERY = timedelta(hours=3)
_PAUSE_AFTER_FAILURE_S = 300


class Labeller:
    def __init__(
        self,
        sources: Sequence[ReadingSource],
        settings: MonitorSettings,
        device: Device,
        history: History,
        log: Log,
    ) -> None:
        self._sources, self._settings = sources, settings
        self._device, self._history, self._log = device, history, log
        self._gives_labels = any(source.labels_frames for source in sources)
        self._due_s: dict[object, float] = {}
        self._problems: dict[str, str] = {}
        self._unapplied: list[tuple[datetime, datetime, float | None]] = []
        self._newest: datetime | None = None
        self._doubts, self._reviewed = "", datetime.min.replace(tzinfo=UTC)

    def fetch(self, now: datetime) -> None:
        """Ask the sources that are due, and add their readings to the history."""
        for source in self._sources:
            if time.monotonic() < self._due_s.get(source, 0):
                continue
            self._due_s[source] = time.monotonic() + source.every.total_seconds()
            try:
                readings, problem = source.fetch(now), ""
            except InputError as error:
                readings, problem = [], f"{source.name}: {error}"
            # EPA's correction takes what a blocked PurpleAir reads beyond any air.
            if impossible := {one for one in readings if one.pm25 > RANGES["pm25"][1]}:
                readings = [one for one in readings if one not in impossible]
                problem = f"{source.name}: it reads more than any air holds, and may need cleaning"
            if source.gives_all and readings:
                self._withdraw_those_missing_from(readings, source.name)
            self._history.add_readings(readings)
            self._log.trouble(source.name, problem, now)
            if source.labels_frames:
                self._problems[source.name] = problem
                self._unapplied += ((*_period(one), one.pm25) for one in readings)
                if readings:
                    _, self._newest = _period(max(readings))

    def _withdraw_those_missing_from(self, readings: list[Reading], source_name: str) -> None:
        """Take back deleted rows. A download of another period leaves the rows outside it."""
        ends_s, note = sorted({one.end_s for one in readings}), f"times of {source_name}"
        before_s = set(json.loads(self._history.note(note) or "[]"))
        last_s = max(before_s) if ends_s[0] == min(before_s, default=None) else ends_s[-1]
        if gone_s := {at for at in before_s.difference(ends_s) if ends_s[0] < at <= last_s}:
            stored = self._history.readings(min(gone_s) - LONGEST_READING_S, max(gone_s))
            gone = {one for one in stored if one.kind == "station" and one.end_s in gone_s}
            self._history.add_readings([], withdrawn=gone)
            self._unapplied += ((*_period(one), None) for one in gone)
            others = sorted(set(stored) - gone, key=lambda one: one.kind == "station")
            self._unapplied += ((*_period(one), one.pm25) for one in others)
        self._history.keep_note(note, json.dumps(ends_s))

    def pause(self, length: timedelta) -> None:
        """Stop fetching after the clock was put back, or readings would label earlier frames."""
        for source in self._sources:
            self._due_s[source] = time.monotonic() + min(length.total_seconds(), LONGEST_READING_S)

    def apply(self) -> None:
        """Label the frames that are kept already. If the disk refuses, the readings wait."""
        if self._unapplied:
            self._device.label_frames(self._unapplied)
            self._unapplied = []

    def completed(self, frame: Source, taken_at: datetime) -> Source:
        """Return the frame with its place, weather and label, as far as they are known yet."""
        settings = self._settings
        given = Conditions(lat=settings.lat, lon=settings.lon, typical_pm25=settings.typical_pm25)
        known = frame.conditions.filled_from(given)
        for source in self._sources:
            known = known.filled_from(source.weather(taken_at))
        services = (
            ("--fetch-weather", settings.fetch_weather, fetch_weather),
            ("--fetch-typical-pm25", settings.fetch_typical_pm25, fetch_typical_pm25),
        )
        frame = replace(frame, conditions=known)
        for option, is_wanted, fetch in services:
            if is_wanted and time.monotonic() >= self._due_s.get(option, 0):
                [known], problems = fetch([known])
                self._due_s[option] = time.monotonic() + _PAUSE_AFTER_FAILURE_S if problems else 0
                self._log.trouble(option, "; ".join(problems))
        pm25 = self._history.label_at(taken_at.timestamp()) if self._gives_labels else frame.pm25
        return replace(with_derived(frame, "fetched", known), pm25=pm25)

    def trouble(self, now: datetime) -> str:
        """Return what the owner should see to, which is empty if all is well."""
        if abs(now - self._reviewed) >= _REVIEW_EVERY:
            recent = (one for one in self._device.doubted() if one.last_day >= now.date() - _RECENT)
            self._doubts, self._reviewed = " ".join(map(str, recent)), now
        troubles = [f"{problem}." for problem in self._problems.values() if problem]
        if self._newest and self._newest < now - _RECENT:
            troubles.append(f"The newest reading is of {self._newest:%Y-%m-%d}.")
        return " ".join([*troubles, self._doubts]).strip()


def _period(reading: Reading) -> tuple[datetime, datetime]:
    """Return the first and the last moment that a reading covers."""
    first_s, last_s = reading.start_s + 0.001, reading.end_s
    return datetime.fromtimestamp(first_s, UTC), datetime.fromtimestamp(last_s, UTC)
