"""All that the page shows, as one JSON document, so that any web host can serve it too."""

import json
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import date, datetime, timedelta
from typing import NamedTuple

from visionair_client.monitor import series
from visionair_client.monitor.monitor import Monitor
from visionair_client.monitor.report import Report
from visionair_client.monitor.series import Period, Row
from visionair_client.page.guidance import shown_scale
from visionair_model.errors import UnavailableError

_DAY, _WEEK, _YEAR = (timedelta(days) for days in (1, 7, 365))
# Rows of over a week ago seldom change. Reading them again may take this share of the time.
_SHARE_FOR_OLD_ROWS = 0.02


class StartingError(UnavailableError):
    """The monitor has made no report yet."""


class _OldRows(NamedTuple):
    rows: list[Row]
    last_day: date
    first_frame_s: float | None
    due_s: float


class PageContent:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._lock = threading.RLock()
        self.read_again()

    def read_again(self) -> None:
        with self._lock:
            self._document: tuple[object, bytes] = None, b""
            self._old: dict[Period, _OldRows] = {}

    @property
    def report(self) -> Report:
        if (report := self._monitor.report) is None:
            raise StartingError("The monitor is starting; try again in a moment.")
        return report

    @property
    def picture(self) -> bytes | None:
        return self._monitor.picture

    def document(self) -> bytes:
        report, settings = self.report, self._monitor.settings
        today = report.updated_at.date()
        with self._lock:
            if self._document[0] != (key := (report, bool(self.picture))):
                content = {
                    "name": settings.name,
                    "now": report.model_dump(mode="json"),
                    "scale": asdict(shown_scale(settings.scale)),
                    "columns": Row._fields,
                    "hours": list(self._rows("hour", today - _WEEK, today)),
                    "days": self._rows_until_today("day", today - _YEAR),
                    "has_picture": bool(self.picture),
                    "place": asdict(self._monitor.place) if settings.show_place else None,
                }
                self._document = key, json.dumps(content, separators=(",", ":")).encode()
            return self._document[1]

    def csv(self, period: Period, first: date | None, last: date | None) -> Iterator[str]:
        """No line is from before the day of the first frame."""
        today, began = self.report.updated_at.date(), self._first_day()
        rows: Iterable[Row] = []
        if began:
            rows = self._rows(period, max(first or began, began), min(last or today, today))
        return series.csv_lines(period, rows)

    def hourly_csv(self) -> str:
        """The same as `csv` of all hours, but cheap enough to be written with every report."""
        began = self._first_day()
        return "".join(
            series.csv_lines("hour", self._rows_until_today("hour", began) if began else [])
        )

    def _first_day(self) -> date | None:
        began_s = self._monitor.history.first_frame_s()
        return datetime.fromtimestamp(began_s - 1, self._monitor.zone).date() if began_s else None

    def _rows_until_today(self, period: Period, first: date) -> list[Row]:
        today, first_frame_s = self.report.updated_at.date(), self._monitor.history.first_frame_s()
        with self._lock:
            old, started_s = self._old.get(period), time.monotonic()
            is_valid = old and old.first_frame_s == first_frame_s and old.last_day < today
            if not old or not is_valid or started_s >= old.due_s:
                rows = list(self._rows(period, first, today - _WEEK))
                due_s = started_s + (time.monotonic() - started_s) / _SHARE_FOR_OLD_ROWS
                old = self._old[period] = _OldRows(rows, today - _WEEK, first_frame_s, due_s)
        return [*old.rows, *self._rows(period, max(first, old.last_day + _DAY), today)]

    def _rows(self, period: Period, first: date, last: date) -> Iterator[Row]:
        return series.rows(self._monitor.history, self._monitor.zone, period, first, last)
