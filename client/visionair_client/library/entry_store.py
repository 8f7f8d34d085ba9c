"""The table of a library's photos. Taking in a new frame never reads more than a sample of it."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Any

from visionair_client.library.details import Details, conditions_json
from visionair_client.library.entry import Entry
from visionair_model.conditions import Conditions

# A view's sample: so many of its labelled photos, and so many of all, spread evenly over its hours.
LABELLED_IN_A_SAMPLE, ANY_IN_A_SAMPLE = 1000, 400
_MOST_EXAMPLES = 5000

# `details` is the source of `conditions`, and `label` is `pm25` or else the bulletin's.
# `view` may be a scene that is not learned yet; `known_view` is set once the photo is measured
# against it, at `revision`. `shifts` brings such measurements to the view's latest revision.
# `frame_size` is set only where the picture may be thinned. Samples take the lowest `rank` first.
SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, day INTEGER NOT NULL, time_s REAL NOT NULL,
    rank REAL NOT NULL, frame_size TEXT,
    pm25 REAL, from_readings INTEGER NOT NULL DEFAULT 0, label_removed INTEGER NOT NULL DEFAULT 0,
    label REAL, series_doubt TEXT, view_doubt TEXT, trusted INTEGER NOT NULL DEFAULT 0,
    health TEXT NOT NULL DEFAULT 'ok', outdated INTEGER NOT NULL DEFAULT 0,
    reviewed INTEGER NOT NULL DEFAULT 0,
    view INTEGER NOT NULL, known_view INTEGER, revision INTEGER, placement BLOB NOT NULL,
    details TEXT NOT NULL, conditions TEXT NOT NULL, bulletin TEXT NOT NULL DEFAULT '{}',
    features TEXT NOT NULL, view_features TEXT
);
CREATE INDEX IF NOT EXISTS by_name ON entries (name);
CREATE INDEX IF NOT EXISTS by_time ON entries (time_s);
CREATE INDEX IF NOT EXISTS frames ON entries (time_s) WHERE frame_size IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_scene ON entries (view, time_s);
CREATE INDEX IF NOT EXISTS by_view ON entries (known_view, time_s, day, label);
CREATE INDEX IF NOT EXISTS by_rank ON entries (known_view, rank);
CREATE INDEX IF NOT EXISTS labelled ON entries (known_view, rank) WHERE label IS NOT NULL;
CREATE INDEX IF NOT EXISTS unmeasured ON entries (view) WHERE view_features IS NULL;
CREATE INDEX IF NOT EXISTS unreviewed ON entries (known_view) WHERE NOT reviewed;
CREATE INDEX IF NOT EXISTS unsound ON entries (known_view, health) WHERE health != 'ok';
CREATE INDEX IF NOT EXISTS doubted ON entries (known_view, trusted, series_doubt, view_doubt, day)
    WHERE coalesce(series_doubt, view_doubt) IS NOT NULL;
CREATE TABLE IF NOT EXISTS pictures (id TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS shifts (
    view INTEGER NOT NULL, revision INTEGER NOT NULL, shift TEXT NOT NULL,
    PRIMARY KEY (view, revision)
)"""

DOUBT = "coalesce(series_doubt, view_doubt)"
_IN_SAMPLE = """
    SELECT * FROM (
        SELECT rowid FROM entries WHERE known_view IS ?1 AND label IS NOT NULL
        ORDER BY rank LIMIT ?2
    ) UNION SELECT * FROM (
        SELECT rowid FROM entries WHERE known_view IS ?1 ORDER BY rank LIMIT ?3
    )"""
_SELECT = f"""
    SELECT id, name, day, pm25, from_readings, label_removed, health, outdated, known_view,
        conditions, bulletin, features, view_features, shift, iif(trusted, NULL, {DOUBT}) AS doubt,
        json_extract(details, '$.derived.fetched.typical_pm25') AS fetched_typical_pm25
    FROM entries LEFT JOIN shifts USING (view, revision)"""
_LABEL = "coalesce(pm25, iif(label_removed, NULL, json_extract(bulletin, '$.pm25')))"

# Parsing a sample's rows is slow, and recognising them as unchanged is quick.
_parsed = lru_cache(2 * (LABELLED_IN_A_SAMPLE + ANY_IN_A_SAMPLE))(Entry.from_record)


class EntryStore:
    """The tables of entries and pictures. The caller opens and commits transactions."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    def row(self, photo_id: str) -> sqlite3.Row | None:
        found = self._db.execute("SELECT * FROM entries WHERE id = ?", (photo_id,))
        return next(found, None)

    def get(self, photo_id: str) -> Entry | None:
        return next(iter(self.where("id = ?", (photo_id,))), None)

    def where(self, condition: str, values: Sequence[Any] | dict[str, Any] = ()) -> list[Entry]:
        """Return the entries that meet an SQL condition, which may end with an order or limit."""
        rows = self._db.execute(f"{_SELECT} WHERE {condition}", values)
        return list(map(Entry.from_record, rows))

    def since(self, start: datetime | None) -> list[Entry]:
        return self.where("time_s >= ? ORDER BY day, id", [start.timestamp() if start else -1e18])

    def sample(self, view_id: int | None) -> list[Entry]:
        """Return the photos that stand for a view: all of them, until it has very many."""
        query = f"{_SELECT} WHERE entries.rowid IN ({_IN_SAMPLE})"
        rows = self._db.execute(query, (view_id, LABELLED_IN_A_SAMPLE, ANY_IN_A_SAMPLE))
        return sorted(map(_parsed, rows), key=lambda entry: (entry.day, entry.id))

    def sampled_rows(self, view_id: int) -> set[int]:
        rows = self._db.execute(_IN_SAMPLE, (view_id, LABELLED_IN_A_SAMPLE, ANY_IN_A_SAMPLE))
        return {rowid for (rowid,) in rows}

    def outnumber_a_sample(self, view_id: int) -> bool:
        return bool(self.ids("view = ? LIMIT 1 OFFSET ?", view_id, ANY_IN_A_SAMPLE))

    def believed(self) -> list[Entry]:
        """Return the labelled photos to train on, from every view's sample."""
        views = self._db.execute("SELECT DISTINCT known_view FROM entries WHERE label IS NOT NULL")
        samples = (self.sample(view_id) for (view_id,) in views.fetchall())
        found = [entry for sample in samples for entry in sample if entry.believed_pm25 is not None]
        chosen = sorted(found, key=lambda entry: _stable_random(entry.id))[:_MOST_EXAMPLES]
        return sorted(chosen, key=lambda entry: (entry.day, entry.id))

    def page(self, view_id: int | None, before: str | None, limit: int) -> list[Entry]:
        """Return a view's latest photos, or those before one of them. The newest comes first."""
        last = self.row(before) if before else None
        return self.where(
            "known_view IS ? AND (time_s, id) < (?, ?) ORDER BY time_s DESC, id DESC LIMIT ?",
            (view_id, last["time_s"] if last else 1e18, before or "", limit),
        )

    def ids(self, condition: str = "1", *values: Any) -> list[str]:
        found = self._db.execute(f"SELECT id FROM entries WHERE {condition}", values)
        return [photo_id for (photo_id,) in found]

    def called(self, id_or_name: str) -> list[str]:
        return self.ids("id = ?", id_or_name) or self.ids("name = ?", id_or_name)

    def details(self, photo_id: str) -> Details | None:
        return Details.from_json(row["details"]) if (row := self.row(photo_id)) else None

    def doubted(self) -> list[Entry]:
        return self.where(f"{DOUBT} IS NOT NULL AND NOT trusted ORDER BY +time_s")

    def insert(self, photo_id: str, columns: dict[str, Any]) -> None:
        hour_s = columns["time_s"] // 3600 * 3600
        query = "SELECT count(*) FROM entries WHERE view = ? AND time_s >= ? AND time_s < ?"
        (earlier,) = self._db.execute(query, (columns["view"], hour_s, hour_s + 3600)).fetchone()
        columns = columns | {"id": photo_id, "rank": earlier + _stable_random(photo_id)}
        names, marks = ", ".join(columns), ", ".join(f":{name}" for name in columns)
        self._db.execute(f"INSERT INTO entries ({names}) VALUES ({marks})", columns)

    def newest_row(self) -> int:
        """Return the highest row number, or 0 for an empty table."""
        return int(self._db.execute("SELECT max(rowid) FROM entries").fetchone()[0] or 0)

    def is_only_label_of_its_day(self, photo_id: str) -> bool:
        row = self.row(photo_id)
        if row is None or row["label"] is None:
            return False
        same_day = (
            "time_s BETWEEN ?1 - 86400 AND ?1 + 86400 AND day = ?2 AND label NOT NULL LIMIT 2"
        )
        return len(self.ids(same_day, row["time_s"], row["day"])) == 1

    def update(self, photo_id: str, **columns: Any) -> None:
        changes = ", ".join(f"{name} = :{name}" for name in columns)
        statement = f"UPDATE entries SET {changes} WHERE id = :id"
        self._db.execute(statement, columns | {"id": photo_id})

    def relabel(self, photo_id: str, **columns: Any) -> bool:
        """Update what its label comes from, and return whether that replaced an earlier label."""
        if (before := self.row(photo_id)) is None:
            return False
        self.update(photo_id, **columns)
        changed = self._db.execute(
            f"UPDATE entries SET label = {_LABEL}, series_doubt = NULL, view_doubt = NULL, "
            f"trusted = 0, reviewed = 0 WHERE id = ? AND label IS NOT {_LABEL}",
            (photo_id,),
        )
        return bool(changed.rowcount) and before["label"] is not None

    def remove(self, photo_ids: Iterable[str]) -> set[int]:
        """Delete entries and their pictures, and return the ids of their views."""
        views: set[int] = set()
        for photo_id in photo_ids:
            removal = "DELETE FROM entries WHERE id = ? RETURNING view"
            views.update(view_id for (view_id,) in self._db.execute(removal, (photo_id,)))
            self.drop_picture(photo_id)
        _parsed.cache_clear()
        return views

    def picture(self, photo_id: str) -> bytes | None:
        row = self._db.execute("SELECT content FROM pictures WHERE id = ?", (photo_id,)).fetchone()
        return row["content"] if row else None

    def has_picture(self, photo_id: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM pictures WHERE id = ?", (photo_id,)).fetchone())

    def keep_picture(self, photo_id: str, picture: bytes) -> None:
        self._db.execute("REPLACE INTO pictures VALUES (?, ?)", (photo_id, picture))

    def drop_picture(self, photo_id: str) -> None:
        self._db.execute("DELETE FROM pictures WHERE id = ?", (photo_id,))


def described(details: Details, known: Conditions, day: date) -> dict[str, Any]:
    """Return the columns that say when and where. A photo without a time is filed under noon."""
    return {
        "details": details.to_json(),
        "conditions": conditions_json(known),
        "day": day.toordinal(),
        "time_s": (known.taken_at or datetime.combine(day, time(12), UTC)).timestamp(),
    }


def measured(view_id: int, revision: int, features: dict[str, float] | None) -> dict[str, Any]:
    """Return the columns that hold a photo's view features, or say that it has none."""
    return {
        "view_features": json.dumps(features or {}),
        "known_view": view_id if features else None,
        "revision": revision,
    }


def _stable_random(photo_id: str) -> float:
    """Return a number from 0 to 1 that looks random, and is always the same for one photo."""
    return zlib.crc32(photo_id.encode()) / 2**32
