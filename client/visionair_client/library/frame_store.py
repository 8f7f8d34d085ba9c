"""What a library keeps for a camera that sends frame after frame."""

import sqlite3

from visionair_client.health.framing import REMEMBERED_S, Framing, framing_of
from visionair_client.health.frozen import LIGHT_CHANGES_IN_S, repeats
from visionair_client.health.state import CameraState, Health
from visionair_client.library.entry_store import EntryStore
from visionair_client.library.view_learning import placement_of

SCHEMA = """
CREATE TABLE IF NOT EXISTS camera (time_s REAL NOT NULL, state TEXT NOT NULL, reason TEXT NOT NULL)
"""
# So many of the latest frames keep their pictures, for the owner and for labels that come late.
RECENT_FRAMES = 200
_FRAMINGS_COMPARED = 400
WATCHED = ""
"""The `frame_size` of a watched folder's photo that may be thinned. It is no monitor's frame."""
IS_MONITORED = f"frame_size != '{WATCHED}'"


class FrameStore:
    """A camera's health and frames. The caller opens and commits transactions."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db, self._entries = database, EntryStore(database)

    def health(self) -> tuple[float, Health] | None:
        """Return when the camera last sent a frame, and its health then."""
        row = self._db.execute("SELECT * FROM camera").fetchone()
        return (row["time_s"], Health(CameraState(row["state"]), row["reason"])) if row else None

    def keep_health(self, time_s: float, health: Health) -> None:
        row = time_s, health.state, health.reason
        self._db.execute(
            "REPLACE INTO camera (rowid, time_s, state, reason) VALUES (1, ?, ?, ?)", row
        )

    def forget_health(self) -> None:
        self._db.execute("DELETE FROM camera")

    def since_last_kept_s(self, time_s: float) -> float:
        """Return how long before that time a frame was last kept, or 0 if none was."""
        query = f"SELECT max(time_s) FROM entries WHERE time_s < ? AND {IS_MONITORED}"
        return float(time_s - (self._db.execute(query, (time_s,)).fetchone()[0] or time_s))

    def framings(self, before_s: float) -> list[Framing]:
        """Return the recent framings, counted back from the last frame so as to span an outage."""
        rows = self._db.execute(
            "SELECT time_s, known_view, frame_size, placement FROM entries "
            f"WHERE time_s < ? AND {IS_MONITORED} ORDER BY time_s DESC LIMIT ?",
            (before_s, _FRAMINGS_COMPARED),
        ).fetchall()
        return [_framing(row) for row in rows if row["time_s"] > rows[0]["time_s"] - REMEMBERED_S]

    def accept_view(self, view_id: int) -> None:
        """Mark as healthy the frames that looked moved before this view became the usual one."""
        self._db.execute(
            "UPDATE entries SET health = 'ok', reviewed = 0 "
            "WHERE known_view = ? AND health != 'ok' AND health = 'moved'",
            (view_id,),
        )

    def anchoring_framings(self, view_id: int) -> list[Framing]:
        """Return the framings of a sample of a view's labelled frames, or else of all of them."""
        query = (
            "SELECT known_view, frame_size, placement FROM entries "
            f"WHERE known_view = ? AND {IS_MONITORED} {{}} ORDER BY rank LIMIT {_FRAMINGS_COMPARED}"
        )
        labelled = self._db.execute(query.format("AND label NOT NULL"), (view_id,)).fetchall()
        return list(map(_framing, labelled or self._db.execute(query.format(""), (view_id,))))

    def repeated(self, picture: bytes, time_s: float, view_id: int) -> str | None:
        """Return the name of an earlier photo of that view, if this one only repeats it."""
        query = (
            "SELECT name, time_s, content FROM (SELECT id, name, time_s FROM entries "
            "WHERE view = ? AND time_s <= ? ORDER BY time_s DESC LIMIT 1) "
            "JOIN pictures USING (id)"
        )
        for earlier_s in (time_s - 1, time_s - LIGHT_CHANGES_IN_S):
            row = self._db.execute(query, (view_id, earlier_s)).fetchone()
            if row and repeats(picture, row["content"], time_s - row["time_s"]):
                return str(row["name"])
        return None

    def thin(self) -> set[int]:
        """Drop the pictures of frames that are neither recent nor in their view's sample.

        Returns the scenes that never became views and now have no picture.
        """
        frames = self._db.execute(
            "SELECT entries.rowid, id, view, known_view FROM pictures CROSS JOIN entries "
            "USING (id) WHERE frame_size NOT NULL AND view_features NOT NULL ORDER BY entries.rowid"
        ).fetchall()[:-RECENT_FRAMES]
        views = {row["known_view"] for row in frames} - {None}
        needed = set[int]().union(*map(self._entries.sampled_rows, views))
        for row in frames:
            if row["rowid"] not in needed:
                self._entries.drop_picture(row["id"])
        scenes = {row["view"] for row in frames if row["known_view"] is None}
        pictured = "view = ? AND id IN (SELECT id FROM pictures) LIMIT 1"
        return {view_id for view_id in scenes if not self._entries.ids(pictured, view_id)}


def _framing(row: sqlite3.Row) -> Framing:
    return framing_of(row["known_view"], row["frame_size"], placement_of(row))
