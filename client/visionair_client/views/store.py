"""The views of a library: their table, and the order in which a photo is compared with them."""

import sqlite3
from collections.abc import Callable, Iterator
from functools import partial

from safetensors.numpy import load

from visionair_client.views.alignment import signature
from visionair_client.views.search import Search
from visionair_client.views.view import View

PHOTOS_FOR_A_VIEW = 3
# A photo is compared with this many of the most recently seen views, and of scenes not yet learned.
_VIEWS_COMPARED = 100
_LONE_SCENES_COMPARED = 30
# Learning a view again measures its photos again, so it waits for this much growth.
_GROWTH = 1.25
_PHOTOS_IN_A_BATCH, _GROWTH_IN_A_BATCH = 16, 4

# `content` comes last, so that SQLite need not read through it for the other columns.
SCHEMA = """
CREATE TABLE IF NOT EXISTS views (
    id INTEGER PRIMARY KEY AUTOINCREMENT, photos INTEGER NOT NULL, latest_photo INTEGER NOT NULL,
    learned_from INTEGER NOT NULL, revision INTEGER NOT NULL,
    signature BLOB NOT NULL, content BLOB NOT NULL
)"""


class ViewStore:
    """The table of views. The caller opens and commits transactions."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database
        self._loaded: dict[int, tuple[int, View]] = {}

    def get(self, view_id: int) -> tuple[int, View]:
        """Return a view's revision and the view, from memory unless it has been learned again."""
        loaded_revision = self._loaded[view_id][0] if view_id in self._loaded else -1
        query = "SELECT revision, content FROM views WHERE id = ? AND revision != ?"
        if row := self._db.execute(query, (view_id, loaded_revision)).fetchone():
            if len(self._loaded) > 2 * _VIEWS_COMPARED:
                self._loaded.clear()
            self._loaded[view_id] = row["revision"], View.from_bytes(row["content"])
        return self._loaded[view_id]

    def revision_and_shape(self, view_id: int) -> tuple[int, tuple[int, ...]]:
        """Return a view's revision and its frame's shape, which any release's view can give."""
        query = "SELECT revision, content FROM views WHERE id = ?"
        revision, content = self._db.execute(query, (view_id,)).fetchone()
        return revision, load(content)["sky"].shape

    def create(self, view: View) -> int:
        statement = "INSERT INTO views VALUES (NULL, 0, 0, 1, 0, ?, ?)"
        return self._db.execute(statement, _stored(view)).lastrowid or 0

    def count_photo(self, view_id: int, photo_row: int | None, *, is_new: bool) -> None:
        statement = "UPDATE views SET photos = photos + ?, latest_photo = ? WHERE id = ?"
        self._db.execute(statement, (is_new, photo_row, view_id))

    def revise(self, view_id: int, view: View | None, photos: int) -> None:
        """Replace or remove a view."""
        if view is None:
            self._db.execute("DELETE FROM views WHERE id = ?", (view_id,))
            return
        self._db.execute(
            "UPDATE views SET photos = ?, learned_from = ?, revision = revision + 1, "
            "signature = ?, content = ? WHERE id = ?",
            (photos, photos, *_stored(view), view_id),
        )

    def has(self, view_id: int) -> bool:
        """Return whether a view still exists. It is removed with the last of its pictures."""
        return bool(self._db.execute("SELECT 1 FROM views WHERE id = ?", (view_id,)).fetchone())

    def unload(self) -> None:
        """Forget the loaded views after a rollback, which frees their ids and revisions."""
        self._loaded.clear()

    def latest(self, count: int) -> list[int]:
        """Return the ids of the views that were photographed last."""
        query = "SELECT id FROM views ORDER BY latest_photo DESC LIMIT ?"
        return [view_id for (view_id,) in self._db.execute(query, (count,))]

    def grown(self) -> list[int]:
        """Return the ids of the views that are due to be learned again."""
        return self._grown_to(PHOTOS_FOR_A_VIEW, _GROWTH)

    def outgrown(self) -> list[int]:
        """Return the ids of the views that are worth learning again in the middle of a batch."""
        return self._grown_to(_PHOTOS_IN_A_BATCH, _GROWTH_IN_A_BATCH)

    def _grown_to(self, photos: int, growth: float) -> list[int]:
        query = "SELECT id FROM views WHERE photos >= max(?, ? * learned_from)"
        return [view_id for (view_id,) in self._db.execute(query, (photos, growth))]

    def any_learned(self) -> bool:
        query = "SELECT 1 FROM views WHERE learned_from >= ?"
        return bool(self._db.execute(query, (PHOTOS_FOR_A_VIEW,)).fetchone())

    def to_read(self, search: Search) -> Iterator[tuple[int, View]]:
        """Yield the learned views that a photo may be measured against, the likeliest first."""
        return _in_order(self._recent(ready=True), [], self.get, search)

    def to_join(self, search: Search) -> Iterator[tuple[int, View]]:
        """Yield the views of `to_read` in the same order, and then the scenes not yet learned."""
        return _in_order(self._recent(ready=True), self._recent(ready=False), self.get, search)

    def to_join_later(self) -> Callable[[Search], Iterator[tuple[int, View]]]:
        """Return `to_join` as it stands now, for a thread that may not use the database."""
        views, scenes = self._recent(ready=True), self._recent(ready=False)
        loaded = {row["id"]: self.get(row["id"]) for row in (*views, *scenes)}
        return partial(_in_order, views, scenes, loaded.__getitem__)

    def _recent(self, *, ready: bool) -> list[sqlite3.Row]:
        """Return the latest views, or scenes that are not `ready`, with the largest first."""
        query = """
            SELECT id, signature FROM (
                SELECT id, signature, photos FROM views WHERE (photos >= ?) = ?
                ORDER BY latest_photo DESC LIMIT ?
            ) ORDER BY photos DESC, id DESC"""
        limit = _VIEWS_COMPARED if ready else _LONE_SCENES_COMPARED
        return self._db.execute(query, (PHOTOS_FOR_A_VIEW, ready, limit)).fetchall()


def _in_order(
    views: list[sqlite3.Row],
    scenes: list[sqlite3.Row],
    get: Callable[[int], tuple[int, View]],
    search: Search,
) -> Iterator[tuple[int, View]]:
    likeliest_first = (views[i] for i in search.order([row["signature"] for row in views]))
    for row in (*likeliest_first, *scenes):
        yield row["id"], get(row["id"])[1]


def _stored(view: View) -> tuple[bytes, bytes]:
    return signature(view.keys[0]), view.to_bytes()
