"""Columns that qualify others: flags, statuses and units."""

import re
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from visionair_data.readings.layout.headings import plain, quantity_in
from visionair_data.readings.layout.titles import flag_legend
from visionair_data.readings.sheet import Sheet
from visionair_data.tables.table import BRACKETS, Table, key, map_distinct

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


class _Companion(NamedTuple):
    column: int
    kind: str
    """One of the values of `_KINDS`."""
    owner: int | None
    """The column that it is about; None if it is about the whole row."""


def companion_kind(table: Table, column: int) -> str | None:
    """Return a kind such as "flag" or "unit", or None if the column qualifies no other."""
    companions = _companions(tuple(table.headings))
    return next((one.kind for one in companions if one.column == column), None)


def flagged(sheet: Sheet, owner: int | None) -> "pd.Series[bool]":
    """Mark the rows in which flags reject the column `owner`, or the whole row if that is None."""
    given = [_Companion(sheet.columns["flag"], "flag", None)] if "flag" in sheet.columns else []
    taken = sheet.columns.values()
    found = [one for one in _companions(tuple(sheet.headings)) if one.column not in taken]
    rejected = pd.Series(False, sheet.cells.index)
    allowed = {flag.casefold() for flag in sheet.options.good_flags}
    for column, kind, about in (*given, *found):
        if about != owner or kind == "unit":
            continue
        sheet.log_use("flags", column)
        flags, legend = map_distinct(sheet.text(column), _bare_flag), flag_legend(sheet.titles)
        bad = [flag for flag in {*flags.unique()} - allowed if _is_bad(flag, kind, legend)]
        what = "row" if owner is None else "value"
        why = "measured indoors" if kind == "setting" else "flagged as not valid"
        rows = flags.isin(bad) & ~rejected
        sheet.log_dropped(rows, f"{what} {why} (--good-flag keeps a flag)", column)
        rejected |= rows
    return rejected


def units_beside(sheet: Sheet, owner: int, *, is_alone: bool) -> "pd.Series[str] | None":
    """Return each row's unit, if a column gives it. `is_alone` means no other holds values."""
    companions = _companions(tuple(sheet.headings))
    for column, kind, about in sorted(companions, key=lambda one: one.kind != "unit"):
        if about is None:
            about = owner if is_alone else _left_of(column, companions)
        if about == owner and kind == "unit":
            sheet.log_use("units", column)
            return sheet.text(column)
        if about == owner and kind == "status":
            units = map_distinct(sheet.text(column), _unit_in_status)
            if units.any():
                return units
    return None


def _bare_flag(flag: str) -> str:
    return _STATUS_AND_UNIT.sub(r"\1", flag).casefold().removesuffix(".0")


def _unit_in_status(status: str) -> str:
    return found[2] if (found := _STATUS_AND_UNIT.match(status)) else ""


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
    owners_before = {c: _left_of(c, bare) for c, _, _ in bare if keys.count(keys[c]) > 1}
    found = [one._replace(owner=owners_before.get(one.column)) for one in bare]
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
