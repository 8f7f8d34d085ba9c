"""When each row's averaging period starts, and how long it lasts."""

import re
from contextlib import suppress
from datetime import UTC, tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd

from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.readings.providers.values import find_column, read_quantity
from visionair_data.tables.table import Table, bracketed
from visionair_data.tables.times import DayOrderError, Stamps, parse_stamps, parse_zone
from visionair_model.errors import InputError

DAY_MINUTES = 1440
_DEFAULT_MINUTES = 60
_CLOCK_ALONE = re.compile(r"\d\d?([:h]\d\d.*|\.\d\d)?( ?[ap]m)?", re.IGNORECASE)


class TimeCells(NamedTuple):
    column: int
    """The main one."""
    cells: "pd.Series[str]"
    """The stamps as one text each, from however many columns hold them."""
    zone: tzinfo | None
    """Named in the heading of any of those columns."""


def read_periods(
    table: Table,
    provider: Provider,
    zone: tzinfo | None,
    stations: "pd.Series[str]",
    options: ReadOptions,
    read_log: ReadLog,
) -> pd.DataFrame:
    """`time` (the start, in UTC) and `minutes` by line. Rows without a usable time are left out."""
    found = _columns(table, provider)
    column, cells, heading_zone = _required(table, written_stamps(table, provider))
    stamps = _parse(table, cells, provider, options)
    if stamps.unreadable.sum() > stamps.clock.count():
        raise table.error(
            stamps.unreadable, column, "is not a time; write it like 2025-01-29 16:00"
        )
    zone = zone or heading_zone
    zone = zone or (parse_zone(options.timezone) if options.timezone else None)
    if (naive := stamps.clock.notna() & stamps.offset_s.isna()).any() and zone is None:
        raise table.error(naive, column, "has no zone; give one, such as --timezone Asia/Kolkata")
    parameter = find_column(table, provider, "parameter")
    series = stations if parameter is None else stations + table.text(parameter)
    time = _instants(stamps, zone, series)
    for rows, reason in (
        (stamps.clock.isna(), "row without a readable time"),
        (stamps.clock.notna() & time.isna(), "row in the hour when the clocks changed"),
    ):
        if rows.any():
            read_log.drop(table.name, rows, reason, table.point_at(rows, column))

    stamp = provider.stamp or options.stamp
    if options.stamp and stamp != options.stamp:
        if "minutes" in found:
            raise InputError(
                f"{table.name}: its minutes column marks it as the readings format, whose times "
                f"are the {stamp}s of periods; drop --stamp {options.stamp}, or that column"
            )
        read_log.note(table.name, "--stamp does not apply to this file")
    if "time" in found and "end" in found:
        cells = _required(table, _stamp_cells(table, found, "end")).cells
        ends = _parse(table, cells, provider, options)
        minutes = (_instants(ends, zone, series) - time).dt.total_seconds() / 60
        if "date" in found:
            minutes = minutes.mask(minutes < 0, minutes + DAY_MINUTES)
        stamp = "start"
    elif "minutes" in found:
        minutes = read_quantity(table, found["minutes"], "minutes", "", read_log)
        minutes = minutes.mask(table.text(found["minutes"]) == "", _DEFAULT_MINUTES)
    elif fixed := provider.minutes or options.minutes:
        minutes = pd.Series(float(fixed), index=time.index)
    else:
        minutes = _spacing(time.dropna(), stamps, stations, provider).reindex(time.index)
    if stamp is None:
        named_end = re.search(
            r"\bend|^to$", " ".join(table.headings[c] for c in _when(found)), re.I
        )
        stamp = "end" if stamps.hours_1_to_24 or named_end else "start"
        if stamp == "start":
            read_log.note(table.name, "if its times are the ends of periods, add --stamp end")
    if stamp == "end":
        time -= pd.to_timedelta(minutes.mask(stamps.date_only, 0), unit="min").dt.round("s")

    usable = time.notna() & (minutes > 0)
    read_log.drop(table.name, time.notna() & ~usable, "row whose period has no length")
    if usable.any():
        clock = f"in {zone}" if naive.any() else "with offsets"
        typical = (
            f"{minutes[usable].median():.3g}"
            if minutes.median() < 100
            else f"{minutes.median():.0f}"
        )
        read_log.note(table.name, f"times {clock} mark the {stamp} of {typical}-minute periods")
    return pd.DataFrame({"time": time.dt.as_unit("us"), "minutes": minutes})[usable]


def read_stamps(table: Table, provider: Provider, options: ReadOptions) -> tuple[int, Stamps]:
    """Each row's time as written, and the main column that holds it."""
    column, cells, _ = _required(table, written_stamps(table, provider))
    return column, _parse(table, cells, provider, options)


def written_offsets_s(table: Table, provider: Provider, options: ReadOptions) -> list[float]:
    """The distinct offsets from UTC that the table's times are in."""
    _, cells, zone = _required(table, written_stamps(table, provider))
    stamps = _parse(table, cells, provider, options)
    offsets_s = stamps.offset_s.dropna().unique().tolist()
    zone = zone or (parse_zone(options.timezone) if options.timezone else None)
    naive = stamps.clock[stamps.offset_s.isna()].dropna()
    if zone and len(naive) and (offset := zone.utcoffset(naive.iloc[0].to_pydatetime())):
        offsets_s.append(offset.total_seconds())
    return list(offsets_s)


def written_stamps(table: Table, provider: Provider) -> TimeCells | None:
    """None if the table has no dates."""
    found = _columns(table, provider)
    return _stamp_cells(table, found, "time" if "time" in found else "end")


def _required(table: Table, written: TimeCells | None) -> TimeCells:
    if written is None:
        raise InputError(
            f"{table.name}: has no dates; name their column with --column time=HEADING"
        )
    return written


def _columns(table: Table, provider: Provider) -> dict[str, int]:
    return {
        name: column
        for name in ("time", "date", "end", "year", "month", "day", "hour", "minute", "minutes")
        if (column := find_column(table, provider, name)) is not None
    }


def _when(found: dict[str, int]) -> list[int]:
    return [found[name] for name in ("time", "end", "date", "hour") if name in found]


def _stamp_cells(table: Table, found: dict[str, int], name: str) -> TimeCells | None:
    def made_of(cells: "pd.Series[str]", *columns: int) -> TimeCells:
        zones = (_zone_in_heading(table.headings[column]) for column in reversed(columns))
        return TimeCells(columns[0], cells, next(filter(None, zones), None))

    clock_column = found.get(name, found.get("hour"))
    if name in found:
        written = table.text(found[name])
        if sum(bool(_CLOCK_ALONE.fullmatch(c)) for c in written.head(9)) * 2 <= len(written[:9]):
            return made_of(written, found[name])
    if "date" in found:
        column, dates = found["date"], table.text(found["date"])
    elif {"year", "month", "day"} <= found.keys():
        year, month, day = (table.text(found[part]) for part in ("year", "month", "day"))
        column, dates = found["day"], year + "-" + month + "-" + day
    else:
        return None
    if clock_column is None:
        return made_of(dates, column)
    clocks = table.text(clock_column)
    if name not in found and dates.str.contains(r" (?!0?0:00\b)\d\d?:").any():
        return made_of(dates, column)
    minute = table.text(found["minute"]).str.zfill(2) if "minute" in found else "00"
    clocks = clocks.mask(clocks.str.isdigit(), clocks + ":" + minute)
    # A row without its clock has no time, rather than midnight.
    cells = dates.str.replace(r" 0?0:00(:00)?$", "", regex=True) + " " + clocks
    return made_of(cells.mask(clocks == "", ""), column, clock_column)


def _parse(
    table: Table, cells: "pd.Series[str]", provider: Provider, options: ReadOptions
) -> Stamps:
    own_order = provider.day_order and cells.head(9).str.contains(provider.day_order[1]).any()
    try:
        return parse_stamps(cells, None if own_order else options.day_order, provider.day_order)
    except DayOrderError as date:
        raise InputError(
            f"{table.name}: the date {date} could have its day or its month first; "
            "add --day-first or --month-first"
        ) from None
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None


def _zone_in_heading(heading: str) -> tzinfo | None:
    # Not every name in brackets: "CET" is also written for a clock that has summer time.
    if re.search(r"[-+/]", bracketed(heading)):
        with suppress(InputError):
            return parse_zone(bracketed(heading))
    return UTC if re.search(r"(utc|gmt)(?!\s*[-+])", heading, re.IGNORECASE) else None


def _instants(
    stamps: Stamps, zone: tzinfo | None, series: "pd.Series[str]"
) -> "pd.Series[pd.Timestamp]":
    offsets = pd.to_timedelta(stamps.offset_s, unit="s")
    time = (stamps.clock - offsets).dt.as_unit("us").dt.tz_localize(UTC)
    naive = stamps.clock[stamps.offset_s.isna()].dropna()
    if zone is None or naive.empty:
        return time
    local = naive.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    # When the clocks go back, a stamp that occurs twice is summer time first.
    unclear = naive[local.isna()]
    repeats = unclear.groupby([series[unclear.index], unclear])
    twice = repeats.transform("size") == 2
    is_summer = repeats.cumcount(ascending=bool(naive.iloc[0] <= naive.iloc[-1])) == 0
    settled = unclear[twice].dt.tz_localize(
        zone, ambiguous=is_summer[twice].to_numpy(), nonexistent="NaT"
    )
    return time.fillna(local.fillna(settled).dt.tz_convert(UTC))


def _spacing(
    time: "pd.Series[pd.Timestamp]", stamps: Stamps, stations: "pd.Series[str]", provider: Provider
) -> "pd.Series[float]":
    """Each row's period in minutes, from how far apart its station's rows are."""
    seconds = time.dt.as_unit("s").astype("int64").to_numpy()
    clock = stamps.clock[time.index]
    midnight = (clock == clock.dt.normalize()).to_numpy()
    date_only = stamps.date_only[time.index].to_numpy()
    minutes = np.full(len(time), float(_DEFAULT_MINUTES))
    for rows in time.groupby(stations[time.index]).indices.values():
        distinct, position = np.unique(seconds[rows], return_inverse=True)
        gaps = np.diff(distinct) / 60
        daily = len(gaps) > 0 and gaps.min() >= DAY_MINUTES - 60
        # On someone's own sheet, one row a day at another hour is a visit, not a daily mean.
        if date_only[rows].all() or (daily and (midnight[rows].all() or provider.stamp)):
            minutes[rows] = DAY_MINUTES
        elif len(gaps) and (distinct % 60).any():
            # A sensor that reports when it is ready: each sample lasts until the next.
            typical = min(float(np.median(gaps)), _DEFAULT_MINUTES)
            lengths = np.append(np.where(gaps <= 1.5 * typical, gaps, typical), typical)
            minutes[rows] = lengths[position]
        elif len(gaps):
            lengths, counts = np.unique(gaps, return_counts=True)
            # With many rows missing, the commonest gap is a multiple of the period.
            grids = (length for length in lengths[:10] if np.mean(gaps % length == 0) > 0.9)
            step = next((n for n in grids if n > 1), lengths[counts.argmax()])
            regular = provider.gapless and counts.max() > 1
            minutes[rows] = step if regular else min(step, _DEFAULT_MINUTES)
    return pd.Series(minutes, index=time.index)
