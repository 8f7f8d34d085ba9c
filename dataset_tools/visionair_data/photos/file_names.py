"""The time and place that a camera or an app wrote into a file's name."""

import re
from datetime import UTC, datetime, timedelta, timezone
from pathlib import PurePosixPath

_TIME = re.compile(
    r"""(?<!\d)(?P<year>(?:19|20)\d\d)(?P<dash>[-_./]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)
    (?P<joint>[-_\ T/]|\ at\ )?
    (?P<hour>\d\d|\d(?=[.:h]))(?P<dot>[-_.:h]?)(?P<minute>\d\d)
    (?:(?P=dot)(?P<second>\d\d)(?:\.?\d{3})?)?(?!\d)
    (?:\s?(?P<half>[AP]M)\b
    |[_\ ]?(?P<utc>Z|UTC)(?![A-Z])
    |(?P<sign>[-+])(?P<hours>0\d|1[0-4]):?(?P<minutes>00|30|45)(?!\d))?""",
    re.VERBOSE | re.IGNORECASE,
)
_PLACE = re.compile(
    r"lat[_= ]?(-?\d\d?\.\d+)[-_, ]+(?:lon|lng)[_= ]?(-?\d{1,3}\.\d+)"
    r"|(?:^|[_ @])(-?\d\d?\.\d{4,})[_,] ?(-?\d{1,3}\.\d{4,})",
    re.IGNORECASE,
)


def time_in_name(name: str) -> datetime | None:
    """A year-first date with a clock, as in `IMG_20250129_160000` or `2025-01-29/16.00`.

    It has an offset only if the name gives one.
    """
    file = PurePosixPath(name).name
    # These name the moment at which the picture was passed on, not taken.
    if re.match(r"whatsapp|signal-|screenshot|screen shot", file, re.IGNORECASE):
        return None
    if not (match := _TIME.search(file) or _TIME.search(name)):
        return None
    parts = {k: int(match[k] or 0) for k in ("year", "month", "day", "hour", "minute", "second")}
    if match["half"]:
        parts["hour"] = parts["hour"] % 12 + 12 * (match["half"].upper() == "PM")
    zone = UTC if match["utc"] or file.startswith("PXL_") else None  # Pixel phones name in UTC.
    # After any other joint than T, a minus sign is a separator.
    if match["sign"] == "+" or (match["sign"] and match["joint"] == "T"):
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"]))
        zone = timezone(offset if match["sign"] == "+" else -offset)
    try:
        year, month, day, hour, minute, second = parts.values()
        return datetime(year, month, day, hour, minute, second, tzinfo=zone)
    except ValueError:
        return None


def place_in_name(name: str) -> tuple[float, float] | None:
    """Latitude and longitude, as in `lat45.52_lon9.2` or `cam_45.5201_9.2003`."""
    if not (match := _PLACE.search(PurePosixPath(name).name)):
        return None
    lat, lon = (float(number) for number in match.groups() if number)
    return (lat, lon) if abs(lat) <= 90 and abs(lon) <= 180 else None
