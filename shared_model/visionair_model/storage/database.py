"""Opening a versioned SQLite store, and bringing it up to date."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from visionair_model.errors import InputError, UnavailableError
from visionair_model.storage.files import refuse_newer

PASSING_ERRORS = (sqlite3.OperationalError, OSError, UnavailableError)
"""Those of a lock or a disk, after which a long-running program should try again."""
_WAIT_FOR_LOCK_S = 60
_CREATED_WITHIN_S = 0.2
_CAUSES = {
    sqlite3.SQLITE_BUSY: "is locked by another command; let that finish, and try again",
    sqlite3.SQLITE_FULL: "cannot grow, as its disk is full; free some space, and try again",
    sqlite3.SQLITE_READONLY: "or its folder is read-only; check their owner, mode and disk",
    sqlite3.SQLITE_CANTOPEN: "or its journal cannot be opened; check the folder's owner and disk",
}


@dataclass(frozen=True)
class Migration:
    """A conversion of an earlier release's content. Both get a store with today's tables."""

    is_due: Callable[[sqlite3.Connection], bool]
    apply: Callable[[sqlite3.Connection], None]
    """Runs inside a transaction, which it must not end."""


def open_database(
    path: Path | None,
    kind: str,
    version: int,
    schema: str,
    migration: Migration | None = None,
    *,
    only_to_read: bool = False,
) -> sqlite3.Connection:
    """Open the store at `path`, creating it if new; None gives one in memory.

    An earlier release's store is converted in one transaction, so a kill leaves it as it was. If it
    is opened `only_to_read`, or cannot be written, a copy in memory is converted instead.
    `schema` creates whatever tables are missing.
    """
    with ExitStack() as on_failure:
        database = on_failure.enter_context(closing(_connect(path)))
        try:
            database.execute("PRAGMA secure_delete = ON")  # or what a user removed stays readable
            found = _checked_version(database, path, kind, version)
            if found < version or (migration and migration.is_due(database)):
                copied = path is not None and (only_to_read or not os.access(path, os.W_OK))
                if copied:
                    with closing(database) as original:
                        database = on_failure.enter_context(closing(_connect(None)))
                        original.backup(database)
                with database:
                    database.executescript(f"BEGIN IMMEDIATE; {schema}")
                    # Asked again under the lock, as another process may have come first.
                    _checked_version(database, path, kind, version)
                    if migration and migration.is_due(database):
                        migration.apply(database)
                    database.execute(f"PRAGMA user_version = {version}")
                database.execute(f"PRAGMA query_only = {copied}")
        except sqlite3.OperationalError as error:
            raise unavailable(path, kind, error) from None
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{path}: not a readable {kind} ({error}); restore it or move it away"
            ) from None
        on_failure.pop_all()
    return database


def is_stored(path: Path) -> bool:
    """Return whether a store exists. Refuse an empty file, in which SQLite would start afresh."""
    if path.exists() and not path.stat().st_size:
        time.sleep(_CREATED_WITHIN_S)
        if not path.stat().st_size:
            raise InputError(f"{path}: is empty; restore it, or delete it to start afresh")
    return path.exists()


def create_if_missing(path: Path) -> None:
    """Create a store without tables, which only its owner may read."""
    if is_stored(path):
        return
    with closing(sqlite3.connect(":memory:")) as new:
        new.execute("PRAGMA user_version = 0")
        header = new.serialize()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):  # another process came first
        path.touch(mode=0o600, exist_ok=False)
        try:
            with path.open("r+b") as file:
                file.write(header)
        except OSError:  # such as a full disk
            path.unlink()
            raise


def snapshot(path: Path) -> bytes:
    """Return a store's content as of one moment, even while it is written."""
    try:
        with closing(_connect(path)) as database:
            # Reading first takes the lock, and names the cause if the store cannot be read.
            database.execute("BEGIN")
            if not database.execute("PRAGMA page_count").fetchone()[0]:
                raise sqlite3.DatabaseError("it is empty")
            return database.serialize()
    except sqlite3.OperationalError as error:
        raise unavailable(path, "store", error) from None
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: is damaged ({error}); restore it or move it away") from None


def unavailable(path: Path | None, kind: str, error: sqlite3.OperationalError) -> UnavailableError:
    """Return an error that names the file and the cause. The store itself is intact."""
    cause = _CAUSES.get(
        getattr(error, "sqlite_errorcode", 0) & 0xFF,
        f"cannot be used just now ({error}); check that its disk works and has room, and try again",
    )
    return UnavailableError(f"{path}: this {kind} {cause}")


def _connect(path: Path | None) -> sqlite3.Connection:
    database = sqlite3.connect(path or ":memory:", timeout=_WAIT_FOR_LOCK_S)
    database.row_factory = sqlite3.Row
    return database


def _checked_version(
    database: sqlite3.Connection, path: Path | None, kind: str, version: int
) -> int:
    found: int = database.execute("PRAGMA user_version").fetchone()[0]
    refuse_newer(path, f"a {kind}", found, version)
    return found
