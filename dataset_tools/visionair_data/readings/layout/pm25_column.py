"""Keeps other quantities from being read as PM2.5, and says where a table's PM2.5 may be."""

import re
import shlex

from visionair_data.readings.layout.headings import mentions, moment_in, quantity_in
from visionair_data.readings.layout.roles import holds_numbers, role_in
from visionair_data.readings.layout.titles import Titles, value_over
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.tables.table import Table, bracketed, key
from visionair_data.tables.units import POLLUTANTS, UNITS, is_index, is_unit, split_unit, unit_key
from visionair_model.errors import InputError

_MAX_SUBHEADINGS = 10
_FEWEST_ROW_NUMBERS = 5
_OF_TIME_AND_PLACE = ("year", "month", "day", "minute", "minutes", "lat", "lon", "elevation_m")
_OTHER_SUBSTANCE = re.compile(
    r"(?<![a-z])(pm[\W_]*(10|1|4)(?!\d)|(tsp|nox|co2|nh3|t?voc)(?![a-z]))", re.IGNORECASE
)
# These outweigh a mention of PM2.5, as in "PM2.5 temperature" or "PM10-PM2.5".
_NO_MASS_OF_PM25 = re.compile(
    r"(?<![a-z])(temp(erature)?|humidity|pressure|voltage|counts?|flags?)(?![a-z])"
    r"|pm[\W_]*(10\s*(-|–|minus)\s*pm|0[._][35])",
    re.IGNORECASE,
)


def descriptions(table: Table, column: int) -> list[str]:
    """Return a column's heading, the texts above and below it, and the units in its cells."""
    # A merged cell is saved in the first of its columns.
    heading = value_over({c: text for c, text in enumerate(table.headings) if text}, column)
    above = [row[column] for row in table.titles if column < len(row)]
    below = [split_unit(cell)[1] or cell for cell in table.cells[column].head(_MAX_SUBHEADINGS)]
    return [text.strip() for text in (heading, *above, *below) if re.search(r"[^\W\d]|%", text)]


def names_another_quantity(text: str) -> bool:
    """Return whether a heading or a unit is evidently of something other than PM2.5."""
    if (quantity := quantity_in(text)) and quantity.name == "pm25":
        return False
    if is_index(text) or _NO_MASS_OF_PM25.search(text):
        return True
    if mentions(text, "pm25"):
        return False
    # A single letter is more often a flag than a unit.
    unit = bracketed(text) or text
    is_other_unit = is_unit(unit) and unit_key(unit) not in UNITS["pm25"]
    return bool(
        (is_other_unit and not re.fullmatch("[A-Za-z]", unit))
        or _OTHER_SUBSTANCE.search(text)
        or any(mentions(text, name) for name in POLLUTANTS if name not in ("pm25", "co"))
        # "Wind Farm" and "Denver CO" are places.
        or (quantity and not quantity.other_words)
    )


def refuse_another_quantity(table: Table, column: int) -> None:
    """Refuse a column that the user gave as PM2.5, if the table says that it is something else."""
    if evidence := _evidence_against(table, column):
        raise InputError(
            f"{table.name}: column {column + 1} is not PM2.5, as {evidence}; "
            + (pm25_remedy(table) or "if it is, head it PM2.5")
        )


def pm25_remedy(table: Table) -> str | None:
    """Return the option that reads PM2.5, if the table names it anywhere above some numbers."""
    columns = range(len(table.headings))
    for column in () if any(map(_names_pm25, table.headings)) else columns:
        top = table.cells[column].head(_MAX_SUBHEADINGS)
        # The header ends before the first number under the name of PM2.5.
        under_it = top[top.map(_names_pm25).astype(bool).cummax()]
        if len(lines := under_it.index[under_it.str.match(r"[-\d]")]):
            header = f"{table.header_line}-{lines[0] - 1}"
            return f"its header has several rows, so add --header-rows {header}"
    choices = [
        f"--column {shlex.quote(f'pm25=#{column + 1}')} for {name!r}"
        for column in columns
        if (name := next(filter(_names_pm25, descriptions(table, column)), None))
        and holds_numbers(table, column)
        and any(re.match(r"\d", cell) for cell in table.cells[column])
        and not _evidence_against(table, column)
    ]
    return f"give {', or '.join(choices[:5])}" if choices else None


def _names_pm25(text: str) -> bool:
    return (quantity := quantity_in(text)) is not None and quantity.name == "pm25"


def _evidence_against(table: Table, column: int) -> str | None:
    if _names_pm25(heading := table.headings[column]):
        return None
    if moment_in(heading) or role_in(heading, OWN_SHEET) in _OF_TIME_AND_PLACE:
        return f"it is headed {heading!r}"
    texts = descriptions(table, column)
    if other := next(filter(names_another_quantity, texts), None):
        return f"it is marked {other[:80]!r}"
    if any(mentions(text, "pm25") for text in texts):
        return None
    if (titled := Titles(table.titles).pollutant()) and titled[0] not in ("pm25", "co"):
        return f"the title names {titled[0]}"
    steps = table.numbers(column).values.dropna().diff().iloc[1:]
    counts_rows = len(steps) >= _FEWEST_ROW_NUMBERS - 1 and steps.eq(1).all()
    if counts_rows or key(heading) in ("id", "objectid", "row", "no"):
        return "it numbers the rows"
    return None
