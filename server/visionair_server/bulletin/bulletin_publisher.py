"""Keeping the bulletin up to date with the operator's files and, on request, with services."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd

from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.live.json_client import rounded
from visionair_data.live.open_meteo import fetch_weather
from visionair_data.live.openaq import fetch_readings
from visionair_data.readings.reader import ReadOptions, no_readings, read_readings
from visionair_model.conditions import WEATHER, Conditions
from visionair_model.errors import InputError
from visionair_model.storage.files import change_stamps
from visionair_server.bulletin.city_map import publish_map

_FETCH_EVERY_S = 3600


@dataclass(frozen=True)
class BulletinInputs:
    files: tuple[Path, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)
    days: float = 7
    centre: tuple[float, float] | None = None
    """Latitude and longitude of the city, for what is fetched."""
    radius_km: float = 15
    weather: bool = False
    openaq_key: str | None = field(default=None, repr=False)


class BulletinPublisher:
    def __init__(self, sources: BulletinInputs, say: Callable[[str], None], folder: Path) -> None:
        """Refuses files that cannot be read now; later on, the last good reading of them stays."""
        self.content = b""
        self.summary = "none, so devices get no labels from this server"
        self._sources, self._say, self._folder = sources, say, folder
        self._tables: dict[str, pd.DataFrame] = {}
        self._fetched_at = -float("inf")
        self._understood: object = None
        self._stamps = change_stamps(sources.files)
        if sources.files:
            self._tables["files"] = self._from_files()
            self._compose()

    def refresh(self) -> None:
        due: dict[str, Callable[[], pd.DataFrame]] = {}
        if (stamps := change_stamps(self._sources.files)) != self._stamps:
            self._stamps, due["files"] = stamps, self._from_files
        if time.monotonic() - self._fetched_at > _FETCH_EVERY_S:
            self._fetched_at = time.monotonic()
            due |= {"OpenAQ": self._from_openaq} if self._sources.openaq_key else {}
            due |= {"weather": self._from_open_meteo} if self._sources.weather else {}
        for name, read in due.items():
            try:
                self._tables[name] = read()
                self._compose()
            except (InputError, OSError) as error:
                self._say(f"warning: the bulletin keeps its earlier readings: {error}")

    def _compose(self) -> None:
        readings = pd.concat([no_readings(), *self._tables.values()], ignore_index=True)
        days = self._sources.days
        withheld, city_map = publish_map(readings, days, self._folder, self._say)
        bulletin = replace(Bulletin.of(readings, days, datetime.now(UTC), withheld), map=city_map)
        if len(table := bulletin.readings) and (content := bulletin.to_bytes()) != self.content:
            self.content = content
            # Fetched weather is always fresh, and must not hide that the stations' files are not.
            times = table["time"][table["pm25"].notna()]
            self.summary = (
                f"{len(times)} PM2.5 readings, the newest of {times.max():%Y-%m-%d %H:%M} UTC"
                if len(times)
                else "no PM2.5 readings"
            ) + (", and weather" if table[list(WEATHER)].notna().any(axis=None) else "")
            if bulletin.withheld:
                self.summary += (
                    f"; {len(bulletin.withheld)} PM2.5 readings are withheld from devices, because "
                    "other stations do not bear them out"
                )
            self._say(f"Bulletin: {self.summary}.")

    def _from_files(self) -> pd.DataFrame:
        readings = read_readings(self._sources.files, self._sources.options)
        table = readings.table
        if "pm25" in table and table.dropna(subset="pm25")["lat"].isna().all():
            raise InputError(
                f"{self._sources.files[0]}: does not say where its stations are; give "
                "--station-lat and --station-lon, or --stations FILE"
            )
        # Files may change every hour, so this is told again only if they are read another way.
        if (understood := (readings.read_log.notes, readings.read_log.uses)) != self._understood:
            self._understood = understood
            for line in readings.read_log.lines():
                self._say(line)
        return table

    def _from_openaq(self) -> pd.DataFrame:
        sources, now = self._sources, datetime.now(UTC)
        assert sources.centre
        assert sources.openaq_key
        first = now - timedelta(days=sources.days)
        asked = *sources.centre, sources.radius_km, first, now, sources.openaq_key
        return fetch_readings(*asked, on_problem=lambda problem: self._say(f"warning: {problem}"))

    def _from_open_meteo(self) -> pd.DataFrame:
        assert self._sources.centre
        lat, lon = map(rounded, self._sources.centre)
        last = pd.Timestamp.now(UTC).floor("h")
        hours = pd.date_range(end=last, periods=round(24 * self._sources.days), freq="h")
        # A second past the hour has that hour's values, and the rain of the hour that it begins.
        asked = [Conditions(hour + timedelta(seconds=1), lat, lon) for hour in hours]
        found, problems = fetch_weather(asked)
        table = pd.DataFrame(map(vars, found))[list(WEATHER)].astype(float)
        if table.isna().all(axis=None):
            raise InputError(f"Open-Meteo: {problems[0].partition(': ')[2]}")
        return table.assign(station="Open-Meteo", lat=lat, lon=lon, time=hours, minutes=60.0)
