"""The file of the monitor's history, which is erased along with the library."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from visionair_model.errors import InputError
from visionair_model.storage.database import Migration, open_database

FORMAT_VERSION = 2
FILE_NAME = "monitor.sqlite"
PICTURE_NOTE, SITE_NOTE = "picture", "static site"
"""The names of the notes with the published photo's id, and the folder of `--static-site`."""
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


def erase_published_picture(home: Path) -> None:
    """A running monitor writes it again, if its photo is still in the library."""
    _erase_published(home, SITE_PICTURE)


def _erase_published(home: Path, *names: str) -> None:
    if (file := home / FILE_NAME).exists():
        # A damaged history must not keep anyone from forgetting photos.
        with suppress(InputError, sqlite3.DatabaseError), closing(open_history(file)) as database:
            for (folder,) in database.execute(
                "SELECT text FROM notes WHERE name = ?", (SITE_NOTE,)
            ):
                for name in names:
                    Path(folder, name).unlink(missing_ok=True)
