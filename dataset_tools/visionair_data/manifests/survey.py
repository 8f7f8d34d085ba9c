"""One pass over the photos: when and where each was taken, and a thumbnail to compare."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import cast

import cv2

from visionair_data.photos.exif import Metadata
from visionair_data.photos.file_names import NamePattern, place_in_name, time_in_name
from visionair_data.photos.photo import read_photo
from visionair_data.time_zones import with_offset, zone_if_placed
from visionair_model.arrays import Pixels
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress

_THUMBNAIL_SIDE_PX = 24
# A backslash reads back as a folder; a surrogate stands for a byte that is not UTF-8.
_UNWRITABLE = re.compile(r"[\\\r\n\ud800-\udfff]|^\s")


@dataclass(frozen=True, eq=False)
class SurveyedPhoto:
    path: Path
    site: str
    conditions: Conditions
    time_source: str
    """Where the time came from or, if there is none, why not."""
    thumbnail: Pixels


NO_TIME = "no time in its EXIF or its name; give --name-time or --time"
NO_ZONE = "its clock has no zone; give --timezone, or --lat and --lon"
_CLOCKS_CHANGED = "taken in the hour when the clocks changed"


def survey(
    folder: Path,
    paths: list[Path],
    site: str | None,
    fallback: Conditions,
    zone: tzinfo | None,
    on_progress: OnProgress,
    pattern: NamePattern | None = None,
) -> tuple[list[SurveyedPhoto], list[str]]:
    """Return the photos that can be read, and a line about each of the others."""
    shots, unreadable = [], []
    for done, path in enumerate(paths, 1):
        name = path.relative_to(folder).as_posix()
        try:
            if _UNWRITABLE.search(name):
                raise InputError(f"{name!a}: a manifest cannot hold this name; rename the file")
            photo = read_photo(path)
        except InputError as error:
            unreadable.append(str(error))
        else:
            size = (_THUMBNAIL_SIDE_PX, _THUMBNAIL_SIDE_PX)
            # Grey, because saving a JPEG again changes its colours most.
            grey = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY)
            thumbnail = cast("Pixels", cv2.resize(grey, size, interpolation=cv2.INTER_AREA))
            named = (pattern and pattern.time_in(name)) or time_in_name(
                path.absolute().as_posix(), path
            )
            conditions, time_source = _when_and_where(photo.metadata, name, named, fallback, zone)
            own_site = site or _site(folder, name)
            shots.append(SurveyedPhoto(path, own_site, conditions, time_source, thumbnail))
        on_progress("Reading photos", done, len(paths))
    return shots, unreadable


def _site(folder: Path, name: str) -> str:
    """Name a photo's site after its first subfolder, unless that is a date or a camera's own."""
    first, _, rest = name.partition("/")
    is_place = rest and not re.fullmatch(r"[\d\W_]+|DCIM|\d{3}\w{5}", first, re.IGNORECASE)
    return first if is_place else folder.resolve().name


def _when_and_where(
    metadata: Metadata, name: str, named: datetime | None, fallback: Conditions, zone: tzinfo | None
) -> tuple[Conditions, str]:
    recorded = metadata.conditions
    lat, lon = recorded.lat, recorded.lon
    if lat is None:
        lat, lon = place_in_name(name) or (fallback.lat, fallback.lon)
    candidates: dict[str, datetime | None] = {
        "exif": recorded.taken_at or metadata.clock,
        "name": named,
        "option": fallback.taken_at,
    }
    source, time = next(((k, time) for k, time in candidates.items() if time), (NO_TIME, None))
    if time and time.tzinfo is None:
        zone = zone or zone_if_placed(lat, lon)
        time = with_offset(time, zone) if zone else None
        if time is None:
            source = _CLOCKS_CHANGED if zone else NO_ZONE
    return Conditions(time, lat, lon), source
