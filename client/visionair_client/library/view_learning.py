"""Learning a library's views from its photos, and measuring the photos against them."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from visionair_client.features.observation import decoded
from visionair_client.views.alignment import lay_over
from visionair_client.views.store import PHOTOS_FOR_A_VIEW, ViewStore
from visionair_client.views.view import View, learn_view, spread_over_days
from visionair_data.workers import in_threads
from visionair_model.arrays import Floats
from visionair_model.progress import OnProgress


class ViewLearner:
    """It commits each result, so that others need not wait, unless it is part of a transaction."""

    def __init__(self, database: sqlite3.Connection, views: ViewStore) -> None:
        self._db, self._views = database, views
        self._step = nullcontext() if database.in_transaction else database

    def learn(self, view_ids: Sequence[int]) -> None:
        """From the photos that each view has now. They then wait to be measured again."""
        for lesson, view in in_threads(_learned, self._lessons(view_ids)):
            with self._step:
                self._views.revise(lesson.view_id, lesson.revision, view, lesson.photos)
                statement = "UPDATE photos SET view_features = NULL WHERE view = ?"
                self._db.execute(statement, (lesson.view_id,))

    def measure_waiting(self, progress: OnProgress) -> None:
        waiting = self._db.execute("SELECT id FROM photos WHERE view_features IS NULL").fetchall()
        query = "SELECT id, view, placement, picture FROM photos WHERE id = ?"
        rows = (row for (id_,) in waiting for row in self._db.execute(query, (id_,)).fetchall())
        jobs = ((row, *self._views.get(row["view"])) for row in rows)
        for done, measured in enumerate(in_threads(_measured, jobs), 1):
            with self._step:
                self._db.execute(
                    "UPDATE photos SET view_features = ? "
                    "WHERE id = ? AND ? = (SELECT revision FROM views WHERE id = view)",
                    measured,
                )
            progress("Measuring haze", done, len(waiting))

    def _lessons(self, view_ids: Sequence[int]) -> Iterator["_Lesson"]:
        for view_id in view_ids:
            revision, shape = self._views.revision_and_shape(view_id)
            query = "SELECT rowid, day FROM photos WHERE view = ? ORDER BY day, rowid"
            members = self._db.execute(query, (view_id,)).fetchall()
            chosen = (members[i]["rowid"] for i in spread_over_days([m["day"] for m in members]))
            query = "SELECT picture, placement FROM photos WHERE rowid = ?"
            rows = [row for rowid in chosen for row in self._db.execute(query, (rowid,))]
            yield _Lesson(view_id, revision, shape, len(members), rows)


@dataclass(frozen=True)
class _Lesson:
    """All that learning a view needs, as only one thread may use the database."""

    view_id: int
    revision: int
    shape: tuple[int, ...]
    photos: int
    exemplars: list[sqlite3.Row]


def _learned(lesson: _Lesson) -> tuple[_Lesson, View | None]:
    laid = list(
        in_threads(
            lambda row: lay_over(decoded(row["picture"]), placement_of(row), lesson.shape),
            lesson.exemplars,
        )
    )
    return lesson, learn_view(laid, ready=lesson.photos >= PHOTOS_FOR_A_VIEW) if laid else None


def _measured(job: tuple[sqlite3.Row, int, View]) -> tuple[str, str, int]:
    row, revision, view = job
    features = view.gauge and view.measure(decoded(row["picture"]), placement_of(row))
    return json.dumps(features or {}), row["id"], revision


def placement_of(row: sqlite3.Row) -> Floats:
    return np.frombuffer(row["placement"]).reshape(3, 3)
