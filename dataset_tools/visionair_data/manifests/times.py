"""When a manifest says that its photos were taken."""

import math
import re
from dataclasses import replace
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache

import pandas as pd

from visionair_data.photos.exif import Metadata, located
from visionair_data.readings.providers.description import Provider
from visionair_data.readings.providers.periods import written_stamps
from visionair_data.readings.providers.values import find_column
from visionair_data.tables.table import Table, key
from visionair_data.tables.times import DayOrderError, parse_stamps
from visionair_data.time_zones import parse_zone, with_offset, zone_at
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError

EXAMPLE_TIME = "2025-01-29T16:00+05:30"
_NO_CLOCK = re.compile(r"[^:]*[ T]0?0:00(:00)?")
# A time that someone noted may be rounded.
_SAME_CLOCK = timedelta(minutes=15)
_HALF_YEAR = timedelta(days=182)
_zone_named = lru_cache(maxsize=100)(parse_zone)


def has_own_heading(table: Table, sheet: Provider) -> bool:
    column = find_column(table, sheet, "time")
    return column is not None and table.keys[column] == key("taken_at")


def read_times(table: Table, sheet: Provider) -> tuple[list[datetime | None], tzinfo | None]:
    """Return each row's time as written, and the zone that their heading names.

    Unless they are under `taken_at`, dates alone and clocks alone are no times.
    """
    written, time_column = written_stamps(table, sheet), find_column(table, sheet, "time")
    is_own = has_own_heading(table, sheet)
    if written and (is_own or not _dates_alone(written.cells)):
        column, cells, zone, _ = written
    elif is_own and time_column is not None:
        column, cells, zone = time_column, table.text(time_column), None  # refused below
    else:
        return [None] * len(table.cells), None
    try:
        stamps = parse_stamps(cells)
    except InputError as error:
        remedy = f"; write it year first, like {EXAMPLE_TIME}" * isinstance(error, DayOrderError)
        raise InputError(f"{table.name}: {error}{remedy}") from None
    if (unusable := stamps.unreadable | stamps.date_only).any():
        line, cell = unusable.idxmax(), cells[unusable].iloc[0][:60]
        raise InputError(
            f"{table.name}, line {line}, column {table.headings[column]!r}: {cell!r} "
            f"is not a date and time; write it like {EXAMPLE_TIME}, or rename the column to "
            "use each photo's own time"
        )
    return list(map(_as_datetime, stamps.clock, stamps.offset_s)), zone


def _as_datetime(clock: pd.Timestamp, offset_s: float) -> datetime | None:
    zone = None if math.isnan(offset_s) else timezone(timedelta(seconds=offset_s))
    return None if pd.isna(clock) else clock.to_pydatetime().replace(tzinfo=zone)


def _dates_alone(cells: "pd.Series[str]") -> bool:
    """Return whether no cell has a clock. A spreadsheet stores a date as its midnight."""
    try:
        stamps = parse_stamps(cells, "day-first")
    except InputError:
        return False
    at_midnight = cells.map(lambda cell: bool(_NO_CLOCK.fullmatch(cell)))
    timed = stamps.clock.notna() & ~stamps.date_only & ~at_midnight
    return not (timed | stamps.unreadable).any()


def zone_called(name: str, clock: datetime, local: tzinfo | None) -> tzinfo:
    """Return the named zone. The place's zone, `local`, settles an abbreviation such as IST."""
    if local is None:
        return _zone_named(name)
    if name.upper() in (local.tzname(clock), "LOCAL"):
        return local
    zone = _zone_named(name)
    other_season = name.upper() == local.tzname(clock + _HALF_YEAR)
    if other_season and zone.utcoffset(clock) != local.utcoffset(clock):
        raise InputError(
            f"clocks at that place showed {local.tzname(clock)} on {clock:%Y-%m-%d}, not {name}; "
            f"write {local} if the time is theirs, or else its offset"
        )
    return zone


def in_zone(clock: datetime, zone: tzinfo) -> datetime:
    if (time := with_offset(clock, zone)) is None:
        raise InputError(f"the clocks of {zone} changed around {clock}; add the time's offset")
    return time


def with_photo_zone(clock: datetime, recorded: Metadata, given: Conditions) -> datetime | None:
    """Return a manifest's `clock` in the zone of its photo, or None if nothing tells that."""
    own = located(recorded, replace(given, taken_at=None))
    # Copied from the camera, so in the camera's zone.
    agrees = recorded.clock is not None and abs(recorded.clock - clock) <= _SAME_CLOCK
    if agrees and own.taken_at:
        return clock.replace(tzinfo=own.taken_at.tzinfo)
    if own.lat is not None and own.lon is not None:
        return in_zone(clock, zone_at(own.lat, own.lon))
    if recorded.clock and not agrees:
        raise InputError(
            f"the time {clock} has no offset, and the photo's own is {recorded.clock}; "
            f"write it like {EXAMPLE_TIME}, or give lat and lon"
        )
    return None
