"""One simulated federation, from photos to a run folder."""

import sqlite3
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.progress import OnProgress, no_progress
from visionair_model.storage.private_files import held
from visionair_server.rounds.run_locks import RUN_LOCK
from visionair_server.rounds.run_store import FILE_NAME, RoundRecord, RunStore
from visionair_sim.datasets.samples import Warn
from visionair_sim.engines.federation import Engine, federate, held_out_scorer, in_process
from visionair_sim.evaluation import baselines
from visionair_sim.evaluation.scores import by_method
from visionair_sim.runs import method, preparation
from visionair_sim.runs.first_model import first_model
from visionair_sim.runs.plan import Simulation, parsed
from visionair_sim.runs.results import Run, write_results


def simulate(
    plan: Simulation,
    folder: Path,
    progress: OnProgress = no_progress,
    warn: Warn = print,
    engine: Engine = in_process,
) -> Run:
    """Start a run in `folder`, which must be new or empty, and finish it."""
    begin(plan, folder)
    try:
        return finish(plan, folder, progress, warn, engine)
    except Exception:
        # If the photos were refused, the same command must work once they are mended.
        if not any(folder.glob("*.safetensors")):
            for name in (FILE_NAME, RUN_LOCK):
                (folder / name).unlink(missing_ok=True)
        raise


def resume(
    folder: Path,
    options: Mapping[str, Any],
    progress: OnProgress = no_progress,
    warn: Warn = print,
    engine: Engine = in_process,
) -> Run:
    """Carry the run in `folder` on to its end, or to the option `rounds`.

    Any other `options` must be those that it has. A researcher's own code must be among them.
    """
    stored, given = stored_plan(folder), parsed(options)
    if [*map(Path.resolve, given.get("data", ()))] == [*map(Path.resolve, stored.data)]:
        given.pop("data", None)  # A link and its target are the same manifest.
    for name in sorted(given.keys() - {"rounds", "code"}):
        if getattr(stored, name) != given[name]:
            shown = "unset" if (before := stored.options()[name]) in (None, []) else before
            raise InputError(
                f"{folder}: was started with --{name.replace('_', '-')} {shown}; "
                "leave the option out, or start a new run"
            )
    plan = replace(stored, **given)
    if plan.server_settings.epsilon is not None and plan != stored:
        raise InputError(
            f"{folder}: its privacy budget is spread over {stored.rounds} rounds; "
            "leave --rounds out, or start a new run"
        )
    with RunStore.open(folder, only_to_read=True) as store:
        if (done := store.rounds_run()) > plan.rounds:
            raise InputError(f"{folder}: has already run {done} rounds; ask for that many or more")
        if why := method.why_state_is_lost(plan, store) or method.why_code_differs(plan, store):
            raise InputError(f"{folder}: cannot be resumed, as {why}; start a new run")
    method.check_method(plan)
    preparation.load_tables(plan, folder)  # so that a newer release's run is refused untouched
    return finish(plan, folder, progress, warn, engine)


def begin(plan: Simulation, folder: Path) -> None:
    """Make a run that has its plan and its first model, but no rounds."""
    start = first_model(plan)
    with RunStore.create(folder) as store:
        store.begin(start)
        store.keep_note("code", method.digests_of(plan))
        store.keep_note("simulation", plan.to_dict())


def stored_plan(folder: Path) -> Simulation:
    with RunStore.open(folder, only_to_read=True) as store:
        if stored := store.note("simulation"):
            return Simulation.from_dict(stored)
    raise InputError(f"{folder}: stopped before it stored its settings; choose a new --out")


def finish(
    plan: Simulation, folder: Path, progress: OnProgress, warn: Warn, engine: Engine = in_process
) -> Run:
    """Finish a run that has begun. The dashboard sees that it is alive, and why it failed."""
    busy = f"{folder}: another process is running this run; let it finish"
    with held(folder / RUN_LOCK, busy), RunStore.open(folder) as store:
        store.keep_note("failure", None)
        try:
            return _train_and_score(plan, folder, store, progress, warn, engine)
        except Exception as error:
            reason = str(error) if isinstance(error, InputError) else repr(error)
            with suppress(sqlite3.Error):  # a full disk must not hide the first error
                store.keep_note("failure", reason.removeprefix(f"{folder}: "))
            raise


def _train_and_score(
    plan: Simulation,
    folder: Path,
    store: RunStore,
    progress: OnProgress,
    warn: Warn,
    engine: Engine,
) -> Run:
    # Every run trains on the tables as they were stored, so that a resumed one gets the same.
    while (tables := preparation.load_tables(plan, folder)) is None:
        measured = preparation.measure(plan, [plan.scenario], progress, warn)[plan.scenario]
        preparation.save_tables(preparation.partitioned(plan, measured, warn), folder)
    store.keep_note("simulation", plan.to_dict())
    store.keep_note("results", None)
    no_photos = baselines.without_photos(tables.after, plan.seed)
    store.keep_note("baselines", by_method(baselines.as_test_rows(tables.after, no_photos)))
    start = store.checkpoint(0)
    estimated = partial(baselines.estimates, start=start, recipe=plan.settings.recipe)
    # An earlier release's network has grown to all of today's inputs, chosen or not.
    unchosen = list(set(start.spec.inputs.names) - set(plan.spec.inputs.names))

    def trained(table: pd.DataFrame, last_round: int | None = None) -> Checkpoint:
        table = table.drop(columns=unchosen, errors="ignore")
        return federate(
            *(table, store, plan, held_out_scorer(table, start.spec.inputs), progress),
            extra_devices=preparation.extra_devices(plan, table),
            last_round=last_round,
            engine=engine,
        )

    try:
        if tables.before is not None and store.note("before_change") is None:
            early = estimated(tables.before, trained(tables.before, plan.change_after))
            store.keep_note("before_change", by_method(early)[baselines.FEDERATED])
        model = trained(tables.after)
    finally:
        store.latest().checkpoint.save(folder / "model.safetensors")
    _check_learned(folder, store.records(), warn)
    progress("Scoring", 0, 1)
    rivals = baselines.Rivals.NETWORKS if plan.rivals else baselines.Rivals.NONE
    found = estimated(tables.after, model, rivals=rivals, baselines=no_photos, untuned=True)
    return write_results(plan, folder, store, tables.after, found)


def _check_learned(folder: Path, records: list[RoundRecord], warn: Warn) -> None:
    """Warn if most rounds left the model unchanged, and fail if all did."""
    records = [record for record in records if not record.is_idle]
    wasted = [record for record in records if record.held_back]
    if 2 * len(wasted) <= len(records):
        return
    failures = sum((record.failures for record in wasted), Counter[str]())
    causes = ", ".join(f"{count} × {cause}" for cause, count in failures.most_common())
    if not causes or not wasted[-1].broke_off:
        causes = str(wasted[-1].held_back)
    if len(wasted) == len(records):
        raise InputError(
            f"{folder}: no round changed the model ({causes}), so nothing was learned; "
            "change the settings"
        )
    warn(f"{len(wasted)} of {len(records)} rounds left the model unchanged ({causes})")
