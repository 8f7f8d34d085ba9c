"""A device's photos and the views learned from them, in one SQLite file that never leaves it."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import numpy as np

from visionair_client.features.observation import Observation
from visionair_client.features.refusals import VIEW_OBSCURED, Refusal
from visionair_client.library import migration
from visionair_client.library.entry import Entry
from visionair_client.library.measured_photo import MeasuredPhoto
from visionair_client.library.view_learning import ViewLearner, placement_of
from visionair_client.views import store
from visionair_client.views.alignment import lay_over
from visionair_client.views.search import Search
from visionair_client.views.store import ViewStore
from visionair_client.views.view import View, learn_view
from visionair_data.workers import in_threads
from visionair_model.arrays import Floats
from visionair_model.conditions import Conditions
from visionair_model.progress import OnProgress, no_progress
from visionair_model.storage.database import open_database

FORMAT_VERSION = 2

# A photo's `pm25` and `conditions` are its owner's; `bulletin` holds what the bulletin adds.
# `picture` comes last, so that SQLite need not read through it for the other columns.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS photos (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, day INTEGER NOT NULL, pm25 REAL,
    conditions TEXT NOT NULL, features TEXT NOT NULL,
    view INTEGER NOT NULL, placement BLOB NOT NULL, view_features TEXT,
    bulletin TEXT NOT NULL, label_removed INTEGER NOT NULL, picture BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS photos_by_view ON photos (view, day);
{store.SCHEMA};
{migration.SCHEMA};
CREATE TABLE IF NOT EXISTS models (role TEXT PRIMARY KEY, parent TEXT, content BLOB NOT NULL)
"""


class Library:
    def __init__(self, path: Path | None = None, progress: OnProgress = no_progress) -> None:
        """With no `path`, the library lives in memory. `progress` is that of a migration."""
        remeasuring = migration.library_migration(str(path), progress)
        self._db = open_database(path, "photo library", FORMAT_VERSION, _SCHEMA, remeasuring)
        self._views = ViewStore(self._db)
        is_copy = self._db.execute("PRAGMA query_only").fetchone()[0]
        self.was_migrated = bool(path and self._db.total_changes and not is_copy)

    def close(self) -> None:
        self._db.close()

    def add(
        self,
        photo_id: str,
        name: str,
        seen: Observation,
        pm25: float | None,
        search: Search | None = None,
    ) -> Refusal | None:
        """Keep a photo, unless it is refused. Call `learn` after the last one.

        A photo that is there already keeps its view, and its label unless it is given another.
        """
        if seen.refusal_at_known_view:
            return seen.refusal_at_known_view
        old = self._db.execute("SELECT * FROM photos WHERE id = ?", (photo_id,)).fetchone()
        conditions, features = seen.conditions, seen.features
        before = Entry.from_record(old) if old else None
        day = seen.day or (before.day if before else datetime.now().astimezone().date())
        bulletin, removed = "{}", False
        with self._db:
            if before:
                if _when_and_where(before.conditions) == _when_and_where(conditions):
                    bulletin = old["bulletin"]
                if bulletin != old["bulletin"] or pm25 not in (None, before.pm25):
                    self._drop_personal_model()
                removed = before.label_removed and pm25 is None
                pm25 = old["pm25"] if pm25 is None else pm25
                view_id, placement = old["view"], placement_of(old)
            elif isinstance(found := self._home_for(seen, search), Refusal):
                return found
            else:
                view_id, placement = found
            described = json.dumps(asdict(conditions), default=datetime.isoformat)
            added = self._db.execute(
                "REPLACE INTO photos VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?)",
                (
                    *(photo_id, name, day.toordinal(), pm25, described, json.dumps(features)),
                    *(view_id, placement.tobytes(), bulletin, removed, seen.picture),
                ),
            )
            self._views.count_photo(view_id, added.lastrowid, is_new=old is None)
        return None

    def searches(self, photos: Iterable[Observation]) -> Iterator[Search | None]:
        """For `add`, which then gives the same results sooner: other cores look ahead of it."""

        def begun(
            job: tuple[Observation, Callable[[Search], Iterator[tuple[int, View]]]],
        ) -> Search | None:
            seen, to_join = job
            if seen.refusal:
                return None
            search = Search(seen.pixels)
            search.first_of(to_join(search))
            return search

        return in_threads(begun, ((seen, self._views.to_join_later()) for seen in photos))

    def learn(self, progress: OnProgress = no_progress) -> None:
        """Bring the views up to date with the photos, and measure the photos against them."""
        learner = ViewLearner(self._db, self._views)
        learner.learn(self._views.grown())
        learner.measure_waiting(progress)

    def forget(self, photo_ids: Iterable[str]) -> None:
        """Remove photos and all that came from them, in one step. Call `learn` afterwards."""
        with self._db:
            removal = "DELETE FROM photos WHERE id = ? RETURNING view"
            touched = {view for id_ in photo_ids for (view,) in self._db.execute(removal, (id_,))}
            ViewLearner(self._db, self._views).learn(sorted(touched))
            if touched:
                self._drop_personal_model()

    def label(self, photo_id: str, pm25: float | None) -> None:
        """The owner's word. None removes the label, and the bulletin then gives no other."""
        with self._db:
            self._db.execute(
                "UPDATE photos SET pm25 = ?, label_removed = ? WHERE id = ?",
                (pm25, pm25 is None, photo_id),
            )
            self._drop_personal_model()

    def complete(self, entries: Iterable[Entry]) -> None:
        """Keep what they have from the bulletin, in place of what it gave before."""
        found = [(json.dumps(entry.from_bulletin), entry.id) for entry in entries]
        with self._db:
            self._db.executemany("UPDATE photos SET bulletin = ? WHERE id = ?", found)
            self._drop_personal_model()

    def picture(self, photo_id: str) -> bytes | None:
        row = self._db.execute("SELECT picture FROM photos WHERE id = ?", (photo_id,)).fetchone()
        return row["picture"] if row else None

    def read(self, seen: Observation) -> MeasuredPhoto:
        """Measure a photo against the known views, without keeping it."""
        if seen.refusal_at_known_view:
            return MeasuredPhoto(seen.features, refusal=seen.refusal_at_known_view)
        search = Search(seen.pixels)
        if found := search.first_of(self._views.to_read(search)):
            view_id, placement = found
            _, view = self._views.get(view_id)
            if features := view.measure(search.pixels, placement):
                return MeasuredPhoto(seen.features | features, view_id, None, view, placement)
        elif search.obscured(self._views.to_read(search)) is not None:
            return MeasuredPhoto(seen.features, refusal=VIEW_OBSCURED)
        return MeasuredPhoto(seen.features, refusal=seen.refusal)

    def records(self, view_id: int | None = None) -> tuple[sqlite3.Row, ...]:
        """The entries, or one view's, as they are stored: quick to read and to compare."""
        columns = "id, name, day, pm25, conditions, features, view, view_features, bulletin"
        which = "" if view_id is None else f"WHERE view = {view_id:d}"
        query = f"SELECT {columns}, label_removed FROM photos {which} ORDER BY day, id"
        return tuple(self._db.execute(query))

    def entries(self) -> list[Entry]:
        return [Entry.from_record(record) for record in self.records()]

    def model(self, role: str, parent: str | None = None) -> bytes | None:
        """A stored checkpoint. One with a `parent` was tuned from it on this library's photos."""
        query = "SELECT content FROM models WHERE role = ? AND parent IS ?"
        row = self._db.execute(query, (role, parent)).fetchone()
        return row["content"] if row else None

    def keep_model(self, role: str, content: bytes | None, parent: str | None = None) -> None:
        with self._db:
            self._db.execute("DELETE FROM models WHERE role = ?", (role,))
            if content is not None:
                self._db.execute("INSERT INTO models VALUES (?, ?, ?)", (role, parent, content))

    def _drop_personal_model(self) -> None:
        """It may have learned from a label or a photo that is no more."""
        self._db.execute("DELETE FROM models WHERE parent IS NOT NULL")

    def _home_for(self, seen: Observation, search: Search | None) -> tuple[int, Floats] | Refusal:
        """The view that a new photo joins or starts, unless it is too doubtful for either."""
        if seen.refusal:
            if not self._views.any_learned():
                return seen.refusal
            measured = self.read(seen)
            if measured.view_id is None or measured.placement is None:
                return measured.refusal or seen.refusal
            return measured.view_id, measured.placement
        search = search or Search(seen.pixels)
        found = search.first_of(self._views.to_join(search))
        # In a long batch a view is still known by its first photos, and would split in a storm.
        if not found and (outgrown := self._views.outgrown()):
            ViewLearner(self._db, self._views).learn(outgrown)
            found = search.first_of(self._views.to_join(search))
        if found:
            return found
        if search.obscured(self._views.to_read(search)) is not None:
            return VIEW_OBSCURED
        laid = lay_over(search.pixels, np.eye(3), search.pixels.shape)
        return self._views.create(learn_view([laid], ready=False)), np.eye(3)


def _when_and_where(known: Conditions) -> tuple[object, ...]:
    return known.taken_at, known.lat, known.lon
