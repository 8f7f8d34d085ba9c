"""The saved place, which stands in for a photo's own when an upload has lost it."""

import json
from pathlib import Path

from pydantic import BaseModel, Field

from visionair_data.readings.series import distance_km
from visionair_model.conditions import RANGES, Conditions
from visionair_model.errors import InputError
from visionair_model.storage.files import refuse_newer
from visionair_model.storage.private_files import write_privately

FORMAT_VERSION = 1
_FILE_NAME = "place.json"
_LEAST_PM25, _MOST_PM25 = RANGES["typical_pm25"]
# About as far as a fetched usual level holds, since its place is rounded to 0.1°.
_SAME_PLACE_KM = 10


class Place(BaseModel):
    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=180)
    typical_pm25: float | None = Field(None, ge=_LEAST_PM25, le=_MOST_PM25)

    def is_near(self, other: "Place") -> bool:
        return is_same_place(*(Conditions(lat=one.lat, lon=one.lon) for one in (self, other)))


def saved_place(home: Path) -> Place | None:
    path = home / _FILE_NAME
    try:
        stored = json.loads(path.read_bytes())
        refuse_newer(path, "a saved place", stored["format"], FORMAT_VERSION)
        return Place.model_validate(stored["place"])
    except FileNotFoundError:
        return None
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: damaged; delete it") from None


def save_place(home: Path, place: Place) -> None:
    stored = {"format": FORMAT_VERSION, "place": place.model_dump()}
    write_privately(home / _FILE_NAME, json.dumps(stored).encode())


def forget_place(home: Path) -> None:
    (home / _FILE_NAME).unlink(missing_ok=True)


def is_same_place(one: Conditions, other: Conditions) -> bool:
    """An unknown place is the same as no other."""
    if one.lat is None or one.lon is None or other.lat is None or other.lon is None:
        return False
    return bool(distance_km(one.lat, one.lon, other.lat, other.lon) <= _SAME_PLACE_KM)
