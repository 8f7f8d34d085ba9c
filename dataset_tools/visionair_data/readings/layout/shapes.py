"""The three shapes of a table: a column for each quantity, a row for each, or a column for each
station or hour. Each becomes tables whose provider knows the position of every column."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from visionair_data.readings.layout import roles
from visionair_data.readings.layout.companions import companion_kind
from visionair_data.readings.layout.headings import (
    QUANTITY_PHRASES,
    Quantity,
    has_known_word,
    hour_in,
    mentions,
    quantity_in,
    words,
)
from visionair_data.readings.layout.parameters import parameter_quantities
from visionair_data.readings.layout.pm25_column import descriptions, refuse_another_quantity
from visionair_data.readings.layout.titles import Titles, value_over
from visionair_data.readings.providers.description import Provider, ReadOptions, TableContext
from visionair_data.readings.providers.read_log import ReadLog, listed
from visionair_data.tables.numbers import parse_numbers
from visionair_data.tables.table import Table, key, position_in
from visionair_data.tables.units import LIMITS, POLLUTANTS, UNITS, conversion, is_index, unit_key
from visionair_model.errors import InputError

EVERY_OTHER_COLUMN = "*"
_DATE_VALUE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b.*")
_VALIDITY_OF_AN_HOUR = re.compile(r"v\d\d?", re.IGNORECASE)
_FEWEST_BARE_STATIONS = 3

Columns = dict[str, int]


def has_time(row: Sequence[str], provider: Provider, named: Mapping[str, str]) -> bool:
    """Return whether a row could be a header, in that it has a time's heading and another."""
    own = {key(named[name]) for name in (*roles.TIME_ROLES, "year") if name in named}
    cells = [cell.strip() for cell in row if cell.strip()]
    for position in (position_in(named[name]) for name in roles.TIME_ROLES if name in named):
        if position is not None and len(row) > max(position, 1):
            return bool(cells) and not re.search(r"\d{4}|\d[-/.:]\d+[-/.:]\d", row[position])
    return (
        len(cells) > 1
        and not any(map(_DATE_VALUE.fullmatch, cells))
        and any(
            key(cell) in own
            or roles.moment_of(cell, provider)
            or roles.role_in(cell, provider) == "year"
            for cell in cells
        )
    )


def has_values(row: Sequence[str], provider: Provider, named: Mapping[str, str]) -> bool:
    own = {key(text) for name, text in named.items() if name in (*QUANTITY_PHRASES, "value")} - {""}
    return bool(_hour_columns(row)) or any(
        key(cell) in own
        or quantity_in(cell)
        or is_index(cell)
        or roles.role_in(cell, provider) == "value"
        for cell in row
    )


def arrange(
    table: Table, provider: Provider, options: ReadOptions, read_log: ReadLog
) -> list[tuple[Table, Provider]]:
    """Return the table with its columns' positions, once for each station with its own columns."""
    named = roles.named_columns(table, options.columns)
    columns = roles.other_columns(table, provider, named)
    measured = roles.quantity_columns(table, _free(table, columns))
    provider = _with_zone_and_stamp_of_titles(table, provider, columns)
    if "value" in columns or not measured or _user_named_the_value_column(table, provider, named):
        columns = _with_parameter_column(table, columns, named)
    if not measured and not columns.keys() & {*QUANTITY_PHRASES, "value"}:
        table, columns = _stacked(table, columns, options)
    if "value" in columns:
        table, columns = _with_parameters(table, provider, columns, options)
    if lacking := _lacking(table, columns, named, options):
        if not provider.signature:
            problem = f"has no column {lacking[0]!r}, only {listed(table.headings)}"
            raise InputError(f"{table.name}: {problem}; check --column")
        read_log.note(table.name, "--column does not apply to this file")

    if "pm25" in columns:
        refuse_another_quantity(table, columns["pm25"])
    # Messages call a column without a heading by its position.
    unheaded = {c for c in named.values() if not table.unstacked_headings and not table.headings[c]}
    headings = [f"#{c + 1}" if c in unheaded else text for c, text in enumerate(table.headings)]
    table = replace(table, headings=headings)

    measured = {c: quantity for c, quantity in measured.items() if quantity.name not in named}
    parts = []
    for station, own in _by_station(table, provider, columns, measured).items():
        positions = roles.best_columns(table, own, read_log) | columns
        context = _context(table, provider, station, min(own, default=0))
        units = {**provider.units, **_units_above(table, provider, positions)}
        parts.append((table, replace(provider, positions=positions, stated=context, units=units)))
    return parts


def _units_above(table: Table, provider: Provider, positions: Columns) -> dict[str, str]:
    """Return the pollutants' units that stand in other rows than the header, as `Units, mg/m3`."""
    titled = Titles(table.titles).values(provider.columns["unit"])
    units: dict[str, str] = {}
    for name in positions.keys() & {*POLLUTANTS}:
        for text in (value_over(titled, positions[name]), *descriptions(table, positions[name])):
            unit = quantity.unit if (quantity := quantity_in(text)) else text.strip("()[]")
            if unit_key(unit) in UNITS[name]:
                units.setdefault(name, unit)
    return units


def _free(table: Table, columns: Columns) -> list[int]:
    taken = set(columns.values())
    return [c for c, heading in enumerate(table.headings) if heading and c not in taken]


def _user_named_the_value_column(table: Table, provider: Provider, named: Columns) -> bool:
    return any(roles.role_in(table.headings[c], provider) == "value" for c in named.values())


def _with_parameter_column(table: Table, columns: Columns, named: Columns) -> Columns:
    parameter = named.get("parameter", roles.parameter_column(table, columns))
    if parameter is None:
        return columns
    # Beside it, a column such as "Value" holds what its row says, whatever the user expects.
    vague = [
        n for n in named if n in QUANTITY_PHRASES and not mentions(table.headings[named[n]], n)
    ]
    if vague and ("value" not in columns or vague[0] in POLLUTANTS):
        columns = {n: c for n, c in columns.items() if n not in vague} | {"value": named[vague[0]]}
    return {name: c for name, c in columns.items() if c != parameter} | {"parameter": parameter}


def _with_zone_and_stamp_of_titles(table: Table, provider: Provider, columns: Columns) -> Provider:
    titles = Titles(table.titles)
    headings = [table.headings[columns[name]] for name in roles.TIME_ROLES if name in columns]
    is_standard = not {*words(" ".join(headings))}.isdisjoint(("lst", "standard"))
    return replace(
        provider,
        zone=titles.zone() or provider.zone,
        stamp=titles.stamp() or provider.stamp,
        stamp_is_inferred=provider.stamp_is_inferred and not titles.stamp(),
        standard_time=provider.standard_time or is_standard or titles.says_standard_time(),
    )


def _hour_columns(headings: Sequence[str]) -> dict[int, str]:
    hours = {c: hour for c, text in enumerate(headings) if (hour := hour_in(text)) is not None}
    is_day = sorted(hours.values()) in (list(range(24)), list(range(1, 25)))
    return {column: str(hour) for column, hour in hours.items()} if is_day else {}


def _stacked(table: Table, columns: Columns, options: ReadOptions) -> tuple[Table, Columns]:
    """Give each value its own row, if columns are headed by nothing but an hour or a station."""
    role, labels = "hour", _hour_columns(table.headings)
    if not labels and "station" not in columns:
        free = [c for c in _free(table, columns) if not companion_kind(table, c)]
        numeric = {c: table.headings[c] for c in free if roles.holds_numbers(table, c)}
        # Each row names its quantity, and all that follows is numbers under mere names.
        is_evident = (
            len(numeric) == len(free) >= _FEWEST_BARE_STATIONS
            and columns.get("parameter", len(table.headings)) < min(numeric)
            and not any(map(has_known_word, numeric.values()))
        )
        if is_evident or EVERY_OTHER_COLUMN in options.columns.values():
            role, labels = "station", numeric
    if not labels:
        return table, columns
    if options.columns.get("pm25") == EVERY_OTHER_COLUMN and "parameter" not in columns:
        for column in labels:
            refuse_another_quantity(table, column)
    groups = {_span(table, list(labels)): list(labels)} | _flags_beside(table, list(labels))
    stacked = {column for group in groups.values() for column in group}
    kept = [column for column in range(len(table.headings)) if column not in stacked]
    moved = {name: kept.index(column) for name, column in columns.items() if column in kept}
    return table.stacked(kept, labels, groups), moved | {role: len(kept), "value": len(kept) + 1}


def _span(table: Table, columns: Sequence[int]) -> str:
    return f"{table.headings[columns[0]]} ... {table.headings[columns[-1]]}"


def _flags_beside(table: Table, values: Sequence[int]) -> dict[str, list[int]]:
    """Return the flag columns under a heading of their kind, if one follows each of `values`."""
    flags = [column + 1 for column in values]
    if flags[-1] >= len(table.headings) or not {*flags}.isdisjoint(values):
        return {}
    # Madrid's H01 is followed by V01, which says whether it is valid.
    kinds = {
        "valid" if _VALIDITY_OF_AN_HOUR.fullmatch(table.headings[c]) else companion_kind(table, c)
        for c in flags
    }
    if len(kinds) > 1 or kinds & {None, "unit"}:
        return {}
    return {f"{kinds.pop()} ({_span(table, flags)})": flags}


def _with_parameters(
    table: Table, provider: Provider, columns: Columns, options: ReadOptions
) -> tuple[Table, Columns]:
    """Add columns for what the titles, the user or the parameters' names say of the values."""
    titles, added = Titles(table.titles), dict[str, "pd.Series[str] | str"]()
    if "parameter" in columns:
        written = table.text(columns["parameter"])
        found = parameter_quantities(written.unique(), options.columns)
        if "station" not in columns and any(one.other_words for one in found.values()):
            devices = {text: quantity.other_words for text, quantity in found.items()}
            added["station"] = written.map(devices).fillna("")
        if "unit" not in columns and written.nunique() == 1:
            added["unit"] = titles.value(provider.columns["unit"])
    elif EVERY_OTHER_COLUMN in options.columns.values():
        if options.columns.get("pm25") == EVERY_OTHER_COLUMN and not table.unstacked_headings:
            refuse_another_quantity(table, columns["value"])
        added["parameter"] = EVERY_OTHER_COLUMN
    elif pollutant := titles.pollutant():
        name, unit = pollutant
        added["parameter"] = f"{name} ({unit or titles.value(provider.columns['unit'])})"
    for name, cells in added.items():
        columns = columns | {name: len(table.headings)}
        table = table.with_column(cells)
    return table, columns


def _lacking(table: Table, columns: Columns, named: Columns, options: ReadOptions) -> list[str]:
    """Return what --column names that is neither a column of the table nor a listed parameter."""
    parameters = table.text(columns["parameter"]).unique() if "parameter" in columns else ()
    known = {EVERY_OTHER_COLUMN, *(text.casefold() for text in parameters)}
    unfound = (text for name, text in options.columns.items() if name not in named)
    return [text for text in unfound if text.casefold() not in known]


def _by_station(
    table: Table, provider: Provider, columns: Columns, measured: dict[int, Quantity]
) -> dict[str, dict[int, Quantity]]:
    """Group the quantities' columns by the station that their headings name, or else under ""."""
    understood = {c: quantity for c, quantity in measured.items() if not quantity.other_words}
    above = {} if "station" in columns else _names_above(table, provider, understood)
    names = _names_in_headings(measured)
    has_own = "station" in columns or "pm25" in columns or "value" in columns
    has_own = has_own or any(quantity.name in POLLUTANTS for quantity in understood.values())
    stations: dict[str, dict[int, Quantity]] = defaultdict(dict)
    for column, quantity in measured.items():
        if above and not quantity.other_words:
            stations[value_over(above, column)][column] = quantity
        elif not quantity.other_words or (has_own and quantity.other_words in names):
            stations[""][column] = quantity
        elif quantity.other_words in names:
            stations[quantity.other_words][column] = quantity
    # With one station named, the other columns are its own too.
    if len(names) == 1 and len(stations) == 2 and "" in stations:
        return {names.pop(): {c: one for own in stations.values() for c, one in own.items()}}
    return stations or {"": {}}


def _names_in_headings(measured: dict[int, Quantity]) -> set[str]:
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


def _names_above(table: Table, provider: Provider, measured: dict[int, Quantity]) -> dict[int, str]:
    """Return the stations that a title row names, each above the first of its columns."""
    titles = Titles(table.titles)
    names = titles.values(provider.columns["station"])
    if not names and table.titles and not table.titles[-1][0]:
        names = {column: text for column, text in enumerate(table.titles[-1]) if text}
        if len(names) == 1:
            return names if min(names) <= min(measured, default=-1) else {}
    repeats = len({quantity.name for quantity in measured.values()}) < len(measured)
    has_places = len(titles.values(provider.columns["lat"])) > 1
    return names if len(names) > 1 and (repeats or has_places) else {}


def _context(table: Table, provider: Provider, station: str, column: int) -> TableContext:
    titles = Titles(table.titles)

    def number(name: str) -> float | None:
        cells = pd.Series([titles.value(provider.columns[name], column)], dtype=object)
        value = parse_numbers(cells, set()).values.iloc[0]
        return float(value) if LIMITS[name][0] <= value <= LIMITS[name][1] else None

    station = station or titles.value(provider.columns["station"], column)
    return TableContext(station or None, number("lat"), number("lon"), None, number("elevation_m"))
