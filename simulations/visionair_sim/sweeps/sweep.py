"""Many simulations in one folder. Each is an ordinary run, and one that has finished is kept."""

import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from visionair_data.workers import in_parallel
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress, no_progress
from visionair_model.storage.private_files import held
from visionair_server.rounds.run_locks import SWEEP_LOCK
from visionair_server.rounds.run_store import FILE_NAME, RunStore
from visionair_sim.datasets.samples import Warn, describe
from visionair_sim.runs import method, preparation
from visionair_sim.runs.plan import OPTIONS, Simulation
from visionair_sim.runs.simulate import begin, finish, stored_plan

_UNREADY = ".unready"
_NOT_IN_NAMES = re.compile(r"[^\w.+=,-]+", re.ASCII)
Runs = dict[Simulation, Path]


def sweep(
    plans: Sequence[Simulation],
    folder: Path,
    progress: OnProgress = no_progress,
    warn: Warn = print,
) -> list[Path]:
    """Run what `folder` lacks of `plans`, and return every plan's run folder."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / SWEEP_LOCK).exists():
        raise InputError(f"{folder}: holds files that are not a sweep's; choose another --out")
    with held(folder / SWEEP_LOCK, f"{folder}: another sweep is running here; let it finish"):
        runs, finished = _earlier_runs(plans, folder)
        _begin_missing(plans, runs, folder, progress, warn)
        left = [(plan, runs[plan]) for plan in plans if runs[plan] not in finished]
        for complaint in chain.from_iterable(in_parallel(_run, left, "Runs", progress)):
            warn(complaint)
    return [runs[plan] for plan in plans]


def _earlier_runs(plans: Sequence[Simulation], folder: Path) -> tuple[Runs, set[Path]]:
    """Return the folder's runs and the finished ones, after deleting any that must start again."""
    wanted, runs, finished, stuck = {plan: plan for plan in plans}, {}, set(), []
    manifests = {data: set(describe(data)) for data in {plan.data for plan in plans}}
    found = {store.parent for store in folder.glob(f"*/{FILE_NAME}")} - {folder / _UNREADY}
    for run in sorted(found):
        stored = stored_plan(run)
        plan = wanted.get(stored)  # which also has the researcher's objects
        with RunStore.open(run, only_to_read=True) as store:
            if manifests.get(stored.data, set()) - set(store.checkpoint(0).provenance.real_data):
                raise InputError(
                    f"{run}: its manifest has changed since it ran; choose a new --out"
                )
            changed = plan and method.why_code_differs(plan, store)
            if store.note("results"):
                if changed:
                    raise InputError(f"{run}: {changed}; delete this run, or choose a new --out")
                finished.add(run)
            # A run that broke off is likely to be tried again with its code mended.
            elif changed or (plan and method.why_state_is_lost(plan, store)):
                stuck.append(run)
                continue
        runs[stored] = run
    for run in stuck:
        shutil.rmtree(run)
    return runs, finished


def _begin_missing(
    plans: Sequence[Simulation], runs: Runs, folder: Path, progress: OnProgress, warn: Warn
) -> None:
    """Add a folder to `runs` for each plan that lacks one. Photos are measured once for all."""
    names, by_photos = _folder_names([*plans, *runs]), defaultdict(list)
    for plan in plans:
        if plan not in runs:
            by_photos[preparation.photos_of(plan)].append(plan)
    # Runs lend their tables to new ones, but a user's partition may have changed under its name.
    lenders = {_tables_key(p): run for p, run in runs.items() if not method.is_own(p, "partition")}
    for sharing in by_photos.values():
        measured = None
        for plan in sharing:
            lender = lenders.get(_tables_key(plan))
            if not (tables := lender and preparation.load_tables(plan, lender)):
                scenarios = {plan.scenario for plan in sharing}
                measured = measured or preparation.measure(plan, scenarios, progress, warn)
                tables = preparation.partitioned(plan, measured[plan.scenario], warn)
            # It has another name until it is whole, so that a stop leaves no half-made run.
            shutil.rmtree(unready := folder / _UNREADY, ignore_errors=True)
            begin(plan, unready)
            preparation.save_tables(tables, unready)
            places = (folder / (names[plan] + f"-{n}" * (n > 1)) for n in count(1))
            free = next(place for place in places if not place.exists())
            runs[plan] = lenders[_tables_key(plan)] = unready.rename(free)


def _tables_key(plan: Simulation) -> tuple[object, ...]:
    """Return a key that is equal for plans that train on the same tables."""
    return *preparation.photos_of(plan), plan.scenario, plan.devices, plan.seed, plan.partition


def _folder_names(plans: Sequence[Simulation]) -> dict[Simulation, str]:
    """Name each plan by the options that vary, as in `seed=1,scenario=season,epochs=5`."""
    values = {name: {getattr(plan, name) for plan in plans} for name in OPTIONS if name != "data"}
    values["change_after"].discard(0)  # The scenario already says whether there is a change.
    varying = [name for name in values if len(values[name]) > 1]
    texts = {plan: ",".join(f"{one}={getattr(plan, one)}" for one in varying) for plan in plans}
    return {plan: _NOT_IN_NAMES.sub("_", text)[:200] or "run" for plan, text in texts.items()}


def _run(job: tuple[Simulation, Path]) -> list[str]:
    """Finish a run, and return its warnings and its error, which must not stop the others."""
    (plan, folder), complaints = job, []
    try:
        finish(plan, folder, no_progress, lambda text: complaints.append(f"{folder}: {text}"))
    except InputError as error:
        complaints.append(str(error) if str(folder) in str(error) else f"{folder}: {error}")
    return complaints
