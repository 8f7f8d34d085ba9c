"""The monitor's files: their names, the format of its history, and how they are erased.

This lies outside `monitor/` because backing up and forgetting need it, also on a phone.
"""

import json
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from visionair_model.storage.database import Migration, open_database

FORMAT_VERSION = 2
HISTORY_FILE, SETTINGS_FILE = "monitor.sqlite", "monitor.json"
ID_FILE, SECRETS_FILE = "monitor.id", "monitor.env"
MONITOR_FILES = (HISTORY_FILE, SETTINGS_FILE, ID_FILE, SECRETS_FILE)
PICTURE_NOTE, FORGOTTEN_NOTE = "picture", "forgotten until"
"""The notes with the published photo's id, and the time up to which a folder is not read again."""
SITE_REPORT, SITE_PAGE = "api/now", "page.json"
SITE_TABLE, SITE_PICTURE = "estimates.csv", "picture.jpg"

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
    def lacks_quantiles(database: sqlite3.Connection) -> bool:
        query = "SELECT 1 FROM pragma_table_info('frames') WHERE name = 'quantiles'"
        return not database.execute(query).fetchone()

    def add_quantiles(database: sqlite3.Connection) -> None:
        database.execute("ALTER TABLE frames ADD COLUMN quantiles BLOB")

    from_format_1 = Migration(lacks_quantiles, add_quantiles)
    return open_database(file, "monitor's history", FORMAT_VERSION, _SCHEMA, from_format_1)


def erase_history(home: Path) -> None:
    """Erase all frames and readings. The notes stay, so that no alert is repeated."""
    erase_from_static_site(home, SITE_REPORT, SITE_PAGE, SITE_TABLE)
    if (file := home / HISTORY_FILE).exists():
        with closing(open_history(file)) as database, database:
            database.execute("DELETE FROM frames")
            database.execute("DELETE FROM readings")
            database.execute("REPLACE INTO notes VALUES (?, ?)", (FORGOTTEN_NOTE, time.time()))


def erase_from_static_site(home: Path, *names: str) -> None:
    """Delete these published files. A running monitor writes them again from what is left."""
    # Options that are missing or damaged must not keep anyone from forgetting photos.
    with suppress(FileNotFoundError, KeyError, TypeError, ValueError):
        folder = json.loads((home / SETTINGS_FILE).read_bytes())["static_site"]
        for name in names:
            Path(folder, name).unlink(missing_ok=True)
