"""When each row's averaging period starts, and how long it lasts."""

import re
from datetime import UTC, tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd

from visionair_data.readings.layout.headings import moment_in
from visionair_data.readings.providers.description import Provider, ReadOptions, Stamp
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.readings.providers.values import find_column, read_quantity
from visionair_data.readings.providers.zones import Zones, row_zones, zone_in_heading
from visionair_data.tables.table import Table
from visionair_data.tables.times import (
    DayOrderError,
    Stamps,
    parse_stamps,
    suggest_pattern,
    times_in_iso,
)
from visionair_model.errors import InputError

DAY_MINUTES = 1440
_DEFAULT_MINUTES = 60
_WIDEST_OFFSET_H = 15
_LONGEST_SAMPLE_MINUTES = 15
_FEWEST_IN_A_SERIES = 3
_DURATION = re.compile(r"(\d{1,4})?[ -]?(m(?=in)|h(?=our|r|\b)|d(?=ay|aily))", re.IGNORECASE)
_MINUTES_IN = {"m": 1, "h": 60, "d": DAY_MINUTES}
_DATE_PARTS = ("year", "month", "day", "hour", "minute", "am_pm")
_CLOCK_ALONE = re.compile(r"\d{3,4}|\d\d?([:h]\d\d.*|\.\d\d)?( ?[ap]m)?", re.IGNORECASE)


class TimeCells(NamedTuple):
    column: int
    """The main one."""
    cells: "pd.Series[str]"
    """The stamps as one text each, from however many columns hold them."""
    zone: tzinfo | None
    """Named in the heading of any of those columns."""
    columns: tuple[int, ...]


def read_periods(
    table: Table,
    provider: Provider,
    zone: tzinfo | None,
    stations: "pd.Series[str]",
    options: ReadOptions,
    read_log: ReadLog,
) -> pd.DataFrame:
    """Return `time` (the start, in UTC), `minutes`, `offset_s` and `stamp_is_assumed` by line.

    Rows without a usable time are left out.
    """
    found = _columns(table, provider)
    written = _required(table, written_stamps(table, provider))
    column, stamps = written.column, _parse(table, written.cells, provider, options)
    if stamps.unreadable.sum() > stamps.clock.count():
        raise _unreadable_times(table, written, stamps)
    if provider.by_meaning and "time" not in options.columns:
        _refuse_a_second_clock(table, provider, written, stamps, stations, options)
    naive = stamps.clock[stamps.offset_s.isna()].dropna()
    zones = row_zones(table, provider, column, naive, written.zone or zone, options, read_log)
    parameter = find_column(table, provider, "parameter")
    series = stations if parameter is None else stations + table.text(parameter)
    time = _instants(stamps, zones, series)
    offset_s = (stamps.clock - time.dt.tz_localize(None)).dt.total_seconds()
    read_log.drop_rows(table, stamps.clock.isna(), "row without a readable time", column)
    unclear = stamps.clock.notna() & time.isna()
    read_log.drop_rows(table, unclear, "row in the hour when the clocks changed", column)
    for used in written.columns:
        read_log.use(table, used, "time")

    overruled = provider.stamp_is_inferred and options.stamp
    stamp = (None if overruled else provider.stamp) or _edge_in_headings(table, written)
    if options.stamp and stamp not in (None, options.stamp):
        if "minutes" in found and provider.stamp:
            raise InputError(
                f"{table.name}: its minutes column marks it as the readings format, whose times "
                f"are the {stamp}s of periods; drop --stamp {options.stamp}, or that column"
            )
        read_log.note(table.name, "--stamp does not apply to this file")
    if "end" in found and found["end"] not in written.columns:
        read_log.use(table, found["end"], "end")
        cells = _required(table, _stamp_cells(table, found, "end")).cells
        ends = _instants(_parse(table, cells, provider, options), zones, series)
        stamp, minutes = "start", _lengths(time, ends, stamps.date_only, "date" in found)
    elif "minutes" in found:
        read_log.use(table, found["minutes"], "minutes")
        minutes = read_quantity(table, found["minutes"], "minutes", "", read_log)
        minutes = minutes.mask(table.text(found["minutes"]) == "", _DEFAULT_MINUTES)
    elif fixed := provider.minutes or options.minutes:
        minutes = pd.Series(float(fixed), index=time.index)
    else:
        # Sensors that report when they are ready do so each at its own second.
        apart = series if time.dt.second.any() else stations
        minutes = _spacing(time.dropna(), stamps, apart, provider).reindex(time.index)
    if not found.keys() & {"end", "minutes"}:
        minutes = _stated_minutes(table, provider, stamps, read_log).fillna(minutes)
    stamp = stamp or options.stamp or ("end" if stamps.hours_1_to_24 else None)
    if is_assumed := stamp is None:
        stamp = "start"
        read_log.note(table.name, "if its times are the ends of periods, add --stamp end")
    if stamp == "end":
        time -= pd.to_timedelta(minutes.mask(stamps.date_only, 0), unit="min").dt.round("s")

    usable = time.notna() & (minutes > 0)
    read_log.drop_rows(table, time.notna() & ~usable, "row whose period has no length")
    if usable.any():
        names = ", ".join(dict.fromkeys(str(zone) for zone, _ in zones))
        clock = f"in {names}" if zones else "with offsets"
        typical = minutes[usable].median()
        length = f"{typical:.3g}" if typical < 100 else f"{typical:.0f}"
        read_log.note(table.name, f"times {clock} mark the {stamp} of {length}-minute periods")
    periods = pd.DataFrame({"time": time.dt.as_unit("us"), "minutes": minutes})
    return periods.assign(offset_s=offset_s, stamp_is_assumed=is_assumed)[usable]


def read_stamps(table: Table, provider: Provider, options: ReadOptions) -> tuple[int, Stamps]:
    """Return the main column that holds the times, and each row's time as written."""
    column, cells, *_ = _required(table, written_stamps(table, provider))
    return column, _parse(table, cells, provider, options)


def refuse_assumed_stamp(periods: pd.DataFrame, table: Table, provider: Provider) -> None:
    """Refuse a series of PM2.5 means if nothing says whether its times start or end them.

    Agencies write both, the values cannot tell which, and a wrong guess gives every photo the next
    hour's label. A column headed `time` beside one headed `pm25` is our own format, which says.
    """
    columns = [find_column(table, provider, name) for name in ("time", "pm25")]
    if [table.headings[c] for c in columns if c is not None] == ["time", "pm25"]:
        return
    is_long = periods["minutes"].between(_LONGEST_SAMPLE_MINUTES, DAY_MINUTES, "neither")
    times = periods.loc[periods["stamp_is_assumed"] & is_long, "time"]
    if times[times == times.dt.floor("15min")].nunique() >= _FEWEST_IN_A_SERIES:
        raise InputError(
            f"{table.name}: does not say whether each time starts or ends its period; see what "
            "its source says, and add --stamp start or --stamp end"
        )


def written_stamps(table: Table, provider: Provider) -> TimeCells | None:
    """Return the cells that give each row's time, or None if the table has no dates."""
    found = _columns(table, provider)
    if "end" in found and not found.keys() & {"time", "hour"}:
        return _stamp_cells(table, found, "end")
    return _stamp_cells(table, found, "time")


def _required(table: Table, written: TimeCells | None) -> TimeCells:
    if written is None:
        raise InputError(f"{table.name}: has no dates; name them with --column time=HEADING")
    return written


def _unreadable_times(table: Table, written: TimeCells, stamps: Stamps) -> InputError:
    cells = written.cells[stamps.unreadable]
    cells = cells[has_digit] if (has_digit := cells.str.contains(r"\d")).any() else cells
    remedy = "give its pattern with --time-format, whose codes are %Y %y %m %d %H %M and %S"
    if suggestion := suggest_pattern(cells.head(500)):
        pattern, meaning = suggestion
        remedy = f"if it means {meaning}, add --time-format '{pattern}', or else your own pattern"
    place = table.point_at(cells.notna())
    return InputError(
        f"{table.name}, {place}, column {table.headings[written.column]!r}: "
        f"{cells.iloc[0][:60]!r} is not a time in a known form; {remedy}"
    )


def _refuse_a_second_clock(
    table: Table,
    provider: Provider,
    written: TimeCells,
    stamps: Stamps,
    stations: "pd.Series[str]",
    options: ReadOptions,
) -> None:
    """Refuse a table with two times that disagree, such as a form's own and a typed one."""
    found = {name: c for name, c in _columns(table, provider).items() if c != written.column}
    if "hour" not in found or found["hour"] in written.columns:
        return
    if (other := _stamp_cells(table, found, "time")) is None:
        return
    try:
        apart = stamps.clock - _parse(table, other.cells, provider, options).clock
    except InputError:
        return
    apart_h = apart.dt.total_seconds().dropna() / 3600
    # The same moment in another zone keeps its distance, but for summer time and rounding.
    usual_h = apart_h.groupby(stations[apart_h.index]).transform("median")
    if ((apart_h.abs() > _WIDEST_OFFSET_H) | ((apart_h - usual_h).abs() > 2)).mean() > 0.1:
        whole, clock = table.headings[written.column], table.headings[found["hour"]]
        raise InputError(
            f"{table.name}: {whole!r} and {clock!r} tell different times; say when the readings "
            f"were taken, with --column time={clock!r} or --column time={whole!r}"
        )


def _columns(table: Table, provider: Provider) -> dict[str, int]:
    names = ("time", "date", "end", "minutes", *_DATE_PARTS)
    found = {name: find_column(table, provider, name) for name in names}
    return {name: column for name, column in found.items() if column is not None}


def _edge_in_headings(table: Table, written: TimeCells) -> Stamp | None:
    moments = (moment_in(table.headings[column]) for column in reversed(written.columns))
    return next((moment.edge for moment in moments if moment and moment.edge), None)


def _stated_minutes(
    table: Table, provider: Provider, stamps: Stamps, read_log: ReadLog
) -> "pd.Series[float]":
    """Read each period's length from a column of `24 HOUR`, `15 min` or `day`, or return NaN."""
    if (column := find_column(table, provider, "duration")) is None:
        return pd.Series(np.nan, index=table.cells.index)
    written = table.text(column)
    lengths = {
        text: int(found[1] or 1) * _MINUTES_IN[found[2].lower()]
        for text in written.unique()
        if (found := _DURATION.match(text))
    }
    if lengths:
        read_log.use(table, column, "minutes")
    return written.map(lengths).astype(float).mask(stamps.date_only)


def _lengths(
    starts: "pd.Series[pd.Timestamp]",
    ends: "pd.Series[pd.Timestamp]",
    date_only: "pd.Series[bool]",
    shares_date: bool,
) -> "pd.Series[float]":
    """Return the minutes from each start to its end, which may be the last second or day of it."""
    seconds = (ends - starts).dt.total_seconds()
    if shares_date:
        seconds = seconds.mask(seconds < 0, seconds + 60 * DAY_MINUTES)
    seconds = seconds.mask(date_only & (seconds == 0), 60 * DAY_MINUTES)
    seconds += (seconds % 300 == 299) + 60 * (seconds % 3600 == 3540)
    return seconds / 60


def _stamp_cells(table: Table, found: dict[str, int], name: str) -> TimeCells | None:
    def made_of(cells: "pd.Series[str]", *columns: int) -> TimeCells:
        if "am_pm" in found:
            cells = (cells + " " + table.text(found["am_pm"])).str.strip()
            columns += (found["am_pm"],)
        zones = (zone_in_heading(table.headings[column]) for column in reversed(columns))
        return TimeCells(columns[0], cells, next(filter(None, zones), None), columns)

    clock_column = found.get(name, found.get("hour"))
    if name in found:
        written = table.text(found[name])
        if sum(bool(_CLOCK_ALONE.fullmatch(c)) for c in written.head(9)) * 2 <= len(written[:9]):
            return made_of(written, found[name])
    if "date" in found:
        columns, dates = [found["date"]], table.text(found["date"])
    elif {"year", "month", "day"} <= found.keys():
        columns = [found[part] for part in ("day", "month", "year")]
        day, month, year = map(table.text, columns)
        dates = year + "-" + month + "-" + day
    else:
        return None
    if clock_column is None:
        return made_of(dates, *columns)
    clocks = table.text(clock_column)
    if name not in found and dates.str.contains(r" (?!0?0:00\b)\d\d?:").any():
        return made_of(dates, *columns)
    minute = table.text(found["minute"]).str.zfill(2) if "minute" in found else "00"
    if clocks.str.fullmatch(r"\d{3,4}").any():  # A spreadsheet saves 0030 as 30.
        clocks = clocks.mask(clocks.str.isdigit(), clocks.str.zfill(4))
    else:
        clocks = clocks.mask(clocks.str.isdigit(), clocks + ":" + minute)
    # A row without its clock has no time, rather than midnight.
    cells = dates.str.replace(r" 0?0:00(:00)?$", "", regex=True) + " " + clocks
    columns += [found["minute"]] if "minute" in found else []
    return made_of(cells.mask(clocks == "", ""), *columns, clock_column)


def _parse(
    table: Table, cells: "pd.Series[str]", provider: Provider, options: ReadOptions
) -> Stamps:
    if options.time_format:
        cells = times_in_iso(cells, options.time_format)
    own_order = provider.day_order and cells.head(9).str.contains(provider.day_order[1]).any()
    try:
        return parse_stamps(cells, None if own_order else options.day_order, provider.day_order)
    except InputError as error:
        remedy = "; add --day-first or --month-first" * isinstance(error, DayOrderError)
        raise InputError(f"{table.name}: {error}{remedy}") from None


def _instants(stamps: Stamps, zones: Zones, series: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    offsets = pd.to_timedelta(stamps.offset_s, unit="s")
    time = (stamps.clock - offsets).dt.as_unit("us").dt.tz_localize(UTC)
    parts = [_localised(stamps.clock[rows], zone, series) for zone, rows in zones]
    return time.fillna(pd.concat(parts)) if parts else time


def _localised(
    naive: "pd.Series[pd.Timestamp]", zone: tzinfo, series: "pd.Series[str]"
) -> "pd.Series[pd.Timestamp]":
    local = naive.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    # When the clocks go back, a stamp that occurs twice is summer time first.
    unclear = naive[local.isna()].dropna()
    repeats = unclear.groupby([series[unclear.index], unclear])
    twice = repeats.transform("size") == 2
    is_summer = repeats.cumcount(ascending=bool(naive.iloc[0] <= naive.iloc[-1])) == 0
    settled = unclear[twice].dt.tz_localize(
        zone, ambiguous=is_summer[twice].to_numpy(), nonexistent="NaT"
    )
    return local.fillna(settled).dt.tz_convert(UTC)


def _spacing(
    time: "pd.Series[pd.Timestamp]", stamps: Stamps, stations: "pd.Series[str]", provider: Provider
) -> "pd.Series[float]":
    """Infer each row's period in minutes from how far apart its station's rows are."""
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
        if date_only[rows].all() or (daily and (midnight[rows].all() or provider.signature)):
            minutes[rows] = DAY_MINUTES
        elif len(gaps) and (distinct % 60).any():
            # A sensor that reports when it is ready: each sample lasts until the next.
            typical = min(float(np.median(gaps)), _DEFAULT_MINUTES)
            lengths = np.append(np.where(gaps <= 1.5 * typical, gaps, typical), typical)
            # Home Assistant keeps its older samples as hourly means.
            lengths[:-1][(gaps == 60) & (distinct[:-1] % 900 == 0)] = 60
            minutes[rows] = lengths[position]
        elif len(gaps):
            lengths, counts = np.unique(gaps, return_counts=True)
            # With many rows missing, the commonest gap is a multiple of the period.
            grids = (length for length in lengths[:10] if np.mean(gaps % length == 0) > 0.9)
            step = next((n for n in grids if n > 1), lengths[counts.argmax()])
            regular = provider.gapless and counts.max() > 1
            minutes[rows] = step if regular else min(step, _DEFAULT_MINUTES)
    return pd.Series(minutes, index=time.index)
