"""Coordinates for the stations whose files have none."""

from pathlib import Path

import pandas as pd

from visionair_data.readings.conversion.values import read_quantity
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.readings.read_log import ReadLog
from visionair_data.readings.sheet import ReadOptions, Sheet
from visionair_data.tables.table import key, read_tables
from visionair_model.errors import InputError


def place_stations(readings: pd.DataFrame, options: ReadOptions, log: ReadLog) -> pd.DataFrame:
    """Fill in `lat` and `lon` from a station's other rows, the list of stations or the options."""
    if readings["lat"].hasnans:
        rows = readings[["lat", "lon"]].groupby(readings["station"])
        # A sensor with several places, or with few fixes, may have been carried about.
        stays = rows.transform("nunique").eq(1).all(axis=1)
        stays &= 2 * rows["lat"].transform("count") >= rows["lat"].transform("size")
        readings = readings.fillna(rows.transform("first")[stays])
    if options.stations:
        places = _read_places(options.stations, log)
        keys = readings["station"].map({name: _name_key(name) for name in set(readings["station"])})
        readings = readings.fillna({name: keys.map(places[name]) for name in ("lat", "lon")})
    if options.lat is None:
        for station in readings.loc[readings["lat"].isna(), "station"].unique()[:20]:
            log.note(station, "has rows without coordinates")
        return readings
    unplaced = readings.loc[readings["lat"].isna() & readings["named"], "station"].unique()
    if len(unplaced) > 1:
        raise InputError(
            f"{unplaced[0]!r} and {unplaced[1]!r} cannot both be at the one place given; "
            "list each station, lat and lon in a file for --stations"
        )
    return readings.fillna({"lat": options.lat, "lon": options.lon})


def _name_key(station: str) -> str:
    return key(station.replace("(", "").replace("[", ""))


def _read_places(path: Path, log: ReadLog) -> pd.DataFrame:
    needed = OWN_SHEET.only(["station", "lat", "lon"])

    def is_header(keys: set[str]) -> bool:
        return all(keys & set(map(key, headings)) for headings in needed.columns.values())

    table = read_tables(path, is_header, "station, lat and lon; name the columns so")[0]
    sheet = Sheet.of(table, needed, log=log)
    places = pd.DataFrame({n: read_quantity(sheet, sheet.columns[n], n) for n in ("lat", "lon")})
    places["station"] = sheet.text(sheet.columns["station"]).map(_name_key)
    places = places.dropna().drop_duplicates()
    if (again := places["station"].duplicated()).any():
        raise sheet.error(again, sheet.columns["station"], "is listed at two places; keep one")
    return places.set_index("station")
