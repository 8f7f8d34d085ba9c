"""Files that only their owner may read, and work that only one process may do."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from visionair_model.errors import InputError
from visionair_model.storage.files import write_atomically


def write_privately(path: Path, content: bytes) -> None:
    """Atomically, and never for a moment readable by anyone else."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, content, mode=0o600)


@contextmanager
def held(lock: Path, refusal: str) -> Iterator[None]:
    """SQLite's file lock works on every system, and ends with its process however that ends."""
    with closing(sqlite3.connect(lock, timeout=2, isolation_level=None)) as database:
        try:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise InputError(refusal) from None
        yield


def is_held(lock: Path) -> bool:
    if not lock.exists():
        return False
    with closing(sqlite3.connect(lock, timeout=0)) as database:
        try:
            database.execute("PRAGMA user_version")
        except sqlite3.OperationalError:
            return True
    return False
