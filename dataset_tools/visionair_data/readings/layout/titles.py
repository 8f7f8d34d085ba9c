"""What the rows above a header say about the table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from visionair_data.readings.layout.headings import plain, quantity_in
from visionair_data.readings.sheet import Provider, Sheet
from visionair_data.tables.table import Table, key
from visionair_data.tables.units import POLLUTANTS, is_index

_ZONE = re.compile(
    r"(?i)\b(?:all data|times|time ?zone|time ?stamps)(?:\W+(?:are|is|in|given|specified))*\W+"
    r"((?:utc|gmt)(?: ?[-+]\d\d?(?::?\d\d)?)?)(?![\w/])"
)
_STAMP = re.compile(r"(?i)\b(?:hour|period)[ -](?:(end)ing|beginning|starting)\b")
_DEFINITION = re.compile(r"(?<!\S)([A-Z]\*?) ?= ?(.+?)(?=\s+[A-Z]\*? ?=|[;,\[]|$)")


def value_over(cells: Mapping[int, str], column: int) -> str:
    """Return the nearest of a row's cells at or left of `column`, or else its first cell."""
    return cells.get(max((c for c in cells if c <= column), default=min(cells, default=0)), "")


def title_row(sheet: Sheet, name: str) -> dict[int, str]:
    """Return, by column, the cells of a row such as `Latitude, 52.1` that gives our `name`."""
    for label in map(key, sheet.provider.columns[name]):
        for first, *rest in sheet.titles:
            written, _, beside = plain(first).partition(":")
            cells = [beside.strip().partition("  ")[0], *rest]  # Another label may follow.
            if key(written) == label and any(cells):
                return {column: cell for column, cell in enumerate(cells) if cell}
    return {}


def title_value(sheet: Sheet, name: str, column: int = 0) -> str:
    return value_over(title_row(sheet, name), column)


def with_times_in_titles(provider: Provider, titles: str) -> Provider:
    """Return the provider with the zone and the stamp that the titles give, if they do."""
    if zone := _ZONE.search(titles):
        provider = replace(provider, zone=zone[1])
    if stamp := _STAMP.search(titles):
        provider = replace(provider, stamp="end" if stamp[1] else "start", stamp_is_inferred=False)
    if "local standard time" in titles.casefold():
        provider = replace(provider, standard_time=True)
    return provider


def titled_pollutant(table: Table) -> tuple[str, str] | None:
    """Return the pollutant and its unit, if the titles name exactly one, and no index."""
    found = [quantity_in(cell) for row in table.titles for cell in row]
    pollutants = {(one.name, one.unit) for one in found if one and one.name in POLLUTANTS}
    return pollutants.pop() if len(pollutants) == 1 and not is_index(table.title_text) else None


def flag_legend(rows: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return the meaning of each flag, from `S=Suspect` or from a row of `S` and `Suspect`."""
    pairs = [pair for row in rows for cell in row for pair in _DEFINITION.findall(cell)]
    pairs += [row[:2] for row in rows if len(row) > 1 and 0 < len(row[0]) < 3 and row[1]]
    return {flag.casefold(): meaning.casefold() for flag, meaning in pairs}
