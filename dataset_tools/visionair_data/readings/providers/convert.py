"""From one table and the description of its provider to rows in the readings format."""

import math
import re
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from visionair_data.readings.layout.companions import flagged
from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.instruments import tell_instruments_apart
from visionair_data.readings.providers.periods import read_periods, refuse_assumed_stamp
from visionair_data.readings.providers.read_log import ReadLog, listed
from visionair_data.readings.providers.values import (
    QUANTITIES,
    find_column,
    is_true,
    parameters_in,
    read_quantity,
    read_values,
    use_column,
)
from visionair_data.tables.table import Table
from visionair_data.tables.units import LIMITS
from visionair_data.time_zones import parse_zone

IDENTITY = ("station", "lat", "lon", "time", "minutes")


def convert(
    table: Table, provider: Provider, options: ReadOptions, read_log: ReadLog
) -> pd.DataFrame:
    """Return the table's readings by line. `named` says whether the file names the station."""
    read_log.note(
        table.name, f"read as {provider.name}" + f"; {provider.note}" * bool(provider.note)
    )
    read_log.see(table.name, table.headings)
    context = provider.context(table, options) if provider.context else provider.stated
    if context.lat is not None and context.lon is not None:
        options = replace(options, lat=context.lat, lon=context.lon)
    if context.elevation_m is not None and not math.isnan(context.elevation_m):
        options = replace(options, elevation_m=context.elevation_m)
    table = _rows_of_our_quantities(table, provider, options, read_log)
    if table.cells.empty and provider.by_meaning:
        return pd.DataFrame()
    stem = re.sub(r"\.\w+(\.gz)?(?=$|, sheet )", "", PurePath(table.name).name)
    stations = pd.Series(context.station or "", index=table.cells.index, dtype=object)
    if (column := use_column(table, provider, "station", read_log)) is not None:
        written = table.text(column)  # A pasted name may have other spaces than a typed one.
        stations = written.map({name: " ".join(name.split()) for name in written.unique()})
        stations = stations.astype(object)
    named = stations != ""
    stations = stations.where(named, options.station or stem)

    zone = context.zone or (parse_zone(provider.zone) if provider.zone else None)
    readings = read_periods(table, provider, zone, stations, options, read_log)
    readings = readings.join(pd.DataFrame({"station": stations, "named": named}))
    for name, given in (("lat", context.lat), ("lon", context.lon)):
        readings[name] = math.nan if given is None else given
        if (column := use_column(table, provider, name, read_log)) is not None:
            readings[name] = read_quantity(table, column, name, "", read_log)
    # 0, 0 is what a receiver without a fix reports.
    unplaced = readings[["lat", "lon"]].isna().any(axis=1)
    unplaced |= readings[["lat", "lon"]].eq(0).all(axis=1)
    readings.loc[unplaced, ["lat", "lon"]] = math.nan
    readings = readings.dropna(subset="time")
    readings = readings[~flagged(table, None, provider, options, read_log)[readings.index]]
    offsets_s = readings.pop("offset_s").unique().tolist()
    table = table.only(readings.index)
    readings = readings.join(read_values(table, provider, options, read_log, offsets_s))
    if (column := use_column(table, provider, "filled", read_log)) is not None:
        readings["filled"] = is_true(table, column)
    if provider.adjust:
        provider.adjust(readings, table, read_log)

    quantities = [name for name in QUANTITIES if name in readings]
    for name in quantities:
        impossible = readings[name].notna() & ~readings[name].between(*LIMITS[name])
        read_log.drop_rows(table, impossible, f"impossible {name}")
        readings[name] = readings[name].mask(impossible)
    empty = readings[quantities].isna().all(axis=1)
    if quantities:
        read_log.drop_rows(table, empty, "row with no value, or none left")
    readings = readings[~empty]
    if provider.by_meaning and "pm25" in readings:
        tell_instruments_apart(readings, table, provider, read_log)
        refuse_assumed_stamp(readings.dropna(subset="pm25"), table, provider)
    return readings


def _rows_of_our_quantities(
    table: Table, provider: Provider, options: ReadOptions, read_log: ReadLog
) -> Table:
    if not (parameters := parameters_in(table, provider, options)):
        return table
    written, quantities = parameters
    use_column(table, provider, "parameter", read_log)
    read_log.see(table.name, written.unique())
    if any(find_column(table, provider, name) is not None for name in QUANTITIES):
        return table
    if not quantities:
        value = table.headings[find_column(table, provider, "value") or 0]
        reason = (
            f"row of a parameter that is an index or is not known: {listed(written)}; if one is "
            f"PM2.5 in µg/m³, give --column pm25=PARAMETER"
        )
        reason += f" --column value={value!r}" * (options.columns.get("pm25") == value)
        read_log.drop_rows(table, written.notna(), reason)
    return table.only(written.index[written.isin(quantities)])


def merge_periods(readings: pd.DataFrame, read_log: ReadLog) -> pd.DataFrame:
    """Return one row for each station and period, sorted, without values that conflict."""
    quantities = [name for name in QUANTITIES if name in readings and readings[name].notna().any()]
    columns = [*IDENTITY, *quantities]
    if "filled" in readings:
        readings = readings.assign(filled=readings["filled"].eq(True))
        columns.append("filled")
    readings = readings[columns].astype({"station": "str"})
    repeated = readings.duplicated(list(IDENTITY), keep=False)
    if repeated.any():
        periods = readings[repeated].groupby(list(IDENTITY), dropna=False)
        merged = periods.max()
        differ = ~np.isclose(merged[quantities], periods[quantities].min(), 1e-3, equal_nan=True)
        merged[quantities] = merged[quantities].mask(differ)
        merged = merged.reset_index()
        clashes = pd.Series(differ.any(axis=1))
        for station, rows in merged[clashes].groupby("station"):
            reason = "period with two different values"
            read_log.drop(str(station), clashes[rows.index], reason, rows["time"].min().isoformat())
        readings = pd.concat([readings[~repeated], merged.dropna(how="all", subset=quantities)])
    return readings.sort_values(["station", "time", "minutes"], ignore_index=True)
