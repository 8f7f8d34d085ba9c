"""What the rows above a header say about the table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from visionair_data.readings.layout.headings import plain, quantity_in
from visionair_data.tables.table import key
from visionair_data.tables.units import POLLUTANTS, is_index

_ZONE = re.compile(
    r"(?i)\b(?:all data|times|time ?zone|time ?stamps)(?:\W+(?:are|is|in|given|specified))*\W+"
    r"((?:utc|gmt)(?: ?[-+]\d\d?(?::?\d\d)?)?)(?![\w/])"
)
_EDGE = re.compile(r"(?i)\b(?:hour|period)[ -](?:(end)ing|beginning|starting)\b")
_DEFINITION = re.compile(r"(?<!\S)([A-Z]\*?) ?= ?(.+?)(?=\s+[A-Z]\*? ?=|[;,\[]|$)")


def value_over(cells: Mapping[int, str], column: int) -> str:
    """Return the nearest of a row's cells at or left of `column`, or else its first cell."""
    return cells.get(max((c for c in cells if c <= column), default=min(cells, default=0)), "")


@dataclass(frozen=True)
class Titles:
    rows: list[list[str]]

    def values(self, labels: Sequence[str]) -> dict[int, str]:
        """Return, by column, the cells that follow the first of `labels` to begin a row."""
        for label in map(key, labels):
            for first, *rest in self.rows:
                name, _, beside = plain(first).partition(":")
                beside = beside.strip().partition("  ")[0]  # Another label may follow.
                cells = {
                    c: text for c, cell in enumerate([beside, *rest]) if (text := cell.strip())
                }
                if key(name) == label and cells:
                    return cells
        return {}

    def value(self, labels: Sequence[str], column: int = 0) -> str:
        return value_over(self.values(labels), column)

    def zone(self) -> str | None:
        return found[1] if (found := _ZONE.search(self._text())) else None

    def stamp(self) -> Literal["start", "end"] | None:
        if found := _EDGE.search(self._text()):
            return "end" if found[1] else "start"
        return None

    def says_standard_time(self) -> bool:
        return "local standard time" in self._text().casefold()

    def pollutant(self) -> tuple[str, str] | None:
        """Return the pollutant and its unit, if the titles name exactly one, and no index."""
        if is_index(self._text()):
            return None
        found = [quantity_in(cell) for row in self.rows for cell in row]
        pollutants = {(one.name, one.unit) for one in found if one and one.name in POLLUTANTS}
        return pollutants.pop() if len(pollutants) == 1 else None

    def legend(self) -> dict[str, str]:
        """Return the meaning of each flag, from `S=Suspect` or from a row of `S` and `Suspect`."""
        pairs = [pair for row in self.rows for cell in row for pair in _DEFINITION.findall(cell)]
        pairs += [row[:2] for row in self.rows if len(row) > 1 and 0 < len(row[0]) < 3 and row[1]]
        return {flag.casefold(): meaning.casefold() for flag, meaning in pairs}

    def _text(self) -> str:
        return "\n".join(" ".join(row) for row in self.rows)
