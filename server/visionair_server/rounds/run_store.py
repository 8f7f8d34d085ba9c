"""A run on disk. A round's record and checkpoint are written in one transaction."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.storage.database import open_database
from visionair_server.rounds.aggregation import State
from visionair_server.rounds.private import inbox
from visionair_server.rounds.run_migration import run_migration

FORMAT_VERSION = 3
FILE_NAME = "run.sqlite"
# The latest checkpoints are all kept; of older ones, those of every so many rounds.
_KEPT_LATEST = 20
_KEPT_EVERY = 50

_SCHEMA = f"""{inbox.SCHEMA};
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS rounds (number INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS checkpoints (round INTEGER PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS releases (draw TEXT PRIMARY KEY, epsilon REAL NOT NULL);
CREATE TABLE IF NOT EXISTS rollbacks (
    after_round INTEGER NOT NULL, to_round INTEGER NOT NULL, at REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS state (
    only INTEGER PRIMARY KEY CHECK (only = 1), round INTEGER NOT NULL,
    published INTEGER NOT NULL, memory BLOB NOT NULL, private_step BLOB NOT NULL,
    private_contributions REAL NOT NULL DEFAULT 0
)
"""


@dataclass
class RoundRecord:
    number: int
    asked: int = 0
    answered: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    """Devices that fell silent or declined at some stage, by reason."""
    rejected: dict[str, int] = field(default_factory=dict)
    """Replies that were kept from the model, by reason."""
    seconds: float = 0.0
    bytes_sent: int = 0
    bytes_received: int = 0
    step_norm: float = 0.0
    test_rmse: float | None = None
    held_back: str | None = None
    """Why the round published no checkpoint; None if it did, or was idle."""
    epsilon: float | None = None
    """Spent by this round and all before it."""
    finished_at: float = 0.0
    """In Unix seconds."""
    broke_off: bool = False
    """Too few devices answered for there to be a sum."""
    is_idle: bool = False
    """It had nothing to learn from: no open camera, and no private query that was due."""
    closed_query: bool = False
    lost_query: bool = False
    """The query that it closed could not be summed."""
    failed_part: str | None = None
    """Why the exact or the private step failed, in a round that published the other."""

    @property
    def has_published(self) -> bool:
        return not (self.held_back or self.is_idle)

    @property
    def failures(self) -> Counter[str]:
        return Counter(self.dropped) + Counter(self.rejected)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read a stored record, and ignore the fields that are no longer measured."""
        stored = json.loads(text)
        return cls(**{item.name: stored[item.name] for item in fields(cls) if item.name in stored})

    def in_words(self) -> str:
        if self.is_idle:
            return f"Round {self.number}: nothing was due."
        causes = "".join(f", {count} {cause}" for cause, count in self.failures.most_common())
        error = "" if self.test_rmse is None else f", RMSE {self.test_rmse:.1f}"
        spent = "" if self.epsilon is None else f", ε = {self.epsilon:.2f}"
        outcome = f"held back: {self.held_back}" if self.held_back else "published"
        outcome += f", but {self.failed_part}" if self.failed_part else ""
        return (
            f"Round {self.number}: {self.answered} of {self.asked} devices{causes}, "
            f"{self.seconds:.1f} s{error}{spent}; {outcome}."
        )


@dataclass(frozen=True)
class Rollback:
    after_round: int
    to_round: int
    at: float


class RunStore:
    def __init__(self, folder: Path | None = None, *, only_to_read: bool = False) -> None:
        """With no `folder`, the run lives in memory. Use `create` or `open` for one on disk."""
        self._name = str(folder)
        path, migration = folder and folder / FILE_NAME, run_migration(self._name)
        self._db = open_database(
            path, "run", FORMAT_VERSION, _SCHEMA, migration, only_to_read=only_to_read
        )
        self.inbox = inbox.Inbox(self._db)

    @classmethod
    def create(cls, folder: Path) -> Self:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            remedy = "add --resume to continue it, or " if (folder / FILE_NAME).exists() else ""
            raise InputError(f"{folder}: already holds files; {remedy}choose a new --out")
        (folder / FILE_NAME).touch(exist_ok=False)
        return cls(folder)

    @classmethod
    def open(cls, folder: Path, *, only_to_read: bool = False) -> Self:
        """Open a stored run. With `only_to_read`, an earlier release's file stays as it is."""
        if not (folder / FILE_NAME).is_file():
            raise InputError(f"{folder}: holds no run; check the path")
        return cls(folder, only_to_read=only_to_read)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def note(self, name: str) -> Any:
        """Return what `keep_note` stored under `name`, such as settings or results, or None."""
        row = self._db.execute("SELECT json FROM notes WHERE name = ?", (name,)).fetchone()
        return json.loads(row["json"]) if row else None

    def keep_note(self, name: str, value: Any) -> None:
        with self._db:
            self._put_note(name, value)

    def last_query(self) -> tuple[int, bool]:
        """Return the round that closed the last query, or 0, and whether it was lost."""
        closed_in, was_lost = self.note("last_query") or (0, False)
        return closed_in, was_lost

    def begin(self, checkpoint: Checkpoint) -> None:
        """Set the starting weights, unless the run has begun already."""
        checkpoint = replace(checkpoint, provenance=replace(checkpoint.provenance, round=0))
        with self._db:
            if not self._db.execute("SELECT 1 FROM state").fetchone():
                self._keep_checkpoint(state := State.afresh(checkpoint, checkpoint))
                self._put_state(state)

    def forget_rounds(self) -> None:
        """Go back to the first checkpoint, for a simulation that is to repeat its rounds."""
        start = self.checkpoint(0)
        with self._db:
            for rows in ("rounds", "checkpoints WHERE round", "notes WHERE name = 'last_query'"):
                self._db.execute(f"DELETE FROM {rows}")
            self._put_state(State.afresh(start, start))

    def forget_contributions(self) -> None:
        """Empty the inbox, as simulated devices remember nothing when a run is resumed."""
        with self._db:
            self.inbox.clear()
            self._db.execute("DELETE FROM serials")

    def charge(self, draw: str, epsilon_of: Callable[[int], float]) -> None:
        """Commit a release, whatever becomes of its round. The same `draw` is charged once."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            values = (draw, epsilon_of(len(self.releases()) + 1))
            self._db.execute("INSERT OR IGNORE INTO releases VALUES (?, ?)", values)

    def releases(self) -> set[str]:
        """Return the draws of noise that were charged."""
        return {draw for (draw,) in self._db.execute("SELECT draw FROM releases")}

    def epsilon_spent(self) -> float:
        return float(self._db.execute("SELECT max(epsilon) FROM releases").fetchone()[0] or 0)

    def append(self, state: State, record: RoundRecord) -> RoundRecord:
        """Store a round, and return its record. A rollback during the round wins over it."""
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                if len(self.rollbacks()) != state.rollbacks:
                    state = replace(self.latest(), round=state.round)
                    why = "the operator rolled back during the round"
                    record = replace(record, held_back=why, step_norm=0.0, test_rmse=None)
                self._db.execute(
                    "INSERT INTO rounds VALUES (?, ?)", (record.number, json.dumps(asdict(record)))
                )
                if record.has_published:
                    self._keep_checkpoint(state)
                if record.closed_query:
                    self.inbox.clear()
                    self._put_note("last_query", [record.number, record.lost_query])
                self._put_state(state)
        except sqlite3.IntegrityError:
            raise InputError(
                f"{self._name}: another process is running this run; let it finish"
            ) from None
        return record

    def roll_back(self, to_round: int) -> None:
        """Publish an earlier checkpoint again. The rounds run and the privacy spent stay.

        An open query was about the later checkpoint, and is withdrawn.
        """
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            now = self.latest()
            state = State.afresh(self.checkpoint(to_round), now.start, now.round)
            if now.private_step.any():  # Open cameras must not undo what was paid for.
                learned = (state.checkpoint.weights - now.start.weights).astype(float)
                state = replace(state, private_step=learned)
            self._put_state(state)
            self.inbox.clear()
            values = (now.round, to_round, time.time())
            self._db.execute("INSERT INTO rollbacks VALUES (?, ?, ?)", values)

    def rollbacks(self) -> list[Rollback]:
        return [Rollback(*row) for row in self._db.execute("SELECT * FROM rollbacks")]

    def latest(self) -> State:
        query = """
            SELECT state.*, content, (SELECT count(*) FROM rollbacks) AS rollbacks
            FROM state JOIN checkpoints ON checkpoints.round = published"""
        row = self._db.execute(query).fetchone()
        published = Checkpoint.from_bytes(row["content"], self._name)
        size = published.spec.weight_count
        return State(
            published,
            self.checkpoint(0),
            row["memory"],
            np.frombuffer(row["private_step"] or bytes(8 * size)).reshape(published.spec.shape),
            *(row["round"], row["rollbacks"], row["private_contributions"]),
        )

    def rounds_run(self) -> int:
        return int(self._db.execute("SELECT round FROM state").fetchone()[0])

    def published_round(self) -> int:
        return int(self._db.execute("SELECT published FROM state").fetchone()[0])

    def kept_rounds(self) -> list[int]:
        """Return the rounds whose checkpoints are still stored. Round 0 is the start."""
        return [n for (n,) in self._db.execute("SELECT round FROM checkpoints ORDER BY round")]

    def checkpoint(self, round_number: int) -> Checkpoint:
        if round_number not in (kept := self.kept_rounds()):
            raise InputError(
                f"{self._name}: holds no checkpoint of round {round_number}; "
                f"choose from {', '.join(map(str, kept[-2 * _KEPT_LATEST :]))}"
            )
        query = "SELECT content FROM checkpoints WHERE round = ?"
        content = self._db.execute(query, (round_number,)).fetchone()[0]
        return Checkpoint.from_bytes(content, self._name)

    def records(self, first: int = 1) -> list[RoundRecord]:
        query = "SELECT json FROM rounds WHERE number >= ? ORDER BY number"
        rows = self._db.execute(query, (first,)).fetchall()
        return [RoundRecord.from_json(text) for (text,) in rows]

    def last_record(self) -> RoundRecord | None:
        row = self._db.execute("SELECT json FROM rounds ORDER BY number DESC LIMIT 1").fetchone()
        return RoundRecord.from_json(row["json"]) if row else None

    def _put_note(self, name: str, value: Any) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def _keep_checkpoint(self, state: State) -> None:
        values = (state.round, state.checkpoint.to_bytes())
        self._db.execute("INSERT INTO checkpoints VALUES (?, ?)", values)
        self._db.execute(
            """DELETE FROM checkpoints WHERE round % ?
            AND round NOT IN (SELECT round FROM checkpoints ORDER BY round DESC LIMIT ?)
            AND round NOT IN (SELECT to_round FROM rollbacks)""",
            (_KEPT_EVERY, _KEPT_LATEST),
        )

    def _put_state(self, state: State) -> None:
        moved = state.private_step.astype(float).tobytes() if state.private_step.any() else b""
        values = state.round, state.checkpoint.provenance.round, state.strategy_state, moved
        statement = "REPLACE INTO state VALUES (1, ?, ?, ?, ?, ?)"
        self._db.execute(statement, (*values, state.private_contributions))
