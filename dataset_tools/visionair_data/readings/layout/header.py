"""Which row of a file of readings is its header."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from visionair_data.readings.layout.headings import QUANTITY_PHRASES, hour_columns, quantity_in
from visionair_data.readings.layout.roles import TIME_ROLES, moment_of, role_in
from visionair_data.readings.providers.catalog import providers_with
from visionair_data.readings.sheet import ReadOptions
from visionair_data.tables.files import MAX_TITLE_ROWS, read_grids
from visionair_data.tables.table import Table, find_tables, key, position_in, tables_under
from visionair_data.tables.units import is_index

_DATE_IN_DIGITS = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b.*")
_ANY_DATE = re.compile(r"\s*(\d{1,4}([-/. ])\w+\2\d{2,4}(?!\d)|1\d{9}|20\d\d[01]\d[0-3]\d)")


def tables_in(path: Path, options: ReadOptions) -> list[Table]:
    """Return the file's tables, or none if it has no row that could be a header."""
    named, encoding = options.columns, options.encoding
    named_keys = set(map(key, named.values())) - {""}

    def is_header(row: Sequence[str]) -> bool:
        is_general = _has_time(row, named) and _has_values(row, named)
        return is_general or (len(row) > 1 and any(providers_with(row)))

    def known_headings(row: Sequence[str]) -> int:
        return sum(bool(key(c) in named_keys or quantity_in(c) or role_in(c)) for c in set(row))

    if options.header_lines is not None:
        return tables_under(options.header_lines, path, encoding)
    # Failing a plain header, the table's cells may tell what its other headings do not.
    return find_tables(path, is_header, known_headings, encoding) or find_tables(
        path, lambda row: _has_time(row, named), lambda row: sum(map(bool, row)), encoding
    )


def _has_time(row: Sequence[str], named: Mapping[str, str]) -> bool:
    """Return whether a row could be a header, in that it has a time's heading and another."""
    cells = [cell.strip() for cell in row if cell.strip()]
    for position in (position_in(named[name]) for name in TIME_ROLES if name in named):
        if position is not None and len(row) > max(position, 1):
            return bool(cells) and not re.search(r"\d{4}|\d[-/.:]\d+[-/.:]\d", row[position])
    if len(cells) < 2 or any(map(_DATE_IN_DIGITS.fullmatch, cells)):
        return False
    given = {key(named[name]) for name in (*TIME_ROLES, "year") if name in named}
    return any(key(cell) in given or moment_of(cell) or role_in(cell) == "year" for cell in cells)


def _has_values(row: Sequence[str], named: Mapping[str, str]) -> bool:
    given = {key(named[name]) for name in (*QUANTITY_PHRASES, "value") if name in named} - {""}
    return bool(hour_columns(row)) or any(
        key(cell) in given or quantity_in(cell) or is_index(cell) or role_in(cell) == "value"
        for cell in row
    )


def time_remedy(path: Path, encoding: str | None) -> str:
    """Return the options that name the column with the most dates."""
    for _, grid, _ in read_grids(path, lambda row: any(map(_ANY_DATE.match, row)), encoding):
        dated = grid.head(2 * MAX_TITLE_ROWS).map(lambda cell: bool(_ANY_DATE.match(cell)))
        if dated.any(axis=None):
            column = int(dated.sum().argmax())
            line = int(dated[column].argmax()) + 1
            option = f"--column 'time=#{column + 1}'" + " --header-rows 0" * (line == 1)
            return f"if {str(grid.at[line, column])[:60]!r} is a reading's time, give {option}"
    return "name them with --column time=HEADING --column pm25=HEADING, or by position, as time=#1"
