"""Numbers with either decimal mark, and the ways people write "missing"."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

MISSING_WORDS = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "nd", "n.d."}
    | {"none", "null", "nil", "missing", "nodata", "no data", "<na>"}
)
MISSING_CODES = (-99999, -9999, -999.9, -999, -99.9, -99, 999, 999.9, 9999, 9999.9, 99999)
"""These mean "missing" only for a quantity that cannot have them: -99 is also a longitude."""

_SHAPES = {
    ".": re.compile(r"[-+]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)(e[-+]?\d+)?"),
    ",": re.compile(r"[-+]?(\d+(,\d*)?|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)(e[-+]?\d+)?"),
}
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
# The minus sign, and the full-width digits and marks of East Asian keyboards.
_TO_ASCII = {ord("−"): "-"} | {ord(plain) + 0xFEE0: plain for plain in "0123456789.,-"}
_LONGEST_NUMBER = 40


class Numbers(NamedTuple):
    values: "pd.Series[float]"
    """The values are NaN where a cell is missing, unreadable or ambiguous."""
    unreadable: "pd.Series[bool]"
    ambiguous: "pd.Series[bool]"


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING_WORDS


@lru_cache(maxsize=10_000)
def _values_by_mark(cell: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that it allows."""
    if len(cell := cell.strip()) > _LONGEST_NUMBER:
        return {}
    cell = _THOUSANDS_SPACE.sub("", cell.lower().translate(_TO_ASCII).lstrip("'").rstrip("% "))
    return {
        mark: float(cell.replace(thousands, "").replace(mark, "."))
        for mark, thousands in (".,", ",.")
        if _SHAPES[mark].fullmatch(cell)
    }


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks that some cell proves: `12,5` proves the comma, and `1,250` nothing."""
    return {
        mark for cell in set(cells) if len(found := _values_by_mark(cell)) == 1 for mark in found
    }


def parse_numbers(cells: "pd.Series[str]", table_marks: set[str]) -> Numbers:
    """Read a column. For cells like `1,250` its other cells decide, then the rest of the table."""
    codes, distinct = pd.factorize(cells.to_numpy())
    options = [_values_by_mark(cell) for cell in distinct]
    marks = {mark for found in options if len(found) == 1 for mark in found} or table_marks

    def value(cell: str, found: dict[str, float]) -> float:
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        if found and len(marks) == 1:
            return found[next(iter(marks))]
        # Where nothing proves either mark, a point is a decimal point.
        return found["."] if found and not marks and "." in cell else math.nan

    values = np.array(list(map(value, distinct, options)), float)
    is_number = np.array([bool(found) for found in options], bool)
    is_text = np.array([not is_missing(cell) for cell in distinct], bool) & ~is_number
    parts = (values, is_text, is_number & np.isnan(values))
    return Numbers(*(pd.Series(part[codes], cells.index) for part in parts))
