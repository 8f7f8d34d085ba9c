"""Where readings come from: files, OpenAQ, a sensor at home, and a federation's bulletin."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_client.device import BULLETIN_FILE
from visionair_client.membership import Membership
from visionair_client.monitor.history import LONGEST_READING_S, Reading
from visionair_client.monitor.settings import MonitorSettings, Place
from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.live import openaq
from visionair_data.live.local_sensor import LocalSensor
from visionair_data.readings import matching
from visionair_data.readings.reader import no_readings, read_readings
from visionair_data.readings.series import Series, columns_of, distance_km, measured
from visionair_model.conditions import WEATHER, Conditions
from visionair_model.errors import InputError
from visionair_model.storage.files import change_stamps

_SENSOR_PERIOD = timedelta(minutes=2)
# OpenAQ is told the radius, so it is the same for most cameras.
_SEARCHED_KM = 5.0
_FETCHED = timedelta(days=7)


class ReadingSource(ABC):
    name: str
    every = timedelta(0)
    """The least time between two calls of `fetch`."""
    labels_frames = True
    gives_all = False
    """Whether `fetch` gives all readings again after a change, so that one can be taken back."""

    @abstractmethod
    def fetch(self, now: datetime) -> list[Reading]:
        """Return the new readings, with the best last, or raise `InputError` with the cause."""

    def weather(self, when: datetime) -> Conditions:
        return Conditions()


class ReadingFiles(ReadingSource):
    """The files of `--readings`, which are read again whenever they change."""

    name = "--readings"
    gives_all = True

    def __init__(self, settings: MonitorSettings) -> None:
        self._settings, self._weather, self._problem = settings, no_readings(), ""
        self._stamps: object = None
        self.understood: Sequence[str] = ()
        """How the files were last read, in the reader's words."""

    def fetch(self, now: datetime) -> list[Reading]:
        if (stamps := change_stamps(self._settings.readings)) != self._stamps:
            self._stamps, self._problem = stamps, ""
            try:
                return self._read()
            except (InputError, OSError) as error:
                self._problem = str(error)
        if self._problem:
            raise InputError(self._problem)
        return []

    def weather(self, when: datetime) -> Conditions:
        near = self._weather[(self._weather["time"] - when).abs() <= timedelta(hours=4)]
        if near.empty:
            return Conditions()
        frame = {"time_s": when.timestamp(), **vars(self._settings.place)}
        found = matching.weather({k: np.array([v]) for k, v in frame.items()}, columns_of(near))
        return Conditions(None, **{k: float(v[0]) for k, v in found.items() if not np.isnan(v[0])})

    def _read(self) -> list[Reading]:
        found = read_readings(self._settings.readings)
        table, self.understood = found.table, found.read_log.lines()
        self._weather = table if table.columns.isin(WEATHER).any() else no_readings()
        readings = _within_reach(table, self._settings.place, self._settings.max_km)
        if not readings and self._weather.empty:
            raise InputError("they hold no measured PM2.5 for periods of three hours or less")
        return readings


class BulletinReadings(ReadingSource):
    """Only for the charts. The federation's own loop labels the frames, and reports problems."""

    name = "the bulletin"
    labels_frames = False

    def __init__(self, home: Path, place: Place) -> None:
        self._file, self._place = home / BULLETIN_FILE, place
        self._stamps: object = None

    def fetch(self, now: datetime) -> list[Reading]:
        before, self._stamps = self._stamps, change_stamps([self._file])
        if self._stamps == before:
            return []
        try:
            bulletin = Bulletin.from_bytes(self._file.read_bytes(), self._file)
            with Membership(self._file.parent) as membership:
                return _within_reach(bulletin.readings, self._place, membership.max_km)
        except (InputError, OSError):
            return []


class OpenAq(ReadingSource):
    name = "--fetch-readings"
    every = timedelta(minutes=30)

    def __init__(self, settings: MonitorSettings, api_key: str) -> None:
        self._place, self._max_km, self._api_key = settings.place, settings.max_km, api_key

    def fetch(self, now: datetime) -> list[Reading]:
        place, radius_km = self._place, max(self._max_km, _SEARCHED_KM)
        table = openaq.fetch_readings(
            place.lat, place.lon, radius_km, now - _FETCHED, now, self._api_key
        )
        if not (readings := _within_reach(table, place, self._max_km)):
            raise InputError(f"OpenAQ has no readings of this week within {radius_km:g} km")
        return readings


class SensorReadings(ReadingSource):
    """Each reading stands for the time since the one before, if that was not long ago."""

    name = "--sensor"

    def __init__(self, sensor: LocalSensor, frames_every: timedelta) -> None:
        self._sensor, self._last_s = sensor, 0.0
        self.every = min(frames_every, _SENSOR_PERIOD)

    def fetch(self, now: datetime) -> list[Reading]:
        pm25, end_s = self._sensor.pm25(), datetime.now(UTC).timestamp()
        period_s = _SENSOR_PERIOD.total_seconds()
        follows = 0 < end_s - self._last_s < 2 * period_s
        start_s, self._last_s = self._last_s if follows else end_s - period_s, end_s
        return [Reading(end_s, "sensor", start_s, pm25)]


def _within_reach(table: pd.DataFrame, place: Place, max_km: float) -> list[Reading]:
    """Return the nearby stations' readings. The nearest comes last, and so replaces the others."""
    short = measured(table[60 * table["minutes"] <= LONGEST_READING_S])
    stations = [
        (float(distance_km(place.lat, place.lon, one.lat[-1], one.lon[-1])), one)
        for one in Series.each(columns_of(short), "pm25")
    ]
    placed = sorted((s for s in stations if not math.isnan(s[0])), key=lambda s: -s[0])
    if stations and not placed:
        raise InputError(
            f"{stations[0][1].station!r} has no place; convert its file with "
            "`visionair dataset read --lat --lon`"
        )
    if placed and (km := placed[-1][0]) > max_km:
        raise InputError(
            f"the nearest station is {km:.1f} km away, beyond --max-km {max_km:g}; "
            "raise that if both breathe the same air"
        )
    return [
        Reading(float(end_s), "station", float(start_s), float(pm25))
        for km, one in placed
        if km <= max_km
        for end_s, start_s, pm25 in zip(one.end_s, one.start_s, one.values, strict=True)
    ]
