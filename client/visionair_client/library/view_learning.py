"""Learning a library's views from its photos, and measuring the photos against them."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from visionair_client.features.observation import decoded
from visionair_client.features.patches import AlignedPhoto
from visionair_client.health.state import CameraState
from visionair_client.library.entry_store import EntryStore, measured
from visionair_client.views.alignment import lay_over
from visionair_client.views.learning import learn_view, spread_over_days
from visionair_client.views.store import PHOTOS_FOR_A_VIEW, ViewStore
from visionair_client.views.view import View
from visionair_data.workers import in_threads
from visionair_model.arrays import Floats, Pixels
from visionair_model.progress import OnProgress, no_progress

# When a view changes, so many of its photos are measured again. The rest move as these did.
_MEASURED_AGAIN = 120
_NOT_THE_USUAL_LOOK = (CameraState.DIRTY, CameraState.FROZEN)
_HAS_PICTURE = "EXISTS (SELECT 1 FROM pictures WHERE pictures.id = entries.id)"


class ViewLearner:
    """Learns views and measures their photos. The caller opens and commits transactions."""

    def __init__(self, database: sqlite3.Connection, views: ViewStore) -> None:
        self._db, self._views, self._entries = database, views, EntryStore(database)
        # Photos that learning has measured on the way, by their id and their view's revision.
        self._exemplars: dict[tuple[str, int], dict[str, float]] = {}

    def learn(self, view_ids: Sequence[int]) -> None:
        """Learn each view again from its present photos. Call `measure_waiting` afterwards."""
        for job, view, measures in in_threads(_learned, self._jobs(view_ids)):
            self._views.revise(job.view_id, view, job.photos)
            self._exemplars |= {(id_, job.revision + 1): found for id_, found in measures.items()}
            if view and view.gauge:
                self._catch_up(job.view_id, job.revision)
            else:
                self._db.execute("DELETE FROM shifts WHERE view = ?", (job.view_id,))
                self._db.execute(
                    "UPDATE entries SET view_features = '{}', known_view = NULL, reviewed = 0 "
                    "WHERE view = ?",
                    (job.view_id,),
                )

    def measure_waiting(self, progress: OnProgress) -> None:
        self._measure(self._entries.ids("view_features IS NULL"), progress)

    def _catch_up(self, view_id: int, old_revision: int) -> None:
        """Bring what was measured against a view's earlier revisions into line with its latest."""
        self._db.execute(
            "UPDATE entries INDEXED BY by_view SET view_features = NULL "
            f"WHERE known_view IS NULL AND view = ? AND {_HAS_PICTURE}",
            (view_id,),
        )
        before = self._entries.where(
            f"known_view = ? AND view_features NOT NULL AND {_HAS_PICTURE} ORDER BY rank LIMIT ?",
            (view_id, _MEASURED_AGAIN),
        )
        moves = defaultdict[str, list[float]](list)
        for entry, now in zip(before, self._measure([e.id for e in before]), strict=True):
            for name in now.keys() & entry.features.keys():
                moves[name].append(now[name] - entry.features[name])
        query = "SELECT revision, shift FROM shifts WHERE view = ?"
        shifts = {row[0]: json.loads(row[1]) for row in self._db.execute(query, (view_id,))}
        self._db.execute("DELETE FROM shifts WHERE view = ?", (view_id,))
        if len(self._entries.ids("known_view = ? LIMIT ?", view_id, len(before) + 1)) > len(before):
            move = {name: float(np.median(moves[name])) for name in sorted(moves)}
            shifts[old_revision] = {}
            for revision, shift in shifts.items():
                moved = shift | {name: shift.get(name, 0) + by for name, by in move.items()}
                row = view_id, revision, json.dumps(moved)
                self._db.execute("INSERT INTO shifts VALUES (?, ?, ?)", row)

    def _measure(
        self, photo_ids: Sequence[str], progress: OnProgress = no_progress
    ) -> list[dict[str, float]]:
        query = "SELECT id, view, placement, content FROM entries JOIN pictures USING (id)"
        rows = (
            row
            for id_ in photo_ids
            for row in self._db.execute(f"{query} WHERE id = ?", (id_,)).fetchall()
        )
        jobs = ((row, *self._views.get(row["view"])) for row in rows)
        results = []
        for row, revision, features in in_threads(self._measured, jobs):
            self._entries.update(row["id"], **measured(row["view"], revision, features), reviewed=0)
            results.append(features)
            progress("Measuring haze", len(results), len(photo_ids))
        return results

    def _measured(
        self, job: tuple[sqlite3.Row, int, View]
    ) -> tuple[sqlite3.Row, int, dict[str, float]]:
        row, revision, view = job
        features = self._exemplars.get((row["id"], revision))
        if features is None and view.gauge and (pixels := _pixels(row)) is not None:
            features = view.measure(pixels, placement_of(row))
        return row, revision, features or {}

    def _jobs(self, view_ids: Sequence[int]) -> Iterator["_LearningJob"]:
        for view_id in view_ids:
            revision, shape = self._views.revision_and_shape(view_id)
            query = "SELECT count(*) FROM entries WHERE view = ?"
            (photos,) = self._db.execute(query, (view_id,)).fetchone()
            query = f"SELECT id, day, health FROM entries WHERE view = ? AND {_HAS_PICTURE}"
            members = self._db.execute(f"{query} ORDER BY day, rowid", (view_id,)).fetchall()
            members = [
                row for row in members if row["health"] not in _NOT_THE_USUAL_LOOK
            ] or members
            chosen = (members[i]["id"] for i in spread_over_days([m["day"] for m in members]))
            query = "SELECT id, content, placement, day FROM entries JOIN pictures USING (id)"
            rows = [
                row for id_ in chosen for row in self._db.execute(f"{query} WHERE id = ?", (id_,))
            ]
            yield _LearningJob(view_id, revision, shape, photos, rows)


@dataclass(frozen=True)
class _LearningJob:
    """All that learning a view needs, as only one thread may use the database."""

    view_id: int
    revision: int
    shape: tuple[int, ...]
    photos: int
    exemplars: list[sqlite3.Row]


def _learned(job: _LearningJob) -> tuple[_LearningJob, View | None, dict[str, dict[str, float]]]:
    """Return the job, its view if any picture is left, and each exemplar's features by its id."""

    def aligned(row: sqlite3.Row) -> AlignedPhoto | None:
        if (pixels := _pixels(row)) is None:
            return None
        return AlignedPhoto.of(*lay_over(pixels, placement_of(row), job.shape))

    found = zip(job.exemplars, in_threads(aligned, job.exemplars), strict=True)
    if not (photos := {row["id"]: photo for row, photo in found if photo}):
        return job, None, {}
    ready, days = job.photos >= PHOTOS_FOR_A_VIEW, len({row["day"] for row in job.exemplars})
    view, measures = learn_view(list(photos.values()), ready=ready, days=days)
    return job, view, {id_: one or {} for id_, one in zip(photos, measures, strict=True)}


def _pixels(row: sqlite3.Row) -> Pixels | None:
    """Return a kept picture, or None if the disk has damaged it."""
    return decoded(row["content"])


def placement_of(row: sqlite3.Row) -> Floats:
    return np.frombuffer(row["placement"]).reshape(3, 3)
