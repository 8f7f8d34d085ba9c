"""Station, sensor and weather files, as downloaded, in the one readings format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_data.readings.providers.catalog import OWN_SHEET, known_provider
from visionair_data.readings.providers.convert import IDENTITY, convert, tidy
from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.places import place_stations
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.readings.providers.saved_json import read_json
from visionair_data.readings.providers.values import QUANTITIES, find_column, unit_in_name
from visionair_data.tables.table import Table, key, read_tables
from visionair_data.tables.times import parse_zone
from visionair_data.tables.units import LIMITS, POLLUTANTS, UNITS, conversion, is_index
from visionair_data.tables.writing import csv_text
from visionair_model.errors import InputError

__all__ = ["ReadLog", "ReadOptions", "Readings", "no_readings", "read_readings", "readings_csv"]

_WHEN = ("time", "date", "end", "year")


@dataclass(frozen=True)
class Readings:
    table: pd.DataFrame
    """One row for each station and period, sorted by both.

    Always `station`, `lat`, `lon` (NaN if unknown), `time` (the period's start, in UTC) and
    `minutes`; then each quantity that has a value, and `filled` if a file has it.
    """
    read_log: ReadLog


def read_readings(paths: Sequence[Path], options: ReadOptions | None = None) -> Readings:
    """Read every file, or refuse. Files without a single value are passed over, unless all are."""
    options = options or ReadOptions()
    own_sheet = _own_sheet(options)
    read_log = ReadLog()
    parts = []
    for number, path in enumerate(dict.fromkeys(paths)):
        tables = (
            read_json(path) if ".json" in path.name.lower() else _tables(path, own_sheet, read_log)
        )
        for table, provider in tables:
            if table.cells.empty:
                read_log.note(table.name, "has a header but no rows")
                continue
            _refuse_index(table, provider, options)
            parts.append(convert(table, provider, options, read_log).assign(file=number))
    if parts := [part for part in parts if len(part)]:
        readings = place_stations(pd.concat(parts, ignore_index=True), options, read_log)
        _refuse_shifted_copies(readings, list(dict.fromkeys(paths)))
        if len(table_of_all := tidy(readings, read_log)):
            return Readings(table_of_all, read_log)
    causes = [f"{count:,} × {reason}" for (_, reason), count in read_log.dropped.items()]
    lack = (
        f"has no usable reading ({'; '.join(causes[:4])})" if causes else "has a header but no rows"
    )
    files = ", ".join(map(str, paths[:3])) + " and others" * (len(paths) > 3)
    raise InputError(f"{files}: {lack}; check the download and its dates")


def no_readings() -> pd.DataFrame:
    types = ("str", "float64", "float64", "datetime64[us, UTC]", "float64")
    return pd.DataFrame({n: pd.Series(dtype=kind) for n, kind in zip(IDENTITY, types, strict=True)})


def readings_csv(table: pd.DataFrame) -> str:
    clock = table["time"].dt.tz_localize(None).to_numpy()
    time = np.char.add(np.datetime_as_string(clock, unit="s"), "+00:00")
    return csv_text(table.round(dict.fromkeys(("minutes", *QUANTITIES), 4)).assign(time=time))


def _own_sheet(options: ReadOptions) -> Provider:
    """The description of the user's own sheets, once the options are seen to make sense."""
    if options.timezone:
        parse_zone(options.timezone)
    if (options.lat is None) != (options.lon is None):
        raise InputError("a station's latitude and longitude go together; give both")
    for name, value in (("lat", options.lat), ("lon", options.lon), ("minutes", options.minutes)):
        low, high = LIMITS[name]
        if value is not None and not low <= value <= high:
            raise InputError(f"{name} is {value:g}; give a value from {low:g} to {high:g}")
    for name, heading in options.columns.items():
        if name not in (names := [*OWN_SHEET.columns, "flag"]):
            raise InputError(f"--column {name}: no such name; use one of {', '.join(names)}")
        if name in POLLUTANTS and is_index(heading):
            raise InputError(f"--column {name}: {heading!r} is an index; name a column in µg/m³")
    for name, unit in options.units.items():
        if name not in QUANTITIES:
            raise InputError(f"--unit {name}: no such name; use one of {', '.join(QUANTITIES)}")
        if conversion(name, unit) is None:
            raise InputError(f"--unit {name}: {unit!r} is not one of {', '.join(UNITS[name])}")
    taken = set(map(key, options.columns.values()))
    usual = {
        name: tuple(heading for heading in headings if key(heading) not in taken)
        for name, headings in OWN_SHEET.columns.items()
    }
    named = {name: (heading, *usual.get(name, ())) for name, heading in options.columns.items()}
    return replace(OWN_SHEET, signature=tuple(options.columns.values()), columns=usual | named)


def _tables(path: Path, own_sheet: Provider, read_log: ReadLog) -> list[tuple[Table, Provider]]:
    when = {key(heading) for name in _WHEN for heading in own_sheet.columns[name]}
    what = {name: own_sheet.columns[name] for name in (*QUANTITIES, "value")}
    plain = {key(heading) for headings in what.values() for heading in headings}
    named = set(map(key, own_sheet.signature))

    def is_header(keys: set[str]) -> bool:
        if keys & when and (keys & plain or any(map(is_index, keys))):
            return True
        with_units = (unit_in_name(k, name, what[name]) for k in keys for name in what)
        return bool(keys & when and any(with_units)) or known_provider(keys, []) is not None

    needs = (
        "a time and a measured value; name them with --column time=HEADING --column pm25=HEADING"
    )
    if named:
        needs = f"a time, a value and {', '.join(map(repr, own_sheet.signature))}; check --column"
    tables = read_tables(path, is_header, needs)
    described = []
    for table in tables:
        keys = set(table.keys)
        provider = known_provider(keys, tables[0].titles) or own_sheet
        if named and named <= keys and provider.columns is OWN_SHEET.columns:
            provider = replace(provider, columns=own_sheet.columns)
        elif provider is own_sheet and named - keys and not keys >= set(IDENTITY[:4]):
            raise InputError(f"{table.name}: found no header with {needs}")
        elif named and (provider is not own_sheet or named - keys):
            read_log.note(table.name, "--column does not apply to this file")
        described.append((table, provider))
    return described


def _refuse_index(table: Table, provider: Provider, options: ReadOptions) -> None:
    if provider.stamp is not None and provider.columns is not OWN_SHEET.columns:
        return
    pm25, value, unit = (find_column(table, provider, name) for name in ("pm25", "value", "unit"))
    indices = [h for h in table.headings if is_index(h) and re.search("aqi|pm|air", h, re.I)]
    if pm25 is not None and unit is not None and value is None:
        indices = [written for written in set(table.text(unit)) if is_index(written)]
    elif pm25 is not None or value is not None:
        indices = []
    if indices:
        raise InputError(
            f"{table.name}: {indices[0]!r} is an index, not a concentration; "
            "download PM2.5 in µg/m³"
        )
    # WAQI's history is headed like concentrations, but every value in it is an index.
    like_waqi = table.keys[:2] == ["date", "pm25"] and set(table.keys) <= {"date", "", *POLLUTANTS}
    if (
        like_waqi
        and table.headings[1].casefold() == "pm25"
        and "pm25" not in options.units
        and not table.text(0).str.contains(":").any()
        and table.numbers(1).values.dropna().mod(1).eq(0).all()
    ):
        raise InputError(
            f"{table.name}: laid out like WAQI's history, whose values are an index (AQI), not a "
            "concentration; if these are concentrations, add --unit pm25=ug/m3"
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
