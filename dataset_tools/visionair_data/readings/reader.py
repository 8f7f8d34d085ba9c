"""Station, sensor and weather files, as downloaded, in the one readings format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_data.readings.layout import roles, shapes
from visionair_data.readings.layout.headings import mentions, quantity_in
from visionair_data.readings.layout.pm25_column import (
    descriptions,
    names_another_quantity,
    pm25_remedy,
)
from visionair_data.readings.providers.catalog import OWN_SHEET, known_provider, providers_with
from visionair_data.readings.providers.convert import IDENTITY, convert, merge_periods
from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.indices import refuse_disguised_index
from visionair_data.readings.providers.places import place_stations
from visionair_data.readings.providers.read_log import ReadLog, listed
from visionair_data.readings.providers.saved_json import read_json
from visionair_data.readings.providers.values import QUANTITIES, STAND_INS, find_column
from visionair_data.tables.files import MAX_TITLE_ROWS, FileFormat, is_in_a_code_page, read_grids
from visionair_data.tables.table import Table, find_tables, key
from visionair_data.tables.units import LIMITS, POLLUTANTS, UNITS, conversion, is_index
from visionair_data.tables.writing import csv_text
from visionair_data.time_zones import parse_zone
from visionair_model.errors import InputError

__all__ = ["ReadLog", "ReadOptions", "Readings", "no_readings", "read_readings", "readings_csv"]

_DATE = re.compile(r"\s*(\d{1,4}([-/. ])\w+\2\d{2,4}(?!\d)|1\d{9}|20\d\d[01]\d[0-3]\d)")
_OPTION = re.compile(r"[ (]--[a-z]")
_HOW_TO_CONVERT = (
    "Such options are for `visionair dataset read FILE > readings.csv`: "
    "convert the file with it, and use the result here"
)
_NAMING = "as in --column pm25=HEADING, or --column temperature_c=HEADING --unit temperature_c=F"
_ENCODINGS = (
    "--encoding cp949 (Korean), --encoding gbk (Chinese), --encoding cp932 (Japanese) "
    "or --encoding cp1251 (Cyrillic)"
)


@dataclass(frozen=True)
class Readings:
    table: pd.DataFrame
    """One row for each station and period, sorted by both.

    Always `station`, `lat`, `lon` (NaN if unknown), `time` (the period's start, in UTC) and
    `minutes`; then each quantity that has a value, and `filled` if a file has it.
    """
    read_log: ReadLog


def read_readings(paths: Sequence[Path], options: ReadOptions | None = None) -> Readings:
    """Read every file, or refuse. Files without a single value are passed over, unless all are.

    A caller that passes no `options` is taken to offer none, so wherever a refusal or the log
    suggests one, it says to convert the file with `visionair dataset read`.
    """
    try:
        readings = _read(paths, options or ReadOptions())
    except InputError as error:
        if options is None and _OPTION.search(str(error)):
            raise InputError(f"{error}. {_HOW_TO_CONVERT}") from None
        raise
    if options is None and any(map(_OPTION.search, readings.read_log.lines())):
        readings.read_log.closing_remark = _HOW_TO_CONVERT
    return readings


def _read(paths: Sequence[Path], options: ReadOptions) -> Readings:
    _check(options)
    read_log = ReadLog()
    parts = []
    for number, path in enumerate(dict.fromkeys(paths)):
        is_json = path.name.lower().endswith((".json", ".json.gz"))
        tables = read_json(path) if is_json else _tables(path, options, read_log)
        for table, provider in tables:
            if table.cells.empty:
                read_log.note(table.name, "has a header but no rows")
                continue
            parts.append(convert(table, provider, options, read_log).assign(file=number))
        _note_unread_pm25(read_log, {table.name for table, _ in tables})
    if parts := [part for part in parts if len(part)]:
        readings = place_stations(pd.concat(parts, ignore_index=True), options, read_log)
        _refuse_shifted_copies(readings, list(dict.fromkeys(paths)))
        if len(table_of_all := merge_periods(readings, read_log)):
            return Readings(table_of_all, read_log)
    causes = [f"{count:,} × {reason}" for (_, reason), count in read_log.dropped.items()]
    causes += [remark for _, remark in read_log.notes if remark.startswith("left out")]
    lack = (
        f"has no usable reading ({'; '.join(causes[:4])})" if causes else "has a header but no rows"
    )
    files = ", ".join(map(str, paths[:3])) + " and others" * (len(paths) > 3)
    unused = [name for uses in read_log.uses.values() for name, use in uses.items() if not use]
    remedy = "check the download and its dates"
    if causes and any(unused):
        remedy += f", or name what {listed(unused)} hold, {_NAMING}"
    raise InputError(f"{files}: {lack}; {remedy}")


def no_readings() -> pd.DataFrame:
    types = ("str", "float64", "float64", "datetime64[us, UTC]", "float64")
    return pd.DataFrame({n: pd.Series(dtype=kind) for n, kind in zip(IDENTITY, types, strict=True)})


def readings_csv(table: pd.DataFrame) -> str:
    clock = table["time"].dt.tz_localize(None).to_numpy()
    time = np.char.add(np.datetime_as_string(clock, unit="s"), "+00:00")
    return csv_text(table.round(dict.fromkeys(("minutes", *QUANTITIES), 4)).assign(time=time))


def _check(options: ReadOptions) -> None:
    if options.timezone:
        parse_zone(options.timezone)
    codes = "".join(re.findall("%(.)", options.time_format or "%Y%j"))
    if not all(re.search(part, codes) for part in ("[Yy]", "[mbBj]", "[dj]")) or (
        ("I" in codes) != ("p" in codes)
    ):
        raise InputError("--time-format needs %Y, %m and %d, or the like, and %p goes with %I")
    if (options.lat is None) != (options.lon is None):
        raise InputError("a station's latitude and longitude go together; give both")
    for name in ("lat", "lon", "elevation_m", "minutes"):
        value, (low, high) = getattr(options, name), LIMITS[name]
        if value is not None and not low <= value <= high:
            raise InputError(f"{name} is {value:g}; give a value from {low:g} to {high:g}")
    for name, heading in options.columns.items():
        if name not in (names := [*OWN_SHEET.columns, "flag"]):
            raise InputError(f"--column {name}: no such name; use one of {', '.join(names)}")
        if name in POLLUTANTS and is_index(heading) and not quantity_in(heading):
            raise InputError(f"--column {name}: {heading!r} is an index; name a column in µg/m³")
        if name == "pm25" and names_another_quantity(heading):
            raise InputError(f"--column pm25: {heading!r} is another quantity; name that of PM2.5")
    for name, unit in options.units.items():
        if name not in (names := [*QUANTITIES, *STAND_INS]):
            raise InputError(f"--unit {name}: no such name; use one of {', '.join(names)}")
        if conversion(name, unit) is None:
            raise InputError(f"--unit {name}: {unit!r} is not one of {', '.join(UNITS[name])}")


def _tables(path: Path, options: ReadOptions, read_log: ReadLog) -> list[tuple[Table, Provider]]:
    """Return the file's tables, each with the provider that knows its columns."""
    tables = _find_tables(path, options)
    try:
        if not tables:
            raise InputError(
                f"{path}: found no header with a time and a measured value; "
                + _time_remedy(path, options)
            )
        return [part for table in tables for part in _parts(table, tables[0], options, read_log)]
    except InputError as error:
        if options.encoding or not is_in_a_code_page(path):
            raise
        raise InputError(
            f"{error}. The file is not UTF-8, so unless it is Western European, "
            f"first give its encoding, such as {_ENCODINGS}"
        ) from None


def _find_tables(path: Path, options: ReadOptions) -> list[Table]:
    named = set(map(key, options.columns.values())) - {""}

    def has_time(row: Sequence[str]) -> bool:
        return shapes.has_time(row, OWN_SHEET, options.columns)

    def is_header(row: Sequence[str]) -> bool:
        is_general = has_time(row) and shapes.has_values(row, OWN_SHEET, options.columns)
        return is_general or any(providers_with(row))

    def merit(row: Sequence[str]) -> float:
        """Count a row's known headings, since a title may hold one or two as well."""
        return sum(
            bool(key(cell) in named or quantity_in(cell) or roles.role_in(cell, OWN_SHEET))
            for cell in set(row)
        )

    # Failing a plain header, the table's cells may tell what its other headings do not.
    given = FileFormat(options.encoding, options.header_lines)
    return find_tables(path, is_header, merit, given) or find_tables(
        path, has_time, lambda row: sum(map(bool, row)), given
    )


def _time_remedy(path: Path, options: ReadOptions) -> str:
    """Return the options that name the column with the most dates."""
    given = FileFormat(options.encoding)
    for _, grid, _ in read_grids(path, lambda row: any(map(_DATE.match, row)), given):
        dated = grid.head(2 * MAX_TITLE_ROWS).map(lambda cell: bool(_DATE.match(cell)))
        if dated.any(axis=None):
            column = int(dated.sum().argmax())
            line = int(dated[column].argmax()) + 1
            option = f"--column 'time=#{column + 1}'" + " --header-rows 0" * (line == 1)
            return f"if {str(grid.at[line, column])[:60]!r} is a reading's time, give {option}"
    return "name them with --column time=HEADING --column pm25=HEADING, or by position, as time=#1"


def _parts(
    table: Table, first: Table, options: ReadOptions, read_log: ReadLog
) -> list[tuple[Table, Provider]]:
    provider = known_provider(table, first.titles) or OWN_SHEET
    if table.cells.empty or not provider.by_meaning:
        if options.columns:
            read_log.note(table.name, "--column does not apply to this file")
        return [(table, provider)]
    parts = shapes.arrange(table, provider, options, read_log)
    for part in parts:
        refuse_disguised_index(*part, options)
    _refuse_without_concentrations(table, parts)
    return parts


def _note_unread_pm25(read_log: ReadLog, files: set[str]) -> None:
    for file in sorted(files & read_log.uses.keys()):
        uses = read_log.uses[file]
        likely = [name for name in uses if mentions(name, "pm25") and not is_index(name)]
        if "pm25" not in uses.values() and (likely or {*uses.values()} & {*POLLUTANTS}):
            remedy = f"; if it is among {listed(likely)}, name it with --column pm25=HEADING"
            read_log.note(file, "no PM2.5 was found" + remedy * bool(likely))


def _refuse_without_concentrations(table: Table, parts: list[tuple[Table, Provider]]) -> None:
    def has(*names: str) -> bool:
        return any(all(find_column(table, p, n) is not None for n in names) for _, p in parts)

    indices = [h for h in table.headings if is_index(h) and re.search("aqi|pm|air", h, re.I)]
    likely = [h for h in table.headings if mentions(h, "pm25") and not is_index(h)]
    if has("parameter", "value"):
        return
    pm25 = [c for _, p in parts if (c := find_column(table, p, "pm25")) is not None]
    is_misplaced = not any(roles.holds_numbers(table, c) for c in pm25) if pm25 else not likely
    if is_misplaced and (remedy := pm25_remedy(table)):
        raise InputError(f"{table.name}: found no numbers under a heading of PM2.5; {remedy}")
    if indices and not has("pm25") and not likely:
        raise InputError(
            f"{table.name}: {indices[0]!r} is an index, not a concentration; "
            "download PM2.5 in µg/m³"
        )
    if not any(map(has, (*QUANTITIES, *STAND_INS))):
        texts = (
            text for column in range(len(table.headings)) for text in descriptions(table, column)
        )
        remedy = f"name what they hold, {_NAMING}"
        if has("parameter"):
            remedy = "name the column of values with --column value=HEADING"
        elif any(part.unstacked_headings for part, _ in parts):
            remedy = "if its values are PM2.5 in µg/m³, give --column 'pm25=*'"
        elif not (has("value") or has("station") or any(map(names_another_quantity, texts))):
            remedy += ", or if each column is one station's PM2.5, give --column 'pm25=*'"
        raise InputError(
            f"{table.name}: found no quantity among {listed(table.headings)}; {remedy}"
        )


def _refuse_shifted_copies(readings: pd.DataFrame, paths: list[Path]) -> None:
    """Refuse two downloads of a station that agree only when one is moved by a period."""
    if len(paths) < 2 or "pm25" not in readings:
        return
    rows = readings.dropna(subset="pm25")[["station", "time", "minutes", "pm25", "file"]]
    rows = rows.drop_duplicates(["station", "time", "file"])
    later = rows.assign(time=rows["time"] + pd.to_timedelta(rows["minutes"], unit="min"))

    def agreement(moved: pd.DataFrame) -> pd.DataFrame:
        pairs = moved.merge(rows, on=["station", "time"]).query("file_x != file_y")
        same = pairs["pm25_x"] == pairs["pm25_y"]
        return same.groupby([pairs["file_x"], pairs["file_y"]]).agg(["mean", "size"])

    shifted = agreement(later)
    unmoved = agreement(rows)["mean"].reindex(shifted.index).fillna(0)
    for early, late in shifted.index[
        (shifted["mean"] > 0.9) & (shifted["size"] > 1) & (unmoved < 0.5)
    ]:
        raise InputError(
            f"{paths[late]} has the values of {paths[early]} one period later, so it stamps the "
            "end of each period; give only one of them, or convert it with --stamp end first"
        )
