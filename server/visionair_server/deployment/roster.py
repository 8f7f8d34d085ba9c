"""Who was invited, who joined, and who is online. Only the digests of tokens are stored."""

import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic.dataclasses import dataclass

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
_SINCE_FORMAT_1 = "kind TEXT", "phones INTEGER", "phones_joined INTEGER", "may_be_open INTEGER"
_MEMBERS = """
SELECT name, invited_at, expires_at, enrolled_at, last_seen_at, online, ready, phones,
    phones_joined, coalesce(kind, 'always on') AS kind, may_be_open IS TRUE AS may_be_open,
    CASE WHEN revoked_at THEN 'revoked' WHEN enrolled_at THEN 'enrolled'
        WHEN expires_at <= :now OR phones_joined >= phones THEN 'expired'
        ELSE 'invited' END AS standing
FROM members WHERE name IS NOT NULL
"""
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
    standing: Literal["invited", "expired", "enrolled", "revoked"]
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
        migration = Migration(_is_format_1, _add_columns)
        self._db = open_database(folder / FILE_NAME, "roster", FORMAT_VERSION, _SCHEMA, migration)

    def close(self) -> None:
        self._db.close()

    def members(self) -> list[Member]:
        rows = self._db.execute(f"{_MEMBERS} ORDER BY rowid", {"now": time.time()})
        return [Member(**row) for row in rows]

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
            stem = "phones" if phones else "device"
            name = (name or "").strip() or self._unused_name(stem, (last or 0) + 1)
            if len(name) > MAX_NAME_LENGTH or not name.isprintable():
                raise InputError(f"a device's name is one line of up to {MAX_NAME_LENGTH} letters")
            if earlier := self._find("name", name):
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
        token_digest = digest(token.encode())
        # A phone that shares a token gets a row of its own, under this digest.
        phone_digest = digest(token_digest.encode() + public_key)
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            query = "SELECT token_digest FROM members WHERE public_key = ?"
            if earlier := self._db.execute(query, (public_key,)).fetchone():
                is_repeat = earlier["token_digest"] in (token_digest, phone_digest)
                return self.name_of(public_key) if is_repeat else None
            invitation = self._find("token_digest", token_digest)
            if not invitation or invitation.standing != "invited":
                return None
            name = invitation.name
            if invitation.phones:
                name = self._add_phone(invitation, phone_digest)
            statement = "UPDATE members SET public_key = ?, enrolled_at = ? WHERE name = ?"
            self._db.execute(statement, (public_key, time.time(), name))
        return name

    def _add_phone(self, shared: Member, token_digest: str) -> str:
        """Add a member for one more phone of a shared invitation, and return its name."""
        name = self._unused_name(shared.name, (shared.phones_joined or 0) + 1)
        self._db.execute(
            "INSERT INTO members (name, token_digest, invited_at, expires_at, kind) "
            "VALUES (?, ?, ?, ?, ?)",
            (name, token_digest, shared.invited_at, shared.expires_at, Kind.CALLS_IN),
        )
        counting = "UPDATE members SET phones_joined = phones_joined + 1 WHERE name = ?"
        self._db.execute(counting, (shared.name,))
        return name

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
        if not (member := self._find("name", name.strip())) or member.standing in _ENDED:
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
            if not (member := self._find("name", name)) or member.standing not in _ENDED:
                raise InputError(
                    f"{name}: nothing revoked or expired has this name; revoke it first"
                )
            self._unlist(member)

    def _find(self, column: Literal["name", "token_digest"], value: str) -> Member | None:
        values = {"value": value, "now": time.time()}
        row = self._db.execute(f"{_MEMBERS} AND {column} = :value", values).fetchone()
        return Member(**row) if row else None

    def _unused_name(self, stem: str, first_number: int) -> str:
        names = (f"{stem}-{number}" for number in count(first_number))
        return next(name for name in names if not self._find("name", name))

    def _unlist(self, member: Member) -> None:
        """Free a member's name. A device's row stays, so that its key stays revoked."""
        self._db.execute("UPDATE members SET name = NULL WHERE name = ?", (member.name,))
        self._db.execute("DELETE FROM members WHERE name IS NULL AND public_key IS NULL")

    def name_of(self, public_key: bytes) -> str | None:
        """Return a device's name, or None if its key is unknown or revoked."""
        query = "SELECT name FROM members WHERE public_key = ? AND revoked_at IS NULL"
        row = self._db.execute(query, (public_key,)).fetchone()
        return row["name"] if row else None

    def kinds(self) -> Counter[Kind]:
        """Count the enrolled devices of each kind."""
        query = """SELECT coalesce(kind, ?), count(*) FROM members
            WHERE enrolled_at AND revoked_at IS NULL GROUP BY 1"""
        return Counter({Kind(kind): n for kind, n in self._db.execute(query, (Kind.ALWAYS_ON,))})

    def revoked_keys(self) -> set[bytes]:
        query = "SELECT public_key FROM members WHERE revoked_at IS NOT NULL"
        return {key for (key,) in self._db.execute(query) if key}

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


def _is_format_1(database: sqlite3.Connection) -> bool:
    return "kind" not in [row["name"] for row in database.execute("PRAGMA table_info(members)")]


def _add_columns(database: sqlite3.Connection) -> None:
    for column in _SINCE_FORMAT_1:
        database.execute(f"ALTER TABLE members ADD COLUMN {column}")
