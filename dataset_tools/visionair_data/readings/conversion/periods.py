"""When each row's averaging period starts, and how long it lasts."""

import re
from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd

from visionair_data.readings.conversion.values import read_quantity
from visionair_data.readings.conversion.zones import in_utc, row_zones, zone_in_heading
from visionair_data.readings.layout.headings import moment_in
from visionair_data.readings.sheet import Sheet, Stamp
from visionair_data.tables import times
from visionair_data.tables.times import Stamps
from visionair_model.errors import InputError

DAY_MINUTES = 1440
_DEFAULT_MINUTES = 60
_WIDEST_OFFSET_H = 15
_LONGEST_SAMPLE_MINUTES = 15
_FEWEST_IN_A_SERIES = 3
_DURATION = re.compile(r"(\d{1,4})?[ -]?(m(?=in)|h(?=our|r|\b)|d(?=ay|aily))", re.IGNORECASE)
_MINUTES_IN = {"m": 1, "h": 60, "d": DAY_MINUTES}
_CLOCK_ALONE = re.compile(r"\d{3,4}|\d\d?([:h]\d\d.*|\.\d\d)?( ?[ap]m)?", re.IGNORECASE)


class TimeCells(NamedTuple):
    cells: "pd.Series[str]"
    """Each row's time as one text, from however many columns hold it."""
    columns: tuple[int, ...]
    """Those columns, the main one first."""
    zone: tzinfo | None
    """The zone that one of their headings names."""

    def error(self, sheet: Sheet, rows: "pd.Series[bool]", problem: str) -> InputError:
        """Return a refusal that quotes the whole time of the first of `rows`."""
        return sheet.with_column(self.cells, self.columns[0]).error(rows, self.columns[0], problem)


def read_periods(sheet: Sheet, stations: "pd.Series[str]") -> pd.DataFrame:
    """Return `time` (the start, in UTC), `minutes`, `offset_s` and `stamp_is_assumed` by line.

    Rows without a usable time are left out.
    """
    written, stamps = read_stamps(sheet)
    found, column = sheet.columns, written.columns[0]
    if stamps.unreadable.sum() > stamps.clock.count():
        raise _unreadable_times(sheet, written, stamps)
    if sheet.provider.is_general and "time" not in sheet.options.columns:
        _refuse_a_second_clock(sheet, written, stamps, stations)
    zones = row_zones(sheet, column, stamps, written.zone)
    series = stations + sheet.text(found["parameter"]) if "parameter" in found else stations
    time = in_utc(stamps, zones, series)
    offset_s = (stamps.clock - time.dt.tz_localize(None)).dt.total_seconds()
    sheet.log_dropped(stamps.clock.isna(), "row without a readable time", column)
    unclear = stamps.clock.notna() & time.isna()
    sheet.log_dropped(unclear, "row in the hour when the clocks changed", column)
    sheet.log_use("time", *written.columns)

    stamp = _stamp(sheet, written, stamps)
    if "end" in found and found["end"] not in written.columns:
        sheet.use("end")
        ends = in_utc(read_stamps(sheet, "end")[1], zones, series)
        stamp, minutes = "start", _lengths(time, ends, stamps.date_only, "date" in found)
    elif (minutes_column := sheet.use("minutes")) is not None:
        minutes = read_quantity(sheet, minutes_column, "minutes")
        minutes = minutes.mask(sheet.text(minutes_column) == "", _DEFAULT_MINUTES)
    elif fixed := sheet.provider.minutes or sheet.options.minutes:
        minutes = pd.Series(float(fixed), index=time.index)
    else:
        # Sensors that report when they are ready do so each at its own second.
        apart = series if time.dt.second.any() else stations
        minutes = _spacing(sheet, time.dropna(), stamps, apart).reindex(time.index)
    if "duration" in found and not found.keys() & {"end", "minutes"}:
        minutes = _durations(sheet).mask(stamps.date_only).fillna(minutes)
    if stamp is None:
        sheet.note("if its times are the ends of periods, add --stamp end")
    if stamp == "end":
        time -= pd.to_timedelta(minutes.mask(stamps.date_only, 0), unit="min").dt.round("s")

    usable = time.notna() & (minutes > 0)
    sheet.log_dropped(time.notna() & ~usable, "row whose period has no length")
    if usable.any():
        names = ", ".join(dict.fromkeys(str(zone) for zone, _ in zones))
        clock = f"in {names}" if zones else "with offsets"
        typical = minutes[usable].median()
        length = f"{typical:.3g}" if typical < 100 else f"{typical:.0f}"
        sheet.note(f"times {clock} mark the {stamp or 'start'} of {length}-minute periods")
    periods = pd.DataFrame({"time": time.dt.as_unit("us"), "minutes": minutes})
    return periods.assign(offset_s=offset_s, stamp_is_assumed=stamp is None)[usable]


def read_stamps(sheet: Sheet, name: str = "time") -> tuple[TimeCells, Stamps]:
    """Return the cells that give each row's `time` or `end`, and the times that they show."""
    if (written := time_cells(sheet, name)) is None:
        raise sheet.refusal("has no dates; name them with --column time=HEADING")
    cells, options, habit = written.cells, sheet.options, sheet.provider.day_order
    if options.time_format:
        cells = times.times_in_iso(cells, options.time_format)
    keeps_habit = habit and cells.head(9).str.contains(habit[1]).any()
    try:
        return written, times.parse_stamps(cells, None if keeps_habit else options.day_order, habit)
    except InputError as error:
        remedy = "; add --day-first or --month-first" * isinstance(error, times.DayOrderError)
        raise sheet.refusal(f"{error}{remedy}") from None


def time_cells(sheet: Sheet, name: str = "time") -> TimeCells | None:
    """Return the cells that give each row's `time` or `end`, or None if the sheet has no dates."""
    found = sheet.columns
    if "end" in found and not found.keys() & {"time", "hour"}:
        name = "end"

    def made_of(cells: "pd.Series[str]", *columns: int) -> TimeCells:
        if "am_pm" in found:
            cells = (cells + " " + sheet.text(found["am_pm"])).str.strip()
            columns += (found["am_pm"],)
        zones = (zone_in_heading(sheet.headings[column]) for column in reversed(columns))
        return TimeCells(cells, columns, next(filter(None, zones), None))

    if name in found:
        written = sheet.text(found[name])
        if sum(bool(_CLOCK_ALONE.fullmatch(c)) for c in written.head(9)) * 2 <= len(written[:9]):
            return made_of(written, found[name])
    if "date" in found:
        columns, dates = [found["date"]], sheet.text(found["date"])
    elif {"year", "month", "day"} <= found.keys():
        columns = [found[part] for part in ("day", "month", "year")]
        day, month, year = map(sheet.text, columns)
        dates = year + "-" + month + "-" + day
    else:
        return None
    clock_column = found.get(name, found.get("hour"))
    has_clocks = name not in found and dates.str.contains(r" (?!0?0:00\b)\d\d?:").any()
    if clock_column is None or has_clocks:
        return made_of(dates, *columns)
    clocks = sheet.text(clock_column)
    minute = sheet.text(found["minute"]).str.zfill(2) if "minute" in found else "00"
    # A spreadsheet saves 0030 as 30.
    whole = clocks.str.zfill(4) if clocks.str.fullmatch(r"\d{3,4}").any() else clocks + ":" + minute
    cells = dates.str.replace(r" 0?0:00(:00)?$", "", regex=True) + " "
    cells += clocks.mask(clocks.str.isdigit(), whole)
    columns += [found["minute"]] if "minute" in found else []
    # A row without its clock has no time, rather than midnight.
    return made_of(cells.mask(clocks == "", ""), *columns, clock_column)


def refuse_assumed_stamp(periods: pd.DataFrame, sheet: Sheet) -> None:
    """Refuse a series of PM2.5 means if nothing says whether its times start or end them.

    Agencies write both, the values cannot tell which, and a wrong guess gives every photo the next
    hour's label. A column headed `time` beside one headed `pm25` is our own format, which says.
    """
    if all(n in sheet.columns and sheet.headings[sheet.columns[n]] == n for n in ("time", "pm25")):
        return
    is_long = periods["minutes"].between(_LONGEST_SAMPLE_MINUTES, DAY_MINUTES, "neither")
    starts = periods.loc[periods["stamp_is_assumed"] & is_long, "time"]
    if starts[starts == starts.dt.floor("15min")].nunique() >= _FEWEST_IN_A_SERIES:
        raise sheet.refusal(
            "does not say whether each time starts or ends its period; see what its source says, "
            "and add --stamp start or --stamp end"
        )


def _stamp(sheet: Sheet, written: TimeCells, stamps: Stamps) -> Stamp | None:
    """Return whether the times start or end their periods, if anything or anyone says."""
    provider, given = sheet.provider, sheet.options.stamp
    moments = (moment_in(sheet.headings[column]) for column in reversed(written.columns))
    headed = next((moment.edge for moment in moments if moment and moment.edge), None)
    stated = (None if provider.stamp_is_inferred and given else provider.stamp) or headed
    if given and stated and given != stated:
        if "minutes" in sheet.columns and provider.stamp:
            raise sheet.refusal(
                "its minutes column marks it as the readings format, whose times are the "
                f"{stated}s of periods; drop --stamp {given}, or that column"
            )
        sheet.note("--stamp does not apply to this file")
    return stated or given or ("end" if stamps.hours_1_to_24 else None)


def _unreadable_times(sheet: Sheet, written: TimeCells, stamps: Stamps) -> InputError:
    cells = written.cells[stamps.unreadable]
    cells = cells[has_digit] if (has_digit := cells.str.contains(r"\d")).any() else cells
    remedy = "give its pattern with --time-format, whose codes are %Y %y %m %d %H %M and %S"
    if suggestion := times.suggest_pattern(cells.head(500)):
        pattern, meaning = suggestion
        remedy = f"if it means {meaning}, add --time-format '{pattern}', or else your own pattern"
    return written.error(sheet, cells.notna(), f"is not a time in a known form; {remedy}")


def _refuse_a_second_clock(
    sheet: Sheet, written: TimeCells, stamps: Stamps, stations: "pd.Series[str]"
) -> None:
    """Refuse a sheet with two times that disagree, such as a form's own and a typed one."""
    others = {name: c for name, c in sheet.columns.items() if c != written.columns[0]}
    if "hour" not in others or others["hour"] in written.columns:
        return
    try:
        apart = stamps.clock - read_stamps(replace(sheet, columns=others))[1].clock
    except InputError:
        return
    apart_h = apart.dt.total_seconds().dropna() / 3600
    # The same moment in another zone keeps its distance, but for summer time and rounding.
    usual_h = apart_h.groupby(stations[apart_h.index]).transform("median")
    if ((apart_h.abs() > _WIDEST_OFFSET_H) | ((apart_h - usual_h).abs() > 2)).mean() > 0.1:
        whole, clock = sheet.headings[written.columns[0]], sheet.headings[others["hour"]]
        raise sheet.refusal(
            f"{whole!r} and {clock!r} tell different times; say when the readings were taken, "
            f"with --column time={clock!r} or --column time={whole!r}"
        )


def _durations(sheet: Sheet) -> "pd.Series[float]":
    """Read each period's minutes from a column of `24 HOUR`, `15 min` or `day`, or return NaN."""
    written = sheet.text(column := sheet.columns["duration"])
    lengths = {
        text: int(found[1] or 1) * _MINUTES_IN[found[2].lower()]
        for text in written.unique()
        if (found := _DURATION.match(text))
    }
    if lengths:
        sheet.log_use("minutes", column)
    return written.map(lengths).astype(float)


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


def _spacing(
    sheet: Sheet, time: "pd.Series[pd.Timestamp]", stamps: Stamps, stations: "pd.Series[str]"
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
        if date_only[rows].all() or (daily and (midnight[rows].all() or sheet.provider.signature)):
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
            regular = sheet.provider.gapless and counts.max() > 1
            minutes[rows] = step if regular else min(step, _DEFAULT_MINUTES)
    return pd.Series(minutes, index=time.index)
