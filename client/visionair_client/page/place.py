"""The saved place, which stands in for a photo's own when an upload has lost it."""

import json
from pathlib import Path

from pydantic import BaseModel, Field

from visionair_client.device import PLACE_FILE
from visionair_data.readings.series import distance_km
from visionair_model.conditions import RANGES, Conditions
from visionair_model.errors import InputError
from visionair_model.storage.files import refuse_newer
from visionair_model.storage.private_files import write_privately

FORMAT_VERSION = 1
_LEAST_PM25, _MOST_PM25 = RANGES["typical_pm25"]
# About as far as a fetched usual level holds, since its place is rounded to 0.1°.
_SAME_PLACE_KM = 10


class Place(BaseModel):
    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=180)
    typical_pm25: float | None = Field(None, ge=_LEAST_PM25, le=_MOST_PM25)


def saved_place(home: Path) -> Place | None:
    path = home / PLACE_FILE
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
    write_privately(home / PLACE_FILE, json.dumps(stored).encode())


def forget_place(home: Path) -> None:
    (home / PLACE_FILE).unlink(missing_ok=True)


def is_same_place(one: Conditions | Place, other: Conditions | Place) -> bool:
    """Return whether both places are known, and near enough to share a usual level."""
    if one.lat is None or one.lon is None or other.lat is None or other.lon is None:
        return False
    return bool(distance_km(one.lat, one.lon, other.lat, other.lon) <= _SAME_PLACE_KM)
