"""Names, places and times in users' tables. A refusal names the line of the cell at fault."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_city.stations.hourly_readings import unix_seconds
from visionair_data.readings.conversion.periods import read_periods, read_stamps
from visionair_data.readings.conversion.values import read_quantity
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.readings.sheet import ReadOptions, Sheet
from visionair_data.tables.table import Table, key, read_tables
from visionair_model.arrays import Ints
from visionair_model.errors import InputError

PLACE = {name: OWN_SHEET.columns[name] for name in ("lat", "lon")}
TIME = {"time": (*OWN_SHEET.columns["time"], *OWN_SHEET.columns["date"])}
_TIME_PARTS = ("time", "date", "year", "month", "day", "hour", "minute", "am_pm", "zone")
_MOMENTS = replace(OWN_SHEET.only(_TIME_PARTS), stamp="start", minutes=60)
_EXAMPLE_TIME = "2025-01-29T16:00+05:30"


def has_columns(keys: set[str], needed: Mapping[str, Sequence[str]]) -> bool:
    return all(keys & set(map(key, headings)) for headings in needed.values())


def tables_with(path: Path, needed: Mapping[str, Sequence[str]]) -> list[Table]:
    """Return the file's tables that have rows. `needed` gives each column's possible headings."""
    *others, last = needed
    names = f"{', '.join(others)} and {last}; name the columns so"
    return non_empty(path, read_tables(path, lambda keys: has_columns(keys, needed), names))


def non_empty(path: Path, tables: list[Table]) -> list[Table]:
    if not (tables := [table for table in tables if len(table.cells)]):
        raise InputError(f"{path}: has a header but no rows")
    return tables


def names_in(table: Table, headings: Sequence[str]) -> "pd.Series[str]":
    """Return a column of names in one case and spelling, and refuse an empty one."""
    column = table.find(headings) or 0
    names = table.text(column).map(plain_name)
    if (lacking := names.isin(["", "nan", "n/a"])).any():
        raise table.error(lacking, column, "names nothing; fill it in or delete the row")
    return names


def plain_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" .")


def coordinates_in(table: Table, *, strict: bool = True) -> pd.DataFrame:
    """Return `lat` and `lon` by line. Unless `strict`, a cell that is no coordinate becomes NaN."""
    sheet, places = Sheet.of(table, OWN_SHEET.only(PLACE)), {}
    for name, word in (("lat", "latitude"), ("lon", "longitude")):
        column = sheet.columns[name]
        places[name] = read_quantity(sheet, column, name)
        if (lacking := places[name].isna()).all() or (strict and lacking.any()):
            raise table.error(lacking, column, f"is not a {word}; give decimal degrees")
    return pd.DataFrame(places)


def unix_seconds_in(table: Table, options: ReadOptions) -> Ints:
    """Return each row's Unix seconds. A time without an offset is in `options.timezone`."""
    options = replace(options, stamp=None)  # --stamp applies to the readings alone.
    sheet = Sheet.of(table, _MOMENTS, options)
    written, stamps = read_stamps(sheet)
    for wrong, problem in (
        (stamps.clock.isna(), "is not a time"),
        (stamps.date_only, "has no time of day"),
    ):
        if wrong.any():
            raise written.error(sheet, wrong, f"{problem}; write it like {_EXAMPLE_TIME}")
    # Each row is its own series, since the rows' order cannot tell summer time from winter time.
    series = table.cells.index.to_series().astype(str)
    times = read_periods(sheet, series)["time"].reindex(table.cells.index)
    if (unclear := times.isna()).any():
        problem = "is skipped or repeated when the clocks change"
        raise written.error(sheet, unclear, f"{problem}; add its offset, as in {_EXAMPLE_TIME}")
    return np.asarray(unix_seconds(times))
