"""The file of the monitor's history, which is erased along with the library."""

import sqlite3
from contextlib import closing
from pathlib import Path

from visionair_model.storage.database import Migration, open_database

FORMAT_VERSION = 2
FILE_NAME = "monitor.sqlite"

_SCHEMA = """
CREATE TABLE IF NOT EXISTS frames (
    time_s REAL PRIMARY KEY, outcome TEXT NOT NULL,
    pm25 REAL, low REAL, high REAL, anchor TEXT, times_usual_haze REAL, quantiles BLOB
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS readings (
    end_s REAL, kind TEXT, start_s REAL NOT NULL, pm25 REAL NOT NULL, PRIMARY KEY (end_s, kind)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, text TEXT NOT NULL)
"""


def open_history(file: Path) -> sqlite3.Connection:
    return open_database(file, "monitor's history", FORMAT_VERSION, _SCHEMA, _ADD_QUANTILES)


def _lacks_quantiles(database: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM pragma_table_info('frames') WHERE name = 'quantiles'"
    return not database.execute(query).fetchone()


def _add_quantiles(database: sqlite3.Connection) -> None:
    database.execute("ALTER TABLE frames ADD COLUMN quantiles BLOB")


_ADD_QUANTILES = Migration(_lacks_quantiles, _add_quantiles)


def erase_history(home: Path) -> None:
    """The notes stay, so that Home Assistant still knows the monitor and no alert is repeated."""
    if (file := home / FILE_NAME).exists():
        with closing(open_history(file)) as database:
            database.execute("PRAGMA secure_delete = ON")
            with database:
                database.execute("DELETE FROM frames")
                database.execute("DELETE FROM readings")
