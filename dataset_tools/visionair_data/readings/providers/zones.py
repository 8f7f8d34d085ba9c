"""The zone of times that are written without an offset."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import pandas as pd

from visionair_data.readings.layout.headings import ZONE_ABBREVIATION, words
from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.readings.providers.values import find_column, use_column
from visionair_data.tables.table import Table, bracketed
from visionair_data.time_zones import parse_zone, zone_at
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


def row_zones(
    table: Table,
    provider: Provider,
    column: int,
    clocks: "pd.Series[pd.Timestamp]",
    stated: tzinfo | None,
    options: ReadOptions,
    read_log: ReadLog,
) -> Zones:
    """Return the zones of the rows: `stated` for all, else by a column, a place or the option."""
    if clocks.empty:
        return []
    if stated:
        return [(stated, clocks.index)]
    given = parse_zone(options.timezone) if options.timezone else None
    year = clocks.iloc[0].year
    zones: list[tuple[tzinfo | None, pd.Index]]
    if (zone_column := use_column(table, provider, "zone", read_log)) is not None:
        names = table.text(zone_column)[clocks.index]
        zones = [
            (_zone_called(str(name), given, year, names.nunique() == 1), rows.index)
            for name, rows in names.groupby(names)
        ]
        column = zone_column
    elif provider.standard_time:
        zones = [
            (_standard(zone, year) if (zone := local or given) else None, rows)
            for local, rows in _local_zones(table, provider, clocks.index, options)
        ]
    else:
        zones = [(given, clocks.index)]
        if given:
            _check_abbreviation(table, column, clocks, given, options)
    for zone, rows in zones:
        if zone is None:
            problem = f"has no zone; give one, such as {options.zone_option} Asia/Kolkata"
            raise table.error(pd.Series(True, rows), column, problem)
    return [(zone, rows) for zone, rows in zones if zone]


def _offsets_by_abbreviation(zone: tzinfo, year: int) -> dict[str, timedelta]:
    """Return the zone's abbreviations, such as pst and pdt, with their offsets."""
    days = (datetime(year, month, 15, tzinfo=zone) for month in (1, 7))
    return {str(day.tzname()).casefold(): day.utcoffset() or timedelta() for day in days}


def _standard(zone: tzinfo, year: int) -> tzinfo:
    return timezone(min(_offsets_by_abbreviation(zone, year).values()))


def _zone_called(name: str, given: tzinfo | None, year: int, is_only: bool) -> tzinfo | None:
    """Return the zone that a cell names. The user's zone settles what an abbreviation means."""
    if given and (offset := _offsets_by_abbreviation(given, year).get(name.casefold())) is not None:
        return timezone(offset)
    with suppress(InputError):
        return parse_zone(written[0] if (written := _OFFSET.search(name)) else name)
    return given if is_only or not name else None


def _local_zones(
    table: Table, provider: Provider, rows: pd.Index, options: ReadOptions
) -> list[tuple[tzinfo | None, pd.Index]]:
    """Return the zone of each row's place, where that is known."""
    places = pd.DataFrame({"lat": options.lat, "lon": options.lon}, rows, dtype=float)
    for name, limit in (("lat", 90), ("lon", 180)):
        if (column := find_column(table, provider, name)) is not None:
            degrees = table.numbers(column).values
            places[name] = degrees.where(degrees.abs() <= limit).fillna(places[name])
    return [
        (None if own.iloc[0].isna().any() else zone_at(*own.iloc[0]), own.index)
        for _, own in places.groupby(["lat", "lon"], dropna=False)
    ]


def _check_abbreviation(
    table: Table, column: int, clocks: "pd.Series[pd.Timestamp]", zone: tzinfo, options: ReadOptions
) -> None:
    """Refuse if a heading says "PST" or the like, but the zone had another offset on some day."""
    seasons = _offsets_by_abbreviation(zone, clocks.iloc[0].year)
    for word in words(table.headings[column]):
        if ZONE_ABBREVIATION.fullmatch(word) and word in seasons and word[-2] in "sd":
            noons = pd.DatetimeIndex(clocks.dt.normalize().unique()) + pd.Timedelta(hours=12)
            if any(zone.utcoffset(noon) != seasons[word] for noon in noons.to_pydatetime()):
                offset = str(timezone(seasons[word])).removeprefix("UTC")
                raise InputError(
                    f"{table.name}: {table.headings[column]!r} says {word.upper()}, but {zone} was "
                    f"not on it for all these dates; give {options.zone_option}={offset} if the "
                    f"times are, or else take {word.upper()} out of the heading"
                )
