"""When a manifest says that its photos were taken."""

import math
from dataclasses import replace
from datetime import datetime, timedelta, timezone, tzinfo

import pandas as pd

from visionair_data.photos.exif import located
from visionair_data.photos.source import Source
from visionair_data.readings.conversion.periods import TimeCells, time_cells
from visionair_data.readings.sheet import Sheet
from visionair_data.tables.table import key
from visionair_data.tables.times import DayOrderError, parse_stamps
from visionair_data.time_zones import parse_zone, with_offset, zone_if_placed
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError

_LIKE = "like 2025-01-29T16:00+05:30"
_ADD_A_ZONE = f"write it {_LIKE}, or give lat and lon"
_NO_CLOCK = r"[^:]*[ T]0?0:00(:00)?"
# A time that someone noted may be rounded.
_SAME_CLOCK = timedelta(minutes=15)
_HALF_YEAR = timedelta(days=182)


def read_times(
    sheet: Sheet, lats: list[float | None], lons: list[float | None]
) -> list[datetime | None]:
    """Return each row's time, with an offset if the sheet gives a zone or a place.

    Unless they are under `taken_at`, dates alone and clocks alone are no times.
    """
    is_own = "time" in sheet.columns and sheet.keys[sheet.columns["time"]] == key("taken_at")
    written = time_cells(sheet)
    if is_own and not written:  # These are clocks alone, and are refused.
        written = TimeCells(sheet.text(sheet.columns["time"]), (sheet.columns["time"],), None)
    if not written or (not is_own and _dates_alone(written.cells)):
        return [None] * len(sheet.cells)
    times, names = _as_written(sheet, written), sheet.texts("zone")
    for i, (line, clock) in enumerate(zip(sheet.cells.index, times, strict=True)):
        if clock is None or clock.tzinfo:
            continue
        with sheet.on_line(line):
            local = zone_if_placed(lats[i], lons[i])
            if zone := written.zone or _zone_called(names[i], clock, local):
                times[i] = _in_zone(clock, zone)
            elif is_own:
                raise InputError(f"the time {clock} has no offset; {_ADD_A_ZONE}")
    return times


def with_photo_zone(clock: datetime, photo: Source, given: Conditions) -> datetime | None:
    """Return a manifest's `clock` in the zone of its photo, or None if nothing tells that."""
    recorded = photo.metadata()
    own = located(recorded, replace(given, taken_at=None))
    # Copied from the camera, so in the camera's zone.
    agrees = recorded.clock is not None and abs(recorded.clock - clock) <= _SAME_CLOCK
    if agrees and own.taken_at:
        return clock.replace(tzinfo=own.taken_at.tzinfo)
    if local := zone_if_placed(own.lat, own.lon):
        return _in_zone(clock, local)
    if recorded.clock and not agrees:
        problem = f"the time {clock} has no offset, and the photo's own is {recorded.clock}"
        raise InputError(f"{photo.name}: {problem}; {_ADD_A_ZONE}")
    return None


def _as_written(sheet: Sheet, written: TimeCells) -> list[datetime | None]:
    try:
        stamps = parse_stamps(written.cells)
    except InputError as error:
        remedy = f"; write it year first, {_LIKE}" * isinstance(error, DayOrderError)
        raise sheet.refusal(f"{error}{remedy}") from None
    if (unusable := stamps.unreadable | stamps.date_only).any():
        remedy = f"write it {_LIKE}, or rename the column to use each photo's own time"
        raise written.error(sheet, unusable, f"is not a date and time; {remedy}")
    zones = (None if math.isnan(s) else timezone(timedelta(seconds=s)) for s in stamps.offset_s)
    return [
        None if pd.isna(clock) else clock.to_pydatetime().replace(tzinfo=zone)
        for clock, zone in zip(stamps.clock, zones, strict=True)
    ]


def _dates_alone(cells: "pd.Series[str]") -> bool:
    """Return whether no cell has a clock. A spreadsheet stores a date as its midnight."""
    try:
        stamps = parse_stamps(cells, "day-first")
    except InputError:
        return False
    timed = stamps.clock.notna() & ~stamps.date_only & ~cells.str.fullmatch(_NO_CLOCK)
    return not (timed | stamps.unreadable).any()


def _zone_called(name: str | None, clock: datetime, local: tzinfo | None) -> tzinfo | None:
    """Return the named zone, or else the place's, which also settles an abbreviation like IST."""
    if not name or (local and name.upper() in (local.tzname(clock), "LOCAL")):
        return local
    zone = parse_zone(name)
    is_other_season = local and name.upper() == local.tzname(clock + _HALF_YEAR)
    if local and is_other_season and zone.utcoffset(clock) != local.utcoffset(clock):
        raise InputError(
            f"clocks at that place showed {local.tzname(clock)} on {clock:%Y-%m-%d}, not {name}; "
            f"write {local} if the time is theirs, or else its offset"
        )
    return zone


def _in_zone(clock: datetime, zone: tzinfo) -> datetime:
    if (time := with_offset(clock, zone)) is None:
        raise InputError(f"the clocks of {zone} changed around {clock}; add the time's offset")
    return time
