"""The measured values of a sheet, in our units and within believable ranges."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from visionair_data.readings.layout import headings
from visionair_data.readings.layout.companions import NO, YES, flagged, units_beside
from visionair_data.readings.read_log import ReadLog
from visionair_data.readings.sheet import Sheet
from visionair_data.tables import units
from visionair_data.tables.numbers import MISSING_CODES, MISSING_WORDS
from visionair_data.tables.table import Table, bracketed, key, map_distinct
from visionair_model.conditions import WEATHER

_COMPASS = {
    point: 22.5 * i
    for i, point in enumerate("N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW".split())  # noqa: SIM905
}
_LAPSE_K_PER_M = 0.0065


class _Cells(NamedTuple):
    """Values of one quantity in one unit: a column, or some of its rows."""

    name: str
    sheet: Sheet
    column: int
    unit: str
    label: str
    """The heading, or the parameter's name."""


def read_values(sheet: Sheet) -> pd.DataFrame:
    """Return the sheet's quantities in our names and units by line, with NaN where dropped."""
    parts: dict[str, list[pd.Series[float]]] = {}
    for cells in sorted(_all_cells(sheet), key=lambda cells: cells.name in units.STAND_INS):
        if any(part.count() for part in parts.get(units.STAND_INS.get(cells.name, ""), ())):
            continue
        if (unit := _unit(cells)) is not None:
            sheet.log_use(cells.name, cells.label)
            numbers = read_quantity(cells.sheet, cells.column, cells.name, unit)
            parts.setdefault(cells.name, []).append(
                numbers.mask(flagged(cells.sheet, cells.column))
            )
    columns = {name: reduce(pd.Series.combine_first, pieces) for name, pieces in parts.items()}
    values = pd.DataFrame(columns, index=sheet.cells.index)
    if "temperature_c" in values:
        _complete_humidity(values, sheet)
    if "sea_level_pressure_hpa" in values:
        _convert_sea_level_pressure(values, sheet)
    return values.drop(columns=list(units.STAND_INS), errors="ignore")


def parameters_in(sheet: Sheet) -> "tuple[pd.Series[str], dict[str, headings.Quantity]] | None":
    """Return each row's parameter and those that we read, if quantities are listed by row."""
    if not {"parameter", "value"} <= sheet.columns.keys():
        return None
    written = sheet.text(sheet.columns["parameter"])
    return written, headings.parameter_quantities(written.unique(), sheet.options.columns)


def read_quantity(sheet: Sheet, column: int, name: str, unit: str = "") -> "pd.Series[float]":
    """Return a column's values in our unit. Those that cannot be right are logged, and NaN."""
    written, unreadable = written_values(sheet, column, name)
    values, coded, impossible = units.converted(name, written, unit)
    low, high = units.LIMITS[name]
    sheet.log_dropped(unreadable, f"{name} that is not a number", column)
    sheet.log_dropped(coded, f"{name} with a missing-value code", column)
    sheet.log_dropped(impossible, f"{name} outside {low:g} to {high:g}", column)
    return values


def read_places(sheet: Sheet) -> pd.DataFrame:
    """Return `lat` and `lon` by line, or NaN unless the sheet itself gives both."""
    places = pd.DataFrame(index=sheet.cells.index)
    for name in ("lat", "lon"):
        places[name] = sheet.stated.get(name, math.nan)
        if (column := sheet.use(name)) is not None:
            places[name] = read_quantity(sheet, column, name)
    # 0, 0 is what a receiver without a fix reports.
    places.loc[places.isna().any(axis=1) | places.eq(0).all(axis=1)] = math.nan
    return places


def places_or_given(sheet: Sheet) -> pd.DataFrame:
    """Return each row's place, or else the one that the user gave, without logging it again."""
    given = pd.Series({"lat": sheet.options.lat, "lon": sheet.options.lon}, dtype=float)
    return read_places(replace(sheet, log=ReadLog())).fillna(given)


def written_values(
    table: Table, column: int, name: str
) -> tuple["pd.Series[float]", "pd.Series[bool]"]:
    """Return a column's numbers in its own unit, and which of its cells could not be read."""
    values, unreadable, _ = table.numbers(column)
    if name == "wind_dir_deg" and unreadable.any():
        values = values.fillna(table.text(column).str.upper().map(_COMPASS).astype(float))
    return values, unreadable & values.isna()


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


def needs_unit(sheet: Sheet, column: int, name: str) -> bool:
    """Return whether a column that names no unit may well be in another than ours."""
    is_gas = name in ("co", "no2", "so2", "o3")
    if not is_gas and (name not in WEATHER or sheet.keys[column] == key(name)):
        return False
    values = sheet.numbers(column).values
    if (values := values[values.notna() & ~values.isin(MISSING_CODES)]).empty:
        return False
    match name:
        case "temperature_c":  # in °F
            too_hot = values.between(55, 130).any() or values.median() > 40
            return bool(too_hot) or _may_be_american(sheet)
        case "precip_mm":  # in inches
            return bool(values.any()) and _may_be_american(sheet)
        case "co":  # in mg/m³ or ppm; the cleanest air has 40 µg/m³
            return bool(values.median() < 20)
        case "no2" | "so2" | "o3":  # in ppm
            return bool(0 < values.max() < 0.2)
        case "pressure_hpa":  # in mmHg
            return bool(values.between(700, 790).all())
    return name == "wind_speed_ms"


def _may_be_american(sheet: Sheet) -> bool:
    """Return whether US units are plausible, by the place or else by offsets other than UTC."""
    if len(places := places_or_given(sheet).dropna()):
        return bool(((places["lat"] > 17) & (places["lon"] < -64)).any())
    hours = [offset_s / 3600 for offset_s in sheet.offsets_s if offset_s]
    return not hours or any(-11 <= hour <= -4 for hour in hours)


def _all_cells(sheet: Sheet) -> Iterator[_Cells]:
    value = sheet.columns.get("value")
    if value is not None and (parameters := parameters_in(sheet)):
        written, quantities = parameters
        sheet.log_use("values", value)
        row_units = None if (column := sheet.use("unit")) is None else sheet.text(column)
        for text, quantity in quantities.items():
            rows = sheet.only(written.index[written == text])
            unit = quantity.unit or bracketed(sheet.headings[value])
            yield from _by_unit(_Cells(quantity.name, rows, value, unit, text), row_units)
    names = [name for name in units.MEASURED if name in sheet.columns]
    for name in names:
        column, unit = sheet.columns[name], sheet.unit_in_heading(name)
        is_settled = unit or value is not None
        row_units = None if is_settled else units_beside(sheet, column, is_alone=len(names) == 1)
        yield from _by_unit(_Cells(name, sheet, column, unit, sheet.headings[column]), row_units)


def _by_unit(cells: _Cells, row_units: "pd.Series[str] | None") -> Iterator[_Cells]:
    """Split the cells by their own units, as in `12.5 µg/m³`, or else by those of their rows."""
    sheet, written = cells.sheet, cells.sheet.cells[cells.column]
    if own := {cell: unit for cell in written.unique() if (unit := units.split_unit(cell)[1])}:
        numbers = map_distinct(written, lambda cell: units.split_unit(cell)[0])
        sheet = sheet.with_column(numbers, cells.column)
        row_units = written.map(own).fillna("" if row_units is None else row_units)
    if row_units is None:
        yield cells
        return
    for row_unit, rows in written.groupby(row_units[written.index], sort=False):
        if not (part := sheet.only(rows.index)).is_blank(cells.column):
            yield cells._replace(sheet=part, unit=str(row_unit) or cells.unit)


def _unit(cells: _Cells) -> str | None:
    """Return the unit to read the cells in. If it is not known, log why and return None."""
    name, sheet, column, unit, label = cells
    every_row, given = pd.Series(True, sheet.cells.index), sheet.options.units.get(name)
    if units.is_index(unit):
        sheet.log_dropped(every_row, f"{name} that is an index, not a concentration")
        return None
    if name == "humidity_pct" and are_fractions(sheet, column):
        if "fraction" in (unit, given):
            return "fraction"
        problem = "it is never over 1, so it holds fractions, not per cent"
        sheet.note(f"left out {label!r}: {problem}; add --unit humidity_pct=fraction")
        return None
    # An option cannot turn °C into µg/m³.
    is_foreign = name == "pm25" and units.is_unit(unit)
    if not unit or (units.conversion(name, unit) is None and not is_foreign):
        unit = sheet.provider.units.get(name) or given or unit
    is_doubtful = sheet.provider.is_general and not unit and needs_unit(sheet, column, name)
    if units.conversion(name, unit) and not is_doubtful and (name, unit) != ("pm25", "%"):
        return unit
    problem = f"the unit of {label!r} is not known; give it with --unit {name}=UNIT"
    if cells.unit not in label:
        sheet.log_dropped(every_row, f"{name} in the unknown unit {cells.unit!r}")
    elif name == "pm25":
        raise sheet.refusal(problem)
    else:
        sheet.note(f"left out a column: {problem}")
    return None


def _complete_humidity(values: pd.DataFrame, sheet: Sheet) -> None:
    """Work out a missing humidity from the dew point, and drop impossible combinations."""

    def saturation_hpa(name: str) -> "pd.Series[float]":
        """Apply Magnus's formula, with the constants of Alduchov and Eskridge (1996)."""
        return 6.1094 * (17.625 * values[name] / (values[name] + 243.04)).transform(np.exp)

    if "humidity_pct" not in values and "dew_point_c" in values:
        humidity_pct = 100 * saturation_hpa("dew_point_c") / saturation_hpa("temperature_c")
        values["humidity_pct"] = humidity_pct.clip(upper=100)
    if "humidity_pct" in values:
        # The highest dew point on record is 35 °C, or 56 hPa of vapour.
        impossible = saturation_hpa("temperature_c") * values["humidity_pct"] / 100 > 57
        sheet.log_dropped(impossible, "temperature and humidity that cannot occur together")
        values.loc[impossible, ["temperature_c", "humidity_pct"]] = math.nan


def _convert_sea_level_pressure(values: pd.DataFrame, sheet: Sheet) -> None:
    """Apply the barometric formula of the ICAO standard atmosphere, if a height is known."""
    given_m = sheet.stated.get("elevation_m", sheet.options.elevation_m)
    elevation_m = pd.Series(given_m, values.index, float)
    if (column := sheet.use("elevation_m")) is not None:
        unit = sheet.unit_in_heading("elevation_m")
        elevation_m = read_quantity(sheet, column, "elevation_m", unit).fillna(elevation_m)
    if not elevation_m.count():
        uses = sheet.log.uses[sheet.name]
        uses |= {name: "" for name in uses if uses[name] == "sea_level_pressure_hpa"}
        sheet.note(
            "left out pressure: it is reduced to sea level, and ours is at the ground; "
            "give the station's --elevation-m to convert it"
        )
        return
    fall_k = _LAPSE_K_PER_M * elevation_m
    # Where no temperature is known, it is that atmosphere's: 15 °C at sea level.
    sea_level_k = (values.get("temperature_c", math.nan) + 273.15 + fall_k).fillna(288.15)
    values["pressure_hpa"] = values["sea_level_pressure_hpa"] * (1 - fall_k / sea_level_k) ** 5.2559
    sheet.note("pressure is converted from sea level to the ground")
