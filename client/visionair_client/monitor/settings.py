"""The monitor's options, which it remembers in the device's folder, and the place they give."""

import json
from dataclasses import dataclass
from datetime import timedelta, tzinfo
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from visionair_client.monitor_files import SETTINGS_FILE
from visionair_data.sun import is_daylight_in_region
from visionair_data.time_zones import zone_at
from visionair_model.errors import InputError
from visionair_model.protocol.wire import LABEL_KM
from visionair_model.storage.files import refuse_newer
from visionair_model.storage.private_files import write_privately
from visionair_web.access import is_loopback

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Place:
    lat: float
    lon: float

    @property
    def zone(self) -> tzinfo:
        return zone_at(self.lat, self.lon)

    def is_daylight(self, time_s: float) -> bool:
        return is_daylight_in_region(time_s, self.lat, self.lon)


class MonitorSettings(BaseModel):
    """Each field is the option of the same name."""

    model_config = ConfigDict(frozen=True)

    source: str | None = Field(default=None, repr=False)
    fingerprint: str | None = None
    lat: float | None = None
    lon: float | None = None
    every: timedelta = timedelta(minutes=5)
    timezone: str | None = None
    readings: tuple[Path, ...] = ()
    fetch_readings: bool = False
    sensor: str | None = Field(default=None, repr=False)
    max_km: float = LABEL_KM
    fetch_weather: bool = False
    typical_pm25: float | None = None
    fetch_typical_pm25: bool = False
    name: str = "Air quality"
    scale: Literal["us", "india", "china", "europe"] = "us"
    host: str = "127.0.0.1"
    port: int = 8762
    public: bool = False
    show_picture: bool = False
    show_place: bool = False
    show_readings: bool = False
    static_site: Path | None = None
    alert_above: tuple[float, ...] = ()
    daily_summary: bool = False

    @field_validator("alert_above", mode="before")
    @classmethod
    def _one_limit_in_format_1(cls, stored: object) -> object:
        return [stored] if isinstance(stored, int | float) else stored

    @property
    def place(self) -> Place:
        if self.lat is None or self.lon is None:
            raise InputError("the camera's place decides daylight and labels; give --lat and --lon")
        return Place(self.lat, self.lon)

    @property
    def is_public(self) -> bool:
        return self.public or not is_loopback(self.host)

    @property
    def publishes_readings(self) -> bool:
        """Whether readings are shown. Anyone could match them with a public map of stations."""
        return self.show_readings or self.show_place or not (self.is_public or self.static_site)

    @classmethod
    def remembered(cls, home: Path) -> Self:
        path = home / SETTINGS_FILE
        if not path.exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            refuse_newer(path, "a monitor's options", stored["format"], FORMAT_VERSION)
            return cls.model_validate(stored)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path}: damaged; give the options again, with --reset") from None

    def remember(self, home: Path) -> None:
        """Store the options for their owner alone, since a camera's URL may hold a password."""
        chosen = self.model_dump(mode="json", exclude_defaults=True)
        content = json.dumps({"format": FORMAT_VERSION} | chosen, indent=2).encode()
        path = home / SETTINGS_FILE
        # Unchanged options are not written, so that a monitor can start on a full disk.
        if not path.exists() or path.read_bytes() != content:
            write_privately(path, content)
