"""A device's place in a federation, its pause switch, and the log of all that it has sent."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from visionair_data.home import device_home
from visionair_data.live.cache import clear_cache
from visionair_model.protocol.accounting import DEVICE_EPSILON, Account, epsilon_of
from visionair_model.protocol.wire import CONTRIBUTE, LABEL_KM, PUSH
from visionair_model.storage.database import create_if_missing, is_stored, open_database
from visionair_model.storage.journal import keep_journal, wipe_journal
from visionair_model.storage.private_files import is_held

FORMAT_VERSION = 1
FILE_NAME = "federation.sqlite"
LOCK_FILE = "joined.lock"
CONTENTS_KEPT = 2000
"""The log keeps the bytes of this many entries, and only the description of older ones."""
LOOKUP_SERVICE = "Open-Meteo"
"""In the log, the server of every look-up: a request for a place's weather or usual level."""
_ERASED_ROUTE = "erased"
_ERASED = "Earlier look-ups, whose places, dates and times were erased"
_DAY_S = 86_400

_SCHEMA = """
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS sent (
    id INTEGER PRIMARY KEY, at REAL NOT NULL, last_at REAL NOT NULL, times INTEGER NOT NULL,
    server TEXT NOT NULL, route TEXT NOT NULL, what TEXT NOT NULL, round INTEGER,
    size INTEGER NOT NULL, headers TEXT, body BLOB
);
CREATE INDEX IF NOT EXISTS sent_by_route ON sent (route, id);
CREATE TABLE IF NOT EXISTS watched (file TEXT PRIMARY KEY)
"""


@dataclass(frozen=True)
class Sent:
    """One request. Those that repeat, such as asking for work, share an entry for a day."""

    id: int
    at: float
    """When it was first sent, in Unix seconds."""
    last_at: float
    times: int
    server: str
    route: str
    what: str
    """What was sent, in words for the device's owner."""
    round: int | None
    size: int
    """The size of its body, in bytes."""
    has_content: bool
    """Whether its exact bytes are still kept."""


class Activity(StrEnum):
    """What `join` is doing. It is stored by its name, and its value is shown to the owner."""

    READY = "online, and ready for rounds"
    NOT_READY = "online, but takes no part in rounds"
    UNREACHABLE = "cannot reach the server"
    STARTING = "starting"
    NOT_RUNNING = "not running"


@dataclass(frozen=True)
class Standing:
    server: str | None
    """The server's address, or None if this device has never joined one."""
    name: str | None
    privacy: str | None
    running: bool
    """Whether `join` is running."""
    activity: str
    paused: bool
    allows_unmasked: bool
    epsilon_spent: float
    epsilon_budget: float
    is_open_camera: bool


class Membership:
    """Opens the device's notes and its log, for one thread. It is safe while `join` is running.

    The notes hold the enrolment, the privacy account and the owner's choices. The file is made
    only when something is written.
    """

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or device_home()
        self._file = self.home / FILE_NAME
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def standing(self) -> Standing:
        enrolment, running = self.note("enrolment") or {}, is_held(self.home / LOCK_FILE)
        activity = (running and self.note("activity")) or self.activity()
        return Standing(
            server=enrolment.get("address"),
            name=enrolment.get("name"),
            privacy=self.note("privacy"),
            running=running,
            activity=str(activity),
            paused=self.paused,
            allows_unmasked=bool(self.note("allows_unmasked")),
            epsilon_spent=epsilon_of(self.rho_spent),
            epsilon_budget=self.epsilon,
            is_open_camera=bool(self.note("is_open_camera")),
        )

    def activity(self) -> Activity:
        if not is_held(self.home / LOCK_FILE):
            return Activity.NOT_RUNNING
        return Activity[self.note("activity_kind") or Activity.STARTING.name]

    def keep_activity(self, kind: Activity, in_words: str | None = None) -> None:
        self.keep_notes({"activity_kind": kind.name, "activity": in_words})

    @property
    def paused(self) -> bool:
        """A paused device takes part in no round. It still gets checkpoints and bulletins."""
        return bool(self.note("paused"))

    @property
    def max_km(self) -> float:
        """The farthest station that may label this device's photos."""
        chosen = self.note("max_km")
        return LABEL_KM if chosen is None else float(chosen)

    @property
    def epsilon(self) -> float:
        """This device's privacy budget, for all rounds of all servers."""
        return float(self.note("epsilon") or DEVICE_EPSILON)

    @property
    def rho_spent(self) -> float:
        return float(self.note("rho_spent") or 0)

    @property
    def sends_exact_updates(self) -> bool:
        return bool(self.note("allows_unmasked") or self.note("is_open_camera"))

    def keep_enrolment(self, enrolment: Mapping[str, str]) -> None:
        """Store a new enrolment. What the owner allowed an earlier server does not carry over."""
        notes = {"enrolment": enrolment, "allows_unmasked": False, "is_open_camera": False}
        self.keep_notes(notes | {"rho_spent": self.most_rho_spent(), "counted_on_day": _today()})

    def note_counted(self) -> None:
        """Note that the server has just confirmed its count of this device's contributions."""
        if self.note("counted_on_day") != _today():
            self.keep_note("counted_on_day", _today())

    def most_rho_spent(self) -> float:
        """Return what must count as spent under a new key, since this may be an old copy."""
        account = Account(self.rho_spent, self.note("taught_until_day"))
        counted_on_day = self.note("counted_on_day") or _today()
        return account.most_spent_by(_today(), counted_on_day, self.epsilon)

    def set_paused(self, paused: bool) -> None:
        self.keep_note("paused", paused)

    def sent(self, limit: int = 100, before: int | None = None) -> list[Sent]:
        """Return entries of the log, newest first. For the next page, `before` is the last id."""
        query = """
            SELECT id, at, last_at, times, server, route, what, round, size, body NOT NULL
            FROM sent WHERE :before IS NULL OR id < :before ORDER BY id DESC LIMIT :limit"""
        rows = self._db.execute(query, {"before": before, "limit": limit})
        return [replace(Sent(*row), has_content=bool(row[-1])) for row in rows]

    def sent_in_all(self) -> tuple[int, int]:
        """Return the number of requests, and the bytes in their bodies."""
        row = self._db.execute("SELECT total(times), total(times * size) FROM sent").fetchone()
        return int(row[0]), int(row[1])

    def content_sent(self, entry_id: int) -> tuple[dict[str, str], bytes] | None:
        """Return an entry's exact headers and body, or None once they are no longer kept."""
        query = "SELECT headers, body FROM sent WHERE id = ? AND body IS NOT NULL"
        row = self._db.execute(query, (entry_id,)).fetchone()
        return (json.loads(row["headers"]), row["body"]) if row else None

    def record(
        self,
        server: str,
        route: str,
        what: str,
        headers: Mapping[str, str],
        body: bytes,
        round_number: int | None = None,
    ) -> None:
        """Log a request. Call it before sending, so that nothing can leave unrecorded."""
        now = time.time()
        values = {"now": now, "server": server, "route": route, "what": what, "body": body}
        values |= {"round": round_number, "headers": json.dumps(dict(headers))}
        with self._writable():
            repeated = self._db.execute(
                """UPDATE sent SET times = times + 1, last_at = :now, headers = :headers
                WHERE id = (SELECT max(id) FROM sent WHERE route = :route) AND at > :since
                AND server = :server AND what = :what AND body = :body AND round IS :round""",
                values | {"since": now - _DAY_S},
            )
            if not repeated.rowcount:
                added = self._db.execute(
                    """INSERT INTO sent VALUES (NULL, :now, :now, 1, :server, :route, :what, :round,
                    length(:body), :headers, :body)""",
                    values,
                )
                old = (added.lastrowid or 0) - CONTENTS_KEPT
                self._db.execute("UPDATE sent SET headers = NULL, body = NULL WHERE id = ?", (old,))

    def lookups(self) -> int:
        """Return how many entries of the log still name a place."""
        query = "SELECT count(*) FROM sent WHERE server = ? AND route != ?"
        return int(self._db.execute(query, (LOOKUP_SERVICE, _ERASED_ROUTE)).fetchone()[0])

    def erase_lookups(self) -> None:
        """Replace the log's look-ups by their number, since even their times date a photo."""
        if not self.lookups():
            return
        values = {"now": time.time(), "server": LOOKUP_SERVICE}
        with self._erasing():
            summed = self._db.execute(
                """INSERT INTO sent SELECT NULL, :now, :now, sum(times), :server, :route, :what,
                NULL, 0, '{}', x'' FROM sent WHERE server = :server""",
                values | {"route": _ERASED_ROUTE, "what": _ERASED},
            )
            removal = "DELETE FROM sent WHERE server = ? AND id < ?"
            self._db.execute(removal, (LOOKUP_SERVICE, summed.lastrowid))

    def erase_answers(self) -> None:
        """Erase the bytes sent in rounds. Their descriptions and the spent budget stay."""
        if self._on_disk:
            with self._erasing():
                statement = "UPDATE sent SET headers = NULL, body = NULL WHERE route IN (?, ?)"
                self._db.execute(statement, (PUSH, CONTRIBUTE))
                self._db.execute("DELETE FROM notes WHERE name = 'unconfirmed_contribution'")

    def note(self, name: str) -> Any:
        row = self._db.execute("SELECT json FROM notes WHERE name = ?", (name,)).fetchone()
        return json.loads(row["json"]) if row else None

    def keep_note(self, name: str, value: Any) -> None:
        self.keep_notes({name: value})

    def keep_notes(self, values: Mapping[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in values.items()]
        with self._writable():
            self._db.executemany("REPLACE INTO notes VALUES (?, ?)", rows)

    def watched(self) -> set[str]:
        """Return digests of the files that `--watch` has handled, so a forgotten photo stays so."""
        return {file for (file,) in self._db.execute("SELECT file FROM watched")}

    def note_watched(self, files: list[str]) -> None:
        with self._writable():
            self._db.executemany("REPLACE INTO watched VALUES (?)", [(file,) for file in files])

    @contextmanager
    def _erasing(self) -> Iterator[None]:
        keep_journal(self._db)
        with self._db:
            yield
        wipe_journal(self._db, self._file)

    def _open(self) -> None:
        self._on_disk = is_stored(self._file)
        path = self._file if self._on_disk else None
        self._db = open_database(path, "federation log", FORMAT_VERSION, _SCHEMA)

    def _writable(self) -> sqlite3.Connection:
        if not self._on_disk:
            create_if_missing(self._file)
            self._db.close()
            self._open()
        return self._db


def erase_traces(home: Path, *, of_every_photo: bool = False) -> None:
    """Erase what the log and the cache hold of photos and places. Call it after deleting one."""
    with Membership(home) as membership:
        membership.erase_lookups()
        if of_every_photo:
            membership.erase_answers()
    clear_cache()


def _today() -> int:
    return datetime.now(UTC).toordinal()
