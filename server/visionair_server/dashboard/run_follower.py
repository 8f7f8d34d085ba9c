"""Following a run that another process is writing.

A reader holds up the writer's next commit. So however many people watch, a run is read at most
twice a second, and then only its new rounds.
"""

import hashlib
import math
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
from visionair_server.dashboard.schema import Results, RunDetail, RunSummary, Setting, Stage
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
        self.folder, self.name = folder, printable(name)
        self.id = run_id or hashlib.sha256(os.fsencode(name)).hexdigest()[:10]
        self.validation = ValidationScores()
        self._lock = threading.Lock()
        self._reads_all_rounds = False  # Until someone asks for more, it holds only the latest.
        self._start_over("preparing")

    def summary(self) -> RunSummary:
        with self._lock:
            self._refresh()
            return self._detail.summary.model_copy(update=self._halt)

    def detail(self) -> RunDetail:
        with self._lock:
            self._refresh(all_rounds=True)
            summary = self._detail.summary.model_copy(update=self._halt)
            return self._detail.model_copy(update={"summary": summary})

    def records(self) -> list[RoundRecord]:
        with self._lock:
            self._refresh(all_rounds=True)
            return self._records

    def checkpoint(self, round_number: int) -> bytes | None:
        with closing(RunStore.open(self.folder, only_to_read=True)) as store:
            kept = round_number in store.kept_rounds()
            return store.checkpoint(round_number).to_bytes() if kept else None

    def _start_over(self, stage: Stage, problem: str | None = None) -> None:
        """Forget what was read, and show the run as empty."""
        self._checked_at, self._settled_mtime = -FRESH_S, math.nan
        self._stored: list[RoundRecord] = []
        self._records = self._stored  # These differ on a server, whose errors are scored again.
        # These hold changes to the summary: for when no process is at work, and those in force.
        self._if_halted: dict[str, Any] = {"stage": "stopped"}
        self._halt: dict[str, Any] = {}
        summary = RunSummary(id=self.id, name=self.name, stage=stage, problem=problem)
        self._detail = self._with_rounds(summary, baselines={}, results=None, checkpoints=[])

    def _refresh(self, *, all_rounds: bool = False) -> None:
        if all_rounds and not self._reads_all_rounds:
            self._reads_all_rounds = True
            self._start_over("preparing")
        if time.monotonic() - self._checked_at < FRESH_S:
            return
        try:
            self._read_if_changed()
            self._halt = self._halt_now()
        except (InputError, OSError, sqlite3.Error, KeyError, TypeError, ValueError) as error:
            problem = str(error) if isinstance(error, InputError) else f"cannot be read ({error})"
            self._start_over("unreadable", printable(problem))
        self._checked_at = time.monotonic()

    def _halt_now(self) -> dict[str, Any]:
        """Return what the summary should say if the run is unfinished and is not advancing."""
        summary = self._detail.summary
        if summary.stage not in _UNDER_WAY:
            return {}
        if _may_be_held(self.folder / RUN_LOCK):
            if summary.stage != "training" or not summary.updated_at:
                return {}
            patience_s = max(_STALLED_AFTER_S, _STALLED_AFTER_ROUNDS * self._stored[-1].seconds)
            is_stalled = time.time() - summary.updated_at.timestamp() > patience_s
            return {"stage": "stalled"} if is_stalled else {}
        self._read_if_changed()  # It may have finished since it was read.
        if self._detail.summary.stage not in _UNDER_WAY:
            return {}
        tick = int(time.monotonic() / FRESH_S)
        if self._if_halted["stage"] == "stopped" and _is_sweeping(self.folder.parent, tick):
            return {"stage": "waiting"}
        return self._if_halted

    def _read_if_changed(self) -> None:
        file = (self.folder / FILE_NAME).stat()
        # An empty file is a run being created, and opening it would write to it.
        if file.st_size and file.st_mtime != self._settled_mtime:
            settled = abs(time.time() - file.st_mtime) > _SETTLED_S
            with closing(RunStore.open(self.folder, only_to_read=True)) as store:
                self._read(store, datetime.fromtimestamp(file.st_mtime, UTC))
            self._settled_mtime = file.st_mtime if settled else math.nan

    def _read(self, store: RunStore, updated_at: datetime) -> None:
        simulation, server, results = map(store.note, ("simulation", "server", "results"))
        checkpoints, failure = store.kept_rounds(), store.note("failure")
        if self._reads_all_rounds:
            self._records = self._stored = _caught_up(self._stored, store)
        else:
            self._records = self._stored = [last] if (last := store.last_record()) else []
        latest = self._stored[-1] if self._stored else RoundRecord(0)
        summary = _summary(self.id, self.name, latest, simulation, server, results)
        summary.updated_at = updated_at
        summary.own_code = [str(summary.settings.get(one)) for one in store.note("code") or ()]
        if server:
            self.validation.catch_up(store)
            self._records = list(map(self.validation.rescored, self._stored))
            summary.rmse = self.validation.published.rmse if self.validation.published else None
        # The early ones stay first, so that their lines keep their colours when the rest join.
        baselines = (store.note("baselines") or {}) | (results["scores"] if results else {})
        baselines.pop("federated", None)
        self._detail = self._with_rounds(
            summary, baselines=baselines, results=results, checkpoints=checkpoints
        )

        resumable = bool(simulation) and _can_resume(summary, store)
        if summary.stage == "scoring" and checkpoints == [0]:
            # A run of an earlier release has no note of this failure.
            failure = failure or f"no round changed the model ({latest.held_back})"
            resumable = False
        self._if_halted = {"stage": "stopped", "resumable": resumable}
        if failure:
            self._if_halted |= {"stage": "failed", "problem": printable(failure)}

    def _with_rounds(self, summary: RunSummary, **stored: Any) -> RunDetail:
        return RunDetail(
            summary=summary,
            folder=printable(str(self.folder)),
            curve=curve_of(self._records),
            recent=recent_of(self._records),
            latest=self._records[-1] if self._records else None,
            **stored,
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
def _is_sweeping(folder: Path, tick: int) -> bool:
    """Try a sweep's lock once for each `tick`, since that is slow and a sweep has many runs."""
    return _may_be_held(folder / SWEEP_LOCK)


def _may_be_held(lock: Path) -> bool:
    """Return whether a lock is held, or True if it is another account's and cannot be tried."""
    try:
        return is_held(lock)
    except PermissionError:
        return True


def _caught_up(known: list[RoundRecord], store: RunStore) -> list[RoundRecord]:
    """Return all rounds, and read only the new ones unless another run has taken the folder."""
    if known and (new := store.records(known[-1].number)) and new[0] == known[-1]:
        return known + new[1:]
    return store.records()


def _summary(
    run_id: str, name: str, latest: RoundRecord, simulation: Any, server: Any, results: Any
) -> RunSummary:
    """Summarise a run from its latest round and its store's notes, any of which may be None."""
    settings = _flat(simulation or server or {})
    summary = RunSummary(
        id=run_id, name=name, stage="preparing", round=latest.number, settings=settings
    )
    summary.rmse = latest.test_rmse
    if simulation:
        planned = Settings.from_dict(simulation["settings"])
        summary.rounds, summary.synthetic = planned.rounds, not simulation["data"]
        summary.protocol = planned.protocol(is_deployed=bool(simulation.get("deployed")))
        if simulation.get("deployed"):
            summary.settings["epsilon"] = planned.device_epsilon
    if latest.number:
        summary.stage = "scoring" if latest.number == summary.rounds else "training"
    if results:
        final = Results.model_validate(results)
        labels = repr(sorted(final.estimates.pm25)).encode()
        summary.stage, summary.final = "finished", final.scores["federated"]
        summary.devices, summary.devices_reusing = final.devices, final.devices_reusing
        summary.test_photos_id = hashlib.sha256(labels).hexdigest()[:8]
    if server:
        summary.stage = "live"
    return summary


def _can_resume(run: RunSummary, store: RunStore) -> bool:
    """Return False if the run stopped halfway with state that mods or its strategy cannot store."""
    if not 0 < run.round < (run.rounds or 0) or run.settings.get("deployed"):
        return True
    has_mods = run.settings.get("mods", "none") != "none"
    return not (has_mods or unstorable_key(store.latest().strategy_state))


def _flat(plan: dict[str, Any]) -> dict[str, Setting]:
    """Return a nested plan's settings in one dictionary, without those that had no effect."""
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
    """Replace what is not valid UTF-8, which a file name may hold and JSON may not."""
    return text.encode(errors="replace").decode()
