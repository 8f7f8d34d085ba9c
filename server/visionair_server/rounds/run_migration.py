"""Converting a stored run for this release. Its rounds, weights and privacy spend stay."""

import sqlite3
from dataclasses import replace
from functools import partial

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.conversion import rearranged_weights
from visionair_model.model.spec import ModelSpec
from visionair_model.storage.database import Migration
from visionair_server.rounds.private.inbox import Inbox
from visionair_server.rounds.public_counts import public_counts
from visionair_server.rounds.strategies.state_dict import state_from_bytes, state_to_bytes

# As Flower's adaptive strategies name the running means of the step, and of its square.
_MOMENTS = ("m_t", "v_t")


def run_migration(name: str) -> Migration:
    return Migration(partial(_is_due, name), partial(_convert, name))


def _is_due(name: str, database: sqlite3.Connection) -> bool:
    start = database.execute("SELECT content FROM checkpoints WHERE round = 0").fetchone()
    outdated = start is not None and Checkpoint.as_stored(start["content"], name).outdated
    return outdated or _format_of(database) in (1, 2)


def _format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _convert(name: str, database: sqlite3.Connection) -> None:
    is_server = database.execute("SELECT 1 FROM notes WHERE name = 'server'").fetchone()
    if _format_of(database) in (1, 2):
        added = "private_contributions REAL NOT NULL DEFAULT 0"
        database.execute(f"ALTER TABLE state ADD COLUMN {added}")
    if _format_of(database) == 2:
        database.execute("ALTER TABLE state RENAME COLUMN noisy TO private_step")
    if was_format_1 := _format_of(database) == 1:
        database.execute("ALTER TABLE state RENAME COLUMN moments TO memory")
        database.execute("ALTER TABLE checkpoints DROP COLUMN own_counts")
        database.execute("ALTER TABLE state RENAME COLUMN summary TO private_step")
        if is_server:  # these came from real devices' histograms of their labels
            without = "json_remove(json, '$.device_rmse', '$.device_coverage')"
            database.execute(f"UPDATE rounds SET json = {without}")
            database.execute(
                """UPDATE rounds SET json = json_set(json, '$.held_back', 'worse on the devices')
                WHERE json_extract(json, '$.held_back') LIKE '%held-out days'"""
            )
    if is_server:
        _erase_exact_steps(database)
    stored = {
        number: Checkpoint.as_stored(content, name)
        for number, content in database.execute("SELECT * FROM checkpoints").fetchall()
    }
    if not stored:
        return
    weights = {}
    for number, old in stored.items():
        new = old.up_to_date()
        weights[number] = new.weights
        if is_server:
            new = replace(new, input_counts=public_counts(old, stored[0]))
        query = "UPDATE checkpoints SET content = ? WHERE round = ?"
        database.execute(query, (new.to_bytes(), number))
    # All of a run's checkpoints have one spec, which is its state's too.
    specs = old.spec, new.spec
    memory, published = database.execute("SELECT memory, published FROM state").fetchone()
    if was_format_1 and memory:
        moments = np.frombuffer(memory, np.float32).reshape(2, *old.spec.shape)
    else:
        moments = moments_in(memory, old.spec)
    converted = np.stack([rearranged_weights(moment, *specs) for moment in moments])
    # Whatever else a strategy remembers starts again, since its meaning is not known.
    by_name = dict(zip(_MOMENTS, map(new.spec.split, converted), strict=True))
    memory = state_to_bytes(by_name) if converted.any() else b""
    # Open cameras must not undo what a network has learned so far.
    learned = (weights[published] - weights[0]).astype(float).tobytes() if is_server else b""
    database.execute("UPDATE state SET memory = ?, private_step = ?", (memory, learned))
    Inbox(database).clear()
    if is_server and _format_of(database) in (1, 2):
        # The gaps between sums start short again, while the devices are upgraded one by one.
        database.execute("REPLACE INTO notes SELECT 'rounds_before_queries', round FROM state")


def moments_in(strategy_state: bytes, spec: ModelSpec) -> Floats:
    """Return both moments in the shape of the weights, or zeros if the strategy keeps none."""
    state = state_from_bytes(strategy_state, only=_MOMENTS)
    moments = np.zeros((len(_MOMENTS), *spec.shape), np.float32)
    for found, moment in zip(map(state.get, _MOMENTS), moments, strict=True):
        if isinstance(found, dict) and found.keys() == spec.layers.keys():
            moment[:] = np.hstack([found[layer].reshape(spec.towers, -1) for layer in spec.layers])
    return moments


def _erase_exact_steps(database: sqlite3.Connection) -> None:
    """Delete the checkpoints of release 0.1.0 whose differences are sums without noise.

    Its rounds are known by a field that they lack. The published checkpoint stays.
    """
    exact = """SELECT number FROM rounds
        WHERE json_type(json, '$.broke_off') IS NULL AND json_extract(json, '$.epsilon') IS NULL"""
    database.execute(
        f"DELETE FROM checkpoints WHERE round IN ({exact} EXCEPT SELECT published FROM state)"
    )
    database.execute(f"UPDATE state SET memory = x'' WHERE round IN ({exact})")
