"""Opening a versioned SQLite store."""

import sqlite3
from pathlib import Path

from visionair_model.errors import InputError, UnavailableError
from visionair_model.storage.files import refuse_newer

PASSING_ERRORS = (sqlite3.OperationalError, OSError, UnavailableError)
"""Those of a lock or a disk, after which a long-running program should try again."""
_WAIT_FOR_LOCK_S = 60


def open_database(path: Path | None, kind: str, version: int, schema: str) -> sqlite3.Connection:
    """Open the store at `path`, creating it if new; None gives one in memory.

    Deleted rows are overwritten, so that what a user removed cannot be read from the file.
    """
    database = sqlite3.connect(path or ":memory:", timeout=_WAIT_FOR_LOCK_S)
    database.row_factory = sqlite3.Row
    try:
        database.execute("PRAGMA secure_delete = ON")
        found = database.execute("PRAGMA user_version").fetchone()[0]
        if found == 0:
            database.executescript(
                f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT"
            )
    except sqlite3.DatabaseError as error:
        database.close()
        if isinstance(error, sqlite3.OperationalError):
            raise UnavailableError(
                f"{path}: this {kind} cannot be used just now ({error}); "
                "let other commands finish, check the disk, and try again"
            ) from None
        raise InputError(
            f"{path}: not a readable {kind} ({error}); restore it or move it away"
        ) from None
    if found > version:
        database.close()
    refuse_newer(path, f"a {kind}", found, version)
    return database
