"""The zone of times that are written without an offset, and those times in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import pandas as pd

from visionair_data.readings.conversion.values import places_or_given
from visionair_data.readings.layout.headings import ZONE_ABBREVIATION, words
from visionair_data.readings.sheet import Sheet
from visionair_data.tables.table import bracketed
from visionair_data.tables.times import Stamps
from visionair_data.time_zones import parse_zone, zone_if_placed
from visionair_model.errors import InputError

Zones = list[tuple[tzinfo, pd.Index]]
"""Each zone, and the rows that are in it."""

_OFFSET = re.compile(r"(?:utc|gmt) ?[-+]\d\d?(?::?\d\d)?", re.IGNORECASE)


def zone_in_heading(heading: str) -> tzinfo | None:
    # Not every name in brackets: "CET" is also written for a clock that has summer time.
    offset = _OFFSET.search(heading)
    if offset or re.search(r"[-+/]", bracketed(heading)):
        with suppress(InputError):
            return parse_zone(offset[0] if offset else bracketed(heading))
    return UTC if re.search(r"(utc|gmt)(?!\s*[-+])", heading, re.IGNORECASE) else None


def row_zones(sheet: Sheet, column: int, stamps: Stamps, headed: tzinfo | None) -> Zones:
    """Return the zones of the rows whose times in `column` have no offset.

    The zone in their heading comes first, then the provider's, then a column's, then the user's.
    """
    clocks, options = stamps.clock[stamps.offset_s.isna()].dropna(), sheet.options
    if clocks.empty:
        return []
    if stated := headed or (sheet.provider.zone and parse_zone(sheet.provider.zone)):
        return [(stated, clocks.index)]
    given, year = parse_zone(options.timezone) if options.timezone else None, clocks.iloc[0].year
    zones: list[tuple[tzinfo | None, pd.Index]] = []
    if (zone_column := sheet.use("zone")) is not None:
        column, names = zone_column, sheet.text(zone_column)[clocks.index]
        for name, own in names.groupby(names):
            zones.append((_zone_called(str(name), given, year, len(own) == len(names)), own.index))
    elif sheet.provider.standard_time:
        places = places_or_given(sheet).loc[clocks.index]
        for _, place in places.groupby(["lat", "lon"], dropna=False):
            local = zone_if_placed(*place.iloc[0]) or given
            zones.append((local and timezone(min(_seasons(local, year).values())), place.index))
    else:
        zones = [(given, clocks.index)]
        if given:
            _check_abbreviation(sheet, sheet.headings[column], clocks, given)
    for zone, rows in zones:
        if zone is None:
            problem = f"has no zone; give one, such as {options.zone_option} Asia/Kolkata"
            raise sheet.error(pd.Series(True, rows), column, problem)
    return [(zone, rows) for zone, rows in zones if zone]


def in_utc(stamps: Stamps, zones: Zones, series: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    """Return each row's time, or NaT if clocks skipped it or may have shown it twice.

    When clocks go back, a time that occurs twice among the rows of one `series` is in summer time
    first.
    """
    offsets = pd.to_timedelta(stamps.offset_s, unit="s")
    parts = [(stamps.clock - offsets).dropna().dt.as_unit("us").dt.tz_localize(UTC)]
    for zone, rows in zones:
        clocks = stamps.clock[rows]
        local = clocks.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        if len(unclear := clocks[local.isna()].dropna()):
            repeats = unclear.groupby([series[unclear.index], unclear])
            is_summer = repeats.cumcount(ascending=bool(clocks.iloc[0] <= clocks.iloc[-1])) == 0
            settled = unclear.dt.tz_localize(
                zone, ambiguous=is_summer.to_numpy(), nonexistent="NaT"
            )
            local = local.fillna(settled[repeats.transform("size") == 2])
        parts.append(local.dt.tz_convert(UTC))
    times = pd.concat(parts)
    return times[~times.index.duplicated()].reindex(stamps.clock.index)


def _seasons(zone: tzinfo, year: int) -> dict[str, timedelta]:
    """Return the zone's abbreviations, such as pst and pdt, with their offsets."""
    days = (datetime(year, month, 15, tzinfo=zone) for month in (1, 7))
    return {str(day.tzname()).casefold(): day.utcoffset() or timedelta() for day in days}


def _zone_called(name: str, given: tzinfo | None, year: int, is_only: bool) -> tzinfo | None:
    """Return the zone that a cell names. The user's zone settles what an abbreviation means."""
    if given and (offset := _seasons(given, year).get(name.casefold())) is not None:
        return timezone(offset)
    with suppress(InputError):
        return parse_zone(written[0] if (written := _OFFSET.search(name)) else name)
    return given if is_only or not name else None


def _check_abbreviation(
    sheet: Sheet, heading: str, clocks: "pd.Series[pd.Timestamp]", zone: tzinfo
) -> None:
    """Refuse if a heading says "PST" or the like, but the zone had another offset on some day."""
    seasons = _seasons(zone, clocks.iloc[0].year)
    for word in words(heading):
        if ZONE_ABBREVIATION.fullmatch(word) and word in seasons and word[-2] in "sd":
            noons = pd.DatetimeIndex(clocks.dt.normalize().unique()) + pd.Timedelta(hours=12)
            if any(zone.utcoffset(noon) != seasons[word] for noon in noons.to_pydatetime()):
                offset = str(timezone(seasons[word])).removeprefix("UTC")
                raise sheet.refusal(
                    f"{heading!r} says {word.upper()}, but {zone} was not on it for all these "
                    f"dates; give {sheet.options.zone_option}={offset} if the times are, or else "
                    f"take {word.upper()} out of the heading"
                )
