"""One simulated federation, from photos to a run folder."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.progress import OnProgress, no_progress
from visionair_model.storage.private_files import held
from visionair_server.rounds.private.budget import check_cohort
from visionair_server.rounds.run_locks import RUN_LOCK
from visionair_server.rounds.run_store import RoundRecord, RunStore
from visionair_sim.datasets.samples import Warn, short_names
from visionair_sim.datasets.scenarios import Tables
from visionair_sim.engines.federation import Engine, federate, held_out_scorer, in_process
from visionair_sim.evaluation import plots
from visionair_sim.evaluation.baselines import (
    FEDERATED,
    UNTUNED,
    Rivals,
    as_test_rows,
    estimates,
    without_photos,
)
from visionair_sim.evaluation.scores import Scores, by_method, confusion
from visionair_sim.runs import method, preparation
from visionair_sim.runs.first_model import first_model
from visionair_sim.runs.per_device import DEVICES_FILE, ESTIMATES_FILE, write_per_device
from visionair_sim.runs.plan import MAX_DEVICES, Simulation, as_stored
from visionair_sim.runs.round_table import history_of


@dataclass(frozen=True)
class Run:
    folder: Path
    synthetic: bool
    devices: int
    devices_reusing: int
    """Those of them that hold other devices' photos."""
    rounds: int
    training_photos: int
    test_photos: int
    refused_photos: int
    scores: dict[str, Scores]
    """On the held-out photos, by method."""
    before_change: Scores | None
    """The federated model's on the same photos, just before the scenario's change."""
    privacy: str
    epsilon_spent: float | None
    """By the run or, under the deployed protocol, by the private device that spent the most."""
    protocol: str

    @property
    def model(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def score_table(self) -> pd.DataFrame:
        """Returns `scores`, with a row for each method."""
        return pd.DataFrame.from_dict(self.scores, orient="index").rename_axis("method")

    @property
    def estimates(self) -> pd.DataFrame:
        """Returns a row for each held-out photo and method."""
        return pd.read_csv(self.folder / ESTIMATES_FILE)

    @property
    def device_scores(self) -> pd.DataFrame:
        """Returns a row for each device and method."""
        return pd.read_csv(self.folder / DEVICES_FILE)

    @property
    def history(self) -> pd.DataFrame:
        """Returns a row for each round."""
        with closing(RunStore.open(self.folder, only_to_read=True)) as store:
            return history_of(store.records())


def simulate(
    plan: Simulation,
    folder: Path,
    progress: OnProgress = no_progress,
    warn: Warn = print,
    engine: Engine = in_process,
) -> Run:
    """Start a run in `folder`, which must be new or empty."""
    check_cohort(plan.settings, min(plan.settings.per_round, plan.devices or MAX_DEVICES))
    method.rule_of(plan)
    begin(plan, folder)
    is_prepared = False
    try:
        with _working_on(folder):
            _tables(plan, folder, progress, warn)
            is_prepared = True
            return _to_the_end(plan, folder, progress, warn, engine)
    except Exception:
        if not is_prepared:
            RunStore.discard(folder)  # so that the same command works once the input is mended
            (folder / RUN_LOCK).unlink()
        raise


def begin(plan: Simulation, folder: Path) -> None:
    start = first_model(plan)
    with closing(RunStore.create(folder)) as store:
        store.begin(start)
        method.keep_digests(plan, store)
        store.keep_note("simulation", plan.to_dict())


def stored_plan(folder: Path) -> Simulation:
    with closing(RunStore.open(folder, only_to_read=True)) as store:
        stored = store.note("simulation")
    if stored is None:
        raise InputError(f"{folder}: stopped before it stored its settings; choose a new --out")
    return Simulation.from_dict(stored)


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
    texts, code = as_stored(options, Path())
    stored = replace(stored_plan(folder), code=code)
    _check_same(texts, stored, folder)
    rounds = options.get("rounds", stored.settings.rounds)
    plan = replace(stored, settings=replace(stored.settings, rounds=rounds))
    if plan.server_settings.epsilon is not None and plan != stored:
        raise InputError(
            f"{folder}: its privacy budget is spread over {stored.settings.rounds} rounds; "
            "leave --rounds out, or start a new run"
        )
    with closing(RunStore.open(folder, only_to_read=True)) as store:
        if (done := store.rounds_run()) > plan.settings.rounds:
            raise InputError(f"{folder}: has already run {done} rounds; ask for that many or more")
        if why := method.why_not_resumable(plan, store):
            raise InputError(f"{folder}: cannot be resumed, as {why}; start a new run")
        method.check_same_code(plan, store, folder)
    method.rule_of(plan)
    preparation.load_tables(plan, folder)  # so that a newer release's run is refused untouched
    return carry_on(plan, folder, progress, warn, engine)


def carry_on(
    plan: Simulation,
    folder: Path,
    progress: OnProgress = no_progress,
    warn: Warn = print,
    engine: Engine = in_process,
) -> Run:
    """Finish a run that has begun with this plan."""
    with _working_on(folder):
        return _to_the_end(plan, folder, progress, warn, engine)


def _check_same(options: dict[str, Any], stored: Simulation, folder: Path) -> None:
    if "data" in options:
        options["data"] = [str(Path(path).resolve()) for path in options["data"]]
    for name in sorted(options.keys() - {"rounds"}):
        if (before := stored.options()[name]) != options[name]:
            shown = "unset" if before in (None, []) else before
            raise InputError(
                f"{folder}: was started with --{name.replace('_', '-')} {shown}; "
                "leave the option out, or start a new run"
            )


@contextmanager
def _working_on(folder: Path) -> Iterator[None]:
    """Lets the dashboard see that the run is alive, and afterwards why it failed, if it did."""
    with (
        held(folder / RUN_LOCK, f"{folder}: another process is running this run; let it finish"),
        closing(RunStore.open(folder)) as store,
    ):
        store.keep_note("failure", None)
        try:
            yield
        except Exception as error:
            reason = str(error) if isinstance(error, InputError) else repr(error)
            with suppress(sqlite3.Error):  # a full disk must not hide the first error
                store.keep_note("failure", reason.removeprefix(f"{folder}: "))
            raise


def _to_the_end(
    plan: Simulation, folder: Path, progress: OnProgress, warn: Warn, engine: Engine
) -> Run:
    tables = _tables(plan, folder, progress, warn)
    with closing(RunStore.open(folder)) as store:
        store.keep_note("simulation", plan.to_dict())
        store.keep_note("results", None)
        baselines = without_photos(tables.after, plan.settings.seed)
        store.keep_note("baselines", by_method(as_test_rows(tables.after, baselines)))
        start = store.checkpoint(0)
        scored = partial(estimates, start=start, recipe=plan.settings.recipe)
        inputs = start.spec.inputs
        # An earlier release's network has grown to all of today's inputs, chosen or not.
        unchosen = list(set(inputs.names) - set(plan.architecture.spec().inputs.names))

        def trained(table: pd.DataFrame, last_round: int | None = None) -> Checkpoint:
            table = table.drop(columns=unchosen, errors="ignore")
            return federate(
                *(table, store, plan, held_out_scorer(table, inputs), progress),
                extra_devices=preparation.extra_devices(plan, table),
                last_round=last_round,
                engine=engine,
            )

        try:
            if tables.before is not None and store.note("before_change") is None:
                early = scored(tables.before, trained(tables.before, plan.change_after))
                store.keep_note("before_change", by_method(early)[FEDERATED])
            checkpoint = trained(tables.after)
        finally:
            store.latest().checkpoint.save(folder / "model.safetensors")
        _check_learned(folder, store.records(), warn)
        progress("Scoring", 0, 1)
        rivals = Rivals.NETWORKS if plan.rivals else Rivals.NONE
        found = scored(tables.after, checkpoint, rivals=rivals, baselines=baselines, untuned=True)
        return _finished(plan, folder, store, tables.after, found)


def _finished(
    plan: Simulation, folder: Path, store: RunStore, table: pd.DataFrame, found: pd.DataFrame
) -> Run:
    devices = write_per_device(folder, table, found, store.note("devices"))
    found = found[found["method"] != UNTUNED]
    ours, records = found[found["method"] == FEDERATED], store.records()
    reusing = preparation.extra_devices(plan, table)
    run = Run(
        folder=folder,
        synthetic=not plan.data,
        devices=preparation.devices_in(table) + reusing,
        devices_reusing=reusing,
        rounds=plan.settings.rounds,
        training_photos=len(table) - len(ours),
        test_photos=len(ours),
        refused_photos=int(ours["refused"].sum()),
        scores=by_method(found),
        before_change=store.note("before_change"),
        privacy=plan.server_settings.privacy,
        epsilon_spent=float(devices["epsilon_spent"].fillna(0).max())
        if plan.deployed
        else records[-1].epsilon,
        protocol=plan.protocol,
    )
    subject = f"{short_names(plan.data) or 'Rendered city (synthetic)'}, {run.devices} devices"
    partitioned, subject = f"{subject}; partition: {plan.partition}", f"{subject}\n{plan.protocol}"
    plots.learning_curve(
        folder / "learning-curve.png", records, run.scores, subject, plan.change_after
    )
    plots.estimate_against_truth(folder / "estimates.png", ours, subject)
    plots.holdings(folder / "partition.png", table, partitioned)
    details = {
        "confusion": confusion(ours, "us"),
        "estimates": ours[["pm25", "estimate", "low", "high"]].round(1).to_dict("list"),
    }
    # Last, since it is what marks the run as finished.
    store.keep_note("results", asdict(run) | {"folder": None} | details)
    return run


def _check_learned(folder: Path, records: list[RoundRecord], warn: Warn) -> None:
    records = [record for record in records if not record.is_idle]
    wasted = [record for record in records if record.held_back]
    if 2 * len(wasted) > len(records):
        failures = sum((Counter(r.dropped) + Counter(r.rejected) for r in wasted), Counter[str]())
        causes = ", ".join(f"{count} × {cause}" for cause, count in failures.most_common())
        if not causes or not wasted[-1].broke_off:
            causes = str(wasted[-1].held_back)
        if len(wasted) == len(records):
            raise InputError(
                f"{folder}: no round changed the model ({causes}), so nothing was learned; "
                "change the settings"
            )
        warn(f"{len(wasted)} of {len(records)} rounds left the model unchanged ({causes})")


def _tables(plan: Simulation, folder: Path, progress: OnProgress, warn: Warn) -> Tables:
    """Returns the run's tables, which are kept so that a resumed run has the same numbers."""
    while (tables := preparation.load_tables(plan, folder)) is None:
        measured = preparation.measure(plan, [plan.scenario], progress, warn)[plan.scenario]
        preparation.save_tables(preparation.partitioned(plan, measured, warn), folder)
    return tables
