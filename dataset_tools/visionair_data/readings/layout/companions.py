"""Columns that qualify others: flags, statuses and units."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from visionair_data.readings.layout.headings import plain, quantity_in
from visionair_data.readings.layout.titles import Titles
from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.tables.table import BRACKETS, Table, key

NO = {"0", "false", "no", "n"}
YES = {"1", "true", "yes", "y"}
UNIT_HEADINGS = (
    *("unit", "units", "units of measure", "unit of measurement", "unit of measure"),
    *("unité de mesure", "einheit"),
)
_GOOD = {"", "valid", "validated", "verified", "ratified", "provisional", "ok", "good", "pass", "v"}
_BAD = re.compile(
    r"invalid|not valid|suspect|missing|error|fail|fault|calib|maint|reject|audit|no ?data"
    r"|^(bad|s|i|invld|zero|span|purge|down|off ?scan|<samp)$"  # as data loggers write them
)
# The only values that are good in each kind of flag. In a status, anything that is not bad is.
_GOOD_BY_KIND = {
    "flag": _GOOD | NO,
    "valid": _GOOD | YES,
    "validity": _GOOD | YES | {"2", "3", "4"},  # The EEA's codes for valid values with a remark.
}
_KINDS = {
    **dict.fromkeys(("flag", "flags", "flagged", "invalid", "qc", "qcname", "qcflag"), "flag"),
    **dict.fromkeys(("qaflag", "qualityflag"), "flag"),
    **dict.fromkeys(("valid", "isvalid", "validflag", "validationflag"), "valid"),
    **dict.fromkeys(("validity", "validité"), "validity"),
    **dict.fromkeys(("status", "quality", "dataquality", "qcstatus", "statusunits"), "status"),
    **dict.fromkeys(("locationtype", "placement", "environment", "indooroutdoor"), "setting"),
    **dict.fromkeys(map(key, UNIT_HEADINGS), "unit"),
}
_KIND = "(?P<kind>flags?|qc|status|valid|validity|quality|units?)"
_ABOUT_A_COLUMN = (
    re.compile(rf"(?P<subject>.+?)[\W_]*{_KIND}", re.IGNORECASE | re.ASCII),
    re.compile(rf"{_KIND}[\W_]+(?P<subject>.+)", re.IGNORECASE | re.ASCII),
)
_STATUS_AND_UNIT = re.compile(r"^([A-Z])\*? +(pp[mb]|\S*[\d%/]\S*|\S+ m-3)( \(.*\))?$")


@dataclass(frozen=True)
class _Companion:
    column: int
    kind: str
    owner: int | None
    """The column that it is about; None if it is about the whole row."""


def companion_kind(table: Table, column: int) -> str | None:
    """Return a kind such as "flag" or "unit", or None if the column qualifies no other."""
    companions = _companions(tuple(table.headings))
    return next((one.kind for one in companions if one.column == column), None)


def flagged(
    table: Table, owner: int | None, provider: Provider, options: ReadOptions, read_log: ReadLog
) -> "pd.Series[bool]":
    """Mark the rows in which flags reject the column `owner`, or the whole row if that is None."""
    rejected = pd.Series(False, index=table.cells.index)
    allowed = {flag.casefold() for flag in options.good_flags}
    for column, kind in _flag_columns(table, owner, provider.positions or {}):
        read_log.use(table, column, "flags")
        flags, legend = table.text(column), Titles(table.titles).legend()
        short = {
            flag: _STATUS_AND_UNIT.sub(r"\1", flag).casefold().removesuffix(".0")
            for flag in flags.unique()
        }
        bad = [f for f, s in short.items() if s not in allowed and _is_bad(s, kind, legend)]
        what = "row" if owner is None else "value"
        why = "measured indoors" if kind == "setting" else "flagged as not valid"
        rows = flags.isin(bad) & ~rejected
        read_log.drop_rows(table, rows, f"{what} {why} (--good-flag keeps a flag)", column)
        rejected |= rows
    return rejected


def units_beside(
    table: Table, owner: int, is_alone: bool, read_log: ReadLog
) -> "pd.Series[str] | None":
    """Return each row's unit, if a column gives it. `is_alone` means no other holds values."""
    companions = _companions(tuple(table.headings))
    own = [
        one
        for one in companions
        if one.owner == owner
        or (one.owner is None and (is_alone or _left_of(one.column, companions) == owner))
    ]
    for one in sorted(own, key=lambda one: one.kind != "unit"):
        if one.kind == "unit":
            read_log.use(table, one.column, "units")
            return table.text(one.column)
        if one.kind == "status":
            cells = table.text(one.column)
            units = {c: m[2] if (m := _STATUS_AND_UNIT.match(c)) else "" for c in cells.unique()}
            if any(units.values()):
                return cells.map(units)
    return None


def _flag_columns(
    table: Table, owner: int | None, positions: Mapping[str, int]
) -> Iterator[tuple[int, str]]:
    if owner is None and "flag" in positions:
        yield positions["flag"], "flag"
    for one in _companions(tuple(table.headings)):
        if one.owner == owner and one.kind != "unit" and one.column not in positions.values():
            yield one.column, one.kind


def _is_bad(flag: str, kind: str, legend: dict[str, str]) -> bool:
    if kind == "setting":
        return flag in ("indoor", "indoors", "inside")
    if flag in legend or kind == "status":
        return bool(_BAD.search(legend.get(flag, flag)))
    return flag not in _GOOD_BY_KIND[kind]


@lru_cache(maxsize=8)
def _companions(headings: tuple[str, ...]) -> list[_Companion]:
    keys = [key(plain(heading)) for heading in headings]
    bare = [_Companion(c, _KINDS[known], None) for c, known in enumerate(keys) if known in _KINDS]
    # A heading that recurs, such as "Status", is about the column before it.
    found = [
        _Companion(one.column, one.kind, _left_of(one.column, bare))
        if keys.count(keys[one.column]) > 1
        else one
        for one in bare
    ]
    for column, heading in enumerate(headings):
        for pattern in _ABOUT_A_COLUMN if keys[column] not in _KINDS else ():
            if named := pattern.fullmatch(BRACKETS.sub("", plain(heading)).strip()):
                owners = _columns_qualified_by(named["subject"], headings)
                kind = _KINDS[named["kind"].lower()]
                found += [_Companion(column, kind, owner) for owner in owners]
    return found


def _left_of(column: int, companions: list[_Companion]) -> int:
    passed = {one.column for one in companions}
    return next((c for c in range(column - 1, -1, -1) if c not in passed), -1)


def _columns_qualified_by(subject: str, headings: tuple[str, ...]) -> list[int]:
    """Return the columns that a heading such as `Temp Flag` or `pm25_qc` is about."""

    def identity(heading: str) -> tuple[str, str]:
        quantity = quantity_in(heading)
        return (quantity.name, key(quantity.other_words)) if quantity else ("", key(heading))

    return [c for c, heading in enumerate(headings) if identity(heading) == identity(subject)]
