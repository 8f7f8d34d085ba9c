"""Overwriting SQLite's journal, which holds a copy of whatever a transaction deleted."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

_CHUNK_BYTES = 1 << 20


def keep_journal(database: sqlite3.Connection) -> None:
    """Stop SQLite from unlinking the journal unwiped. Call `wipe_journal` after each commit."""
    database.execute("PRAGMA journal_mode = PERSIST")


def wipe_journal(database: sqlite3.Connection, path: Path) -> None:
    """Overwrite and remove the journal, or leave that to another process that is writing."""
    journal = Path(f"{path.resolve()}-journal")
    if not journal.exists():
        return
    (wait_ms,) = database.execute("PRAGMA busy_timeout").fetchone()
    database.execute("PRAGMA busy_timeout = 0")
    try:
        # The change itself is stored by now. What fails here is tried again by the next command.
        with suppress(sqlite3.OperationalError, OSError), database:
            database.execute("BEGIN IMMEDIATE")
            with journal.open("r+b") as file:
                size = journal.stat().st_size
                for start in range(0, size, _CHUNK_BYTES):
                    file.write(bytes(min(_CHUNK_BYTES, size - start)))
                file.flush()
                os.fsync(file.fileno())
            journal.unlink()
    finally:
        database.execute(f"PRAGMA busy_timeout = {wait_ms}")
