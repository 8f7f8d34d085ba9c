"""From one sheet to rows in the readings format."""

import re
from dataclasses import replace
from pathlib import PurePath

import pandas as pd

from visionair_data.readings.conversion import values
from visionair_data.readings.conversion.clashes import tell_instruments_apart
from visionair_data.readings.conversion.periods import read_periods, refuse_assumed_stamp
from visionair_data.readings.layout.companions import flagged
from visionair_data.readings.read_log import listed
from visionair_data.readings.sheet import Sheet
from visionair_data.tables.table import map_distinct
from visionair_data.tables.units import LIMITS, QUANTITIES


def convert(sheet: Sheet) -> pd.DataFrame:
    """Return the sheet's readings by line. `named` says whether the file names the station."""
    if sheet.cells.empty:
        sheet.note("has a header but no rows")
        return pd.DataFrame()
    sheet.note(f"read as {sheet.provider.name}")
    sheet.log_present(sheet.headings)
    sheet = _rows_of_our_quantities(sheet.provider.prepare(sheet))
    if sheet.cells.empty:
        return pd.DataFrame()
    stations = _stations(sheet)
    readings = (
        read_periods(sheet, stations["station"]).join(stations).join(values.read_places(sheet))
    )
    readings = readings[~flagged(sheet, None)[readings.index]]
    sheet = replace(sheet.only(readings.index), offsets_s=tuple(readings["offset_s"].unique()))
    readings = readings.join(values.read_values(sheet))
    if (column := sheet.use("filled")) is not None:
        readings["filled"] = values.is_true(sheet, column)
    sheet.provider.adjust(readings, sheet)

    quantities = [name for name in QUANTITIES if name in readings]
    for name in quantities:
        impossible = readings[name].notna() & ~readings[name].between(*LIMITS[name])
        sheet.log_dropped(impossible, f"impossible {name}")
        readings[name] = readings[name].mask(impossible)
    empty = readings[quantities].isna().all(axis=1)
    if quantities:
        sheet.log_dropped(empty, "row with no value, or none left")
    readings = readings[~empty]
    if sheet.provider.is_general and "pm25" in readings:
        tell_instruments_apart(readings, sheet)
        refuse_assumed_stamp(readings.dropna(subset="pm25"), sheet)
    return readings


def _rows_of_our_quantities(sheet: Sheet) -> Sheet:
    """Leave out the rows of other parameters, if the sheet lists its quantities by row."""
    if not (parameters := values.parameters_in(sheet)):
        return sheet
    written, quantities = parameters
    sheet.use("parameter")
    sheet.log_present(written.unique())
    if sheet.columns.keys() & {*QUANTITIES}:
        return sheet
    if not quantities:
        value = sheet.headings[sheet.columns["value"]]
        reason = (
            f"row of a parameter that is an index or is not known: {listed(written)}; if one is "
            f"PM2.5 in µg/m³, give --column pm25=PARAMETER"
        )
        reason += f" --column value={value!r}" * (sheet.options.columns.get("pm25") == value)
        sheet.log_dropped(written.notna(), reason)
    return sheet.only(written.index[written.isin(quantities)])


def _stations(sheet: Sheet) -> pd.DataFrame:
    names = pd.Series(sheet.station, sheet.cells.index, object)
    if (column := sheet.use("station")) is not None:
        # A pasted name may have other spaces than a typed one.
        names = map_distinct(sheet.text(column), lambda name: " ".join(name.split()))
    file_stem = re.sub(r"\.\w+(\.gz)?(?=$|, sheet )", "", PurePath(sheet.name).name)
    stations = names.where(names != "", sheet.options.station or file_stem)
    return pd.DataFrame({"station": stations, "named": names != ""})
