"""What a library holds, in counts."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

from visionair_client.health.state import Health
from visionair_client.library.entry import Entry
from visionair_client.library.entry_store import DOUBT
from visionair_client.library.sight import Sight
from visionair_data.readings.doubts import Doubt

_DAYS_TO_OUTWEIGH = 7


@dataclass(frozen=True)
class ViewSummary:
    view: int | None
    """The view's id, or None for the photos of no known view."""
    photos: int
    labels: int
    labelled_days: int
    last_day: date
    unsound_photos: int
    """How many photos neither calibrate nor train, because of the camera's health."""
    sight: Sight | None = None
    is_calibrated: bool = False


@dataclass(frozen=True)
class DoubtedLabels:
    view: int | None
    doubt: Doubt
    count: int
    first_day: date
    last_day: date

    def __str__(self) -> str:
        labels, are = ("1 label", "is") if self.count == 1 else (f"{self.count} labels", "are")
        when = f"from {self.first_day} to {self.last_day}"
        when = f"of {self.last_day}" if self.first_day == self.last_day else when
        return f"{labels} {when} {are} left out: {self.doubt.reason}."


@dataclass(frozen=True)
class Summary:
    views: list[ViewSummary]
    doubted: list[DoubtedLabels]
    camera: Health | None
    model: str
    model_origin: str
    model_tuned: bool

    def to_json(self) -> dict[str, Any]:
        """Return the summary as `library --json` prints it."""
        content = asdict(self)
        for written, labels in zip(content["doubted"], self.doubted, strict=True):
            written["reason"] = labels.doubt.reason
        return dict(json.loads(json.dumps(content, default=date.isoformat)))


def recent_doubts(doubted: Sequence[DoubtedLabels], sample: Sequence[Entry]) -> list[DoubtedLabels]:
    """Return the doubts at the sample's view that a week of good labels has not yet outweighed."""
    return [
        labels
        for labels in doubted
        if sample and labels.view == sample[0].view and not is_outweighed(labels.last_day, sample)
    ]


def is_outweighed(last_doubted: date, sample: Sequence[Entry]) -> bool:
    believed = {entry.day for entry in sample if entry.believed_pm25 is not None}
    return sum(day > last_doubted for day in believed) >= _DAYS_TO_OUTWEIGH


def view_summaries(database: sqlite3.Connection) -> list[ViewSummary]:
    """Count each view's photos. The latest view comes first, and photos of no known view last."""
    rows = database.execute(
        "SELECT known_view, count(*), count(label), count(DISTINCT iif(label IS NULL, NULL, day)), "
        "max(day) FROM entries GROUP BY known_view ORDER BY known_view IS NULL, max(time_s) DESC"
    )
    query = "SELECT known_view, count(*) FROM entries WHERE health != 'ok' GROUP BY known_view"
    unsound = dict(database.execute(query).fetchall())
    return [
        ViewSummary(view, photos, labels, days, date.fromordinal(last_day), unsound.get(view, 0))
        for view, photos, labels, days, last_day in rows
    ]


def doubted_labels(database: sqlite3.Connection) -> list[DoubtedLabels]:
    rows = database.execute(
        f"SELECT known_view, {DOUBT}, count(*), min(day), max(day) FROM entries INDEXED BY doubted "
        f"WHERE {DOUBT} IS NOT NULL AND NOT trusted GROUP BY 1, 2"
    )
    return [
        DoubtedLabels(view_id, Doubt(doubt), count, *map(date.fromordinal, days))
        for view_id, doubt, count, *days in rows
    ]
