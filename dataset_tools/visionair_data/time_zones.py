"""Time zones: by place, by name and as written offsets."""

import math
import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from visionair_model.errors import InputError

_OFFSET = re.compile(r"z|utc|gmt|(?:utc|gmt)?\s*([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)


def zone_at(lat: float, lon: float) -> ZoneInfo:
    """Return the zone of the place's clocks, or its nautical zone where the map has a gap."""
    from tzfpy import get_tz  # Slow to load, and most times come with their offset.

    # The sign of an Etc zone is the reverse of its offset.
    return ZoneInfo(get_tz(lon, lat) or f"Etc/GMT{-round(lon / 15):+d}")


def zone_if_placed(lat: float | None, lon: float | None) -> ZoneInfo | None:
    """Return the zone of the place's clocks, or None if a coordinate is None or NaN."""
    return None if lat is None or lon is None or math.isnan(lat + lon) else zone_at(lat, lon)


@cache
def zone_names() -> dict[str, str]:
    """Return the name of every zone, under that name in lower case."""
    return {name.casefold(): name for name in sorted(available_timezones())}


def parse_offset(text: str) -> timedelta | None:
    """Return the offset from UTC in a text such as `Z`, `+05:30` or `UTC+1`, if it is one."""
    if not (match := _OFFSET.fullmatch(text)):
        return None
    offset = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
    return -offset if match[1] == "-" else offset


def parse_zone(name: str) -> tzinfo:
    """Return the zone with this name (`Asia/Kolkata`) or fixed offset (`+05:30`)."""
    wanted = name.strip().casefold()
    if (offset := parse_offset(wanted)) is not None:
        return timezone(offset)
    if wanted in zone_names():
        return ZoneInfo(zone_names()[wanted])
    raise InputError(f"unknown time zone {name!r}; give one like Asia/Kolkata, UTC or +05:30")


def with_offset(clock: datetime, zone: tzinfo) -> datetime | None:
    """Return the moment that `clock` shows in `zone`, unless clocks skipped or repeated it."""
    offset = zone.utcoffset(clock)
    if offset is None or offset != zone.utcoffset(clock.replace(fold=1)):
        return None
    return clock.replace(tzinfo=timezone(offset))
