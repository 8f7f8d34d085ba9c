"""Following a run that another process is writing.

A reader holds up the writer's next commit. So however many people watch, a run is read at most
twice a second, and only its new rounds are.
"""

import hashlib
import os
import sqlite3
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from visionair_model.errors import InputError
from visionair_model.storage.private_files import is_held
from visionair_server.dashboard.progress import curve_of, recent_of
from visionair_server.dashboard.schema import Results, RunDetail, RunSummary, Scores, Setting, Stage
from visionair_server.dashboard.validation_scores import ValidationScores
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.run_locks import RUN_LOCK, SWEEP_LOCK
from visionair_server.rounds.run_store import FILE_NAME, RoundRecord, RunStore
from visionair_server.rounds.settings import Settings
from visionair_server.rounds.strategies.state_dict import unstorable_key

FRESH_S = 0.5
# File times are this coarse at worst, so a later write can leave a recent time unchanged.
_SETTLED_S = 2
_STALLED_AFTER_S, _STALLED_AFTER_ROUNDS = 600, 20
_UNDER_WAY = ("preparing", "training", "scoring")
_OF_RENDERED_CITY = ("city", "rendered")


class FollowedRun:
    def __init__(self, folder: Path, name: str, run_id: str | None = None) -> None:
        self.folder = folder
        self.id = run_id or hashlib.sha256(os.fsencode(name)).hexdigest()[:10]
        self.name = printable(name)
        self._lock = threading.RLock()
        self._checked_at = -FRESH_S
        self._settled_mtime: float | None = None
        self._summary = RunSummary(id=self.id, name=self.name, stage="preparing")
        self._failure: str | None = None
        self._can_resume = False
        self._halt: dict[str, Any] = {}
        self._results: Results | None = None
        self._baselines: dict[str, Scores] = {}
        self._checkpoints: list[int] = []
        self._stored: list[RoundRecord] = []
        self._records: list[RoundRecord] = []
        self.validation = ValidationScores()
        self._opened = False
        self._detail: RunDetail | None = None

    def summary(self) -> RunSummary:
        with self._lock:
            self._refresh()
            return self._summary.model_copy(update=self._halt)

    def records(self) -> list[RoundRecord]:
        """Return all of its rounds. Until this is first called, only the latest is held."""
        with self._lock:
            if not self._opened:
                self._opened, self._stored = True, []
                self._checked_at, self._settled_mtime = -FRESH_S, None
            self._refresh()
            return self._records

    def detail(self) -> RunDetail:
        with self._lock:
            self.records()
            summary = self.summary()
            self._detail = self._detail or RunDetail(
                summary=summary,
                folder=printable(str(self.folder)),
                curve=curve_of(self._records),
                recent=recent_of(self._records),
                latest=self._records[-1] if self._records else None,
                baselines=self._baselines,
                results=self._results,
                checkpoints=self._checkpoints,
            )
            return self._detail.model_copy(update={"summary": summary})

    def checkpoint(self, round_number: int) -> bytes | None:
        with closing(RunStore.open(self.folder, only_to_read=True)) as store:
            kept = round_number in store.kept_rounds()
            return store.checkpoint(round_number).to_bytes() if kept else None

    def _refresh(self) -> None:
        if time.monotonic() - self._checked_at < FRESH_S:
            return
        try:
            self._read_if_changed()
            halted = self._summary.stage in _UNDER_WAY and not _may_be_held(self.folder / RUN_LOCK)
            if halted:
                self._read_if_changed()  # It may have ended between the reading and the check.
            self._halt = self._why_halted() if halted and self._summary.stage in _UNDER_WAY else {}
            if not halted and self._has_stalled():
                self._halt = {"stage": "stalled"}
        except (InputError, OSError, sqlite3.Error, KeyError, TypeError, ValueError) as error:
            problem = str(error) if isinstance(error, InputError) else f"cannot be read ({error})"
            self._summary = RunSummary(
                id=self.id, name=self.name, stage="unreadable", problem=printable(problem)
            )
            self._records, self._checkpoints, self._results, self._detail = [], [], None, None
            self._stored, self._baselines, self._halt, self._settled_mtime = [], {}, {}, None
        self._checked_at = time.monotonic()

    def _read_if_changed(self) -> None:
        file = (self.folder / FILE_NAME).stat()
        # An empty file is a run being created, and opening it would write to it.
        if file.st_size and file.st_mtime != self._settled_mtime:
            settled = abs(time.time() - file.st_mtime) > _SETTLED_S
            with closing(RunStore.open(self.folder, only_to_read=True)) as store:
                self._read(store, datetime.fromtimestamp(file.st_mtime, UTC))
            self._settled_mtime = file.st_mtime if settled else None

    def _has_stalled(self) -> bool:
        """Whether its process has finished no round for far longer than one takes."""
        written_at = self._summary.updated_at
        if self._summary.stage != "training" or not written_at:
            return False
        patience_s = max(_STALLED_AFTER_S, _STALLED_AFTER_ROUNDS * self._stored[-1].seconds)
        return time.time() - written_at.timestamp() > patience_s

    def _why_halted(self) -> dict[str, Any]:
        """Return the stage of an unfinished run that no process is working on."""
        if self._summary.stage == "scoring" and self._checkpoints == [0]:
            # Earlier releases noted no failure.
            reason = self._failure or f"no round changed the model ({self._records[-1].held_back})"
            return {"stage": "failed", "problem": printable(reason)}
        if self._failure:
            problem = printable(self._failure)
            return {"stage": "failed", "problem": problem, "resumable": self._can_resume}
        if _is_sweeping(self.folder.parent, int(time.monotonic() / FRESH_S)):
            return {"stage": "waiting"}
        return {"stage": "stopped", "resumable": self._can_resume}

    def _read(self, store: RunStore, updated_at: datetime) -> None:
        simulation, server, results = map(store.note, ("simulation", "server", "results"))
        self._checkpoints, self._failure = store.kept_rounds(), store.note("failure")
        if not self._opened:
            self._stored = [last] if (last := store.last_record()) else []
        else:
            self._stored = _caught_up(self._stored, store)
        self._records = self._stored
        rmse = self._stored[-1].test_rmse if self._stored else None
        if server:
            self.validation.catch_up(store)
            self._records = list(map(self.validation.rescored, self._stored))
            rmse = self.validation.published.rmse if self.validation.published else None
        self._results = results and Results.model_validate(results)
        # The early ones stay first, so that their lines keep their colours when the rest join.
        scores = (store.note("baselines") or {}) | (results["scores"] if results else {})
        self._baselines = {
            name: Scores.model_validate(one) for name, one in scores.items() if name != "federated"
        }
        self._detail = None
        latest = self._records[-1] if self._records else None
        done = latest.number if latest else 0
        planned = simulation["settings"]["rounds"] if simulation else None
        settings, own_code = _flat(simulation or server or {}), store.note("code") or {}
        # What mods and some strategies remember between rounds is not stored.
        is_halfway = bool(planned and 0 < done < planned) and not settings.get("deployed")
        forgets = is_halfway and (
            settings.get("mods", "none") != "none" or unstorable_key(store.latest().strategy_state)
        )
        self._can_resume = bool(simulation) and not forgets
        self._summary = RunSummary(
            id=self.id,
            name=self.name,
            stage="live" if server else _stage(done, planned, finished=results is not None),
            synthetic=bool(simulation) and not simulation["data"],
            round=done,
            rounds=planned,
            updated_at=updated_at,
            rmse=rmse,
            settings=settings,
            own_code=[str(settings.get(option)) for option in own_code],
            protocol=simulation and _protocol(simulation),
            **(_outcome(self._results) if self._results else {}),
        )


class Runs:
    """The simulations in a folder or up to two levels below it, and a server's `live` run."""

    def __init__(self, folder: Path, live: FollowedRun | None) -> None:
        self.folder = folder
        self._live = [live] if live else []
        self._lock = threading.Lock()
        self._listed_at = -FRESH_S
        self._runs: dict[Path, FollowedRun] = {}

    def all(self) -> list[FollowedRun]:
        return self._live + self.simulations()

    def simulations(self) -> list[FollowedRun]:
        with self._lock:
            if time.monotonic() - self._listed_at >= FRESH_S:
                stores = (f for n in range(3) for f in self.folder.glob("*/" * n + FILE_NAME))
                self._runs = {
                    file: self._runs.get(file) or FollowedRun(file.parent, self._name(file.parent))
                    for file in stores
                    if not (ServerFolder.is_at(file.parent) or file.parent.name.startswith("."))
                }
                self._listed_at = time.monotonic()
            return list(self._runs.values())

    def _name(self, folder: Path) -> str:
        if folder == self.folder:
            return folder.resolve().name
        return folder.relative_to(self.folder).as_posix()


@lru_cache(64)
def _is_sweeping(folder: Path, moment: int) -> bool:
    """Cached for the `moment`: finding a lock held takes a while, and a sweep has many runs."""
    return _may_be_held(folder / SWEEP_LOCK)


def _may_be_held(lock: Path) -> bool:
    """Trying a lock needs the right to write it. Another account's run is shown as it stands."""
    try:
        return is_held(lock)
    except PermissionError:
        return True


def _caught_up(known: list[RoundRecord], store: RunStore) -> list[RoundRecord]:
    if known and (new := store.records(known[-1].number)) and new[0] == known[-1]:
        return known + new[1:]
    return store.records()  # for the first time, or another run has taken this folder


def _outcome(results: Results) -> dict[str, Any]:
    labels = repr(sorted(results.estimates.pm25)).encode()
    return {
        "devices": results.devices,
        "devices_reusing": results.devices_reusing,
        "test_photos_id": hashlib.sha256(labels).hexdigest()[:8],
        "final": results.scores["federated"],
    }


def _protocol(plan: dict[str, Any]) -> str:
    return Settings.from_dict(plan["settings"]).protocol(is_deployed=bool(plan.get("deployed")))


def _stage(done: int, planned: int | None, *, finished: bool) -> Stage:
    if finished:
        return "finished"
    return "preparing" if done == 0 else "scoring" if done == planned else "training"


def _flat(plan: dict[str, Any]) -> dict[str, Setting]:
    flat: dict[str, Setting] = {}
    for name, value in plan.items():
        if isinstance(value, dict):
            flat |= _flat(value)
        elif name == "data":
            flat[name] = printable(", ".join(value)) or "rendered city"
        elif not (plan.get("data") and name in _OF_RENDERED_CITY):
            flat[name] = value
    return flat


def printable(text: str) -> str:
    """A file name need not be valid UTF-8, but JSON must."""
    return text.encode(errors="replace").decode()
