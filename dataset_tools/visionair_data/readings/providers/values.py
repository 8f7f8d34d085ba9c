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
from visionair_data.readings.providers.weather import settle_humidity, surface_pressure_hpa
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
    """Empty if the heading names none."""
    heading = table.headings[column]
    if (quantity := quantity_in(heading)) and quantity.name == name:
        return quantity.unit
    in_name = unit_in_name(table.keys[column], name, provider.columns.get(name, ()))
    return in_name or bracketed(heading)


def find_column(table: Table, provider: Provider, name: str) -> int | None:
    """The best column that holds anything, for one of our names."""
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


def read_values(
    table: Table,
    provider: Provider,
    options: ReadOptions,
    read_log: ReadLog,
    offsets_s: Collection[float] = (),
) -> pd.DataFrame:
    """The table's quantities in our names and units, by line; NaN for what was dropped."""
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
    settle_humidity(values, table, read_log)
    if "sea_level_pressure_hpa" in values:
        _settle_pressure(values, table, provider, options, read_log)
    return values


def parameters_in(
    table: Table, provider: Provider, options: ReadOptions
) -> "tuple[pd.Series[str], dict[str, Quantity]] | None":
    """If the table has a row for each quantity: what each row is of, and which of those we read."""
    parameter, value = (find_column(table, provider, name) for name in ("parameter", "value"))
    if parameter is None or value is None:
        return None
    written = table.text(parameter)
    return written, parameter_quantities(written.unique(), options.columns)


def _all_cells(
    table: Table, provider: Provider, options: ReadOptions, read_log: ReadLog
) -> Iterator[_Cells]:
    def by_unit(cells: _Cells, units: "pd.Series[str] | None") -> Iterator[_Cells]:
        cells, units = _with_units_in_cells(cells, units)
        if units is None:
            yield cells
            return
        units = units[cells.table.cells.index]
        for unit, rows in units.groupby(units, sort=False):
            part = cells.table.only(rows.index)
            if any(cell.casefold() not in MISSING_WORDS for cell in part.text(cells.column)):
                yield _Cells(cells.name, part, cells.column, str(unit) or cells.unit, cells.label)

    found = {name: find_column(table, provider, name) for name in (*QUANTITIES, *STAND_INS)}
    columns = {name: column for name, column in found.items() if column is not None}
    value = find_column(table, provider, "value")
    if value is not None and (parameters := parameters_in(table, provider, options)):
        written, quantities = parameters
        read_log.use(table, value, "values")
        if (unit_column := find_column(table, provider, "unit")) is not None:
            read_log.use(table, unit_column, "units")
        units = None if unit_column is None else table.text(unit_column)
        for text, quantity in quantities.items():
            part = table.only(written.index[written == text])
            unit = quantity.unit or bracketed(table.headings[value])
            yield from by_unit(_Cells(quantity.name, part, value, unit, text), units)
    for name, column in columns.items():
        unit = unit_in_heading(table, provider, column, name)
        is_alone = len(columns) == 1 and value is None
        units = (
            None if unit or value is not None else units_beside(table, column, is_alone, read_log)
        )
        yield from by_unit(_Cells(name, table, column, unit, table.headings[column]), units)


def _with_units_in_cells(
    cells: _Cells, units: "pd.Series[str] | None"
) -> "tuple[_Cells, pd.Series[str] | None]":
    """Move the unit of each cell such as `12.5 µg/m³` into the rows' `units`."""
    written = cells.table.cells[cells.column]
    split = {cell: split_unit(cell) for cell in written.unique()}
    if not (own := {cell: unit for cell, (_, unit) in split.items() if unit}):
        return cells, units
    frame = cells.table.cells.copy(deep=False)
    frame[cells.column] = written.map({cell: n for cell, (n, _) in split.items()}).astype(object)
    units = written.map(own).fillna("" if units is None else units)
    return replace(cells, table=replace(cells.table, cells=frame)), units


def _unit(
    cells: _Cells,
    provider: Provider,
    options: ReadOptions,
    american: Callable[[], bool],
    read_log: ReadLog,
) -> str | None:
    """The unit to read the cells in. None, and the reason is logged, if it is not known."""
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


def _settle_pressure(
    values: pd.DataFrame, table: Table, provider: Provider, options: ReadOptions, read_log: ReadLog
) -> None:
    """Ours is the pressure at the ground, which falls by about 12 hPa with each 100 m."""
    sea_level_hpa = values.pop("sea_level_pressure_hpa")
    elevation_m = pd.Series(options.elevation_m, index=values.index, dtype=float)
    if (column := find_column(table, provider, "elevation_m")) is not None:
        read_log.use(table, column, "elevation")
        unit = unit_in_heading(table, provider, column, "elevation_m")
        elevation_m = read_quantity(table, column, "elevation_m", unit, read_log).fillna(
            elevation_m
        )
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
    """A column's numbers in its own unit, and which of its cells could not be read."""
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
    """A column of true and false. Any other word is refused, since it might mean true."""
    words = table.text(column).str.casefold()
    if (unknown := ~words.isin(YES | NO | MISSING_WORDS)).any():
        raise table.error(unknown, column, "is neither true nor false; write one of them")
    return words.isin(YES)


def are_fractions(table: Table, column: int) -> bool:
    """Whether a humidity is written from 0 to 1, which is also how a workbook stores 61%."""
    values = table.numbers(column).values
    values = values[values.between(0, 100)]
    return bool(values.max() <= 1 and values.between(0, 1, "neither").any())


def needs_unit(table: Table, column: int, name: str, american: Callable[[], bool]) -> bool:
    """Whether a column of someone's own sheet that names no unit may well be in another."""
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
    """By the place, or failing that by the offsets of the times. People anywhere write UTC."""
    lat, lon = (find_column(table, provider, name) for name in ("lat", "lon"))
    if lat is not None and lon is not None:
        lats, lons = table.numbers(lat).values, table.numbers(lon).values
        if (lats.notna() & lons.notna()).any():
            return bool(((lats > 17) & (lons < -64)).any())
    if options.lat is not None and options.lon is not None:
        return options.lat > 17 and options.lon < -64
    hours = [offset_s / 3600 for offset_s in offsets_s if offset_s]
    return not hours or any(-11 <= hour <= -4 for hour in hours)
