"""Converting a stored run for this release's features. Its rounds and privacy spend stay."""

import sqlite3
from functools import partial

import numpy as np

from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.conversion import converted_counts, rearranged_weights
from visionair_model.model.counts import Counts
from visionair_model.protocol.private_update import converted_summary
from visionair_model.storage.database import Migration


def run_migration(name: str) -> Migration:
    return Migration(partial(_is_due, name), partial(_convert, name))


def _is_due(name: str, database: sqlite3.Connection) -> bool:
    start = database.execute("SELECT content FROM checkpoints WHERE round = 0").fetchone()
    return start is not None and Checkpoint.as_stored(start["content"], name).outdated


def _convert(name: str, database: sqlite3.Connection) -> None:
    for number, content, own_counts in database.execute("SELECT * FROM checkpoints").fetchall():
        old = Checkpoint.as_stored(content, name)
        new = old.up_to_date()
        counts = Counts.from_vector(old.spec, np.frombuffer(own_counts, np.float32))
        own_counts = converted_counts(counts, old.spec, new.spec).to_vector().tobytes()
        database.execute(
            "UPDATE checkpoints SET content = ?, own_counts = ? WHERE round = ?",
            (new.to_bytes(), own_counts, number),
        )
    # All of a run's checkpoints have one spec, which is its state's too.
    specs = old.spec, new.spec
    state = database.execute("SELECT moments, summary FROM state").fetchone()
    moments = np.frombuffer(state["moments"], np.float32).reshape(2, *old.spec.shape)
    averaging, mean = np.split(np.frombuffer(state["summary"], np.float64), [2])
    database.execute(
        "UPDATE state SET moments = ?, summary = ?",
        (
            np.stack([rearranged_weights(moment, *specs) for moment in moments]).tobytes(),
            np.concatenate([averaging, converted_summary(mean, *specs)]).tobytes(),
        ),
    )
