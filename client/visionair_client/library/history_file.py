"""The file of the monitor's history, which is erased along with the library."""

import json
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from visionair_model.storage.database import Migration, open_database

FORMAT_VERSION = 2
FILE_NAME = "monitor.sqlite"
SETTINGS_FILE = "monitor.json"
PICTURE_NOTE, FORGOTTEN_NOTE = "picture", "forgotten until"
"""The notes with the published photo's id, and the time up to which a folder is not read again."""
SITE_PICTURE, SITE_NUMBERS = "picture.jpg", ("page.json", "estimates.csv", "api/now")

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
    """The notes stay, so that no alert is repeated."""
    _erase_published(home, *SITE_NUMBERS)
    if (file := home / FILE_NAME).exists():
        with closing(open_history(file)) as database:
            database.execute("PRAGMA secure_delete = ON")
            with database:
                database.execute("DELETE FROM frames")
                database.execute("DELETE FROM readings")
                database.execute("REPLACE INTO notes VALUES (?, ?)", (FORGOTTEN_NOTE, time.time()))


def erase_published_picture(home: Path) -> None:
    """A running monitor writes it again, if its photo is still in the library."""
    _erase_published(home, SITE_PICTURE)


def _erase_published(home: Path, *names: str) -> None:
    # Options that are missing or damaged must not keep anyone from forgetting photos.
    with suppress(FileNotFoundError, KeyError, TypeError, ValueError):
        folder = json.loads((home / SETTINGS_FILE).read_bytes())["static_site"]
        for name in names:
            Path(folder, name).unlink(missing_ok=True)
