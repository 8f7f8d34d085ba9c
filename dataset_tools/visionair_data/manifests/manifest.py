"""The manifest: one row per photo, with what is known about it."""

import math
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path, PureWindowsPath

from visionair_data.manifests.times import read_times, with_photo_zone
from visionair_data.photos.source import Source
from visionair_data.readings.conversion import values
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.readings.sheet import Sheet, find_column
from visionair_data.tables.files import WORKBOOK_SUFFIXES
from visionair_data.tables.table import Table, key, read_tables
from visionair_data.tables.units import LIMITS, conversion, converted
from visionair_model.conditions import PAST, WEATHER, Conditions
from visionair_model.errors import InputError

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
MAX_MISSING_PHOTOS = 10_000

_NUMBERS = ("pm25", "lat", "lon", *WEATHER, *PAST, "typical_pm25")
_SHEET = replace(
    OWN_SHEET,
    columns={
        "photo": (
            *("photo", "photo name", "photo file", "file name", "file"),
            *("image", "image name", "image file", "picture", "path", "file path", "full path"),
        ),
        "folder": ("path", "file path", "full path", "folder", "directory"),
        "site": ("site", "site name", "location"),
        "group": ("group",),
        "time": (
            *("taken_at", "taken", "time taken", "captured at", "date time original"),
            *("time", "datetime", "timestamp", "date and time", "local time"),
            *("time utc", "datetime utc", "timestamp utc"),
        ),
        "date": ("date", "date taken", "date utc"),
        "hour": ("hour", "hour utc"),
        **{name: OWN_SHEET.columns[name] for name in ("am_pm", "zone")},
        **{name: (name,) for name in ("year", "month", "day", "minute")},
        **{name: OWN_SHEET.columns.get(name, (name,)) for name in _NUMBERS},
    },
)
_PHOTO_KEYS = set(map(key, _SHEET.columns["photo"]))
_OWN_KEYS = set(map(key, ("taken_at", *WEATHER)))
_KNOWN_KEYS = {key(heading) for headings in _SHEET.columns.values() for heading in headings}
_OR_IN_BRACKETS = {
    "temperature_c": " if it is in °C, or add (°F)",
    "humidity_pct": ", and give it from 0 to 100",
    "wind_speed_ms": " if it is in m/s, or add (km/h), (mph) or (knots)",
    "pressure_hpa": " if it is in hPa, or add (mmHg), (inHg) or (kPa)",
    "precip_mm": " if it is in mm, or add (in)",
}


def manifest_sources(path: Path, given: Conditions | None = None) -> list[Source]:
    """Return a manifest's rows. A photo's path starts from its folder, and may not exist.

    A time without an offset is in the zone that the table names, or else in that of the row's
    place. Failing both, it is read at the `given` place or at the photo's own.
    """
    needs = "a 'photo' column; name the column of file names so"
    tables = read_tables(path, lambda keys: bool(keys & _PHOTO_KEYS), needs, _merit_as_header)
    sheets = (Sheet.of(_without_columns_of_words(table), _SHEET) for table in tables)
    folder, given = path.absolute().parent, given or Conditions()
    if not (sources := [row for sheet in sheets for row in _rows(sheet, folder, given)]):
        raise InputError(f"{path}: no photos are listed under the header")
    return sources


def _merit_as_header(keys: set[str]) -> float:
    """Score a row as the header, since a title may hold a heading too: `File, winter.xlsx`."""
    known = len(keys & _KNOWN_KEYS)
    return math.inf if "photo" in keys and known > 1 else known + ("photo" in keys) / 2


def _without_columns_of_words(table: Table) -> Table:
    """Blank the heading of each column that holds words where numbers are due: `Rain: no`."""
    for name in ("time", "date", "hour", *WEATHER):
        while (column := find_column(table, _SHEET, name)) is not None:
            if (
                table.keys[column] in _OWN_KEYS
                or any(re.search(r"\d", cell) for cell in table.cells[column])
                or (
                    name == "wind_dir_deg" and values.written_values(table, column, name)[0].count()
                )
            ):
                break
            headings = ["" if c == column else text for c, text in enumerate(table.headings)]
            table = replace(table, headings=headings)
    return table


def _rows(sheet: Sheet, folder: Path, given: Conditions) -> list[Source]:
    names = _names(sheet, folder)
    missing = (name for name in names if name and not _exists(folder, name))
    if example := next(islice(missing, MAX_MISSING_PHOTOS, None), None):
        raise sheet.refusal(
            f"over {MAX_MISSING_PHOTOS:,} of its photos do not exist, such as {example[:200]!r}; "
            "write their paths from the manifest's folder, or delete their rows"
        )
    lats, lons = _numbers(sheet, "lat"), _numbers(sheet, "lon")
    for line, lat, lon in zip(sheet.cells.index, lats, lons, strict=True):
        if (lat is None) != (lon is None):
            with sheet.on_line(line):
                raise InputError("only one of lat and lon is given; give both or neither")
    times, sites, groups = read_times(sheet, lats, lons), sheet.texts("site"), sheet.texts("group")
    offsets = {offset.total_seconds() for time in times if time and (offset := time.utcoffset())}
    sheet = replace(sheet, offsets_s=tuple(offsets))
    numbers = {name: _numbers(sheet, name) for name in _NUMBERS}
    rows = []
    for i, (line, name, time) in enumerate(zip(sheet.cells.index, names, times, strict=True)):
        known = {quantity: column[i] for quantity, column in numbers.items()}
        with sheet.on_line(line):
            if name is None:
                raise InputError("the photo's name is empty; fill it in or delete the row")
            photo, pm25 = _photo_path(folder, name), known.pop("pm25")
            if time and not time.tzinfo:
                time = with_photo_zone(time, Source(photo, name), given)
            rows.append(Source(photo, name, Conditions(time, **known), pm25, sites[i], groups[i]))
    return rows


def _names(sheet: Sheet, folder: Path) -> list[str | None]:
    """Return each photo's path, which may take two columns, such as `Folder` and `File name`."""
    names, column = sheet.texts("photo"), sheet.columns.get("photo")
    if column is None or sheet.columns.get("folder", column) == column:
        return names
    joined = list(map(_joined, sheet.texts("folder"), names))
    # The second column may only say where the photos came from.
    choices = (names, joined) if sheet.keys[column] == "photo" else (joined, names)
    for choice in choices:
        if any(name and _exists(folder, name) for name in choice[: MAX_MISSING_PHOTOS + 1]):
            return choice
    return choices[0]


def _exists(folder: Path, name: str) -> bool:
    try:
        return _photo_path(folder, name).is_file()
    except (InputError, OSError):
        return False


def _joined(path: str | None, name: str | None) -> str | None:
    if not path or not name or len((file := PureWindowsPath(name)).parts) > 1:
        return name
    whole = PureWindowsPath(path)
    if whole.name == file.name or (whole.suffix and not file.suffix):
        return path
    return path.rstrip("/\\") + "/" + name


def _numbers(sheet: Sheet, name: str) -> list[float | None]:
    """Return the column `name` in our unit. Unlike in readings, one bad cell is refused."""
    if (column := sheet.columns.get(name)) is None:
        return [None] * len(sheet.cells)
    written, unreadable = values.written_values(sheet, column, name)
    if unreadable.any():
        problem = "is not a number; correct or empty the cell, or rename the column"
        raise sheet.error(unreadable, column, problem)
    heading, unit = sheet.headings[column], sheet.unit_in_heading(name)
    if name == "humidity_pct" and unit != "fraction" and values.are_fractions(sheet, column):
        raise sheet.refusal(
            f"the unit of {heading!r} is not per cent, as it is never over 1; "
            "give it from 0 to 100, or call the column Humidity (fraction)"
        )
    if conversion(name, unit) is None or (not unit and values.needs_unit(sheet, column, name)):
        remedy = f"call the column {name}{_OR_IN_BRACKETS.get(name, '')}"
        raise sheet.refusal(f"the unit of {heading!r} is not known; {remedy}")
    ours, _, impossible = converted(name, written, unit)
    if impossible.any():
        low, high = LIMITS[name]
        raise sheet.error(impossible, column, f"is outside {low:g} to {high:g}; check its unit")
    return [None if math.isnan(value) else value for value in ours.tolist()]


def _photo_path(folder: Path, name: str) -> Path:
    if "\0" in name or len(name) > 4096:
        raise InputError("the photo's name is not a file name; correct it")
    written = PureWindowsPath(name)
    path = Path(name.replace("\\", "/"))
    if not written.drive or path.is_absolute():
        return folder / path
    # A full Windows path on another system: the folder was copied, so its end may still fit.
    for start in range(1, len(written.parts)):
        if (moved := folder.joinpath(*written.parts[start:])).is_file():
            return moved
    raise InputError(f"{name} is on a Windows drive; write it relative to the manifest")
