"""Who was invited, who joined, and who is online. Only the digests of tokens are stored."""

import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Literal

from visionair_model.errors import InputError
from visionair_model.protocol.wire import digest
from visionair_model.storage.database import Migration, open_database

FORMAT_VERSION = 2
FILE_NAME = "roster.sqlite"
MAX_NAME_LENGTH = 64
MAX_INVITATION_H = 90 * 24
MAX_PHONES = 100_000

_SCHEMA = """
CREATE TABLE IF NOT EXISTS members (
    name TEXT PRIMARY KEY COLLATE NOCASE, token_digest TEXT NOT NULL UNIQUE,
    invited_at REAL NOT NULL, expires_at REAL NOT NULL, public_key BLOB UNIQUE, enrolled_at REAL,
    revoked_at REAL, last_seen_at REAL,
    online INTEGER NOT NULL DEFAULT 0, ready INTEGER NOT NULL DEFAULT 0, kind TEXT,
    phones INTEGER, phones_joined INTEGER, may_be_open INTEGER
);
CREATE INDEX IF NOT EXISTS revoked_members ON members (public_key) WHERE revoked_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS online_members ON members (online) WHERE online
"""
_SINCE_FORMAT_1 = {
    "kind": "TEXT",
    "phones": "INTEGER",
    "phones_joined": "INTEGER",
    "may_be_open": "INTEGER",
}

Standing = Literal["invited", "expired", "enrolled", "revoked"]
_ENDED = ("expired", "revoked")


class Kind(StrEnum):
    """How a device took part when it was last heard of."""

    ALWAYS_ON = "always on"
    CALLS_IN = "calls in"
    OPEN = "open camera"


@dataclass(frozen=True)
class Member:
    """An invitation and, once it is used, the device that used it. Times are Unix seconds."""

    name: str
    standing: Standing
    invited_at: float
    expires_at: float
    enrolled_at: float | None
    last_seen_at: float | None
    online: bool
    ready: bool
    """Online, and willing to take part."""
    kind: Kind
    phones: int | None
    """For an invitation that many phones share, how many may use it."""
    phones_joined: int | None
    may_be_open: bool
    """Whether the operator lets it be an open camera, which its owner must choose too."""


class Roster:
    def __init__(self, folder: Path) -> None:
        migration = Migration(lambda database: bool(_missing_columns(database)), _add_columns)
        self._db = open_database(folder / FILE_NAME, "roster", FORMAT_VERSION, _SCHEMA, migration)

    def close(self) -> None:
        self._db.close()

    def members(self) -> list[Member]:
        query = "SELECT * FROM members WHERE name IS NOT NULL ORDER BY rowid"
        return [_member(row) for row in self._db.execute(query)]

    def invite(self, name: str | None, hours: float, phones: int | None = None) -> tuple[str, str]:
        """Return the name and the token. A revoked or expired name may be given again.

        So many `phones` may share the token. Each is then a member, named after the invitation.
        """
        if phones is not None and not 1 <= phones <= MAX_PHONES:
            raise InputError(f"an invitation is for 1 to {MAX_PHONES:,} phones")
        if not 0 < hours <= MAX_INVITATION_H:
            raise InputError(f"an invitation lasts above 0 and up to {MAX_INVITATION_H} hours")
        token, now = secrets.token_urlsafe(16), time.time()
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            (last,) = self._db.execute("SELECT max(rowid) FROM members").fetchone()
            spare = (f"{'phones' if phones else 'device'}-{n}" for n in count((last or 0) + 1))
            name = (name or "").strip() or next(one for one in spare if not self._named(one))
            if len(name) > MAX_NAME_LENGTH or not name.isprintable():
                raise InputError(f"a device's name is one line of up to {MAX_NAME_LENGTH} letters")
            if earlier := self._named(name):
                if earlier.standing not in _ENDED:
                    raise InputError(
                        f"{name}: this name has been given out; choose another, or revoke it first"
                    )
                self._unlist(earlier)
            self._db.execute(
                "INSERT INTO members (name, token_digest, invited_at, expires_at, phones, "
                "phones_joined) VALUES (?, ?, ?, ?, ?, ?)",
                (name, digest(token.encode()), now, now + 3600 * hours, phones, phones and 0),
            )
        return name, token

    def enrol(self, token: str, public_key: bytes) -> str | None:
        """Return the device's name, or None. A device whose reply was lost may enrol again."""
        values = {"key": public_key, "now": time.time()}
        try:
            with self._db:
                values["token"] = self._own_invitation(digest(token.encode()), public_key)
                row = self._db.execute(
                    """UPDATE members
                    SET public_key = :key, enrolled_at = coalesce(enrolled_at, :now)
                    WHERE token_digest = :token AND revoked_at IS NULL AND phones IS NULL
                    AND (public_key = :key OR public_key IS NULL AND expires_at > :now)
                    RETURNING name""",
                    values,
                ).fetchone()
        except sqlite3.IntegrityError:  # the key is, or was, another member's
            return None
        return row["name"] if row else None

    def _own_invitation(self, token_digest: str, public_key: bytes) -> str:
        """Return the digest of a device's own invitation, making one if it has a shared one."""
        query = "SELECT * FROM members WHERE token_digest = ?"
        shared = self._db.execute(query, (token_digest,)).fetchone()
        if not shared or not shared["phones"]:
            return token_digest
        own = digest(token_digest.encode() + public_key)
        if _member(shared).standing == "invited" and not self._db.execute(query, (own,)).fetchone():
            names = (f"{shared['name']}-{n}" for n in count(shared["phones_joined"] + 1))
            self._db.execute(
                "INSERT INTO members (name, token_digest, invited_at, expires_at, kind) "
                "VALUES (?, ?, ?, ?, ?)",
                (
                    *(next(name for name in names if not self._named(name)), own),
                    *(shared["invited_at"], shared["expires_at"], Kind.CALLS_IN),
                ),
            )
            counting = "UPDATE members SET phones_joined = phones_joined + 1 WHERE token_digest = ?"
            self._db.execute(counting, (token_digest,))
        return own

    def revoke(self, name: str) -> None:
        """Shut a device out, or withdraw an invitation."""
        with self._db:
            changed = self._db.execute(
                "UPDATE members SET revoked_at = coalesce(revoked_at, ?), online = 0, ready = 0 "
                "WHERE name = ?",
                (time.time(), name.strip()),
            )
        if not changed.rowcount:
            raise InputError(f"{name}: no device or invitation has this name; see `server status`")

    def allow_open(self, name: str, *, is_allowed: bool) -> None:
        """Let a device be an open camera, or no longer. Its invitation may still be unused."""
        if not (member := self._named(name.strip())) or member.standing in _ENDED:
            raise InputError(f"{name}: no device or invitation has this name; see `server status`")
        if member.phones:
            raise InputError(f"{name}: many phones share this link; invite the camera by itself")
        kind = Kind.ALWAYS_ON if member.kind is Kind.OPEN and not is_allowed else member.kind
        with self._db:
            statement = "UPDATE members SET may_be_open = ?, kind = ? WHERE name = ?"
            self._db.execute(statement, (is_allowed, kind, member.name))

    def may_be_open(self, public_key: bytes) -> bool:
        query = "SELECT 1 FROM members WHERE public_key = ? AND may_be_open"
        return bool(self._db.execute(query, (public_key,)).fetchone())

    def remove(self, name: str) -> None:
        """Take a revoked or expired member off the list."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            ended = {one.name: one for one in self.members() if one.standing in _ENDED}
            if name not in ended:
                raise InputError(
                    f"{name}: nothing revoked or expired has this name; revoke it first"
                )
            self._unlist(ended[name])

    def _named(self, name: str) -> Member | None:
        row = self._db.execute("SELECT * FROM members WHERE name = ?", (name,)).fetchone()
        return _member(row) if row else None

    def _unlist(self, member: Member) -> None:
        """A device's row stays, without a name, so that its key is still known to be revoked."""
        self._db.execute("UPDATE members SET name = NULL WHERE name = ?", (member.name,))
        self._db.execute("DELETE FROM members WHERE name IS NULL AND public_key IS NULL")

    def name_of(self, public_key: bytes) -> str | None:
        """Return None for a key that is unknown or revoked."""
        query = "SELECT name FROM members WHERE public_key = ? AND revoked_at IS NULL"
        row = self._db.execute(query, (public_key,)).fetchone()
        return row["name"] if row else None

    def kinds(self) -> Counter[Kind]:
        """Count the enrolled devices of each kind."""
        query = """SELECT coalesce(kind, ?), count(*) FROM members
            WHERE enrolled_at AND revoked_at IS NULL GROUP BY 1"""
        return Counter({Kind(kind): n for kind, n in self._db.execute(query, (Kind.ALWAYS_ON,))})

    def revoked_keys(self) -> set[bytes]:
        query = (
            "SELECT public_key FROM members WHERE revoked_at IS NOT NULL AND public_key IS NOT NULL"
        )
        return {key for (key,) in self._db.execute(query)}

    def note_presence(self, presence: Mapping[bytes, tuple[bool, Kind]]) -> None:
        """Mark these keys' devices as online, with their readiness and kind, and no others."""
        with self._db:
            self._db.execute("UPDATE members SET online = 0, ready = 0 WHERE online")
            self._db.executemany(
                "UPDATE members SET online = 1, ready = ?, kind = ?, last_seen_at = ? "
                "WHERE public_key = ? AND revoked_at IS NULL",
                [(*about, time.time(), key) for key, about in presence.items()],
            )

    def note_call_ins(self, public_keys: Iterable[bytes]) -> None:
        with self._db:
            self._db.executemany(
                "UPDATE members SET kind = ?, last_seen_at = ? WHERE public_key = ?",
                [(Kind.CALLS_IN, time.time(), key) for key in public_keys],
            )


def _missing_columns(database: sqlite3.Connection) -> list[str]:
    found = {row["name"] for row in database.execute("PRAGMA table_info(members)")}
    return [name for name in _SINCE_FORMAT_1 if name not in found]


def _add_columns(database: sqlite3.Connection) -> None:
    for name in _missing_columns(database):
        database.execute(f"ALTER TABLE members ADD COLUMN {name} {_SINCE_FORMAT_1[name]}")


def _member(row: sqlite3.Row) -> Member:
    is_used_up = row["phones"] and row["phones_joined"] >= row["phones"]
    is_open = row["expires_at"] > time.time() and not is_used_up
    standing: Standing = "invited" if is_open else "expired"
    standing = "revoked" if row["revoked_at"] else "enrolled" if row["enrolled_at"] else standing
    return Member(
        name=row["name"],
        standing=standing,
        invited_at=row["invited_at"],
        expires_at=row["expires_at"],
        enrolled_at=row["enrolled_at"],
        last_seen_at=row["last_seen_at"],
        online=bool(row["online"]),
        ready=bool(row["ready"]),
        kind=Kind(row["kind"] or Kind.ALWAYS_ON),
        phones=row["phones"],
        phones_joined=row["phones_joined"],
        may_be_open=bool(row["may_be_open"]),
    )
