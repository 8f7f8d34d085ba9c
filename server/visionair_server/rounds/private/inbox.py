"""The open query and the contributions to it, on disk: one that was accepted outlives a kill."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum

from visionair_model.protocol.keys import KEY_BYTES
from visionair_model.protocol.masking import MAX_SENDERS
from visionair_model.protocol.query import Contribution, Query
from visionair_server.rounds.private.denoising import StepPrior

SCHEMA = """
CREATE TABLE IF NOT EXISTS query (
    only INTEGER PRIMARY KEY CHECK (only = 1), digest BLOB NOT NULL, is_sealed INTEGER NOT NULL,
    contributions INTEGER NOT NULL, plan TEXT NOT NULL, content BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS uploads (device TEXT UNIQUE, sender BLOB UNIQUE, numbers BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS serials (device TEXT PRIMARY KEY, serial INTEGER NOT NULL) WITHOUT ROWID
"""


class RejectionReason(StrEnum):
    MALFORMED = "malformed"
    REPLAYED = "already received"
    CLOSED = "its query has closed"


@dataclass(frozen=True)
class QueryNotes:
    """What the server keeps to itself of a query."""

    helpers: list[str]
    """The devices that hold the query's keys, in their order."""
    usual_length: float
    """The length that a contribution is expected to have."""
    prior: StepPrior


class Inbox:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database
        self._query: Query | None = None

    def expect_many(self) -> None:
        """Keep SQLite's journal file, since making it for each contribution is the slowest part."""
        self._db.execute("PRAGMA journal_mode = TRUNCATE")

    def query(self) -> Query | None:
        """Return the query that is open or sealed, if there is one."""
        if not (row := self._db.execute("SELECT digest FROM query").fetchone()):
            return None
        if not self._query or self._query.digest != row["digest"]:
            row = self._db.execute("SELECT content FROM query").fetchone()
            self._query = row and Query.from_bytes(row["content"])
        return self._query

    def notes(self) -> QueryNotes:
        stored = json.loads(self._db.execute("SELECT plan FROM query").fetchone()[0])
        return QueryNotes(**stored | {"prior": StepPrior(**stored["prior"])})

    @property
    def is_sealed(self) -> bool:
        """Whether the query is closed to uploads, as its helpers may have released their masks."""
        return bool(self._db.execute("SELECT total(is_sealed) FROM query").fetchone()[0])

    def __len__(self) -> int:
        return int(self._db.execute("SELECT total(contributions) FROM query").fetchone()[0])

    def has_answered(self, device: str) -> bool:
        query = "SELECT 1 FROM uploads WHERE device = ?"
        return bool(self._db.execute(query, (device,)).fetchone())

    def serial_of(self, device: str) -> int:
        query = "SELECT total(serial) FROM serials WHERE device = ?"
        return int(self._db.execute(query, (device,)).fetchone()[0])

    def uploads(self) -> Iterator[tuple[bytes | None, bytes]]:
        """Yield each upload, noise too, as its sender's key (None if unmasked) and numbers."""
        yield from map(
            tuple, self._db.execute("SELECT sender, numbers FROM uploads ORDER BY rowid")
        )

    def open(self, query: Query, notes: QueryNotes) -> None:
        """Open this query in place of any other, unless that has been answered."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if not len(self):
                values = query.digest, json.dumps(asdict(notes)), query.content
                self._db.execute("REPLACE INTO query VALUES (1, ?, 0, 0, ?, ?)", values)

    def accept(self, device: str, content: bytes) -> RejectionReason | None:
        """Store a contribution, or return why not. A refusal changes nothing."""
        contribution = Contribution.from_bytes(content)
        if not contribution.numbers:
            return RejectionReason.MALFORMED
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                if contribution.serial <= self.serial_of(device):
                    return RejectionReason.REPLAYED
                query = self.query()
                if not query or query.digest != contribution.query_digest or self.is_sealed:
                    return RejectionReason.CLOSED
                if (sender := contribution.sender(query)) and len(self) >= MAX_SENDERS:
                    return RejectionReason.CLOSED
                values = device, sender, contribution.numbers
                self._db.execute("INSERT INTO uploads VALUES (?, ?, ?)", values)
                self._db.execute(
                    "REPLACE INTO serials VALUES (?, ?)", (device, contribution.serial)
                )
                self._db.execute("UPDATE query SET contributions = contributions + 1")
        except sqlite3.IntegrityError:
            return RejectionReason.REPLAYED
        except ValueError:
            return RejectionReason.MALFORMED
        return None

    def seal(self, noise: Mapping[int, bytes]) -> None:
        """Add the helpers' uploads of `noise`, and take no more contributions."""
        with self._db:
            rows = [(upload[:KEY_BYTES], upload) for upload in noise.values()]
            self._db.executemany("INSERT INTO uploads VALUES (NULL, ?, ?)", rows)
            self._db.execute("UPDATE query SET is_sealed = 1")

    def withdraw(self) -> None:
        """Drop the query and its contributions. The devices' serial numbers stay."""
        with self._db:
            self.clear()

    def clear(self) -> None:
        """Delete the query and its uploads, within the caller's transaction."""
        self._db.execute("DELETE FROM query")
        self._db.execute("DELETE FROM uploads")
