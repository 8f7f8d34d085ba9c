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
from visionair_data.readings.reader import ReadOptions, no_readings, read_readings, readings_csv
from visionair_data.readings.series import measured
from visionair_model.conditions import WEATHER, Conditions
from visionair_model.errors import InputError
from visionair_model.storage.files import change_stamps, write_atomically
from visionair_server.deployment.folder import READINGS_FILE

_FETCH_EVERY_S = 3600
_DASHBOARD_DAYS = 366
_MAP_FITTING_DAYS = 40


@dataclass(frozen=True)
class BulletinInputs:
    files: tuple[Path, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)
    days: float = 7
    centre: tuple[float, float] | None = None
    """The latitude and longitude around which readings and weather are fetched."""
    radius_km: float = 15
    weather: bool = False
    openaq_key: str | None = field(default=None, repr=False)


class BulletinPublisher:
    def __init__(self, sources: BulletinInputs, say: Callable[[str], None], folder: Path) -> None:
        """Refuse files that cannot be read now. If they break later, their last readings stay."""
        self.content = b""
        self.summary = "none, so devices get no labels from this server"
        self._sources, self._say, self._folder = sources, say, folder
        self._tables: dict[str, pd.DataFrame] = {}
        self._fetched_at = -float("inf")
        self._how_read: object = None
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
        bulletin = self._screened_bulletin(readings)
        try:
            # The dashboard may be another process, so its city map reads them from a file.
            if len(recent := _recent(readings, _DASHBOARD_DAYS)):
                write_atomically(self._folder / READINGS_FILE, readings_csv(recent).encode())
        except (InputError, OSError) as error:
            self._say(f"warning: the dashboard's city map keeps its earlier readings: {error}")
        if len(bulletin.readings) and (content := bulletin.to_bytes()) != self.content:
            self.content, self.summary = content, _summary(bulletin)
            self._say(f"Bulletin: {self.summary}.")

    def _screened_bulletin(self, readings: pd.DataFrame) -> Bulletin:
        """Return the bulletin, screened and with a map if hourly PM2.5 comes from two places."""
        days, withheld, city_map = self._sources.days, None, None
        recent = _recent(readings, max(_MAP_FITTING_DAYS, days))
        hourly = recent[(recent["minutes"] <= 60) & recent["pm25"].notna()]
        if len(hourly.drop_duplicates(["lat", "lon"])) >= 2:
            from visionair_server.bulletin.city_map import ScreenedCity  # This is slow to import.

            try:
                city = ScreenedCity(recent)
                withheld = city.withheld(readings)
                for line in city.cautions():
                    self._say(f"warning: in the bulletin's last day, {line}")
                city_map = city.bulletin_map()
            except InputError as error:
                self._say(f"warning: the bulletin goes out without a city map: {error}")
        return replace(Bulletin.of(readings, days, datetime.now(UTC), withheld), map=city_map)

    def _from_files(self) -> pd.DataFrame:
        readings = read_readings(self._sources.files, self._sources.options)
        table = readings.table
        if "pm25" in table and table.dropna(subset="pm25")["lat"].isna().all():
            raise InputError(
                f"{self._sources.files[0]}: does not say where its stations are; give "
                "--station-lat and --station-lon, or --stations FILE"
            )
        # Files may change every hour, so this is told again only if they are read another way.
        if (how_read := (readings.read_log.notes, readings.read_log.uses)) != self._how_read:
            self._how_read = how_read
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


def _recent(readings: pd.DataFrame, days: float) -> pd.DataFrame:
    """Return what stations with coordinates measured in the `days` up to the newest PM2.5."""
    if "pm25" not in readings:
        return readings[:0].assign(pm25=0.0)
    rows = measured(readings[readings["time"] <= datetime.now(UTC)]).dropna(subset="lat")
    if (times := rows["time"][rows["pm25"].notna()]).empty:
        return rows[:0]
    # The period starts at a midnight, so that the map's fit stays the same all day.
    first: pd.Timestamp = max(times.min(), (times.max() - timedelta(days=days)).floor("D"))
    return rows[rows["time"] >= first]


def _summary(bulletin: Bulletin) -> str:
    # Fetched weather is always fresh, and must not hide that the stations' files are not.
    times = bulletin.readings.dropna(subset="pm25")["time"]
    summary = "no PM2.5 readings"
    if len(times):
        summary = f"{len(times)} PM2.5 readings, the newest of {times.max():%Y-%m-%d %H:%M} UTC"
    if bulletin.readings[list(WEATHER)].notna().any(axis=None):
        summary += ", and weather"
    if bulletin.withheld:
        summary += (
            f"; {len(bulletin.withheld)} PM2.5 readings are withheld from devices, because "
            "other stations do not bear them out"
        )
    return summary
