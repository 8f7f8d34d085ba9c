"""A device's photos and the views learned from them, in one SQLite file that never leaves it."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np

from visionair_client.features.observation import Observation, with_sun
from visionair_client.features.refusals import VIEW_OBSCURED, Refusal
from visionair_client.health.frozen import frozen_refusal
from visionair_client.health.state import CameraState
from visionair_client.library import entry_store, frame_store, migration
from visionair_client.library.details import Details, conditions_from, when_and_where
from visionair_client.library.entry import Entry
from visionair_client.library.entry_store import DOUBT, EntryStore, described
from visionair_client.library.frame_store import IS_MONITORED, WATCHED, FrameStore
from visionair_client.library.measured_photo import MeasuredPhoto
from visionair_client.library.review import Review
from visionair_client.library.summary import (
    DoubtedLabels,
    ViewSummary,
    doubted_labels,
    view_summaries,
)
from visionair_client.library.view_learning import ViewLearner, placement_of
from visionair_client.views import store
from visionair_client.views.learning import new_scene
from visionair_client.views.search import Search
from visionair_client.views.store import ViewStore
from visionair_client.views.view import View
from visionair_data.workers import in_threads
from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.progress import OnProgress, no_progress
from visionair_model.storage.database import open_database, unavailable
from visionair_model.storage.journal import keep_journal, wipe_journal

FORMAT_VERSION = 2

_KIND = "photo library"
_SCHEMA = f"""
{migration.SCHEMA};
{entry_store.SCHEMA};
{frame_store.SCHEMA};
{store.SCHEMA};
CREATE TABLE IF NOT EXISTS models (role TEXT PRIMARY KEY, parent TEXT, content BLOB NOT NULL)
"""
# Others can go on reading until a change outgrows this much memory: 100 MB, or 1,000 photos.
_PAGES_HELD_BACK = 25_000
_THIN_EVERY = 50
# SQLite tries a locked file again at least every tenth of a second.
_OTHERS_RETRY_WITHIN_S = 0.12
# A frozen picture is looked for among so many of the views that were photographed last.
_CAMERAS = 3


class Library:
    def __init__(self, path: Path | None = None, progress: OnProgress = no_progress) -> None:
        """With no `path`, the library lives in memory. `progress` is that of a migration."""
        remeasuring = migration.library_migration(str(path), progress)
        self._path = path
        self._db = open_database(path, _KIND, FORMAT_VERSION, _SCHEMA, remeasuring)
        self._db.execute(f"PRAGMA cache_spill = {_PAGES_HELD_BACK}")
        keep_journal(self._db)
        self._wipe_journal()
        self._views = ViewStore(self._db)
        self.photos, self.frames = EntryStore(self._db), FrameStore(self._db)
        self.tuning_is_due = False
        """Whether this connection has changed what a personal model would learn, by much."""

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def change(self) -> Iterator[None]:
        """Open a transaction, so that all or none of the block is stored. Changes may nest."""
        if self._db.in_transaction:
            yield
            return
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except BaseException as error:
            self._views.unload()
            if isinstance(error, sqlite3.OperationalError):
                raise unavailable(self._path, _KIND, error) from None
            raise
        finally:
            self._wipe_journal()

    def save_and_give_way(self) -> None:
        """Inside a change: stores what it has done so far, and lets a waiting process write."""
        self._db.commit()
        self._wipe_journal()
        time.sleep(_OTHERS_RETRY_WITHIN_S)
        self._db.execute("BEGIN IMMEDIATE")

    def add(
        self,
        photo_id: str,
        name: str,
        seen: Observation,
        pm25: float | None,
        search: Search | None = None,
        details: Details | None = None,
    ) -> Refusal | None:
        """Keep a photo, unless it is refused. Call `learn` after the last one.

        A photo that is there already keeps its view, and its label unless it is given another.
        """
        if seen.refusal_at_known_view:
            return seen.refusal_at_known_view
        details = details or Details(seen.conditions)
        with self.change():
            old = self.photos.row(photo_id)
            stays = (
                (old["view"], placement_of(old)) if old and self._views.has(old["view"]) else None
            )
            if isinstance(joined := stays or self._view_to_join(seen, search), Refusal):
                return joined
            view_id, placement = joined
            columns: dict[str, Any] = {
                "name": name,
                "features": json.dumps(seen.features),
                "view": view_id,
            }
            columns |= {"placement": placement.tobytes(), "view_features": None, "outdated": 0}
            if old:  # Added by hand, it is no longer a frame whose picture may be thinned.
                self.photos.update(photo_id, **columns, frame_size=None)
                self.describe(photo_id, details)
            else:
                day = seen.day or datetime.now().astimezone().date()
                self.photos.insert(photo_id, columns | described(details, seen.conditions, day))
            self._views.count_photo(view_id, self.photos.newest_row(), is_new=not stays)
            self.photos.keep_picture(photo_id, seen.picture)
            if pm25 is not None:
                self.label(photo_id, pm25)
        return None

    def mark_as_frame(
        self, photo_id: str, size: str, state: CameraState, measured: MeasuredPhoto
    ) -> None:
        """Mark a photo that was just added as a camera's frame, whose picture may be thinned."""
        with self.change():
            row = self.photos.row(photo_id)
            assert row
            columns: dict[str, Any] = {"frame_size": size, "health": state, "from_readings": 1}
            revision, view = self._views.get(row["view"])
            if view is measured.view:  # so it need not be measured or judged a second time
                own = json.loads(row["features"])
                features = {k: value for k, value in measured.features.items() if k not in own}
                columns |= entry_store.measured(row["view"], revision, features)
                columns["reviewed"] = row["label"] is None
            self.photos.update(photo_id, **columns)
            self._thin_when_due()

    def mark_as_watched(self, photo_id: str) -> None:
        """Let a watched photo be thinned if its view has so many that it must be a fixed camera."""
        with self.change():
            row = self.photos.row(photo_id)
            assert row
            if self.photos.outnumber_a_sample(row["view"]):
                self.photos.update(photo_id, frame_size=WATCHED)
                self._thin_when_due()

    def describe(self, photo_id: str, details: Details) -> None:
        """Give a kept photo another time, place or weather."""
        with self.change():
            old, known = self.photos.row(photo_id), details.conditions
            assert old
            clock = known.taken_at or details.clock
            day = clock.date() if clock else date.fromordinal(old["day"])
            features = json.dumps(with_sun(json.loads(old["features"]), known))
            self.photos.update(
                photo_id, **described(details, known, day), features=features, reviewed=0
            )
            before = conditions_from(json.loads(old["conditions"]))
            if when_and_where(before) != when_and_where(known):
                looked_up = {"pm25": None} if old["from_readings"] else {}
                self._relabel(photo_id, bulletin="{}", **looked_up)

    def searches(self, photos: Iterable[Observation]) -> Iterator[Search | None]:
        """Yield a search for each photo, begun on other cores, so that `add` finishes sooner."""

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
        with self.change():
            learner = self._relearn(self._views.grown())
            learner.measure_waiting(progress)

    def needs_review(self) -> bool:
        """Return whether photos await review, as after a migration, and the file can be written."""
        return Review(self._db).is_due() and os.access(self._path or ".", os.W_OK)

    def review(self, shared_model: Callable[[], Checkpoint]) -> None:
        """Judge the lens and the labels, wherever photos have changed. Call `learn` first."""
        with self.change():
            if (review := Review(self._db)).is_due() and review.run(shared_model()):
                self._drop_personal_model()
            if review.cleaned_views:
                self._relearn(review.cleaned_views)

    def forget(self, photo_ids: Iterable[str]) -> None:
        """Remove photos and all that came from them. Call `learn` afterwards."""
        with self.change():
            if touched := self.photos.remove(photo_ids):
                self._relearn(sorted(filter(self._views.has, touched)))
                self._drop_personal_model()
                self.frames.forget_health()  # Its reason may name one of them.

    def label(self, photo_id: str, pm25: float | None) -> None:
        """Set the owner's label. None removes the label, and nothing else then gives another."""
        with self.change():
            self._relabel(photo_id, pm25=pm25, label_removed=pm25 is None, from_readings=0)

    def label_frames(self, periods: Iterable[tuple[datetime, datetime, float | None]]) -> int:
        """Label the frames in each period with its reading, and return how many labels changed."""
        query = (
            f"SELECT id, pm25 FROM entries WHERE time_s BETWEEN ? AND ? AND {IS_MONITORED} "
            "AND NOT label_removed AND (from_readings OR pm25 IS NULL)"
        )
        with self.change():
            labels = {
                photo_id: (old, pm25)
                for start, end, pm25 in periods
                for photo_id, old in self._db.execute(query, (start.timestamp(), end.timestamp()))
            }
            changed = {photo_id: new for photo_id, (old, new) in labels.items() if old != new}
            for photo_id, pm25 in changed.items():
                self._relabel(photo_id, pm25=pm25, from_readings=1)
        return len(changed)

    def trust(self, photo_ids: Iterable[str]) -> int:
        """Believe these photos' labels, whatever is doubted. Returns how many were doubted."""
        statement = (
            "UPDATE entries SET trusted = 1, reviewed = 0 "
            f"WHERE id = ? AND NOT trusted AND {DOUBT} NOT NULL"
        )
        with self.change():
            return self._db.executemany(statement, ((id_,) for id_ in photo_ids)).rowcount

    def complete(self, entries: Iterable[Entry]) -> None:
        """Store the entries' values from the bulletin, in place of what it gave before."""
        with self.change():
            for entry in entries:
                self._relabel(entry.id, bulletin=json.dumps(entry.from_bulletin))

    def picture(self, photo_id: str) -> bytes | None:
        return self.photos.picture(photo_id)

    def read(self, seen: Observation, search: Search | None = None) -> MeasuredPhoto:
        """Measure a photo against the known views, without keeping it."""
        if seen.refusal_at_known_view:
            return MeasuredPhoto(seen.features, refusal=seen.refusal_at_known_view)
        search = search or Search(seen.pixels)
        if found := search.first_of(self._views.to_read(search)):
            view_id, placement = found
            _, view = self._views.get(view_id)
            if features := view.measure(search.pixels, placement):
                return MeasuredPhoto(seen.features | features, view_id, None, view, placement)
        elif search.obscured(self._views.to_read(search)) is not None:
            return MeasuredPhoto(seen.features, refusal=VIEW_OBSCURED)
        return MeasuredPhoto(seen.features, refusal=seen.refusal)

    def frozen(self, photo_id: str, name: str | None, seen: Observation) -> Refusal | None:
        """Return a refusal if the photo only repeats another that is dated earlier.

        The same file under the same `name` is no repeat: its owner is correcting its time.
        """
        if (taken_at := seen.conditions.taken_at) is None or seen.refusal_at_known_view:
            return None
        if same := self.photos.get(photo_id):
            is_renamed = name is None or Path(name).name != Path(same.name).name
            is_later = taken_at > (same.conditions.taken_at or taken_at)
            return frozen_refusal(same.name) if is_renamed and is_later else None
        repeated = (
            self.frames.repeated(seen.picture, taken_at.timestamp(), view_id)
            for view_id in self._views.latest(_CAMERAS)
        )
        return next(map(frozen_refusal, filter(None, repeated)), None)

    def entries(self) -> list[Entry]:
        return self.photos.since(None)

    def view(self, view_id: int) -> View:
        return self._views.get(view_id)[1]

    def views(self) -> list[ViewSummary]:
        return view_summaries(self._db)

    def doubted(self) -> list[DoubtedLabels]:
        return doubted_labels(self._db)

    def model(self, role: str, parent: str | None = None) -> bytes | None:
        """Return a stored checkpoint. One with a `parent` was tuned from it on these photos."""
        query = "SELECT content FROM models WHERE role = ? AND parent IS ?"
        row = self._db.execute(query, (role, parent)).fetchone()
        return row["content"] if row else None

    def keep_model(self, role: str, content: bytes | None, parent: str | None = None) -> None:
        with self.change():
            self._db.execute("DELETE FROM models WHERE role = ?", (role,))
            if content is not None:
                self._db.execute("INSERT INTO models VALUES (?, ?, ?)", (role, parent, content))

    def _relabel(self, photo_id: str, **columns: Any) -> None:
        if self.photos.relabel(photo_id, **columns):
            self._drop_personal_model()
        self.tuning_is_due |= self.photos.is_only_label_of_its_day(photo_id)

    def _thin_when_due(self) -> None:
        if self.photos.newest_row() % _THIN_EVERY == 0:
            self._relearn(sorted(self.frames.thin()))

    def _relearn(self, view_ids: Sequence[int]) -> ViewLearner:
        learner = ViewLearner(self._db, self._views)
        if view_ids:
            learner.learn(view_ids)
            self.tuning_is_due = True
        return learner

    def _drop_personal_model(self) -> None:
        """Delete the tuned model, which may have learned from a label or a photo that is gone."""
        self._db.execute("DELETE FROM models WHERE parent IS NOT NULL")
        self.tuning_is_due = True

    def _wipe_journal(self) -> None:
        if self._path:
            wipe_journal(self._db, self._path)

    def _view_to_join(
        self, seen: Observation, search: Search | None
    ) -> tuple[int, Floats] | Refusal:
        """Return the view that a new photo joins or starts and its placement, or else a refusal."""
        if seen.refusal:
            if not self._views.any_learned():
                return seen.refusal
            measured = self.read(seen, search)
            if measured.view_id is None or measured.placement is None:
                return measured.refusal or seen.refusal
            return measured.view_id, measured.placement
        search = search or Search(seen.pixels)
        found = search.first_of(self._views.to_join(search))
        # In a long batch a view is still known by its first photos, and would split in a storm.
        if not found and (outgrown := self._views.outgrown()):
            self._relearn(outgrown)
            found = search.first_of(self._views.to_join(search))
        if found:
            return found
        if search.obscured(self._views.to_read(search)) is not None:
            return VIEW_OBSCURED
        return self._views.create(new_scene(search.pixels, search.landmarks)), np.eye(3)
