"""The measured values of a table: their columns, units and believable ranges."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial, reduce

import pandas as pd

from visionair_data.readings.layout.companions import NO, YES, flagged, units_beside
from visionair_data.readings.layout.headings import Quantity, quantity_in, unit_in_name
from visionair_data.readings.layout.parameters import parameter_quantities
from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.readings.providers.weather import complete_humidity, surface_pressure_hpa
from visionair_data.tables.numbers import MISSING_CODES, MISSING_WORDS
from visionair_data.tables.table import Table, bracketed, key
from visionair_data.tables.units import (
    LIMITS,
    POLLUTANTS,
    conversion,
    converted,
    is_index,
    is_unit,
    split_unit,
)
from visionair_model.conditions import WEATHER
from visionair_model.errors import InputError

QUANTITIES = ("pm25", *WEATHER, *POLLUTANTS[1:])
STAND_INS = {"dew_point_c": "humidity_pct", "sea_level_pressure_hpa": "pressure_hpa"}
"""What is read only to work out a quantity that the table lacks."""

_COMPASS = {
    point: 22.5 * i
    for i, point in enumerate("N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW".split())  # noqa: SIM905
}


@dataclass(frozen=True)
class _Cells:
    """Values of one quantity in one unit: a column, or some of its rows."""

    name: str
    table: Table
    column: int
    unit: str
    label: str
    """The heading, or the parameter's name."""


def unit_in_heading(table: Table, provider: Provider, column: int, name: str) -> str:
    """Return the unit that the column's heading names, or an empty text."""
    heading = table.headings[column]
    if (quantity := quantity_in(heading)) and quantity.name == name:
        return quantity.unit
    in_name = unit_in_name(table.keys[column], name, provider.columns.get(name, ()))
    return in_name or bracketed(heading)


def find_column(table: Table, provider: Provider, name: str) -> int | None:
    """Return the best column for one of our names, preferring one that is not empty."""
    if provider.positions is not None:
        return provider.positions.get(name)
    headings = provider.columns.get(name, ())
    found = [column for heading in headings if (column := table.find([heading])) is not None]
    found += [c for c, known in enumerate(table.keys) if unit_in_name(known, name, headings)]
    if name in QUANTITIES:
        found = [column for column in found if not is_index(table.headings[column])]
    filled = (
        column
        for column in found
        if any(cell.strip().casefold() not in MISSING_WORDS for cell in table.cells[column])
    )
    return next(filled, found[0] if found else None)


def use_column(table: Table, provider: Provider, name: str, read_log: ReadLog) -> int | None:
    """Return the column as `find_column` does, and log that it is read."""
    if (column := find_column(table, provider, name)) is not None:
        read_log.use(table, column, name)
    return column


def read_values(
    table: Table,
    provider: Provider,
    options: ReadOptions,
    read_log: ReadLog,
    offsets_s: Collection[float] = (),
) -> pd.DataFrame:
    """Return the table's quantities in our names and units by line, with NaN where dropped."""
    american = cache(partial(may_be_american, table, provider, options, offsets_s))
    every = list(_all_cells(table, provider, options, read_log))
    parts: dict[str, list[pd.Series[float]]] = {}
    for cells in sorted(every, key=lambda cells: cells.name in STAND_INS):
        if any(part.count() for part in parts.get(STAND_INS.get(cells.name, ""), ())):
            continue
        if (unit := _unit(cells, provider, options, american, read_log)) is not None:
            read_log.use(table, cells.label, cells.name)
            numbers = read_quantity(cells.table, cells.column, cells.name, unit, read_log)
            rejected = flagged(cells.table, cells.column, provider, options, read_log)
            parts.setdefault(cells.name, []).append(numbers.mask(rejected))
    columns = {name: reduce(pd.Series.combine_first, pieces) for name, pieces in parts.items()}
    values = pd.DataFrame(columns, index=table.cells.index)
    complete_humidity(values, table, read_log)
    if "sea_level_pressure_hpa" in values:
        _convert_sea_level_pressure(values, table, provider, options, read_log)
    return values


def parameters_in(
    table: Table, provider: Provider, options: ReadOptions
) -> "tuple[pd.Series[str], dict[str, Quantity]] | None":
    """Return each row's parameter and those that we read, if quantities are listed by row."""
    parameter, value = (find_column(table, provider, name) for name in ("parameter", "value"))
    if parameter is None or value is None:
        return None
    written = table.text(parameter)
    return written, parameter_quantities(written.unique(), options.columns)


def _all_cells(
    table: Table, provider: Provider, options: ReadOptions, read_log: ReadLog
) -> Iterator[_Cells]:
    found = {name: find_column(table, provider, name) for name in (*QUANTITIES, *STAND_INS)}
    columns = {name: column for name, column in found.items() if column is not None}
    value = find_column(table, provider, "value")
    if value is not None and (parameters := parameters_in(table, provider, options)):
        written, quantities = parameters
        read_log.use(table, value, "values")
        unit_column = use_column(table, provider, "unit", read_log)
        units = None if unit_column is None else table.text(unit_column)
        for text, quantity in quantities.items():
            part = table.only(written.index[written == text])
            unit = quantity.unit or bracketed(table.headings[value])
            yield from _by_unit(_Cells(quantity.name, part, value, unit, text), units)
    for name, column in columns.items():
        unit = unit_in_heading(table, provider, column, name)
        is_alone = len(columns) == 1 and value is None
        units = (
            None if unit or value is not None else units_beside(table, column, is_alone, read_log)
        )
        yield from _by_unit(_Cells(name, table, column, unit, table.headings[column]), units)


def _by_unit(cells: _Cells, units: "pd.Series[str] | None") -> Iterator[_Cells]:
    """Split the cells by their own units, as in `12.5 µg/m³`, or else by their rows' `units`."""
    table, written = cells.table, cells.table.cells[cells.column]
    split = {cell: split_unit(cell) for cell in written.unique()}
    if own := {cell: unit for cell, (_, unit) in split.items() if unit}:
        numbers = written.map({cell: number for cell, (number, _) in split.items()})
        table = table.with_column(numbers, cells.column)
        units = written.map(own).fillna("" if units is None else units)
    if units is None:
        yield cells
        return
    for unit, rows in written.groupby(units[written.index], sort=False):
        if any(cell.strip().casefold() not in MISSING_WORDS for cell in rows):
            yield replace(cells, table=table.only(rows.index), unit=str(unit) or cells.unit)


def _unit(
    cells: _Cells,
    provider: Provider,
    options: ReadOptions,
    american: Callable[[], bool],
    read_log: ReadLog,
) -> str | None:
    """Return the unit to read the cells in. If it is not known, log why and return None."""
    name, table, unit = cells.name, cells.table, cells.unit
    everyone = pd.Series(True, index=table.cells.index)
    if is_index(unit):
        read_log.drop_rows(table, everyone, f"{name} that is an index, not a concentration")
        return None
    if name == "humidity_pct" and are_fractions(table, cells.column):
        if "fraction" in (unit, options.units.get(name)):
            return "fraction"
        read_log.note(
            table.name,
            f"left out {cells.label!r}: it is never over 1, so it holds fractions, not per cent; "
            "add --unit humidity_pct=fraction",
        )
        return None
    # An option cannot turn °C into µg/m³.
    if not unit or (conversion(name, unit) is None and (name != "pm25" or not is_unit(unit))):
        unit = provider.units.get(name) or options.units.get(name) or unit
    if provider.by_meaning and not unit and needs_unit(table, cells.column, name, american):
        unit = "unknown"
    if conversion(name, unit) is not None and (name, unit) != ("pm25", "%"):
        return unit
    problem = f"the unit of {cells.label!r} is not known; give it with --unit {name}=UNIT"
    if cells.unit and cells.unit not in cells.label:
        read_log.drop_rows(table, everyone, f"{name} in the unknown unit {cells.unit!r}")
    elif name == "pm25":
        raise InputError(f"{table.name}: {problem}")
    else:
        read_log.note(table.name, f"left out a column: {problem}")
    return None


def _convert_sea_level_pressure(
    values: pd.DataFrame, table: Table, provider: Provider, options: ReadOptions, read_log: ReadLog
) -> None:
    """Convert pressure at sea level to that at the ground, or drop it if no height is known."""
    sea_level_hpa = values.pop("sea_level_pressure_hpa")
    elevation_m = pd.Series(options.elevation_m, index=values.index, dtype=float)
    if (column := use_column(table, provider, "elevation_m", read_log)) is not None:
        unit = unit_in_heading(table, provider, column, "elevation_m")
        written_m = read_quantity(table, column, "elevation_m", unit, read_log)
        elevation_m = written_m.fillna(elevation_m)
    if elevation_m.count():
        temperature_c = values.get("temperature_c")
        values["pressure_hpa"] = surface_pressure_hpa(sea_level_hpa, elevation_m, temperature_c)
        read_log.note(table.name, "pressure is converted from sea level to the ground")
    else:
        read_log.forget_use(table, "sea_level_pressure_hpa")
        read_log.note(
            table.name,
            "left out pressure: it is reduced to sea level, and ours is at the ground; "
            "give the station's --elevation-m to convert it",
        )


def written_values(
    table: Table, column: int, name: str
) -> tuple["pd.Series[float]", "pd.Series[bool]"]:
    """Return a column's numbers in its own unit, and which of its cells could not be read."""
    numbers = table.numbers(column)
    values, unreadable = numbers.values, numbers.unreadable
    if name == "wind_dir_deg" and unreadable.any():
        values = values.fillna(table.text(column).str.upper().map(_COMPASS).astype(float))
    return values, unreadable & values.isna()


def read_quantity(
    table: Table, column: int, name: str, unit: str, read_log: ReadLog
) -> "pd.Series[float]":
    values, unreadable = written_values(table, column, name)
    scale, shift = conversion(name, unit) or (math.nan, math.nan)
    values, coded, impossible = converted(name, values, scale, shift)
    low, high = LIMITS[name]
    for rows, reason in (
        (unreadable, "that is not a number"),
        (coded, "with a missing-value code"),
        (impossible, f"outside {low:g} to {high:g}"),
    ):
        read_log.drop_rows(table, rows, f"{name} {reason}", column)
    return values


def is_true(table: Table, column: int) -> "pd.Series[bool]":
    """Read a column of true and false. Any other word is refused, since it might mean true."""
    words = table.text(column).str.casefold()
    if (unknown := ~words.isin(YES | NO | MISSING_WORDS)).any():
        raise table.error(unknown, column, "is neither true nor false; write one of them")
    return words.isin(YES)


def are_fractions(table: Table, column: int) -> bool:
    """Return whether a humidity is written from 0 to 1, which is how a workbook stores 61%."""
    values = table.numbers(column).values
    values = values[values.between(0, 100)]
    return bool(values.max() <= 1 and values.between(0, 1, "neither").any())


def needs_unit(table: Table, column: int, name: str, american: Callable[[], bool]) -> bool:
    """Return whether a column that names no unit may well be in another than ours."""
    if name not in ("co", "no2", "so2", "o3") and (
        name not in WEATHER or table.keys[column] == key(name)
    ):
        return False
    values = table.numbers(column).values
    if (values := values[values.notna() & ~values.isin(MISSING_CODES)]).empty:
        return False
    match name:
        case "temperature_c":  # in °F
            too_hot = values.between(55, 130).any() or values.median() > 40
            return bool(too_hot) or american()
        case "precip_mm":  # in inches
            return bool(values.any()) and american()
        case "co":  # in mg/m³ or ppm; the cleanest air has 40 µg/m³
            return bool(values.median() < 20)
        case "no2" | "so2" | "o3":  # in ppm
            return bool(0 < values.max() < 0.2)
        case "pressure_hpa":  # in mmHg
            return bool(values.between(700, 790).all())
    return name == "wind_speed_ms"


def may_be_american(
    table: Table, provider: Provider, options: ReadOptions, offsets_s: Collection[float]
) -> bool:
    """Return whether US units are plausible, by the place or else by offsets other than UTC."""
    lat, lon = (find_column(table, provider, name) for name in ("lat", "lon"))
    if lat is not None and lon is not None:
        lats, lons = table.numbers(lat).values, table.numbers(lon).values
        if (lats.notna() & lons.notna()).any():
            return bool(((lats > 17) & (lons < -64)).any())
    if options.lat is not None and options.lon is not None:
        return options.lat > 17 and options.lon < -64
    hours = [offset_s / 3600 for offset_s in offsets_s if offset_s]
    return not hours or any(-11 <= hour <= -4 for hour in hours)
