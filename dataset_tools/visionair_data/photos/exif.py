"""When, where and in how much light a photo was taken, from its EXIF tags (CIPA DC-008)."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

from PIL.ExifTags import GPS, IFD, Base

from visionair_data.time_zones import parse_offset, zone_at
from visionair_model.conditions import Conditions

if TYPE_CHECKING:
    from PIL.Image import Exif

Tags = Mapping[int, Any]

# A camera whose battery ran flat restarts in 1970, 1980 or on 1 January 2000.
_EARLIEST_CLOCK = datetime(2000, 1, 2)  # noqa: DTZ001
_LATEST_YEAR = 2200
_WORLD_OFFSETS_H = (*range(-12, 15), -9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5)
# The GPS clock stamps the last fix, which may be a little older than the photo.
_MAX_FIX_AGE_H = 5 / 60
# Civil time runs up to 3.6 hours ahead of the sun (western China, north-western Greenland).
_MAX_HOURS_FROM_SOLAR_TIME = 4.0


@dataclass(frozen=True)
class Metadata:
    """What a file says about its photo. None means unknown."""

    conditions: Conditions = field(default_factory=Conditions)
    """`taken_at`, `lat` and `lon`. A time whose zone cannot be known is left out."""
    clock: datetime | None = None
    """What the camera's clock showed, without a zone."""
    exposure_ev100: float | None = None
    """The metered light: about 15 in sunshine, 7 in an office, 3 on a lit street."""
    zone_from_place: bool = False
    """The file gave no offset, so `taken_at` is only as right as the place."""


def metadata_from_exif(exif: "Exif") -> Metadata:
    """Interpret the tags. One that is blank or malformed counts as absent."""
    capture, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    place = _place(gps)
    # DateTime and OffsetTime date the last edit, and are never used.
    clock = _clock(capture.get(Base.DateTimeOriginal))
    offset_h = _offset_h(capture.get(Base.OffsetTimeOriginal))
    if clock is None:
        clock = _clock(capture.get(Base.DateTimeDigitized))
        offset_h = _offset_h(capture.get(Base.OffsetTimeDigitized))

    taken_at, zone_from_place = None, False
    if clock is not None:
        gps_offset_h = _gps_offset_h(clock, gps)
        if offset_h is None and gps_offset_h == 0 and place and not _suits_longitude(0, place[1]):
            gps_offset_h = None  # More likely local time in the GPS tag than a phone on UTC.
        if offset_h is None:
            offset_h = gps_offset_h
        if offset_h is not None:
            taken_at = clock.replace(tzinfo=timezone(timedelta(hours=offset_h)))
            # Either the offset or the place is wrong, and together they would misplace the sun.
            # Only the GPS clock can show that this is a traveller's phone still on home time.
            if place and offset_h != gps_offset_h and not _suits_longitude(offset_h, place[1]):
                place = None
        elif place:
            taken_at, zone_from_place = in_zone_of(clock, *place), True

    lat, lon = place or (None, None)
    return Metadata(Conditions(taken_at, lat, lon), clock, _ev100(capture), zone_from_place)


def located(recorded: Metadata, given: Conditions) -> Conditions:
    """Return what the user gave, with the gaps filled from what the camera recorded.

    A camera clock that came without an offset is read in the zone of the given place.
    """
    conditions = given.filled_from(recorded.conditions)
    needs_zone = conditions.taken_at is None or recorded.zone_from_place
    if given.taken_at or not needs_zone or recorded.clock is None:
        return conditions
    if conditions.lat is None or conditions.lon is None:
        return conditions
    return replace(conditions, taken_at=in_zone_of(recorded.clock, conditions.lat, conditions.lon))


def in_zone_of(clock: datetime, lat: float, lon: float) -> datetime | None:
    """Return the moment at which clocks at that place showed `clock`, with a fixed offset."""
    offset = zone_at(lat, lon).utcoffset(clock)
    return None if offset is None else clock.replace(tzinfo=timezone(offset))


def _text(value: object) -> str:
    text = value.decode("ascii", "replace") if isinstance(value, bytes) else str(value)
    return text.strip("\0 ")


def _number(value: Any) -> float:
    """Return a tag's first number, or NaN where there is none, as for the rational 0/0."""
    try:
        return float(value[0] if isinstance(value, tuple) else value)
    except (TypeError, ValueError, IndexError):
        return math.nan


def _sexagesimal(value: object) -> float:
    """Return degrees or hours, from a tag of those, minutes and seconds."""
    parts = value if isinstance(value, tuple) and value else (value,)
    return math.fsum(abs(_number(part)) / 60**place for place, part in enumerate(parts[:3]))


def _clock(value: object) -> datetime | None:
    match = re.match(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)(?:\D(\d\d))?", _text(value))
    if not match:
        return None
    year, month, day, hour, minute, second = map(int, match.groups("0"))
    try:
        clock = datetime(year, month, day, hour, minute, second)  # noqa: DTZ001
    except ValueError:
        return None
    return clock if clock >= _EARLIEST_CLOCK and year <= _LATEST_YEAR else None


def _offset_h(value: object) -> float | None:
    offset = parse_offset(_text(value))
    return None if offset is None else offset / timedelta(hours=1)


def _gps_offset_h(clock: datetime, gps: Tags) -> float | None:
    """Return how far the camera's clock is ahead of the GPS clock, if by a real zone's offset."""
    midnight = _clock(f"{_text(gps.get(GPS.GPSDateStamp))} 00:00")
    if midnight is None:
        return None
    ahead_h = (clock - midnight) / timedelta(hours=1) - _sexagesimal(gps.get(GPS.GPSTimeStamp))
    nearest_h = min(_WORLD_OFFSETS_H, key=lambda offset_h: abs(offset_h - ahead_h))
    return nearest_h if abs(nearest_h - ahead_h) <= _MAX_FIX_AGE_H else None


def _suits_longitude(offset_h: float, lon: float) -> bool:
    return abs(math.remainder(offset_h - lon / 15, 24)) <= _MAX_HOURS_FROM_SOLAR_TIME


def _place(gps: Tags) -> tuple[float, float] | None:
    lat = _sexagesimal(gps.get(GPS.GPSLatitude))
    lon = _sexagesimal(gps.get(GPS.GPSLongitude))
    north = {"N": 1, "S": -1}.get(_text(gps.get(GPS.GPSLatitudeRef))[:1].upper())
    east = {"E": 1, "W": -1}.get(_text(gps.get(GPS.GPSLongitudeRef))[:1].upper())
    # Android hides a place by zeroing it: 0/1 reads as 0, and 0/0 as NaN, which is in no range.
    if north and east and lat <= 90 and lon <= 180 and (lat or lon):
        return north * lat, east * lon
    return None


def _ev100(capture: Tags) -> float | None:
    """Return the exposure value at ISO 100, log2(N² / t) - log2(ISO / 100), plus compensation."""
    f_number = _number(capture.get(Base.FNumber))
    seconds = _number(capture.get(Base.ExposureTime))
    iso = _number(capture.get(Base.ISOSpeedRatings))
    if not all(1e-9 < value < 1e9 for value in (f_number, seconds, iso)):
        return None
    bias = _number(capture.get(Base.ExposureBiasValue))
    return math.log2(f_number**2 / seconds * 100 / iso) + (bias if abs(bias) <= 6 else 0)
