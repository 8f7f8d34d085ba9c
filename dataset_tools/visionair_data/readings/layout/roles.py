"""Which column holds what: the time, the station and the like, and each quantity."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from visionair_data.readings.layout import headings
from visionair_data.readings.layout.headings import Moment, Quantity, moment_in, plain
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.readings.sheet import Sheet
from visionair_data.tables.numbers import is_missing
from visionair_data.tables.table import Table, key
from visionair_data.tables.units import MEASURED, split_unit, unit_key

TIME_ROLES = ("time", "date", "hour", "end")
_ROLES = {key(text): name for name, texts in OWN_SHEET.columns.items() for text in texts}
_SAMPLE_ROWS = 200
_DATE_AND_CLOCK = re.compile(r"\d[-/.]\w+[-/.]\d+,?[ T](?!0?0:00\b)\d|^1\d{9}")
# Such a column names the pollutant that sets the day's index, not what the row measures.
_OF_AN_INDEX = re.compile("main|dominant|primary|prominent|responsible|defining", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


def role_in(heading: str) -> str | None:
    """Return the role for which a general table may have this very heading."""
    return _ROLES.get(key(plain(heading)))


def moment_of(heading: str) -> Moment | None:
    """Return what part of a reading's time the heading names, by its words or as a whole."""
    if (moment := moment_in(heading)) or role_in(heading) != "time":
        return moment
    return Moment("time", None, "utc" if "utc" in key(heading) else None)


def named_columns(sheet: Sheet) -> dict[str, int]:
    """Return the columns that the user named and the sheet has."""
    found = {name: sheet.find([text]) for name, text in sheet.options.columns.items() if key(text)}
    return {name: column for name, column in found.items() if column is not None}


def other_columns(sheet: Sheet, named: dict[str, int]) -> dict[str, int]:
    """Return the column of every role but the quantities. Those `named` keep their roles."""
    free = [c for c in range(len(sheet.headings)) if c not in named.values()]
    keys = {column: key(plain(sheet.headings[column])) for column in free}
    found = {}
    for name, texts in sheet.provider.columns.items():
        columns = [c for wanted in map(key, texts) for c in free if keys[c] == wanted]
        if name == "station":
            columns.sort(key=lambda c: bool((sheet.cells[c] == "").mean() > 0.01))
        elif name == "value":  # "State" may be Ohio
            columns = [c for c in columns if holds_numbers(sheet, c)]
        if columns and name not in (*TIME_ROLES, *MEASURED):
            found[name] = columns[0]
    # The columns of another clock do not go with one that the user chose.
    chosen = (moment_in(sheet.headings[named[name]]) for name in TIME_ROLES if name in named)
    clock = next((moment.clock for moment in chosen if moment and moment.clock), None)
    return found | _time_columns(sheet, free, clock) | named


def parameter_column(sheet: Sheet) -> int | None:
    """Return the column whose cells name quantities, or else the one headed as such."""
    headed = sheet.columns.get("parameter")
    free = [c for c in range(len(sheet.headings)) if c not in sheet.columns.values()]
    for column in (headed, *free, sheet.columns.get("station")):  # as in "Sensor: PM2.5"
        if column is None or holds_numbers(sheet, column):
            continue
        found = headings.parameter_quantities(_sample(sheet, column), {})
        # Alone, "CO" is more likely Colorado.
        is_telling = found.keys() - {"CO"} or (found and column == headed)
        if is_telling and not _OF_AN_INDEX.search(sheet.headings[column]):
            return column
    return headed


def best_columns(sheet: Sheet, candidates: Mapping[int, Quantity]) -> dict[str, int]:
    """Choose one column for each quantity. If two are equally good and differ, choose neither."""

    def order(column: int) -> tuple[bool, bool, int]:
        return bool(candidates[column].other_words), sheet.is_blank(column), candidates[column].rank

    def is_rival(other: int, best: int) -> bool:
        outdoors = [headings.says_outdoors(sheet.headings[c]) for c in (best, other)]
        # The plain column is an indoor monitor's, or else the outdoor one is a distant station's.
        if candidates[best].name == "pm25" and outdoors[0] != outdoors[1]:
            return order(other)[:2] == order(best)[:2]
        same_unit = unit_key(candidates[other].unit) == unit_key(candidates[best].unit)
        return same_unit and order(other) == order(best)

    chosen = {}
    for name in dict.fromkeys(quantity.name for quantity in candidates.values()):
        best, *others = sorted((c for c in candidates if candidates[c].name == name), key=order)
        differing = (c for c in others if not sheet.cells[c].equals(sheet.cells[best]))
        if (rival := next((c for c in differing if is_rival(c, best)), None)) is None:
            chosen[name] = best
            continue
        problem = (
            f"the columns {sheet.headings[best]!r} and {sheet.headings[rival]!r} differ; "
            f"choose with --column '{name}=#{best + 1}' or --column '{name}=#{rival + 1}'"
        )
        if name == "pm25":
            raise sheet.refusal(problem)
        sheet.note(f"left out {name}: {problem}")
    return chosen


def holds_numbers(table: Table, column: int) -> bool:
    """Return whether most of the column's different values are numbers, or it is empty."""
    cells = [cell for cell in _sample(table, column) if not is_missing(cell)]
    return 2 * sum(bool(_NUMBER.fullmatch(split_unit(cell)[0])) for cell in cells) >= len(cells)


def _sample(table: Table, column: int) -> list[str]:
    return [cell.strip() for cell in pd.unique(table.cells[column].to_numpy())[:_SAMPLE_ROWS]]


def _time_columns(table: Table, free: Sequence[int], clock: str | None) -> dict[str, int]:
    """Return the columns that give the time, preferring UTC if local time stands beside it."""
    moments = {c: one for c in free if (one := moment_of(table.headings[c]))}
    samples = {c: table.cells[c].head(_SAMPLE_ROWS).tolist() for c in moments}
    moments = {c: moments[c] for c in moments if re.search(r"\d", "".join(samples[c]))} or moments
    clock = clock or ("utc" if any(one.clock == "utc" for one in moments.values()) else "local")
    moments = {c: moment for c, moment in moments.items() if moment.clock in (clock, None)}
    is_whole = {c: any(map(_DATE_AND_CLOCK.search, samples[c])) for c in moments}
    found: dict[str, int] = {}

    def order(column: int) -> tuple[bool, ...]:
        kind = moments[column].clock
        # QuantAQ ends its local times with a Z too.
        feigns_utc = kind == "local" and any(cell.endswith("Z") for cell in samples[column])
        return kind != "utc", not is_whole[column], ":" in "".join(samples[column]), feigns_utc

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
