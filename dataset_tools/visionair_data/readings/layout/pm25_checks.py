"""Checks that nothing but a concentration of PM2.5 is read as one, and advice on finding it."""

import re
import shlex

import pandas as pd

from visionair_data.readings.layout.headings import mentions, moment_in, quantity_in
from visionair_data.readings.layout.roles import holds_numbers, role_in
from visionair_data.readings.layout.titles import titled_pollutant, value_over
from visionair_data.readings.read_log import listed
from visionair_data.readings.sheet import Sheet
from visionair_data.tables import units
from visionair_data.tables.table import Table, bracketed, key
from visionair_data.tables.units import POLLUTANTS, is_index

HOW_TO_NAME = (
    "as in --column pm25=HEADING, or --column temperature_c=HEADING --unit temperature_c=F"
)
_WAQI_CITIES = {"date", "city", "specie", "median", "variance"}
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
    below = [
        units.split_unit(cell)[1] or cell for cell in table.cells[column].head(_MAX_SUBHEADINGS)
    ]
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
    is_other_unit = units.is_unit(unit) and units.unit_key(unit) not in units.UNITS["pm25"]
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
        remedy = _pm25_remedy(table) or "if it is, head it PM2.5"
        raise table.refusal(f"column {column + 1} is not PM2.5, as {evidence}; {remedy}")


def refuse_disguised_index(sheet: Sheet) -> None:
    """Refuse values that are evidently an AQI, unless the file or the user gives a unit."""
    has_units = "unit" in sheet.columns and any(sheet.text(sheet.columns["unit"]))
    if has_units or "pm25" in {*sheet.options.units, *sheet.provider.units}:
        return
    if evidence := _evidence_of_an_index(sheet):
        remedy = "if these are concentrations, add --unit pm25=ug/m3"
        raise sheet.refusal(f"{evidence} an index (AQI), not a concentration; {remedy}")


def refuse_without_concentrations(table: Table, parts: list[Sheet]) -> None:
    """Refuse a table in whose `parts` PM2.5 was missed, or no quantity was found at all."""
    found = {name for part in parts for name in part.columns}
    if {"parameter", "value"} <= found:
        return
    indices = [h for h in table.headings if is_index(h) and re.search("(?i)aqi|pm|air", h)]
    likely = list(filter(_may_be_pm25, table.headings))
    has_numbers = [holds_numbers(p, p.columns["pm25"]) for p in parts if "pm25" in p.columns]
    is_misplaced = not any(has_numbers) if has_numbers else not likely
    if is_misplaced and (remedy := _pm25_remedy(table)):
        raise table.refusal(f"found no numbers under a heading of PM2.5; {remedy}")
    if indices and "pm25" not in found and not likely:
        problem = f"{indices[0]!r} is an index, not a concentration"
        raise table.refusal(f"{problem}; download PM2.5 in µg/m³")
    if found.isdisjoint(units.MEASURED):
        texts = (text for c in range(len(table.headings)) for text in descriptions(table, c))
        remedy = f"name what they hold, {HOW_TO_NAME}"
        if "parameter" in found:
            remedy = "name the column of values with --column value=HEADING"
        elif any(part.unstacked_headings for part in parts):
            remedy = "if its values are PM2.5 in µg/m³, give --column 'pm25=*'"
        elif not (found & {"value", "station"} or any(map(names_another_quantity, texts))):
            remedy += ", or if each column is one station's PM2.5, give --column 'pm25=*'"
        raise table.refusal(f"found no quantity among {listed(table.headings)}; {remedy}")


def note_unread_pm25(sheet: Sheet) -> None:
    """Log that a sheet gave no PM2.5, if it has other pollutants or a heading that may be it."""
    uses = sheet.log.uses.get(sheet.name, {})
    likely = listed(filter(_may_be_pm25, uses))
    if "pm25" not in uses.values() and (likely or {*uses.values()} & {*POLLUTANTS}):
        remedy = f"; if it is among {likely}, name it with --column pm25=HEADING"
        sheet.note("no PM2.5 was found" + remedy * bool(likely))


def _pm25_remedy(table: Table) -> str | None:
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


def _may_be_pm25(text: str) -> bool:
    return mentions(text, "pm25") and not is_index(text)


def _names_pm25(text: str) -> bool:
    return (quantity := quantity_in(text)) is not None and quantity.name == "pm25"


def _evidence_against(table: Table, column: int) -> str | None:
    """Return why the column cannot be PM2.5, if anything shows that."""
    if _names_pm25(heading := table.headings[column]):
        return None
    if moment_in(heading) or role_in(heading) in _OF_TIME_AND_PLACE:
        return f"it is headed {heading!r}"
    texts = descriptions(table, column)
    if other := next(filter(names_another_quantity, texts), None):
        return f"it is marked {other[:80]!r}"
    if any(mentions(text, "pm25") for text in texts):
        return None
    if (titled := titled_pollutant(table)) and titled[0] not in ("pm25", "co"):
        return f"the title names {titled[0]}"
    steps = table.numbers(column).values.dropna().diff().iloc[1:]
    counts_rows = len(steps) >= _FEWEST_ROW_NUMBERS - 1 and steps.eq(1).all()
    if counts_rows or key(heading) in ("id", "objectid", "row", "no"):
        return "it numbers the rows"
    return None


def _evidence_of_an_index(sheet: Sheet) -> str | None:
    """Return why the values are an index, as words that "an index" completes, if they are."""
    if _WAQI_CITIES.issubset(sheet.keys):
        return "laid out like WAQI's table of cities, whose values are"
    if "pm25" not in sheet.columns or sheet.unit_in_heading("pm25"):
        return None
    pm25 = sheet.numbers(sheet.columns["pm25"]).values
    if not pm25.dropna().mod(1).eq(0).all():
        return None
    if (
        sheet.keys[:2] == ["date", "pm25"]
        and set(sheet.keys) <= {"date", "", *POLLUTANTS}
        and sheet.headings[1].casefold() == "pm25"
        and not sheet.text(0).str.contains(":").any()
    ):
        return "laid out like WAQI's history, whose values are"
    if re.search("(?i)aqi|(quality|pollution) index", sheet.title_text):
        return f"by its title, {sheet.headings[sheet.columns['pm25']]!r} is"
    # In the US EPA's reports, the overall index is the highest of the pollutants' own.
    pollutants = [sheet.columns[name] for name in POLLUTANTS if name in sheet.columns]
    for column, heading in enumerate(sheet.headings):
        if is_index(heading) and column not in pollutants and holds_numbers(sheet, column):
            index = sheet.numbers(column).values
            highest = pd.concat([sheet.numbers(c).values for c in pollutants], axis=1).max(axis=1)
            # India's and China's indices equal a low PM10 in µg/m³, but never PM2.5.
            if highest.eq(index)[index > 0].mean() > 0.9 and pm25.eq(index)[index > 0].any():
                return f"{heading!r} is the highest of the pollutants' columns, so each is"
    return None
