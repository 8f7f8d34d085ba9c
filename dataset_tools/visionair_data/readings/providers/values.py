"""The measured values of a table: their columns, units, flags and believable ranges."""

import math
import re
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd

from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.tables.numbers import MISSING_CODES, MISSING_WORDS
from visionair_data.tables.table import Table, bracketed, key
from visionair_data.tables.units import (
    LIMITS,
    POLLUTANTS,
    UNITS,
    conversion,
    converted,
    is_index,
    unit_key,
)
from visionair_model.conditions import WEATHER
from visionair_model.errors import InputError

QUANTITIES = ("pm25", *WEATHER, *POLLUTANTS[1:])

_COMPASS = {
    point: 22.5 * i
    for i, point in enumerate("N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW".split())  # noqa: SIM905
}
_PARAMETERS = {name: name for name in POLLUTANTS} | {
    "pm25principal": "pm25",
    "ozone": "o3",
    "temperature": "temperature_c",
    "relativehumidity": "humidity_pct",
    "humidity": "humidity_pct",
    "windspeed": "wind_speed_ms",
    "winddirection": "wind_dir_deg",
    "pressure": "pressure_hpa",
}
_GOOD = {"", "valid", "validated", "verified", "ratified", "provisional", "ok", "good", "pass", "v"}
_NO = {"0", "false", "no", "n"}
_YES = {"1", "true", "yes", "y"}
_BAD = re.compile(r"invalid|not valid|suspect|missing|error|fail|fault|calib|maint|reject|^bad$")
# The flag columns in which only these values are good. In a "status" anything not bad is.
_GOOD_BY_COLUMN = {
    **dict.fromkeys(("qcname", "qc", "qcflag", "qaflag", "qualityflag"), _GOOD | _NO),
    **dict.fromkeys(("flag", "flags", "flagged", "pm25flag", "pm25qc", "invalid"), _GOOD | _NO),
    **dict.fromkeys(("valid", "isvalid", "validity"), _GOOD | _YES),
}
_STATUS_COLUMNS = ("status", "quality", "dataquality", "qcstatus", "pm25status")


def unit_in_name(heading_key: str, quantity: str, names: Iterable[str]) -> str | None:
    """The unit that ends a heading such as `temp_f`, if the rest is one of `names`."""
    for name in map(key, names):
        rest = unit_key(heading_key.removeprefix(name))
        if heading_key.startswith(name) and rest in UNITS.get(quantity, ()):
            return rest
    return None


def unit_in_heading(table: Table, provider: Provider, column: int, name: str) -> str:
    """Empty if the heading names none."""
    in_name = unit_in_name(table.keys[column], name, provider.columns[name])
    return in_name or bracketed(table.headings[column])


def find_column(table: Table, provider: Provider, name: str) -> int | None:
    """The best column that holds anything, for one of our names."""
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
    offsets_s: Callable[[], Iterable[float]] = tuple,
) -> pd.DataFrame:
    """The table's quantities in our names and units, by line; NaN for what was dropped."""
    values = pd.DataFrame(_long_form(table, provider, options, read_log), index=table.cells.index)
    american = partial(may_be_american, table, provider, options, offsets_s)
    for name in (*QUANTITIES, "dew_point_c"):
        if (column := find_column(table, provider, name)) is None:
            continue
        heading = table.headings[column]
        unit = unit_in_heading(table, provider, column, name)
        if not unit or conversion(name, unit) is None:
            unit = provider.units.get(name) or options.units.get(name) or unit
        if provider.stamp is None and not unit and needs_unit(table, column, name, american):
            unit = "unknown"
        if conversion(name, unit) is not None:
            values[name] = read_quantity(table, column, name, unit, read_log)
            continue
        problem = f"the unit of {heading!r} is not known; give it with --unit {name}=UNIT"
        if name == "pm25":
            raise InputError(f"{table.name}: {problem}")
        read_log.note(table.name, f"left out a column: {problem}")
    _check_humidity(values, table, read_log)
    return values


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
        if rows.any():
            read_log.drop(table.name, rows, f"{name} {reason}", table.point_at(rows, column))
    return values


def flagged_rows(table: Table, options: ReadOptions, read_log: ReadLog) -> "pd.Series[bool]":
    flagged = pd.Series(False, index=table.cells.index)
    allowed = {flag.casefold() for flag in options.good_flags}
    for column, name in enumerate(table.keys):
        if table.headings[column] == options.columns.get("flag"):
            name = "flag"
        if name not in (*_GOOD_BY_COLUMN, *_STATUS_COLUMNS):
            continue
        flags = table.text(column).str.casefold()
        good = _GOOD_BY_COLUMN.get(name)
        bad = {f for f in set(flags) if (f not in good if good else _BAD.search(f))} - allowed
        rows = flags.isin(bad) & ~flagged
        if rows.any():
            reason = "row flagged as not valid (--good-flag keeps a flag)"
            read_log.drop(table.name, rows, reason, table.point_at(rows, column))
        flagged |= rows
    return flagged


def is_true(table: Table, column: int) -> "pd.Series[bool]":
    """A column of true and false. Any other word is refused, since it might mean true."""
    words = table.text(column).str.casefold()
    if (unknown := ~words.isin(_YES | _NO | MISSING_WORDS)).any():
        raise table.error(unknown, column, "is neither true nor false; write one of them")
    return words.isin(_YES)


def needs_unit(table: Table, column: int, name: str, american: Callable[[], bool]) -> bool:
    """Whether a column of someone's own sheet that names no unit may well be in another."""
    if name not in WEATHER or table.keys[column] == key(name):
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
        case "humidity_pct":  # as a fraction, which is how a workbook stores 61%
            return bool(values.max() <= 1)
        case "pressure_hpa":  # in mmHg
            return bool(values.between(700, 790).all())
    return name == "wind_speed_ms"


def may_be_american(
    table: Table, provider: Provider, options: ReadOptions, offsets_s: Callable[[], Iterable[float]]
) -> bool:
    """By the place, or failing that by the offsets of the times. People anywhere write UTC."""
    lat, lon = (find_column(table, provider, name) for name in ("lat", "lon"))
    if lat is not None and lon is not None:
        lats, lons = table.numbers(lat).values, table.numbers(lon).values
        if (lats.notna() & lons.notna()).any():
            return bool(((lats > 17) & (lons < -64)).any())
    if options.lat is not None and options.lon is not None:
        return options.lat > 17 and options.lon < -64
    hours = [offset_s / 3600 for offset_s in offsets_s() if offset_s]
    return not hours or any(-11 <= hour <= -4 for hour in hours)


def _long_form(
    table: Table, provider: Provider, options: ReadOptions, read_log: ReadLog
) -> dict[str, "pd.Series[float]"]:
    """Quantities from a table that has one value a row, and names what it is."""
    parameter, value, unit = (
        find_column(table, provider, n) for n in ("parameter", "value", "unit")
    )
    if parameter is None or value is None:
        return {}
    units = bracketed(table.headings[value]) if unit is None else table.text(unit)
    kinds = pd.DataFrame({"parameter": table.text(parameter), "unit": units})
    parts: dict[str, list[pd.Series[float]]] = {}
    for _, rows in kinds.groupby(["parameter", "unit"], sort=False):
        written, written_unit = rows.iloc[0]
        name = None if is_index(written) else _PARAMETERS.get(key(written))
        everyone = pd.Series(True, index=rows.index)
        if name is None:
            reason = "row of a parameter that is an index or is not used"
            read_log.drop(table.name, everyone, reason, repr(written))
        elif conversion(name, written_unit := written_unit or options.units.get(name, "")) is None:
            read_log.drop(table.name, everyone, f"{name} in an unknown unit", repr(written_unit))
        else:
            part = Table(table.name, table.headings, table.cells.loc[rows.index], [])
            parts.setdefault(name, []).append(
                read_quantity(part, value, name, written_unit, read_log)
            )
    return {name: pd.concat(pieces) for name, pieces in parts.items()}


def _check_humidity(values: pd.DataFrame, table: Table, read_log: ReadLog) -> None:
    dew_point_c = values.pop("dew_point_c") if "dew_point_c" in values else None
    if "temperature_c" not in values:
        return
    saturation = _vapour_pressure_hpa(values["temperature_c"])
    if "humidity_pct" not in values and dew_point_c is not None:
        humidity_pct = 100 * _vapour_pressure_hpa(dew_point_c) / saturation
        values["humidity_pct"] = humidity_pct.clip(upper=100)
    if "humidity_pct" in values:
        # The highest dew point on record is 35 °C, or 56 hPa of vapour.
        impossible = saturation * values["humidity_pct"] / 100 > 57
        read_log.drop(table.name, impossible, "temperature and humidity that cannot occur together")
        values.loc[impossible, ["temperature_c", "humidity_pct"]] = math.nan


def _vapour_pressure_hpa(temperature_c: "pd.Series[float]") -> "pd.Series[float]":
    """Magnus's formula, with the constants of Alduchov and Eskridge (1996)."""
    exponent = 17.625 * temperature_c / (temperature_c + 243.04)
    return pd.Series(6.1094 * np.exp(exponent), index=temperature_c.index)
