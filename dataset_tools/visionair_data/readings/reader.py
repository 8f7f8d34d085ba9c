"""Station, sensor and weather files, as downloaded, in the one readings format.

Each table of a file becomes a `Sheet`. `providers` recognises its source, `layout` finds the
columns of a source whose layout varies, and `conversion` turns the cells into readings.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_data.readings.conversion.clashes import merge_periods, refuse_shifted_copies
from visionair_data.readings.conversion.convert import convert
from visionair_data.readings.conversion.places import place_stations
from visionair_data.readings.layout import pm25_checks, shapes
from visionair_data.readings.layout.header import tables_in, time_remedy
from visionair_data.readings.layout.headings import quantity_in
from visionair_data.readings.providers.catalog import OWN_SHEET, provider_of
from visionair_data.readings.providers.saved_json import read_json
from visionair_data.readings.read_log import ReadLog, listed
from visionair_data.readings.sheet import ReadOptions, Sheet
from visionair_data.tables import units
from visionair_data.tables.files import is_in_a_code_page
from visionair_data.tables.writing import csv_text
from visionair_data.time_zones import parse_zone
from visionair_model.errors import InputError

__all__ = ["ReadLog", "ReadOptions", "Readings", "no_readings", "read_readings", "readings_csv"]

_OPTION = re.compile(r"[ (]--[a-z]")
_HOW_TO_CONVERT = (
    "Such options are for `visionair dataset read FILE > readings.csv`: "
    "convert the file with it, and use the result here"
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
        readings = _read(list(dict.fromkeys(paths)), options or ReadOptions())
    except InputError as error:
        if options is None and _OPTION.search(str(error)):
            raise InputError(f"{error}. {_HOW_TO_CONVERT}") from None
        raise
    if options is None and any(map(_OPTION.search, readings.read_log.lines())):
        readings.read_log.closing_remark = _HOW_TO_CONVERT
    return readings


def no_readings() -> pd.DataFrame:
    table = pd.DataFrame(columns=["station", "lat", "lon", "time", "minutes"], dtype=float)
    return table.astype({"station": "str", "time": "datetime64[us, UTC]"})


def readings_csv(table: pd.DataFrame) -> str:
    clock = table["time"].dt.tz_localize(None).to_numpy()
    time = np.char.add(np.datetime_as_string(clock, unit="s"), "+00:00")
    return csv_text(table.round(dict.fromkeys(("minutes", *units.QUANTITIES), 4)).assign(time=time))


def _read(paths: list[Path], options: ReadOptions) -> Readings:
    _check(options)
    log, parts = ReadLog(), []
    for number, path in enumerate(paths):
        sheets = _sheets(path, options, log)
        parts += [convert(sheet).assign(file=number) for sheet in sheets]
        for sheet in sheets:
            pm25_checks.note_unread_pm25(sheet)
    if parts := [part for part in parts if len(part)]:
        rows = place_stations(pd.concat(parts, ignore_index=True), options, log)
        refuse_shifted_copies(rows, paths)
        if len(table := merge_periods(rows, log)):
            return Readings(table, log)
    files = ", ".join(map(str, paths[:3])) + " and others" * (len(paths) > 3)
    raise InputError(f"{files}: {_why_nothing_was_read(log)}")


def _sheets(path: Path, options: ReadOptions, log: ReadLog) -> list[Sheet]:
    """Return the file's tables, each with its provider and its columns."""
    if path.name.lower().endswith((".json", ".json.gz")):
        return [Sheet.of(table, provider, options, log) for table, provider in read_json(path)]
    tables, sheets = tables_in(path, options), []
    try:
        if not tables:
            remedy = time_remedy(path, options.encoding)
            raise InputError(f"{path}: found no header with a time and a measured value; {remedy}")
        for table in tables:
            provider = provider_of(table, tables[0].titles)
            if provider.is_general and len(table.cells):
                sheets += shapes.arrange(Sheet.of(table, provider, options, log, columns={}))
            else:
                sheets.append(Sheet.of(table, provider, options, log))
                if options.columns:
                    log.note(table.name, "--column does not apply to this file")
    except InputError as error:
        if options.encoding or not is_in_a_code_page(path):
            raise
        raise InputError(
            f"{error}. The file is not UTF-8, so unless it is Western European, first give its "
            "encoding, such as --encoding cp949 (Korean), --encoding gbk (Chinese), "
            "--encoding cp932 (Japanese) or --encoding cp1251 (Cyrillic)"
        ) from None
    return sheets


def _why_nothing_was_read(log: ReadLog) -> str:
    causes = [f"{count:,} × {reason}" for (_, reason), count in log.dropped.items()]
    causes += [
        note for notes in log.notes.values() for note in notes if note.startswith("left out")
    ]
    remedy = "check the download and its dates"
    if not causes:
        return f"has a header but no rows; {remedy}"
    if unused := listed(name for uses in log.uses.values() for name in uses if not uses[name]):
        remedy += f", or name what {unused} hold, {pm25_checks.HOW_TO_NAME}"
    return f"has no usable reading ({'; '.join(causes[:4])}); {remedy}"


def _check(options: ReadOptions) -> None:
    if options.timezone:
        parse_zone(options.timezone)
    codes = "".join(re.findall("%(.)", options.time_format or "%Y%j"))
    has_date = all(re.search(part, codes) for part in ("[Yy]", "[mbBj]", "[dj]"))
    if not has_date or ("I" in codes) != ("p" in codes):
        raise InputError("--time-format needs %Y, %m and %d, or the like, and %p goes with %I")
    if (options.lat is None) != (options.lon is None):
        raise InputError("a station's latitude and longitude go together; give both")
    for name in ("lat", "lon", "elevation_m", "minutes"):
        value, (low, high) = getattr(options, name), units.LIMITS[name]
        if value is not None and not low <= value <= high:
            raise InputError(f"{name} is {value:g}; give a value from {low:g} to {high:g}")
    for name, heading in options.columns.items():
        if name not in (names := [*OWN_SHEET.columns, "flag"]):
            raise InputError(f"--column {name}: no such name; use one of {', '.join(names)}")
        if name in units.POLLUTANTS and units.is_index(heading) and not quantity_in(heading):
            raise InputError(f"--column {name}: {heading!r} is an index; name a column in µg/m³")
        if name == "pm25" and pm25_checks.names_another_quantity(heading):
            raise InputError(f"--column pm25: {heading!r} is another quantity; name that of PM2.5")
    for name, unit in options.units.items():
        if name not in (names := [*units.MEASURED]):
            raise InputError(f"--unit {name}: no such name; use one of {', '.join(names)}")
        if units.conversion(name, unit) is None:
            raise InputError(
                f"--unit {name}: {unit!r} is not one of {', '.join(units.UNITS[name])}"
            )
