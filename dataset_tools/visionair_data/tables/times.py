"""Dates and clocks in the spellings people use, without guessing day order or zone."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from dateutil import parser

from visionair_data.tables.numbers import is_missing
from visionair_data.time_zones import parse_offset
from visionair_model.errors import InputError

DayOrder = Literal["day-first", "month-first"]

_LONGEST_STAMP = 80
_EPOCH = date(1970, 1, 1)
_SPREADSHEET_EPOCH_DAYS = 25569
_CLOCK_START = re.compile(r"(?:(?<=\d)[Tt_]|\s)(?=\d\d?[:h]\d\d|\d\d?(?:\.\d\d)? ?[AaPp]\.?[Mm])")
_OTHER_CLOCK_START = re.compile(
    r"(?<=\d)[Tt_ ](?=\d\d?\.\d\d(?:\.\d\d)?$|\d\d$)|(?<=\d{8})[Tt_ -]?(?=\d{4})"
)
_CLOCK = re.compile(
    r"(\d\d?)(?:[:.h]?(\d\d)(?:[:.]?(\d\d(?:[.,]\d+)?))?)?\s*(?:([ap])\.?m\.?)?\s*(.*)"
)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.:]?)(\d\d?)\2(\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<!-)\d\d)")


class DayOrderError(InputError):
    """Nothing says whether a date has its day or its month first. The message lacks a remedy."""


@dataclass(frozen=True)
class Stamps:
    clock: "pd.Series[pd.Timestamp]"
    """As written, without a zone; NaT where missing or unreadable."""
    offset_s: "pd.Series[float]"
    """NaN where none is written."""
    date_only: "pd.Series[bool]"
    unreadable: "pd.Series[bool]"
    hours_1_to_24: bool
    """Days end at hour 24 and have no hour 0, so the stamps are the ends of periods."""


def parse_stamps(cells: "pd.Series[str]", order: DayOrder | None = None, habit: str = "") -> Stamps:
    """Read a column of times. Hour 24 is the next day's midnight.

    Dates that prove their day order settle it for the column. Otherwise `order` does, or
    `habit`, a source's own such as `d-m` or `m/d`, which holds only for dates still
    written with that mark, since a spreadsheet that changes the mark may change the order.
    """
    codes, distinct = pd.factorize(cells.to_numpy())
    # A million stamps have few distinct dates and few distinct clocks.
    halves = np.array([_date_and_clock(cell) for cell in distinct], dtype=object).reshape(-1, 2)
    date_codes, dates = pd.factorize(halves[:, 0])
    clock_codes, clocks = pd.factorize(halves[:, 1])
    day_first = _day_first(list(dates), order, habit)
    days = np.array([_days(text, day_first) for text in dates], float)[date_codes]
    seconds, offsets = np.array([_clock(text) for text in clocks]).reshape(-1, 2)[clock_codes].T
    if len(clocks) > 1 and np.mean(seconds + offsets == -3600) > 0.9:
        raise InputError(f"{clocks[0]} is a span of time; write only when it starts")
    total_s = days * 86400 + seconds
    missing = np.array(list(map(is_missing, dates)), bool)[date_codes]
    date_only = halves[:, 1] == ""
    clock = (np.round(total_s * 1e3) * 1e3).astype("datetime64[us]")
    return Stamps(
        pd.Series(clock[codes], index=cells.index),
        pd.Series(offsets[codes], index=cells.index),
        pd.Series((date_only & ~np.isnan(total_s))[codes], index=cells.index),
        pd.Series((np.isnan(total_s) & ~(missing & date_only))[codes], index=cells.index),
        hours_1_to_24=86400 in seconds and 0 not in seconds[~np.isnan(total_s)],
    )


def times_in_iso(cells: "pd.Series[str]", pattern: str) -> "pd.Series[str]":
    """Return times in a `strptime` pattern as ISO 8601, or unchanged if it fits none of them."""
    iso = {cell: _by_pattern(cell, pattern) for cell in cells.unique()}
    return cells.map(iso) if any(iso.values()) else cells


def suggest_pattern(cells: "pd.Series[str]") -> tuple[str, str] | None:
    """Return a `strptime` pattern that fits all the cells, and what it makes of the first."""
    for order, length in product(("Ymd", "dmY", "mdY", "ymd"), (6, 5, 4, 3)):
        codes = (order + "HMS")[:length]
        fields = (r"(?:19|20)\d\d" if code == "Y" else r"(?:\d\d|\b\d\b)" for code in codes)
        if match := re.fullmatch("".join(field + r"([^\d%']*)" for field in fields), cells.iloc[0]):
            pattern = "".join(map("%{}{}".format, codes, match.groups()))
            if all(iso := [_by_pattern(cell, pattern) for cell in cells]):
                return pattern, iso[0]
    return None


def _by_pattern(cell: str, pattern: str) -> str:
    """Return the time in ISO 8601, or nothing if the pattern does not fit."""
    has_clock = re.search("%[HI]", pattern)
    # `strptime` knows no hour 24.
    for hour in ("%H", "24"):
        with suppress(ValueError, re.error):
            time = datetime.strptime(cell, pattern.replace("%H", hour))  # noqa: DTZ007
            return time.strftime(f"%Y-%m-%dT{hour}:%M:%S%z" if has_clock else "%Y-%m-%d")
    return ""


def _date_and_clock(cell: str) -> tuple[str, str]:
    if len(cell) > _LONGEST_STAMP:
        return "too long", ""
    if cell[10:11] == "T" and cell[13:14] == ":":  # ISO 8601, without the cost of a search
        return cell[:10], cell[11:]
    if match := _CLOCK_START.search(cell):
        return cell[: match.start()], cell[match.end() :]
    if re.fullmatch(r"1\d{9}(\d{3}|\.\d+)?", cell):  # Unix seconds or milliseconds
        days, seconds = divmod(int(cell[:10]), 86400)
        return f"{_EPOCH + timedelta(days)}", f"{timedelta(seconds=seconds)}z"
    if re.fullmatch(r"20\d{8}", cell):  # a date and its hour
        return cell[:8], cell[8:]
    if re.fullmatch(r"[3-6]\d{4}[.,]\d+", cell):  # a spreadsheet's count of days
        days, seconds = divmod(round(float(cell.replace(",", ".")) * 86400), 86400)
        day = _EPOCH + timedelta(days - _SPREADSHEET_EPOCH_DAYS)
        return f"{day}", f"{timedelta(seconds=seconds)}"
    if not re.search(r"[A-Za-z]{3}", cell) and (match := _OTHER_CLOCK_START.search(cell)):
        return cell[: match.start()], cell[match.end() :]
    return cell, ""


def _day_first(dates: list[str], order: DayOrder | None, habit: str) -> bool:
    found = [match for text in dates if (match := _YEAR_LAST.fullmatch(text.strip(" ,")))]
    day_first = next((match[0] for match in found if int(match[1]) > 12), None)
    month_first = next((match[0] for match in found if int(match[3]) > 12), None)
    if day_first and month_first:
        raise InputError(
            f"the dates {day_first} and {month_first} differ in day order; write them year first"
        )
    if day_first or month_first:
        return bool(day_first)
    if order:
        return order == "day-first"
    for match in found:
        # No country writes month.day.year.
        if int(match[1]) != int(match[3]) and match[2] not in (".", habit[1:2]):
            raise DayOrderError(f"the date {match[0]} could have its day or its month first")
    return not (habit.startswith("m") and found and found[0][2] != ".")


def _days(text: str, day_first: bool) -> float:
    text = text.strip(" ,")
    day = None
    with suppress(ValueError, OverflowError):
        if match := _YEAR_FIRST.fullmatch(text):
            if match[2] or len(text) == 8:
                day = date(int(match[1]), int(match[3]), int(match[4]))
        elif re.fullmatch(r"[3-6]\d{4}", text):
            day = _EPOCH + timedelta(int(text) - _SPREADSHEET_EPOCH_DAYS)
        elif match := _YEAR_LAST.fullmatch(text):
            first, second, year = int(match[1]), int(match[3]), int(match[4])
            month, of_month = (second, first) if day_first else (first, second)
            day = date(year + 2000 * (year < 100), month, of_month)
        elif re.search(r"[A-Za-z]{3}", text):
            # dateutil fills in what is not written, which two defaults bring to light.
            one, other = (
                parser.parse(text, default=datetime(2000 + n, n, n), ignoretz=True)  # noqa: DTZ001
                for n in (1, 2)
            )
            day = one.date() if one == other and one.time() == datetime.min.time() else None
    return (day - _EPOCH).days if day and 1900 < day.year < 2200 else math.nan


def _clock(text: str) -> tuple[float, float]:
    """Return the seconds since midnight (NaN if unreadable) and of the offset (NaN if absent)."""
    if not text:
        return 0, math.nan
    if not (match := _CLOCK.fullmatch(text.strip().lower())):
        return math.nan, math.nan
    hour, minute = int(match[1]), int(match[2] or 0)
    second = float((match[3] or "0").replace(",", "."))
    valid = minute < 60 and second < 61 and (hour <= 12 or hour == 24 or not match[4])
    if match[4] and hour != 24:  # Loggers end a day with "24:00 AM".
        hour = hour % 12 + 12 * (match[4] == "p")
    seconds, offset = hour * 3600 + minute * 60 + second, parse_offset(match[5])
    valid = valid and seconds <= 86400 and not (match[5] and offset is None)
    return seconds if valid else math.nan, math.nan if offset is None else offset.total_seconds()
