"""The history as rows of frames, hours or days, for the charts and the CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Literal, NamedTuple

from visionair_client.monitor import averages
from visionair_client.monitor.averages import Mean
from visionair_client.monitor.history import SEEN, History

Period = Literal["frame", "hour", "day"]

_DAYS_AT_ONCE = 30


class Row(NamedTuple):
    time: str
    """A frame's, or the start of an hour, with its offset; or a local date."""
    pm25: float | None = None
    """None also while nothing anchors the level."""
    low: float | None = None
    high: float | None = None
    """None also with `at_least`."""
    parts: int = 0
    """The frames in an hour, or the hours in a day."""
    reading_pm25: float | None = None
    outcome: str | None = None
    at_least: bool = False


def rows(history: History, zone: tzinfo, period: Period, first: date, last: date) -> Iterator[Row]:
    """For these local days and those between, oldest first, with a month at a time in memory."""
    for skipped in range(0, (last - first).days + 1, _DAYS_AT_ONCE):
        start = first + timedelta(days=skipped)
        end = min(start + timedelta(days=_DAYS_AT_ONCE), last + timedelta(days=1))
        span_s = [datetime.combine(day, time(), zone).timestamp() for day in (start, end)]
        frames = history.frames(*span_s)
        if period == "frame":
            for frame in frames:
                mean = averages.combined([frame]) if frame.outcome == SEEN else None
                yield _row(_stamp(frame.time_s, zone), mean)._replace(outcome=frame.outcome)
            continue
        hours = averages.hourly(frames, zone)
        read = averages.hourly_readings(history.shown_readings(*span_s), zone)
        read = {at: pm25 for at, pm25 in read.items() if at >= span_s[0]}
        if period == "hour":
            for at in sorted(hours.keys() | read.keys()):
                yield _row(_stamp(at, zone), hours.get(at), read.get(at))
        else:
            days, read_days = averages.daily(hours, zone), averages.daily_readings(read, zone)
            for day in sorted(days.keys() | read_days.keys()):
                yield _row(day.isoformat(), days.get(day), read_days.get(day))


def csv_lines(period: Period, rows: Iterable[Row]) -> Iterator[str]:
    names = {"frame": ("outcome",), "hour": ("frames", "reading_pm25")}
    own = names.get(period, ("hours", "reading_pm25"))
    yield ",".join(("time", "pm25", "low", "high", *own, "at_least")) + "\r\n"
    text = io.StringIO()
    for row in rows:
        about = (row.outcome,) if period == "frame" else (row.parts, row.reading_pm25)
        csv.writer(text).writerow((*row[:4], *about, int(row.at_least)))
        if text.tell() > 50_000:
            yield text.getvalue()
            text = io.StringIO()
    yield text.getvalue()


def _row(stamp: str, mean: Mean | None, reading_pm25: float | None = None) -> Row:
    read = None if reading_pm25 is None else round(reading_pm25, 1)
    if mean is None:
        return Row(stamp, reading_pm25=read)
    return Row(stamp, *mean.shown(), mean.parts, read, at_least=mean.at_least)


def _stamp(time_s: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(time_s, zone).isoformat(timespec="seconds")
