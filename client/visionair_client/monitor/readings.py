"""Where readings come from: files, OpenAQ, a sensor at home, and a federation's bulletin."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd

from visionair_client.device import BULLETIN_FILE
from visionair_client.membership import Membership
from visionair_client.monitor.history import LONGEST_READING_S, Reading
from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.live import openaq
from visionair_data.live.local_sensor import LocalSensor
from visionair_data.readings import matching
from visionair_data.readings.reader import no_readings, read_readings
from visionair_data.readings.series import Series, columns_of, distance_km, measured
from visionair_model.conditions import WEATHER, Conditions
from visionair_model.errors import InputError
from visionair_model.protocol.wire import LABEL_KM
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
        """What is new, with the best last. Raises `InputError` with the cause."""

    def weather(self, when: datetime) -> Conditions:
        return Conditions()


class _Stations(ReadingSource):
    def __init__(self, lat: float, lon: float, max_km: float) -> None:
        self._lat, self._lon, self._max_km = lat, lon, max_km

    def _within_reach(self, table: pd.DataFrame) -> list[Reading]:
        """The nearest station last, so that it replaces the others."""
        short = measured(table[60 * table["minutes"] <= LONGEST_READING_S])
        stations = [
            (float(distance_km(self._lat, self._lon, one.lat[-1], one.lon[-1])), one)
            for one in Series.each(columns_of(short), "pm25")
        ]
        placed = sorted((s for s in stations if not math.isnan(s[0])), key=lambda s: -s[0])
        if stations and not placed:
            raise InputError(
                f"{stations[0][1].station!r} has no place; convert its file with "
                "`visionair dataset read --lat --lon`"
            )
        if placed and (km := placed[-1][0]) > self._max_km:
            raise InputError(
                f"the nearest station is {km:.1f} km away, beyond --max-km {self._max_km:g}; "
                "raise that if both breathe the same air"
            )
        return [
            Reading(float(end_s), "station", float(start_s), float(pm25))
            for km, one in placed
            if km <= self._max_km
            for end_s, start_s, pm25 in zip(one.end_s, one.start_s, one.values, strict=True)
        ]


class _Files(_Stations):
    """Read again whenever they change."""

    def __init__(self, paths: Sequence[Path], lat: float, lon: float, max_km: float) -> None:
        super().__init__(lat, lon, max_km)
        self._paths = paths
        self._stamps: object = None
        self._problem = ""

    @abstractmethod
    def _read(self) -> list[Reading]: ...

    def fetch(self, now: datetime) -> list[Reading]:
        if (stamps := change_stamps(self._paths)) != self._stamps:
            self._stamps, self._problem = stamps, ""
            try:
                return self._read()
            except (InputError, OSError) as error:
                self._problem = str(error)
        if self._problem:
            raise InputError(self._problem)
        return []


class ReadingFiles(_Files):
    name = "--readings"
    gives_all = True
    _weather = no_readings()
    understood: Sequence[str] = ()
    """How the files were last read, in the reader's words."""

    def _read(self) -> list[Reading]:
        found = read_readings(self._paths)
        table, self.understood = found.table, found.read_log.lines()
        self._weather = table if table.columns.isin(WEATHER).any() else no_readings()
        readings = self._within_reach(table)
        if not readings and self._weather.empty:
            raise InputError("they hold no measured PM2.5 for periods of three hours or less")
        return readings

    def weather(self, when: datetime) -> Conditions:
        near = self._weather[(self._weather["time"] - when).abs() <= timedelta(hours=4)]
        if near.empty:
            return Conditions()
        frame = pd.DataFrame({"time_s": [when.timestamp()], "lat": self._lat, "lon": self._lon})
        found = (
            pd.DataFrame(dict(matching.weather(columns_of(frame), columns_of(near))))
            .iloc[0]
            .dropna()
        )
        return Conditions(None, **{str(name): float(value) for name, value in found.items()})


class BulletinReadings(_Files):
    """Only for the charts: the federation's own loop labels the frames."""

    name = "the bulletin"
    labels_frames = False

    def __init__(self, home: Path, lat: float, lon: float) -> None:
        super().__init__([home / BULLETIN_FILE], lat, lon, LABEL_KM)

    def _read(self) -> list[Reading]:
        [path] = self._paths
        if not path.exists():
            return []
        try:
            with Membership(path.parent) as membership:
                self._max_km = membership.max_km
            return self._within_reach(Bulletin.from_bytes(path.read_bytes(), path).readings)
        except InputError:  # which that loop reports
            return []


class OpenAq(_Stations):
    name = "--fetch-readings"
    every = timedelta(minutes=30)

    def __init__(self, api_key: str, lat: float, lon: float, max_km: float) -> None:
        super().__init__(lat, lon, max_km)
        self._api_key = api_key

    def fetch(self, now: datetime) -> list[Reading]:
        radius_km = max(self._max_km, _SEARCHED_KM)
        table = openaq.fetch_readings(
            self._lat, self._lon, radius_km, now - _FETCHED, now, self._api_key
        )
        if not (readings := self._within_reach(table)):
            raise InputError(f"OpenAQ has no readings of this week within {radius_km:g} km")
        return readings


class SensorReadings(ReadingSource):
    """Each reading stands for the time since the one before, if that was not long ago."""

    name = "--sensor"

    def __init__(self, sensor: LocalSensor, frames_every: timedelta) -> None:
        self._sensor = sensor
        self.every = min(frames_every, _SENSOR_PERIOD)
        self._last_s = 0.0

    def fetch(self, now: datetime) -> list[Reading]:
        pm25, end_s = self._sensor.pm25(), datetime.now(UTC).timestamp()
        period_s = _SENSOR_PERIOD.total_seconds()
        follows = 0 < end_s - self._last_s < 2 * period_s
        start_s, self._last_s = self._last_s if follows else end_s - period_s, end_s
        return [Reading(end_s, "sensor", start_s, pm25)]
