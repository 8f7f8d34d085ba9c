"""Measuring a library's photos again when the features change, so that it never mixes versions."""

import json
import sqlite3
from datetime import date
from functools import partial

from visionair_client.features.observation import decoded, features_of
from visionair_client.health.state import CameraState
from visionair_client.library.details import Details, conditions_from
from visionair_client.library.entry_store import EntryStore, described
from visionair_client.library.frame_store import FrameStore
from visionair_client.library.view_learning import ViewLearner
from visionair_client.views.store import ViewStore
from visionair_data.workers import in_threads
from visionair_model.arrays import Pixels
from visionair_model.model.spec import CURRENT
from visionair_model.progress import OnProgress
from visionair_model.storage.database import Migration
from visionair_model.storage.files import refuse_newer

# Format 1 had one table, `photos`, for entries and pictures, all with the first features.
_IS_FORMAT_1 = "EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'photos')"
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS features (version INTEGER NOT NULL);
INSERT INTO features SELECT iif({_IS_FORMAT_1}, 1, {CURRENT.feature_version})
    WHERE NOT EXISTS (SELECT 1 FROM features)"""


def library_migration(name: str, progress: OnProgress) -> Migration:
    return Migration(partial(_is_due, name), partial(_migrate, progress))


def _is_due(name: str, database: sqlite3.Connection) -> bool:
    version, is_old = database.execute(f"SELECT version, {_IS_FORMAT_1} FROM features").fetchone()
    refuse_newer(name, "a photo library with features", version, CURRENT.feature_version)
    return bool(is_old or version < CURRENT.feature_version)


def _migrate(progress: OnProgress, database: sqlite3.Connection) -> None:
    if database.execute(f"SELECT {_IS_FORMAT_1}").fetchone()[0]:
        _move_from_format_1(database)
        _mark_frozen(database)
    _measure_again(progress, database)


def _move_from_format_1(database: sqlite3.Connection) -> None:
    """Move the photos to the new tables. Format 1 kept no origins, so all conditions are typed."""
    entries = EntryStore(database)
    for (rowid,) in database.execute("SELECT rowid FROM photos ORDER BY rowid").fetchall():
        # One at a time, so that each takes the pages of the last and the file does not double.
        (old,) = database.execute("DELETE FROM photos WHERE rowid = ? RETURNING *", (rowid,))
        known = conditions_from(json.loads(old["conditions"]))
        same = ("name", "view", "placement", "features", "view_features")
        columns = described(Details(known), known, date.fromordinal(old["day"]))
        columns |= {name: old[name] for name in same} | {"rowid": rowid}
        columns["known_view"] = old["view"] if json.loads(old["view_features"] or "{}") else None
        entries.insert(old["id"], columns)
        entries.relabel(old["id"], **{k: old[k] for k in ("pm25", "bulletin", "label_removed")})
        if old["picture"]:
            entries.keep_picture(old["id"], old["picture"])
    database.execute("DROP TABLE photos")


def _mark_frozen(database: sqlite3.Connection) -> None:
    """Mark a frozen camera's repeated frames, which format 1 took for new ones."""
    entries, frames = EntryStore(database), FrameStore(database)
    query = (
        "SELECT id, view, time_s FROM entries WHERE json_extract(conditions, '$.taken_at') NOT NULL"
    )
    for id_, view_id, time_s in database.execute(f"{query} ORDER BY view, time_s").fetchall():
        if (picture := entries.picture(id_)) and frames.repeated(picture, time_s, view_id):
            entries.update(id_, health=CameraState.FROZEN)


def _measure_again(progress: OnProgress, database: sqlite3.Connection) -> None:
    """Measure every picture again. Views and labels stay, and a tuned model is deleted."""
    entries = EntryStore(database)
    database.execute(
        "UPDATE entries SET outdated = 1, view_features = coalesce(view_features, '{}')"
    )
    ids = database.execute("SELECT id FROM pictures").fetchall()
    query = "SELECT id, conditions, content FROM entries JOIN pictures USING (id) WHERE id = ?"
    rows = (database.execute(query, tuple(id_)).fetchone() for id_ in ids)
    for done, (features, id_) in enumerate(in_threads(_measured, rows), 1):
        if features is None:
            entries.drop_picture(id_)
            progress(f"Keeping the label of photo {id_}, whose copy is damaged; add it again", 1, 1)
        else:
            entries.update(id_, features=features, view_features=None, outdated=0, reviewed=0)
        progress("Measuring the library's photos again for this release", done, len(ids))
    learner = ViewLearner(database, ViewStore(database))
    learner.learn([view_id for (view_id,) in database.execute("SELECT id FROM views")])
    learner.measure_waiting(progress)
    database.execute("DELETE FROM models WHERE parent IS NOT NULL")
    database.execute("UPDATE features SET version = ?", (CURRENT.feature_version,))


def _measured(row: sqlite3.Row) -> tuple[str | None, str]:
    pixels: Pixels | None = decoded(row["content"])
    if pixels is None:
        return None, row["id"]
    known = conditions_from(json.loads(row["conditions"]))
    return json.dumps(features_of(pixels, known)), row["id"]
