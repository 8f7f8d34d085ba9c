"""The three shapes of a table: a column for each quantity, a row for each, or a column for each
station or hour. Each becomes sheets that know the position of every column."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from visionair_data.readings.layout import headings, pm25_checks, roles, titles
from visionair_data.readings.layout.companions import companion_kind
from visionair_data.readings.layout.headings import QUANTITY_PHRASES, Quantity, quantity_in
from visionair_data.readings.read_log import listed
from visionair_data.readings.sheet import Sheet
from visionair_data.tables.numbers import parse_numbers
from visionair_data.tables.units import LIMITS, POLLUTANTS, UNITS, conversion, unit_key

EVERY_OTHER_COLUMN = "*"
_VALIDITY_OF_AN_HOUR = re.compile(r"v\d\d?", re.IGNORECASE)
_FEWEST_BARE_STATIONS = 3

Measured = dict[int, Quantity]
"""The quantity that each column's heading names."""


def arrange(sheet: Sheet) -> list[Sheet]:
    """Return the sheet with its columns found, once for each station that has its own columns."""
    whole, named = sheet, roles.named_columns(sheet)
    sheet = _with_stated_times(replace(sheet, columns=roles.other_columns(sheet, named)))
    measured = {c: found for c in _free(sheet) if (found := quantity_in(sheet.headings[c]))}
    names_the_values = any(roles.role_in(sheet.headings[c]) == "value" for c in named.values())
    if "value" in sheet.columns or not measured or names_the_values:
        sheet = _with_parameter_column(sheet, named)
    if not measured and sheet.columns.keys().isdisjoint([*QUANTITY_PHRASES, "value"]):
        sheet = _stacked(sheet)
    if "value" in sheet.columns:
        sheet = _with_parameters(sheet)
    _check_named_columns(sheet, named)
    if "pm25" in sheet.columns:
        pm25_checks.refuse_another_quantity(sheet, sheet.columns["pm25"])
    if not sheet.unstacked_headings:  # Messages call a column without a heading by its position.
        called = {c: sheet.headings[c] or f"#{c + 1}" for c in named.values()}
        sheet = replace(sheet, headings=[called.get(c, h) for c, h in enumerate(sheet.headings)])

    measured = {c: quantity for c, quantity in measured.items() if quantity.name not in named}
    parts = [_of_station(sheet, name, own) for name, own in _by_station(sheet, measured).items()]
    for part in parts:
        pm25_checks.refuse_disguised_index(part)
    pm25_checks.refuse_without_concentrations(whole, parts)
    return parts


def _free(sheet: Sheet) -> list[int]:
    """Return the columns that have a heading, but no role yet."""
    taken = set(sheet.columns.values())
    return [c for c, heading in enumerate(sheet.headings) if heading and c not in taken]


def _with_stated_times(sheet: Sheet) -> Sheet:
    provider = titles.with_times_in_titles(sheet.provider, sheet.title_text)
    of_times = (sheet.headings[c] for name, c in sheet.columns.items() if name in roles.TIME_ROLES)
    if {*headings.words(" ".join(of_times))} & {"lst", "standard"}:
        provider = replace(provider, standard_time=True)
    return replace(sheet, provider=provider)


def _with_parameter_column(sheet: Sheet, named: dict[str, int]) -> Sheet:
    parameter = named.get("parameter", roles.parameter_column(sheet))
    if parameter is None:
        return sheet
    # Beside it, a column such as "Value" holds what its row says, whatever the user expects.
    quantities = (name for name in named if name in QUANTITY_PHRASES)
    vague = [n for n in quantities if not headings.mentions(sheet.headings[named[n]], n)]
    columns = sheet.columns
    if vague and ("value" not in columns or vague[0] in POLLUTANTS):
        columns = {n: c for n, c in columns.items() if n not in vague} | {"value": named[vague[0]]}
    others = {name: column for name, column in columns.items() if column != parameter}
    return replace(sheet, columns=others | {"parameter": parameter})


def _stacked(sheet: Sheet) -> Sheet:
    """Give each value its own row, if columns are headed by nothing but an hour or a station."""
    hours = headings.hour_columns(sheet.headings)
    role, labels = ("hour", hours) if hours else ("station", _station_columns(sheet))
    if not labels:
        return sheet
    if sheet.options.columns.get("pm25") == EVERY_OTHER_COLUMN and "parameter" not in sheet.columns:
        for column in labels:
            pm25_checks.refuse_another_quantity(sheet, column)
    groups = {_span(sheet, list(labels)): list(labels)} | _flags_beside(sheet, list(labels))
    stacked = {column for group in groups.values() for column in group}
    kept = [column for column in range(len(sheet.headings)) if column not in stacked]
    columns = {name: kept.index(column) for name, column in sheet.columns.items() if column in kept}
    columns |= {role: len(kept), "value": len(kept) + 1}
    return replace(sheet.stacked(kept, labels, groups), columns=columns)


def _station_columns(sheet: Sheet) -> dict[int, str]:
    """Return the columns that are headed by a station's name alone."""
    if "station" in sheet.columns:
        return {}
    free = [c for c in _free(sheet) if not companion_kind(sheet, c)]
    numeric = {c: sheet.headings[c] for c in free if roles.holds_numbers(sheet, c)}
    # Each row names its quantity, and all that follows is numbers under mere names.
    is_evident = (
        len(numeric) == len(free) >= _FEWEST_BARE_STATIONS
        and sheet.columns.get("parameter", len(sheet.headings)) < min(numeric)
        and not any(map(headings.has_known_word, numeric.values()))
    )
    return numeric if is_evident or EVERY_OTHER_COLUMN in sheet.options.columns.values() else {}


def _span(sheet: Sheet, columns: Sequence[int]) -> str:
    return f"{sheet.headings[columns[0]]} ... {sheet.headings[columns[-1]]}"


def _flags_beside(sheet: Sheet, values: Sequence[int]) -> dict[str, list[int]]:
    """Return the flag columns under a heading of their kind, if one follows each of `values`."""
    flags = [column + 1 for column in values]
    if flags[-1] >= len(sheet.headings) or not {*flags}.isdisjoint(values):
        return {}
    # Madrid's H01 is followed by V01, which says whether it is valid.
    kinds = {
        "valid" if _VALIDITY_OF_AN_HOUR.fullmatch(sheet.headings[c]) else companion_kind(sheet, c)
        for c in flags
    }
    if len(kinds) > 1 or kinds & {None, "unit"}:
        return {}
    return {f"{kinds.pop()} ({_span(sheet, flags)})": flags}


def _with_parameters(sheet: Sheet) -> Sheet:
    """Add columns for what the titles, the user or the parameters' names say of the values."""
    columns, given = sheet.columns, sheet.options.columns
    added: dict[str, pd.Series[str] | str] = {}
    if "parameter" in columns:
        written = sheet.text(columns["parameter"])
        found = headings.parameter_quantities(written.unique(), given)
        devices = {text: quantity.other_words for text, quantity in found.items()}
        if "station" not in columns and any(devices.values()):
            added["station"] = written.map(devices).fillna("")
        if "unit" not in columns and written.nunique() == 1:
            added["unit"] = titles.title_value(sheet, "unit")
    elif EVERY_OTHER_COLUMN in given.values():
        if given.get("pm25") == EVERY_OTHER_COLUMN and not sheet.unstacked_headings:
            pm25_checks.refuse_another_quantity(sheet, columns["value"])
        added["parameter"] = EVERY_OTHER_COLUMN
    elif pollutant := titles.titled_pollutant(sheet):
        name, unit = pollutant
        added["parameter"] = f"{name} ({unit or titles.title_value(sheet, 'unit')})"
    for name, cells in added.items():
        columns = {**columns, name: len(sheet.headings)}
        sheet = sheet.with_column(cells)
    return replace(sheet, columns=columns)


def _check_named_columns(sheet: Sheet, named: dict[str, int]) -> None:
    """Refuse a --column that names neither a column of the sheet nor a parameter that it lists."""
    known = {EVERY_OTHER_COLUMN}
    if "parameter" in sheet.columns:
        known |= set(map(str.casefold, sheet.text(sheet.columns["parameter"]).unique()))
    for name, text in sheet.options.columns.items():
        if name not in named and text.casefold() not in known:
            if not sheet.provider.signature:
                only = listed(sheet.headings)
                raise sheet.refusal(f"has no column {text!r}, only {only}; check --column")
            sheet.note("--column does not apply to this file")


def _by_station(sheet: Sheet, measured: Measured) -> dict[str, Measured]:
    """Group the quantities' columns by the station that their headings name, or else under ""."""
    understood = {c: quantity for c, quantity in measured.items() if not quantity.other_words}
    above = {} if "station" in sheet.columns else _stations_in_titles(sheet, understood)
    names = _stations_in_headings(measured)
    has_own = bool(sheet.columns.keys() & {"station", "pm25", "value"})
    has_own = has_own or any(quantity.name in POLLUTANTS for quantity in understood.values())
    stations: dict[str, Measured] = defaultdict(dict)
    for column, quantity in measured.items():
        if column in understood:
            stations[titles.value_over(above, column)][column] = quantity
        elif quantity.other_words in names:
            stations["" if has_own else quantity.other_words][column] = quantity
    # With one station named, the other columns are its own too.
    if len(names) == 1 and len(stations) == 2 and "" in stations:
        return {names.pop(): {c: one for own in stations.values() for c, one in own.items()}}
    return stations or {"": {}}


def _stations_in_headings(measured: Measured) -> set[str]:
    """Return the unknown words in headings that a unit or a like column shows to be stations."""
    understood = {quantity.name for quantity in measured.values() if not quantity.other_words}
    named = [q for q in measured.values() if q.name in POLLUTANTS and q.name not in understood]
    pollutants, names = Counter(q.name for q in named), Counter(q.other_words for q in named)
    return {
        one.other_words
        for one in named
        if pollutants[one.name] > 1
        or names[one.other_words] > 1
        or (one.unit and conversion(one.name, one.unit))
    }


def _stations_in_titles(sheet: Sheet, measured: Measured) -> dict[int, str]:
    """Return the stations that a title row names, each above the first of its columns."""
    names = titles.title_row(sheet, "station")
    if not names and sheet.titles and not sheet.titles[-1][0]:
        names = {column: text for column, text in enumerate(sheet.titles[-1]) if text}
        if len(names) == 1:
            return names if min(names) <= min(measured, default=-1) else {}
    repeats = len({quantity.name for quantity in measured.values()}) < len(measured)
    has_places = len(titles.title_row(sheet, "lat")) > 1
    return names if len(names) > 1 and (repeats or has_places) else {}


def _of_station(sheet: Sheet, station: str, own: Measured) -> Sheet:
    """Return the sheet for one station's columns, with what the rows above them say."""
    columns, first = {**roles.best_columns(sheet, own), **sheet.columns}, min(own, default=0)
    stated: dict[str, float] = {}
    for name in ("lat", "lon", "elevation_m"):
        if text := titles.title_value(sheet, name, first):
            value = parse_numbers(pd.Series([text], dtype=object), set()).values
            stated |= {name: value.item()} if value.between(*LIMITS[name]).item() else {}
    units = dict(sheet.provider.units)
    for name in columns.keys() & {*POLLUTANTS}:
        if unit := _unit_outside_heading(sheet, name, columns[name]):
            units[name] = unit
    provider = replace(sheet.provider, units=units)
    station = station or titles.title_value(sheet, "station", first)
    return replace(sheet, provider=provider, columns=columns, station=station, stated=stated)


def _unit_outside_heading(sheet: Sheet, name: str, column: int) -> str | None:
    """Return a pollutant's unit from another row than the header, such as `Units, mg/m3`."""
    texts = (titles.title_value(sheet, "unit", column), *pm25_checks.descriptions(sheet, column))
    units = (found.unit if (found := quantity_in(text)) else text.strip("()[]") for text in texts)
    return next((unit for unit in units if unit_key(unit) in UNITS[name]), None)
