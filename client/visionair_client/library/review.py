"""Judging the lens and the labels of the views whose photos have changed."""

import sqlite3
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from visionair_client.health.labels import Labelled, view_doubts
from visionair_client.health.state import CameraState
from visionair_client.health.veil import CLEANED
from visionair_client.library.entry import Entry
from visionair_client.library.entry_store import DOUBT, EntryStore
from visionair_client.library.examples import clear_look, remembered_typical
from visionair_data.readings.doubts import Doubt, doubts
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.detection import detection_limit_pm25

# A changed label may change the verdict on others within this time.
_REACH_S = 15 * 86_400
# So many photos in a row, on two or more days, show that a lens was cleaned.
_PHOTOS_SINCE_CLEANING, _LATEST_PHOTOS = 4, 2000
_OF_THE_WHOLE_VIEW = {Doubt.STUCK, Doubt.INDEX, Doubt.UNRELATED, Doubt.DRIFTING}


class Review:
    """One pass of the checks on lenses and labels. The caller opens and commits transactions."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db, self._entries = database, EntryStore(database)
        self.cleaned_views: list[int] = []
        """Those that `run` found to have been learned through a dirty lens."""

    def is_due(self) -> bool:
        return bool(self._entries.ids("NOT reviewed LIMIT 1"))

    def run(self, model: Checkpoint) -> bool:
        """Check every view with unreviewed photos, and return whether any verdict changed."""
        changed = self._db.execute(
            "SELECT known_view, min(time_s), max(time_s) FROM entries INDEXED BY unreviewed "
            "WHERE NOT reviewed GROUP BY known_view"
        ).fetchall()
        before = self._db.total_changes
        for view_id, first_s, last_s in changed:
            self._check_series(view_id, first_s - _REACH_S, last_s + _REACH_S)
            if view_id is not None:
                self._check_lens(view_id)
                self._check_against_view(view_id, model)
        any_verdict_changed = self._db.total_changes > before
        self._db.execute("UPDATE entries SET reviewed = 1 WHERE NOT reviewed")
        return any_verdict_changed

    def _check_series(self, view_id: int | None, first_s: float, last_s: float) -> None:
        span = "known_view IS ? AND time_s BETWEEN ? AND ?"
        rows = self._db.execute(
            f"SELECT rowid, time_s, label FROM entries WHERE {span} AND +label NOT NULL",
            (view_id, first_s - _REACH_S, last_s + _REACH_S),
        ).fetchall()
        query = "SELECT rowid, series_doubt FROM entries INDEXED BY doubted WHERE known_view IS ?"
        held = dict(self._db.execute(f"{query} AND {DOUBT} IS NOT NULL", (view_id,)).fetchall())
        times_s, labels = (np.array([row[column] for row in rows], float) for column in (1, 2))
        for (rowid, time_s, _), doubt in zip(rows, doubts(times_s, labels), strict=True):
            if first_s <= time_s <= last_s and doubt != held.get(rowid):
                statement = "UPDATE entries SET series_doubt = ? WHERE rowid = ?"
                self._db.execute(statement, (doubt, rowid))

    def _check_lens(self, view_id: int) -> None:
        look = clear_look(self._entries.sample(view_id))
        for entry in self._to_judge(view_id):
            if entry.health in (CameraState.OK, CameraState.DIRTY) and not entry.outdated:
                is_veiled = look.health(entry.features).state is CameraState.DIRTY
                if (state := CameraState.DIRTY if is_veiled else CameraState.OK) != entry.health:
                    self._entries.update(entry.id, health=state)
        # Nearly always the newest photo settles it.
        latest = self._entries.page(view_id, None, 1)
        if latest and look.health(latest[0].features) == CLEANED:
            latest = self._entries.page(view_id, None, _LATEST_PHOTOS)
        clear = list(takewhile(lambda entry: look.health(entry.features) == CLEANED, latest))
        if len(clear) >= _PHOTOS_SINCE_CLEANING and clear[0].day != clear[-1].day:
            self._db.execute(
                "UPDATE entries SET health = ? WHERE view = ? AND health = ? "
                "AND time_s < (SELECT time_s FROM entries WHERE id = ?)",
                (CameraState.DIRTY, view_id, CameraState.OK, clear[-1].id),
            )
            self.cleaned_views.append(view_id)

    def _check_against_view(self, view_id: int, model: Checkpoint) -> None:
        held = self._db.execute(
            "SELECT id, series_doubt, view_doubt, trusted FROM entries INDEXED BY doubted "
            f"WHERE known_view = ? AND {DOUBT} IS NOT NULL",
            (view_id,),
        ).fetchall()
        settled = {row["id"] for row in held if row["series_doubt"] or row["trusted"]}
        overruled = {row["view_doubt"] for row in held if row["trusted"]} & _OF_THE_WHOLE_VIEW
        entries = self._to_judge(view_id)
        judged = [e for e in entries if e.pm25 is not None and e.is_sound and e.id not in settled]
        photos = _labelled(judged, model, remembered_typical(entries)[0])
        found = view_doubts(photos, overruled)
        for entry, doubt in zip(judged, found, strict=True):
            if doubt != entry.doubt:
                self._entries.update(entry.id, view_doubt=doubt)
        # A doubt about the whole view also ends for the photos outside its sample.
        ended = _OF_THE_WHOLE_VIEW - set(found)
        for row in held:
            if row["view_doubt"] in ended and not row["trusted"]:
                self._entries.update(row["id"], view_doubt=None)

    def _to_judge(self, view_id: int) -> list[Entry]:
        sample = self._entries.sample(view_id)
        query = "SELECT id FROM entries INDEXED BY unreviewed WHERE known_view = ? AND NOT reviewed"
        new = {id_ for (id_,) in self._db.execute(query, (view_id,))} - {e.id for e in sample}
        return [*sample, *filter(None, map(self._entries.get, sorted(new)))]


def _labelled(entries: Sequence[Entry], model: Checkpoint, typical_pm25: float | None) -> Labelled:
    rows = model.spec.inputs.scaled(entry.values for entry in entries)
    pm25, evidence = np.array([entry.pm25 for entry in entries], float), model.evidence(rows)
    level = to_log(np.median(pm25) if len(pm25) else 0)
    return Labelled(
        pm25=pm25,
        day=np.array([entry.day.toordinal() for entry in entries], int),
        expected=evidence.averaged().log_pm25,
        haze=np.array([entry.values["distant_haze"] for entry in entries], float),
        is_bound=evidence.bound_only > 0.5,
        detection_limit_pm25=detection_limit_pm25(model.spec.inputs, rows, level),
        typical_pm25=typical_pm25,
    )
