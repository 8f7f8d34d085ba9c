"""What the monitor has seen: each frame's estimate, the readings, and its own notes."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from visionair_client.library.history_file import FILE_NAME, open_history
from visionair_model.estimator.distribution import Distribution
from visionair_model.storage.database import PASSING_ERRORS

LONGEST_READING_S = 3 * 3600

SEEN = "seen"
"""The outcome of a frame that showed the air."""
HIDDEN = "hidden"
"""The outcome of a frame whose haze may be water or glare. It joins no mean."""


class FrameRecord(NamedTuple):
    time_s: float
    outcome: str
    """`SEEN`, `HIDDEN`, or the kind of a refusal, for which the rest is unknown."""
    pm25: float = 0.0
    low: float = 0.0
    high: float = 0.0
    anchor: str | None = None
    times_usual_haze: float | None = None
    quantiles: bytes | None = None
    """As 32-bit floats. Frames of format 1 have none, and its hidden ones no numbers at all."""

    @property
    def has_air(self) -> bool:
        """Whether it has a distribution of PM2.5."""
        return self.outcome == SEEN or self.quantiles is not None

    @property
    def distribution(self) -> Distribution:
        if self.quantiles is None:
            return Distribution.through(self.low, self.pm25, self.high)
        return Distribution(np.array(self.pm25), np.frombuffer(self.quantiles, "<f4"))


class Reading(NamedTuple):
    """A mean over the period after `start_s`, up to and including `end_s`."""

    end_s: float
    kind: Literal["sensor", "station"]
    start_s: float
    pm25: float


class History:
    """For several threads. What is added waits in memory until `save` has succeeded.

    So a monitor whose disk is full goes on answering, and loses nothing once there is room.
    """

    def __init__(self, home: Path) -> None:
        self._file = home / FILE_NAME
        self._lock = threading.Lock()
        self._frames: dict[float, FrameRecord] = {}
        self._readings: dict[tuple[float, str], Reading] = {}
        self._notes: dict[str, str] = {}
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file.touch(mode=0o600)
        with self._opened() as database:
            self._saved_notes = dict(map(tuple, database.execute("SELECT name, text FROM notes")))

    def add_frame(self, frame: FrameRecord) -> None:
        with self._lock:
            self._frames[frame.time_s] = frame

    def add_readings(self, readings: Iterable[Reading]) -> None:
        """A later one replaces one of its kind that ends at the same time."""
        with self._lock:
            self._readings.update(((one.end_s, one.kind), one) for one in readings)

    def note(self, name: str) -> str | None:
        return (self._saved_notes | self._notes).get(name)

    def keep_note(self, name: str, text: str) -> None:
        if text != self.note(name):
            self._notes[name] = text

    def save(self) -> None:
        """In one transaction. Raises one of `PASSING_ERRORS` if the disk refuses."""
        if not (self._frames or self._readings or self._notes):
            return
        with self._opened() as database:
            with database:
                insert = database.executemany
                insert("REPLACE INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, ?)", self._frames.values())
                insert("REPLACE INTO readings VALUES (?, ?, ?, ?)", self._readings.values())
                insert("REPLACE INTO notes VALUES (?, ?)", self._notes.items())
            self._saved_notes |= self._notes
            self._frames, self._readings, self._notes = {}, {}, {}

    def frames(self, after_s: float, until_s: float) -> list[FrameRecord]:
        """Oldest first."""
        query = "SELECT * FROM frames WHERE time_s > ? AND time_s <= ?"
        with self._opened() as database:
            found = {
                row[0]: FrameRecord(*row) for row in database.execute(query, (after_s, until_s))
            }
            found |= {at: one for at, one in self._frames.items() if after_s < at <= until_s}
        return sorted(found.values())

    def has_frame(self, time_s: float) -> bool:
        return bool(self.frames(time_s - 0.001, time_s))

    def last_seen_s(self, until_s: float) -> float | None:
        """When a frame last showed the air."""
        query = (
            "SELECT time_s FROM frames WHERE outcome = ? AND time_s <= ? ORDER BY 1 DESC LIMIT 1"
        )
        with self._opened() as database:
            times = [at for (at,) in database.execute(query, (SEEN, until_s))]
            times += [at for at, one in self._frames.items() if one.outcome == SEEN]
        return max((at for at in times if at <= until_s), default=None)

    def first_frame_s(self) -> float | None:
        with self._opened() as database:
            saved = database.execute("SELECT time_s FROM frames ORDER BY 1 LIMIT 1")
            return min([*(at for (at,) in saved), *self._frames], default=None)

    def readings(self, after_s: float, until_s: float) -> list[Reading]:
        """Those that end in this time, oldest first."""
        query = "SELECT * FROM readings WHERE end_s > ? AND end_s <= ?"
        with self._opened() as database:
            rows = database.execute(query, (after_s, until_s))
            found = {(row[0], row[1]): Reading(*row) for row in rows}
            found |= {
                key: one for key, one in self._readings.items() if after_s < key[0] <= until_s
            }
        return sorted(found.values())

    def label_at(self, time_s: float) -> float | None:
        """A station comes before a sensor, as in `dataset build`."""
        later = self.readings(time_s - 0.001, time_s + LONGEST_READING_S)
        covering = [one for one in later if one.start_s < time_s]
        return max(covering, key=lambda one: one.kind == "station").pm25 if covering else None

    def close(self) -> None:
        with suppress(*PASSING_ERRORS):
            self.save()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            database = open_history(self._file)
            with closing(database):
                yield database
