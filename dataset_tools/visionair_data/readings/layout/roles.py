"""Which column holds what: the time, the station and the like, and each quantity."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import pandas as pd

from visionair_data.readings.layout.headings import (
    OUTDOORS,
    QUANTITY_PHRASES,
    Moment,
    Quantity,
    moment_in,
    plain,
    quantity_in,
    words,
)
from visionair_data.readings.layout.parameters import parameter_quantities
from visionair_data.readings.providers.description import Provider
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.tables.numbers import MISSING_WORDS
from visionair_data.tables.table import Table, key
from visionair_data.tables.units import split_unit, unit_key
from visionair_model.errors import InputError

TIME_ROLES = ("time", "date", "hour", "end")
_SAMPLE_ROWS = 200
_DATE_AND_CLOCK = re.compile(r"\d[-/.]\w+[-/.]\d+,?[ T](?!0?0:00\b)\d|^1\d{9}")
# Such a column names the pollutant that sets the day's index, not what the row measures.
_OF_AN_INDEX = re.compile("main|dominant|primary|prominent|responsible|defining", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


def role_in(heading: str, provider: Provider) -> str | None:
    """Return the role for which the provider lists this very heading."""
    return _roles(tuple(provider.columns.items())).get(key(plain(heading)))


def moment_of(heading: str, provider: Provider) -> Moment | None:
    if moment := moment_in(heading):
        return moment
    if role_in(heading, provider) == "time":
        return Moment("time", None, "utc" if "utc" in key(heading) else None)
    return None


def named_columns(table: Table, named: Mapping[str, str]) -> dict[str, int]:
    """Return the columns that the user named and the table has."""
    found = {name: table.find([text]) for name, text in named.items() if key(text)}
    return {name: column for name, column in found.items() if column is not None}


def other_columns(table: Table, provider: Provider, taken: Mapping[str, int]) -> dict[str, int]:
    """Return the column of every role but the quantities. Those in `taken` keep their roles."""
    free = [c for c in range(len(table.headings)) if c not in taken.values()]
    keys = {column: key(plain(table.headings[column])) for column in free}
    found = {}
    for name, headings in provider.columns.items():
        if name in TIME_ROLES or name in QUANTITY_PHRASES:
            continue
        columns = [c for wanted in map(key, headings) for c in free if keys[c] == wanted]
        if name == "station":
            columns.sort(key=lambda c: bool((table.cells[c] == "").mean() > 0.01))
        elif name == "value":  # "State" may be Ohio
            columns = [c for c in columns if holds_numbers(table, c)]
        if columns:
            found[name] = columns[0]
    # The columns of another clock do not go with one that the user chose.
    chosen = (moment_in(table.headings[taken[name]]) for name in TIME_ROLES if name in taken)
    clock = next((moment.clock for moment in chosen if moment and moment.clock), None)
    return found | _time_columns(table, provider, free, clock) | dict(taken)


def parameter_column(table: Table, columns: Mapping[str, int]) -> int | None:
    """Return the column whose cells name quantities, or else the one headed as such."""
    headed = columns.get("parameter")
    others = [c for c in range(len(table.headings)) if c not in columns.values()]
    others += [columns["station"]] if "station" in columns else []  # as in "Sensor: PM2.5"
    for column in others if headed is None else [headed, *others]:
        if not (holds_numbers(table, column) or _OF_AN_INDEX.search(table.headings[column])):
            distinct = pd.unique(table.cells[column].to_numpy())[:_SAMPLE_ROWS]
            # Alone, "CO" is more likely Colorado.
            found = parameter_quantities((cell.strip() for cell in distinct), {})
            if found.keys() - {"CO"} or (found and column == headed):
                return column
    return headed


def quantity_columns(table: Table, columns: Iterable[int]) -> dict[int, Quantity]:
    return {c: found for c in columns if (found := quantity_in(table.headings[c]))}


def best_columns(
    table: Table, candidates: Mapping[int, Quantity], read_log: ReadLog
) -> dict[str, int]:
    """Choose one column for each quantity. If two are equally good and differ, choose neither."""

    def order(column: int) -> tuple[bool, bool, int]:
        is_empty = all(cell.strip().casefold() in MISSING_WORDS for cell in table.cells[column])
        return bool(candidates[column].other_words), is_empty, candidates[column].rank

    def is_rival(other: int, best: int) -> bool:
        outdoors = [not OUTDOORS.isdisjoint(words(table.headings[c])) for c in (best, other)]
        # The plain column is an indoor monitor's, or else the outdoor one is a distant station's.
        if candidates[best].name == "pm25" and outdoors[0] != outdoors[1]:
            return order(other)[:2] == order(best)[:2]
        same_unit = unit_key(candidates[other].unit) == unit_key(candidates[best].unit)
        return same_unit and order(other) == order(best)

    chosen = {}
    for name in dict.fromkeys(quantity.name for quantity in candidates.values()):
        best, *others = sorted((c for c in candidates if candidates[c].name == name), key=order)
        rivals = [
            other
            for other in others
            if is_rival(other, best) and not table.cells[other].equals(table.cells[best])
        ]
        if not rivals:
            chosen[name] = best
            continue
        one, other = table.headings[best], table.headings[rivals[0]]
        remedy = f"choose with --column '{name}=#{best + 1}' or --column '{name}=#{rivals[0] + 1}'"
        problem = f"the columns {one!r} and {other!r} differ; {remedy}"
        if name == "pm25":
            raise InputError(f"{table.name}: {problem}")
        read_log.note(table.name, f"left out {name}: {problem}")
    return chosen


def holds_numbers(table: Table, column: int) -> bool:
    """Return whether most of the column's different values are numbers, or it is empty."""
    distinct = pd.unique(table.cells[column].to_numpy())[:_SAMPLE_ROWS]
    cells = [cell for cell in map(str.strip, distinct) if cell.casefold() not in MISSING_WORDS]
    return 2 * sum(bool(_NUMBER.fullmatch(split_unit(cell)[0])) for cell in cells) >= len(cells)


def _time_columns(
    table: Table, provider: Provider, free: Sequence[int], clock: str | None
) -> dict[str, int]:
    """Return the columns that give the time, preferring UTC if local time stands beside it."""
    moments = {c: one for c in free if (one := moment_of(table.headings[c], provider))}
    samples = {c: table.cells[c].head(_SAMPLE_ROWS).tolist() for c in moments}
    moments = {c: moments[c] for c in moments if re.search(r"\d", "".join(samples[c]))} or moments
    clock = clock or ("utc" if any(one.clock == "utc" for one in moments.values()) else "local")
    moments = {c: moment for c, moment in moments.items() if moment.clock in (clock, None)}
    is_whole = {c: any(map(_DATE_AND_CLOCK.search, samples[c])) for c in moments}
    found: dict[str, int] = {}
    has_clock = {c: ":" in "".join(samples[c]) for c in moments}

    def order(column: int) -> tuple[bool, ...]:
        kind = moments[column].clock
        # QuantAQ ends its local times with a Z too.
        feigns_utc = kind == "local" and any(cell.endswith("Z") for cell in samples[column])
        return kind != "utc", not is_whole[column], has_clock[column], feigns_utc

    for column in sorted(moments, key=order):
        part = "time" if is_whole[column] else moments[column].part
        if part == "time" and not is_whole[column] and is_whole.get(found.get("time", -1)):
            part = "hour"  # It goes with a column of dates, and may tell another time.
        if moments[column].edge == "end":
            found.setdefault("end date" if part == "date" else "end", column)
        else:
            found.setdefault(part, column)
    if (end_date := found.pop("end date", None)) is not None:
        found.setdefault("date" if "end" in found else "end", end_date)
    return found


@lru_cache(maxsize=32)
def _roles(columns: tuple[tuple[str, tuple[str, ...]], ...]) -> dict[str, str]:
    return {key(heading): name for name, headings in columns for heading in headings}
