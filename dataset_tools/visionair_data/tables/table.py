"""The one way a table is read: find its header, and hand out its columns by name."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from visionair_data.tables.files import MAX_COLUMNS, MAX_TITLE_ROWS, IsHeader, read_grids
from visionair_data.tables.numbers import Numbers, decimal_marks, is_missing, parse_numbers
from visionair_data.tables.units import is_index, is_unit
from visionair_data.tables.writing import unguard
from visionair_model.errors import InputError

Merit = Callable[[Sequence[str]], float]

BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_NUMBER_OR_TIME = re.compile(r"[-+]?\d[\d.,:/ +TZ-]*")


@lru_cache(maxsize=10_000)
def key(heading: str) -> str:
    """Return a heading without case, punctuation or bracketed unit: `PM2.5 (µg/m³)` is `pm25`."""
    name = BRACKETS.sub("", heading).casefold().replace("₂", "2").replace("₅", "5")
    # Without this, PM1.0 would pass for PM10.
    name = re.sub(r"(?<=pm)[ _]?(10?)[._,]0(?!\d)", r"\1", name)
    return re.sub(r"[\W_]", "", name)


def bracketed(heading: str) -> str:
    """Return what a heading holds in brackets, which is usually its unit."""
    return " ".join(BRACKETS.findall(heading)).strip()


def position_in(name: str) -> int | None:
    """Return the column that a name such as `#3` means, counted from 0."""
    return int(name[1:]) - 1 if re.fullmatch(r"#[1-9]\d{0,3}", name) else None


def map_distinct(cells: "pd.Series[str]", change: Callable[[str], str]) -> "pd.Series[str]":
    """Return the changed cells. A long column has few distinct texts, and each is changed once."""
    codes, distinct = pd.factorize(cells.to_numpy())
    return pd.Series(np.array([*map(change, distinct)], object)[codes], cells.index, object)


@dataclass(frozen=True)
class Table:
    """Cells as text under one header. A column is its position; a row's label is its line."""

    name: str
    headings: list[str]
    cells: pd.DataFrame
    titles: list[list[str]]
    """The rows above the header that are not empty."""
    header_line: int = 0
    unstacked_headings: list[str] | None = None
    """Set by `stacked`. A row's label is then its line × MAX_COLUMNS + its value's column."""

    @cached_property
    def keys(self) -> list[str]:
        return [key(heading) for heading in self.headings]

    @cached_property
    def title_text(self) -> str:
        return "\n".join(" ".join(row) for row in self.titles)

    def find(self, names: Iterable[str]) -> int | None:
        """Return the column of the first of `names` that the table has: a heading, or `#3`."""
        for name in names:
            if (position := position_in(name)) is not None and position < len(self.headings):
                return position
            found = [column for column, known in enumerate(self.keys) if known == key(name)]
            exact = [c for c in found if self.headings[c].casefold() == name.casefold()]
            found = exact or [c for c in found if not is_index(self.headings[c])] or found
            if any(not self.cells[column].equals(self.cells[found[0]]) for column in found[1:]):
                twins = " and ".join(repr(self.headings[column]) for column in found[:2])
                raise self.refusal(f"the columns {twins} differ; delete or rename one")
            if found:
                return found[0]
        return None

    def text(self, column: int) -> "pd.Series[str]":
        return map_distinct(self.cells[column], lambda cell: unguard(cell.strip()))

    def numbers(self, column: int) -> Numbers:
        numbers = parse_numbers(self.cells[column], self._decimal_marks)
        if numbers.ambiguous.any():
            problem = (
                "could hold a decimal mark or a thousands separator; write numbers like 1234.5"
            )
            raise self.error(numbers.ambiguous, column, problem)
        return numbers

    def is_blank(self, column: int) -> bool:
        """Return whether every cell of the column is empty, or says that it is missing."""
        return all(map(is_missing, self.cells[column]))

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{self.name}: {problem}")

    def error(self, rows: "pd.Series[bool]", column: int, problem: str) -> InputError:
        """Return a refusal that points at the first of `rows`."""
        return InputError(f"{self.name}, {self.point_at(rows, column)} {problem}")

    @contextmanager
    def on_line(self, line: int) -> Iterator[None]:
        """Add the table's name and the line to any refusal raised within."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}, line {line}: {error}") from None

    def point_at(self, rows: "pd.Series[bool]", column: int | None = None) -> str:
        label = line = int(rows.index[int(rows.argmax())])
        heading = "" if column is None else self.headings[column]
        if self.unstacked_headings:
            line, origin = divmod(label, MAX_COLUMNS)
            if heading and heading not in self.unstacked_headings:
                heading = self.unstacked_headings[origin]
        if column is None:
            return f"line {line}"
        cell = str(self.cells.at[label, column]).strip()[:60]
        return f"line {line}, column {heading or column + 1!r}: {cell!r}"

    def only(self, rows: pd.Index) -> Self:
        return self if len(rows) == len(self.cells) else replace(self, cells=self.cells.loc[rows])

    def with_column(self, cells: "pd.Series[str] | str", column: int | None = None) -> Self:
        """Return a copy with these cells in `column`, or else in a new one without a heading."""
        changed = self.cells.copy(deep=False)
        position = len(self.headings) if column is None else column
        changed[position] = pd.Series(cells, self.cells.index, object)
        return replace(self, headings=self.headings + [""] * (column is None), cells=changed)

    def stacked(
        self, kept: Sequence[int], labels: Mapping[int, str], groups: Mapping[str, Sequence[int]]
    ) -> Self:
        """Return a table with a row for each cell in the columns of `labels`.

        After the `kept` columns come the label, and then one column for each of `groups`, which
        lists under its new heading as many columns as there are labels.
        """
        count, columns = len(labels), list(labels)
        cells = np.column_stack(
            [
                np.repeat(self.cells[list(kept)].to_numpy(), count, axis=0),
                np.tile(np.array(list(labels.values()), object), len(self.cells)),
                *(self.cells[list(group)].to_numpy().ravel() for group in groups.values()),
            ]
        )
        index = np.add.outer(self.cells.index.to_numpy() * MAX_COLUMNS, columns).ravel()
        headings = [*(self.headings[column] for column in kept), "", *groups]
        frame = pd.DataFrame(cells, index, dtype=object)
        return replace(self, headings=headings, cells=frame, unstacked_headings=self.headings)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return decimal_marks(self.cells.head(500).to_numpy().ravel())


def read_tables(
    path: Path,
    is_header: Callable[[set[str]], bool],
    needs: str,
    merit: Callable[[set[str]], float] = lambda _: 0,
) -> list[Table]:
    """Return the tables of a CSV or workbook: one for each sheet and each repeated header.

    `is_header` is asked about the keys of a row's cells. `needs` completes the refusal of a file
    in which it accepts no row: "found no header with ...". Of several rows that it accepts, the
    first with most `merit` is the header, and those above it are titles.
    """
    tables = find_tables(path, lambda row: is_header(_keys(row)), lambda row: merit(_keys(row)))
    if not tables:
        raise InputError(f"{path}: found no header with {needs}")
    return tables


def find_tables(
    path: Path, accepts: IsHeader, merit: Merit, encoding: str | None = None
) -> list[Table]:
    """Return the tables as `read_tables` does, or none. Rows are judged by their written cells."""
    return [
        table
        for name, grid, width in read_grids(path, accepts, encoding)
        for table in _tables(name, _without_empty_rows(grid), width, accepts, merit)
    ]


def tables_under(lines: range, path: Path, encoding: str | None) -> list[Table]:
    """Return the tables whose headings are the cells of `lines`, joined down each column."""
    tables = []
    for name, grid, _ in read_grids(path, any, encoding, lines):
        grid = _without_empty_rows(grid)
        top = grid.loc[: lines.stop - 1].map(str.strip)
        headings = [_joined(top[column].loc[lines.start :]) for column in grid]
        titles = top.loc[: lines.start - 1].to_numpy().tolist()
        tables.append(Table(name, headings, grid.loc[lines.stop :], titles, lines.start))
    return tables


def _joined(cells: Iterable[str]) -> str:
    first, *rest = [*dict.fromkeys(filter(None, cells))] or [""]
    return " ".join([first, *(f"({c.strip('()[]')})" if is_unit(c) else c for c in rest)])


def _keys(row: Sequence[str]) -> set[str]:
    return {key(cell) for cell in row} - {""}


def _without_empty_rows(grid: pd.DataFrame) -> pd.DataFrame:
    empty = grid.index
    for column in grid:
        cells = grid[column].loc[empty].tolist()
        empty = empty[np.array([not cell.strip() for cell in cells], bool)]
    return grid.drop(empty)


def _is_row_of_units(row: list[str]) -> bool:
    others = [cell for cell in row if not is_unit(cell)]
    return len(others) < len(row) and not any(re.search(r"\d|\.\w", cell) for cell in others)


def _tables(
    name: str, grid: pd.DataFrame, width: int, accepts: IsHeader, merit: Merit
) -> Iterable[Table]:
    def row(position: int) -> list[str]:
        return [cell.strip() for cell in grid.iloc[position]]

    def filled(position: int) -> list[int]:
        return [column for column, cell in enumerate(row(position)) if cell]

    def is_value(cell: str) -> bool:
        return bool(_NUMBER_OR_TIME.fullmatch(cell.strip())) and cell not in header

    candidates = [p for p in range(min(len(grid), MAX_TITLE_ROWS + 1)) if accepts(row(p))]
    if not candidates:
        return
    # A title may be a single word that is also a heading.
    best = max(candidates, key=lambda p: (merit(row(p)), len(filled(p)) > 1))
    # The best may be a header that recurs with more columns.
    first = next(
        p
        for p in candidates
        if p == best or (row(p)[0] == row(best)[0] and len(_keys(row(p)) & _keys(row(best))) > 1)
    )
    lead, header = filled(first)[0], set(grid.iloc[first])
    recurring = np.flatnonzero(grid[lead].to_numpy() == grid.iat[first, lead])
    # A value may be spelled like its heading: the station of station.csv is called "station".
    starts = [first] + [
        int(p)
        for p, cells in zip(recurring, grid.iloc[recurring].to_numpy(), strict=True)
        if p > first and not any(map(is_value, cells))
    ]
    titles = [row(position) for position in range(first)]
    for start, end in zip(starts, [*starts[1:], len(grid)], strict=True):
        next_has_title = end < len(grid) and filled(end - 1)[0] > lead and len(filled(end - 1)) == 1
        cells = grid.iloc[start + 1 : end - next_has_title]
        beyond = (cells.iloc[:, max(width, filled(start)[-1] + 1) :] != "").any(axis=1)
        if beyond.any():
            raise InputError(
                f"{name}, line {beyond.idxmax()}: more cells than the header has; "
                "put quotes around any value that holds the separator"
            )
        headings = row(start)
        if len(cells) and _is_row_of_units(units := row(start + 1)):
            pairs = zip(headings, units, strict=True)
            headings = [f"{h} ({unit.strip('()[]')})" if unit else h for h, unit in pairs]
            cells = cells.iloc[1:]
        yield Table(name, headings, cells, titles, int(grid.index[start]))
        if next_has_title:
            titles = [row(end - 1)]
