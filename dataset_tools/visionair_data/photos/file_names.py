"""The time and place that a camera or an app wrote into a file's name."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from pathlib import Path, PurePosixPath

from visionair_data.time_zones import parse_zone
from visionair_model.errors import InputError

_DATE = r"(?<!\d)(?P<year>(?:19|20)\d\d)(?P<dash>[-_./]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
_AFTER_CLOCK = r"""(?:[-_.\s]?(?P<half>[AP])\.?M(?![A-Z\d]|[-_\ ](?:2[._]?5|10)(?!\d))  # not PM2.5
    |[_\ ]?(?P<utc>Z|UTC)(?![A-Z])
    |(?P<offset>[-+](?:0\d|1[0-4]):?(?:00|30|45))(?!\d))?
    [^/]*$"""  # A folder's name holds no more than when a series began, or an event's number.
_TIME = re.compile(
    _DATE
    + r"""(?P<joint>[-_\ T/]|\ at\ )?
    (?P<hour>\d\d|\d(?=[.:h]))(?P<dot>[-_.:h]?)(?P<minute>\d\d)
    (?:(?P=dot)(?P<second>\d\d)(?:\.?\d{3})?)?(?!\d)"""
    + _AFTER_CLOCK,
    re.VERBOSE | re.IGNORECASE,
)
_TIME_UNDER_DATE = re.compile(
    _DATE
    + r"""(?P<joint>/)[^/]*?(?<!\d)
    (?P<hour>\d\d)(?P<dot>[-_.:])(?P<minute>\d\d)(?P=dot)(?P<second>\d\d)(?!\d|(?P=dot)\d\d\b)"""
    + _AFTER_CLOCK,
    re.VERBOSE | re.IGNORECASE,
)
_UNIX_TIME = re.compile(r"(?<![a-z\d])(1[3-9]\d{8})(\d{3}|\.\d+)?(?![a-z\d])", re.IGNORECASE)
_SHORT_DATE_AND_CLOCK = re.compile(r"\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])([01]\d|2[0-3])[0-5]\d")
# These name the moment at which the picture was passed on, or its number at a website.
_NOT_THE_CAMERAS = re.compile(
    r"whatsapp|signal-|screenshot|screen shot|fb_img|received_|\d+_[\da-f]{10}(_\w)?\.",
    re.IGNORECASE,
)
_DIRECTIVES = {
    **dict.fromkeys("ymdHIMS", r"\d\d?"),
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "b": "[a-z]{3}",
    "B": "[a-z]{3,9}",
    "p": "[ap]m",
    "z": r"Z|[-+]\d\d:?\d\d",
}
_PLACE = re.compile(
    r"lat[_= ]?(-?\d\d?\.\d+)[-_, ]+(?:lon|lng)[_= ]?(-?\d{1,3}\.\d+)"
    r"|(?:^|[_ @])(-?\d\d?\.\d{4,})[_,] ?(-?\d{1,3}\.\d{4,})",
    re.IGNORECASE,
)


def time_in_name(name: str, file: Path | None = None) -> datetime | None:
    """Return the time in a name: a Unix time, or year first as in `IMG_20250129_160000`.

    The date may be in the folders of `name`, as in `2025/01/29/roof_16-00-00.jpg`. The files beside
    `file` show whether bare digits are a clock. The time has an offset only if the name gives one.
    """
    own = PurePosixPath(name).name
    if _NOT_THE_CAMERAS.match(own):
        return None
    if match := _TIME.search(own) or _TIME.search(name):
        return None if file and _is_counter(match, file) else _time(match)
    if (unix := _UNIX_TIME.search(own)) and len(re.findall(r"\d{8,}", own)) == 1:
        when = datetime.fromtimestamp(int(unix[1]), UTC)
        is_unclear = not unix[2] and _SHORT_DATE_AND_CLOCK.fullmatch(unix[1])
        return None if is_unclear or when > datetime.now(UTC) + timedelta(days=1) else when
    if match := _TIME_UNDER_DATE.search(name):
        date = [match["year"][2:], match["month"], match["day"]]
        is_date_again = sorted(date) == sorted(match.group("hour", "minute", "second"))
        return None if is_date_again else _time(match)
    return None


def may_hold_a_counter(name: str) -> bool:
    """Return whether only the files beside it could tell the name's clock from a frame number."""
    return bool((match := _TIME.search(name)) and _bare_digits(match))


class NamePattern:
    """How the user says that names hold their time: `strptime`'s codes, and * for anything."""

    def __init__(self, pattern: str) -> None:
        self._codes = re.findall(r"%(.?)", pattern)
        codes = set(self._codes)
        has_date = codes & {*"Yy"} and ("j" in codes or ("d" in codes and codes & {*"mbB"}))
        has_hour = "H" in codes or codes >= {*"Ip"}
        are_known_and_distinct = codes <= _DIRECTIVES.keys() and len(codes) == len(self._codes)
        if not (has_date and has_hour and are_known_and_distinct):
            raise InputError(
                f"--name-time {pattern}: give the year, month, day and hour, each once, as in "
                f"'%d-%m-%Y_%H%M'; the codes are {' '.join(f'%{code}' for code in _DIRECTIVES)}"
            )
        wildcards = {f"%{code}": f"({regex})" for code, regex in _DIRECTIVES.items()} | {"*": ".*?"}
        pieces = [wildcards.get(part, re.escape(part)) for part in re.split(r"(%.|\*)", pattern)]
        # Where numbers touch, each has its full width; and none is cut out of a longer one.
        body = re.sub(r"\\d\?\)(?=\(\\d)|(?<=[?}d]\)\(\\d)\\d\?\)", r"\\d)", "".join(pieces))
        self._regex = re.compile(rf"(?<!\d){body}(?!\d)", re.IGNORECASE)

    def time_in(self, name: str) -> datetime | None:
        if match := self._regex.search(name):
            with suppress(ValueError):
                codes = " ".join(f"%{code}" for code in self._codes)
                return datetime.strptime(" ".join(match.groups()), codes)  # noqa: DTZ007
        return None


def _time(match: re.Match[str]) -> datetime | None:
    parts = {k: int(match[k] or 0) for k in ("year", "month", "day", "hour", "minute", "second")}
    if match["half"] and parts["hour"] <= 12:
        parts["hour"] = parts["hour"] % 12 + 12 * (match["half"].upper() == "P")
    is_pixel = PurePosixPath(match.string).name.startswith("PXL_")  # These phones name in UTC.
    zone: tzinfo | None = UTC if match["utc"] or is_pixel else None
    # After any other joint than T, a minus sign is a separator.
    if match["offset"] and (match["offset"][0] == "+" or match["joint"] == "T"):
        zone = parse_zone(match["offset"])
    try:
        year, month, day, hour, minute, second = parts.values()
        return datetime(year, month, day, hour, minute, second, tzinfo=zone)
    except ValueError:
        return None


def _bare_digits(match: re.Match[str]) -> tuple[str, int] | None:
    """Return the name's series and its number in that, if its "clock" could be a counter."""
    if match["dot"] or match["half"] or match["utc"] or (match["second"] and match["hour"] != "00"):
        return None
    digits = match["hour"] + match["minute"] + (match["second"] or "")
    before = match.string[: match.start("hour")].rpartition("/")[2]
    return f"{before}{len(digits)}", int(digits)


def _is_counter(match: re.Match[str], file: Path) -> bool:
    """Return whether the day's numbers pass 59, or count on by one without leaving the hour."""
    if not (own := _bare_digits(match)):
        return False
    try:
        numbers = _numbered(file.parent.absolute(), file.parent.stat().st_mtime_ns).get(own[0], ())
    except OSError:
        return False
    distinct = {own[1], *numbers}
    counts_on = max(distinct) - min(distinct) == len(distinct) - 1
    return any(n % 100 >= 60 for n in distinct) or (
        counts_on and (len(distinct) > 1 or own[1] == 1)
    )


@lru_cache(maxsize=4)
def _numbered(folder: Path, modified_ns: int) -> dict[str, list[int]]:
    """Return the numbers in each series of a folder's names. `modified_ns` renews the cache."""
    series = defaultdict(list)
    for file in folder.iterdir():
        match = _TIME.search(file.name) or _TIME.search(file.as_posix())
        if match and (found := _bare_digits(match)):
            series[found[0]].append(found[1])
    return series


def place_in_name(name: str) -> tuple[float, float] | None:
    """Return the latitude and longitude in a name such as `lat45.52_lon9.2`."""
    if not (match := _PLACE.search(PurePosixPath(name).name)):
        return None
    lat, lon = (float(number) for number in match.groups() if number)
    return (lat, lon) if abs(lat) <= 90 and abs(lon) <= 180 else None
