"""Measuring a library's photos again when the features change, so that it never mixes versions."""

import json
import sqlite3
from functools import partial

from visionair_client.features.observation import decoded, features_of
from visionair_client.library.entry import Entry
from visionair_client.library.view_learning import ViewLearner
from visionair_client.views.store import ViewStore
from visionair_data.workers import in_threads
from visionair_model.arrays import Pixels
from visionair_model.model.spec import CURRENT
from visionair_model.progress import OnProgress
from visionair_model.storage.database import Migration
from visionair_model.storage.files import refuse_newer

# Format 1 lacked this table, and all its photos have the first features.
SCHEMA = """
CREATE TABLE IF NOT EXISTS features (version INTEGER NOT NULL);
INSERT INTO features SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM features)"""


def library_migration(name: str, progress: OnProgress) -> Migration:
    return Migration(partial(_is_due, name), partial(_measure_again, progress))


def _is_due(name: str, database: sqlite3.Connection) -> bool:
    version: int = database.execute("SELECT version FROM features").fetchone()[0]
    refuse_newer(name, "a photo library with features", version, CURRENT.feature_version)
    return version < CURRENT.feature_version


def _measure_again(progress: OnProgress, database: sqlite3.Connection) -> None:
    """Photos keep their views and labels. A tuned model goes: it learned the old numbers."""
    ids = database.execute("SELECT id FROM photos").fetchall()
    query = "SELECT * FROM photos WHERE id = ?"
    rows = (database.execute(query, tuple(id_)).fetchone() for id_ in ids)
    for done, (features, id_) in enumerate(in_threads(_measured, rows), 1):
        if features is None:  # or one bad picture would lock the whole library
            database.execute("DELETE FROM photos WHERE id = ?", (id_,))
            progress(f"Removing photo {id_}, whose copy is damaged", 1, 1)
        else:
            database.execute("UPDATE photos SET features = ? WHERE id = ?", (features, id_))
        progress("Measuring the library's photos again for this release", done, len(ids))
    learner = ViewLearner(database, ViewStore(database))
    learner.learn([view_id for (view_id,) in database.execute("SELECT id FROM views")])
    learner.measure_waiting(progress)
    database.execute("DELETE FROM models WHERE parent IS NOT NULL")
    database.execute("UPDATE features SET version = ?", (CURRENT.feature_version,))


def _measured(row: sqlite3.Row) -> tuple[str | None, str]:
    pixels: Pixels | None = decoded(row["picture"]) if row["picture"] else None
    if pixels is None:
        return None, row["id"]
    return json.dumps(features_of(pixels, Entry.from_record(row).conditions)), row["id"]
