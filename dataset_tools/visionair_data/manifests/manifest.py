"""The manifest: one row per photo, with what is known about it."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path, PureWindowsPath

from visionair_data.manifests.times import (
    EXAMPLE_TIME,
    has_own_heading,
    in_zone,
    read_times,
    with_photo_zone,
    zone_called,
)
from visionair_data.photos.source import Source
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.readings.providers.description import ReadOptions
from visionair_data.readings.providers.values import (
    are_fractions,
    find_column,
    may_be_american,
    needs_unit,
    unit_in_heading,
    written_values,
)
from visionair_data.tables.files import WORKBOOK_SUFFIXES
from visionair_data.tables.table import Table, key, read_tables
from visionair_data.tables.units import LIMITS, conversion, converted
from visionair_data.time_zones import zone_at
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
    folder = path.absolute().parent
    rows = [row for table in tables for row in _rows(_without_columns_of_words(table), folder)]
    if not rows:
        raise InputError(f"{path}: no photos are listed under the header")
    sources = []
    for source, clock in rows:
        try:
            taken_at = clock and with_photo_zone(clock, source.metadata(), given or Conditions())
        except InputError as error:
            raise InputError(f"{path}: {source.name}: {error}") from None
        conditions = source.conditions.filled_from(Conditions(taken_at))
        sources.append(replace(source, conditions=conditions))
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
                or (name == "wind_dir_deg" and written_values(table, column, name)[0].count())
            ):
                break
            headings = ["" if c == column else text for c, text in enumerate(table.headings)]
            table = replace(table, headings=headings)
    return table


def _rows(table: Table, folder: Path) -> list[tuple[Source, datetime | None]]:
    """Return each row, with its time beside it if the table does not tell that time's zone."""
    names = _names(table, folder)
    missing = (name for name in names if name and not _exists(folder, name))
    if example := next(islice(missing, MAX_MISSING_PHOTOS, None), None):
        raise InputError(
            f"{table.name}: over {MAX_MISSING_PHOTOS:,} of its photos do not exist, such as "
            f"{example[:200]!r}; write their paths from the manifest's folder, or delete their rows"
        )
    times, sites, groups = _times(table), _texts(table, "site"), _texts(table, "group")
    offsets_s = [offset.total_seconds() for time in times if time and (offset := time.utcoffset())]
    american = partial(may_be_american, table, _SHEET, ReadOptions(), offsets_s)
    numbers = {name: _numbers(table, name, american) for name in _NUMBERS}
    rows = []
    for i, (line, time) in enumerate(zip(table.cells.index, times, strict=True)):
        known = {name: values[i] for name, values in numbers.items()}
        with _on_line(table, line):
            if (name := names[i]) is None:
                raise InputError("the photo's name is empty; fill it in or delete the row")
            taken_at, clock = (time, None) if time and time.tzinfo else (None, time)
            pm25 = known.pop("pm25")
            photo, conditions = _photo_path(folder, name), Conditions(taken_at, **known)
            rows.append((Source(photo, name, conditions, pm25, sites[i], groups[i]), clock))
    return rows


@contextmanager
def _on_line(table: Table, line: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{table.name}, line {line}: {error}") from None


def _names(table: Table, folder: Path) -> list[str | None]:
    """Return each photo's path, which may take two columns, such as `Folder` and `File name`."""
    names = _texts(table, "photo")
    column, beside = (find_column(table, _SHEET, name) for name in ("photo", "folder"))
    if column is None or beside in (None, column):
        return names
    joined = list(map(_joined, _texts(table, "folder"), names))
    # The second column may only say where the photos came from.
    choices = (names, joined) if table.keys[column] == "photo" else (joined, names)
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


def _texts(table: Table, name: str) -> list[str | None]:
    if (column := find_column(table, _SHEET, name)) is None:
        return [None] * len(table.cells)
    return [cell or None for cell in table.text(column)]


def _numbers(table: Table, name: str, american: Callable[[], bool] = bool) -> list[float | None]:
    if (column := find_column(table, _SHEET, name)) is None:
        return [None] * len(table.cells)
    values, unreadable = written_values(table, column, name)
    if unreadable.any():
        raise table.error(
            unreadable, column, "is not a number; correct or empty the cell, or rename the column"
        )
    written = unit_in_heading(table, _SHEET, column, name)
    if name == "humidity_pct" and written != "fraction" and are_fractions(table, column):
        raise InputError(
            f"{table.name}: the unit of {table.headings[column]!r} is not per cent, as it is never "
            "over 1; give it from 0 to 100, or call the column Humidity (fraction)"
        )
    unit = conversion(name, written)
    if unit is None or (not written and needs_unit(table, column, name, american)):
        raise InputError(
            f"{table.name}: the unit of {table.headings[column]!r} is not known; call the column "
            f"{name}{_OR_IN_BRACKETS.get(name, '')}"
        )
    values, _, impossible = converted(name, values, *unit)
    if impossible.any():
        low, high = LIMITS[name]
        raise table.error(impossible, column, f"is outside {low:g} to {high:g}; check its unit")
    return [None if math.isnan(value) else value for value in values.tolist()]


def _times(table: Table) -> list[datetime | None]:
    """Return each row's time, with an offset if the table gives a zone or a place."""
    times, heading_zone = read_times(table, _SHEET)
    zones, lats, lons = _texts(table, "zone"), _numbers(table, "lat"), _numbers(table, "lon")
    is_own = has_own_heading(table, _SHEET)
    for i, (line, lat, lon) in enumerate(zip(table.cells.index, lats, lons, strict=True)):
        with _on_line(table, line):
            if (lat is None) != (lon is None):
                raise InputError("only one of lat and lon is given; give both or neither")
            if (clock := times[i]) is None or clock.tzinfo:
                continue
            local = None if lat is None or lon is None else zone_at(lat, lon)
            zone = heading_zone or (
                zone_called(name, clock, local) if (name := zones[i]) else local
            )
            if zone:
                times[i] = in_zone(clock, zone)
            elif is_own:
                raise InputError(
                    f"the time {clock} has no offset; write it like {EXAMPLE_TIME}, "
                    "or give lat and lon"
                )
    return times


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
