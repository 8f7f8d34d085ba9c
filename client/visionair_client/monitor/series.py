"""The history as rows of frames, hours or days, for the charts and the CSV."""

import csv
from collections.abc import Iterator
from datetime import date, datetime, time, tzinfo
from typing import IO, Literal, NamedTuple

from visionair_client.monitor import averages
from visionair_client.monitor.averages import Mean
from visionair_client.monitor.history import LONGEST_READING_S, SEEN, History

Period = Literal["frame", "hour", "day"]


class Row(NamedTuple):
    time: str
    """A frame's time or the start of an hour, with its offset, or else a local date."""
    pm25: float | None = None
    """It is also None while nothing anchors the level."""
    low: float | None = None
    high: float | None = None
    """It is also None with `at_least`."""
    parts: int = 0
    """How many frames the hour has, or how many hours the day."""
    reading_pm25: float | None = None
    outcome: str | None = None
    at_least: bool = False


class ChartSeries:
    """Reads a history by the week, and keeps each week's means until that week changes."""

    def __init__(self, history: History, zone: tzinfo) -> None:
        self._history, self._zone = history, zone
        self._weeks: dict[int, tuple[object, dict[Period, list[Row]]]] = {}

    def rows(self, period: Period, first: date, last: date) -> Iterator[Row]:
        """Yield the rows from the first local day to the last, oldest first."""
        for week in range(first.toordinal() // 7, last.toordinal() // 7 + 1):
            rows = self._frames(week) if period == "frame" else self._means(week)[period]
            yield from (row for row in rows if first <= date.fromisoformat(row.time[:10]) <= last)

    def write_csv(self, file: IO[str], period: Period, first: date, last: date) -> None:
        """Write the same rows, but none from before the day of the first frame."""
        parts = "frames" if period == "hour" else "hours"
        columns = ("outcome",) if period == "frame" else (parts, "reading_pm25")
        (writer := csv.writer(file)).writerow((*Row._fields[:4], *columns, "at_least"))
        if began_s := self._history.first_frame_s():
            began = datetime.fromtimestamp(began_s - 1, self._zone).date()
            for row in self.rows(period, max(first, began), last):
                about = (row.outcome,) if period == "frame" else (row.parts, row.reading_pm25)
                writer.writerow((*row[:4], *about, int(row.at_least)))

    def _frames(self, week: int) -> Iterator[Row]:
        # A frame of midnight sharp is listed under the day that it begins.
        for frame in self._history.frames(*(at - 0.001 for at in self._span_s(week))):
            mean = averages.combined([frame]) if frame.outcome == SEEN else None
            yield self._row(frame.time_s, mean)._replace(outcome=frame.outcome)

    def _means(self, week: int) -> dict[Period, list[Row]]:
        history, zone, (start_s, end_s) = self._history, self._zone, self._span_s(week)
        # A reading of the week's last hour may end in the next week.
        read_span_s = start_s, end_s + LONGEST_READING_S
        checksum = history.checksum(*read_span_s)
        if (kept := self._weeks.get(week)) and kept[0] == checksum:
            return kept[1]
        hours = averages.hourly(history.frames(start_s, end_s), zone)
        read = averages.hourly_readings(history.shown_readings(*read_span_s), zone)
        read = {at: pm25 for at, pm25 in read.items() if start_s <= at < end_s}
        days, read_days = averages.daily(hours, zone), averages.daily_readings(read, zone)
        rows: dict[Period, list[Row]] = {
            "hour": [self._row(at, hours.get(at), read.get(at)) for at in sorted(hours | read)],
            "day": [self._row(d, days.get(d), read_days.get(d)) for d in sorted(days | read_days)],
        }
        self._weeks[week] = checksum, rows
        return rows

    def _span_s(self, week: int) -> list[float]:
        days = (date.fromordinal(7 * one) for one in (week, week + 1))
        return [datetime.combine(day, time(), self._zone).timestamp() for day in days]

    def _row(self, when: date | float, mean: Mean | None, reading_pm25: float | None = None) -> Row:
        if not isinstance(when, date):
            when = datetime.fromtimestamp(when, self._zone).replace(microsecond=0)
        read = None if reading_pm25 is None else round(reading_pm25, 1)
        if mean is None:
            return Row(when.isoformat(), reading_pm25=read)
        return Row(when.isoformat(), *mean.shown(), mean.parts, read, at_least=mean.at_least)
