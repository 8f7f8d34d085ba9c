"""What the monitor has seen: each frame's estimate, the readings, and its own notes."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from visionair_client.monitor_files import HISTORY_FILE, open_history
from visionair_data.readings.doubts import doubts
from visionair_model.errors import InputError, UnavailableError
from visionair_model.estimator.distribution import Distribution
from visionair_model.storage.database import PASSING_ERRORS, create_if_missing

LONGEST_READING_S = 3 * 3600
# A clock that was never set starts in 1970, 1980 or 2000. This is 2001.
_EARLIEST_S = 978_307_200
# Whether a sensor is stuck shows only over this time.
_DOUBTED_OVER_S = 50 * 3600

SEEN = "seen"
"""The outcome of a frame that showed the air."""
HIDDEN = "hidden"
"""The outcome of a frame whose haze may be water or glare. It joins no mean."""


class FrameRecord(NamedTuple):
    time_s: float
    outcome: str
    """`SEEN`, `HIDDEN`, or else the kind of a refusal, which has none of the fields below."""
    pm25: float = 0.0
    low: float = 0.0
    high: float = 0.0
    anchor: str | None = None
    times_usual_haze: float | None = None
    quantiles: bytes | None = None
    """They are 32-bit floats. Frames of format 1 have none, and its hidden ones no numbers."""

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
    """A history that several threads may use. Changes wait in memory until `save` has succeeded.

    So a monitor whose disk is full goes on answering, and loses nothing once there is room.
    """

    def __init__(
        self,
        home: Path,
        is_daylight: Callable[[float], bool] = lambda _: True,
        *,
        shows_readings: bool = True,
    ) -> None:
        self._file, self._lock = home / HISTORY_FILE, threading.Lock()
        self._is_daylight, self._shows_readings = is_daylight, shows_readings
        self._frames: dict[float, FrameRecord] = {}
        self._readings: dict[tuple[float, str], Reading | None] = {}  # None withdraws one.
        self._notes: dict[str, str] = {}
        create_if_missing(self._file)
        with self._opened() as database:
            if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("it fails SQLite's check")
            self._saved_notes = dict(map(tuple, database.execute("SELECT name, text FROM notes")))

    def shows(self, time_s: float) -> bool:
        """Return whether a frame of this time belongs in the history."""
        return time_s >= _EARLIEST_S and self._is_daylight(time_s)

    def add_frame(self, frame: FrameRecord) -> None:
        with self._lock:
            self._frames[frame.time_s] = frame

    def remove_frames(self, times_s: Iterable[float]) -> None:
        with self._opened() as database, database:
            for time_s in times_s:
                self._frames.pop(time_s, None)
                database.execute("DELETE FROM frames WHERE time_s = ?", (time_s,))

    def add_readings(self, readings: Iterable[Reading], withdrawn: Iterable[Reading] = ()) -> None:
        """Add and withdraw readings. Each replaces one of its kind that ends at the same time."""
        with self._lock:
            self._readings.update((one[:2], None) for one in withdrawn)
            self._readings.update((one[:2], one) for one in readings)

    def note(self, name: str) -> str | None:
        return (self._saved_notes | self._notes).get(name)

    def keep_note(self, name: str, text: str) -> None:
        if text != self.note(name):
            self._notes[name] = text

    def save(self) -> None:
        """Store all changes in one transaction, or raise one of `PASSING_ERRORS`."""
        if not (self._frames or self._readings or self._notes):
            return
        with self._opened() as database:
            withdrawn = [key for key, one in self._readings.items() if one is None]
            readings = filter(None, self._readings.values())
            with database:
                run = database.executemany
                run("DELETE FROM readings WHERE end_s = ? AND kind = ?", withdrawn)
                run("REPLACE INTO readings VALUES (?, ?, ?, ?)", readings)
                run("REPLACE INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, ?)", self._frames.values())
                run("REPLACE INTO notes VALUES (?, ?)", self._notes.items())
            self._saved_notes |= self._notes
            self._frames, self._readings, self._notes = {}, {}, {}

    def frames(self, after_s: float, until_s: float) -> list[FrameRecord]:
        """Return the frames of this time, oldest first."""
        query = "SELECT * FROM frames WHERE time_s > ? AND time_s <= ?"
        with self._opened() as database:
            rows = database.execute(query, (after_s, until_s))
            found = {row[0]: FrameRecord(*row) for row in rows} | self._frames
        return [found[at] for at in sorted(found) if after_s < at <= until_s and self.shows(at)]

    def last_seen_s(self, until_s: float) -> float:
        """Return when a frame last showed the air, or 0 if none has."""
        query = "SELECT time_s FROM frames WHERE outcome = ? AND time_s <= ? ORDER BY 1 DESC"
        with self._opened() as database:
            times = [at for (at,) in database.execute(f"{query} LIMIT 1", (SEEN, until_s))]
            times += [at for at, one in self._frames.items() if one.outcome == SEEN]
        return float(max((at for at in times if at <= until_s), default=0))

    def first_frame_s(self) -> float | None:
        query = "SELECT time_s FROM frames WHERE time_s >= ? ORDER BY 1 LIMIT 1"
        with self._opened() as database:
            saved = database.execute(query, (_EARLIEST_S,))
            return min([*(at for (at,) in saved), *self._frames], default=None)

    def readings(self, after_s: float, until_s: float) -> list[Reading]:
        """Return the readings that end in this time, oldest first."""
        query = "SELECT * FROM readings WHERE end_s > ? AND end_s <= ?"
        with self._opened() as database:
            rows = database.execute(query, (after_s, until_s))
            found = {row[:2]: Reading(*row) for row in rows} | self._readings
        return sorted(one for one in found.values() if one and after_s < one.end_s <= until_s)

    def shown_readings(self, after_s: float, until_s: float) -> list[Reading]:
        """Return the readings that may be published, without error codes or a stuck sensor's."""
        if not self._shows_readings:
            return []
        around = self.readings(after_s - _DOUBTED_OVER_S, until_s + _DOUBTED_OVER_S)
        believed: list[Reading] = []
        for kind in {one.kind for one in around}:
            own = [one for one in around if one.kind == kind]
            found = doubts(*np.array([(one.end_s, one.pm25) for one in own]).T)
            believed += (one for one, doubt in zip(own, found, strict=True) if not doubt)
        return sorted(one for one in believed if after_s < one.end_s <= until_s)

    def checksum(self, after_s: float, until_s: float) -> list[object]:
        """Return a value that changes whenever this time's frames or shown readings do."""
        first_s, last_s = after_s - _DOUBTED_OVER_S, until_s + _DOUBTED_OVER_S
        query = """SELECT (SELECT total(time_s) FROM frames WHERE time_s BETWEEN ?1 AND ?2),
            (SELECT total(end_s * (pm25 + 1)) FROM readings WHERE end_s BETWEEN ?1 AND ?2)"""
        with self._opened() as database:
            unsaved = [*self._frames.items(), *((key[0], r) for key, r in self._readings.items())]
            saved = database.execute(query, (first_s, last_s)).fetchone()
        return [*saved, *(change for change in unsaved if first_s <= change[0] <= last_s)]

    def label_at(self, time_s: float) -> float | None:
        """Return the reading for this time. As in `dataset build`, a station's comes first."""
        later = self.readings(time_s - 0.001, time_s + LONGEST_READING_S)
        covering = [one for one in later if one.start_s < time_s]
        return max(covering, key=lambda one: one.kind == "station").pm25 if covering else None

    def close(self) -> None:
        with suppress(*PASSING_ERRORS):
            self.save()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """Open the file. Damage is raised as a passing error, so that the monitor can report it."""
        try:
            with self._lock, closing(open_history(self._file)) as database:
                yield database
        except InputError as error:
            raise UnavailableError(str(error)) from None
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            damaged = f"{self._file}: is damaged ({error}); restore it or move it away"
            raise UnavailableError(damaged) from None
