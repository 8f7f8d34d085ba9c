"""All that the page shows, as one JSON document, so that any web host can serve it too."""

import json
import threading
from dataclasses import asdict
from datetime import date, timedelta
from typing import IO

from visionair_client.monitor.monitor import Monitor
from visionair_client.monitor.report import Report
from visionair_client.monitor.series import ChartSeries, Period, Row
from visionair_client.page.guidance import shown_scale
from visionair_model.errors import UnavailableError


class StartingError(UnavailableError):
    """The monitor has made no report yet."""


class PageContent:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self._series = monitor, ChartSeries(monitor.history, monitor.zone)
        self._lock = threading.Lock()
        self._document: tuple[object, bytes] = None, b""

    @property
    def report(self) -> Report:
        if (report := self.monitor.report) is None:
            raise StartingError("The monitor is starting; try again in a moment.")
        return report

    def document(self) -> bytes:
        """Return `page.json`. It is made once for each report, however many people read it."""
        report, has_picture = self.report, bool(self.monitor.picture)
        settings, today = self.monitor.settings, report.updated_at.date()
        with self._lock:
            if self._document[0] != (key := (report, has_picture)):
                content = {
                    "name": settings.name,
                    "now": report.model_dump(mode="json"),
                    "scale": asdict(shown_scale(settings.scale)),
                    "columns": Row._fields,
                    "hours": list(self._series.rows("hour", today - timedelta(days=7), today)),
                    "days": list(self._series.rows("day", today - timedelta(days=365), today)),
                    "has_picture": has_picture,
                    "place": asdict(settings.place) if settings.show_place else None,
                }
                self._document = key, json.dumps(content, separators=(",", ":")).encode()
            return self._document[1]

    def write_csv(
        self, file: IO[str], period: Period, first: date = date.min, last: date = date.max
    ) -> None:
        self._series.write_csv(file, period, first, min(last, self.report.updated_at.date()))
