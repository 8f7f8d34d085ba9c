"""Many simulations in one folder. Each is an ordinary run, and one that has finished is kept."""

import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from visionair_data.workers import in_parallel
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress, no_progress
from visionair_model.storage.private_files import held
from visionair_server.rounds.private.budget import check_cohort
from visionair_server.rounds.run_locks import SWEEP_LOCK
from visionair_server.rounds.run_store import FILE_NAME, RunStore
from visionair_sim.datasets.samples import Warn, describe
from visionair_sim.runs import method, preparation
from visionair_sim.runs.plan import MAX_DEVICES, OPTIONS, Simulation
from visionair_sim.runs.simulate import begin, carry_on, stored_plan

_UNREADY = ".unready"
_NOT_IN_NAMES = re.compile(r"[^\w.+=-]+", re.ASCII)


def sweep(
    plans: Sequence[Simulation],
    folder: Path,
    progress: OnProgress = no_progress,
    warn: Warn = print,
) -> list[Path]:
    """Run what `folder` lacks of `plans`, and return every plan's run folder."""
    for plan in plans:
        check_cohort(plan.settings, min(plan.settings.per_round, plan.devices or MAX_DEVICES))
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / SWEEP_LOCK).exists():
        raise InputError(f"{folder}: holds files that are not a sweep's; choose another --out")
    with held(folder / SWEEP_LOCK, f"{folder}: another sweep is running here; let it finish"):
        found = [store.parent for store in folder.glob(f"*/{FILE_NAME}")]
        runs = {stored_plan(run): run for run in found if run.name != _UNREADY}
        for plan, run in runs.items():
            if plan.data and any(plan.data == wanted.data for wanted in plans):
                _check_data(plan, run)
        for plan in plans:
            if plan in runs and _must_start_again(plan, runs[plan]):
                shutil.rmtree(runs.pop(plan))
        _queue(plans, runs, folder, progress, warn)
        left = [(plan, runs[plan]) for plan in plans if not _is_finished(runs[plan])]
        for complaints in in_parallel(_run, left, "Runs", progress):
            for complaint in complaints:
                warn(complaint)
    return [runs[plan] for plan in plans]


def _queue(
    plans: Sequence[Simulation],
    runs: dict[Simulation, Path],
    folder: Path,
    progress: OnProgress,
    warn: Warn,
) -> None:
    """Give each plan that is not in `runs` its folder. Photos are measured once for all."""
    known = {plan.partition for plan in plans if "partition" not in plan.code}
    names, alike = _names([*plans, *runs]), defaultdict(list)
    for plan in plans:
        if plan not in runs:
            alike[preparation.photos_of(plan)].append(plan)
    # A partition of the user's own may have changed under its name.
    lenders = {_deal_of(plan): run for plan, run in runs.items() if plan.partition in known}
    for sharing in alike.values():
        measured = None
        for plan in sharing:
            lender = lenders.get(_deal_of(plan))
            if not (tables := lender and preparation.load_tables(plan, lender)):
                scenarios = {plan.scenario for plan in sharing}
                measured = measured or preparation.measure(plan, scenarios, progress, warn)
                tables = preparation.partitioned(plan, measured[plan.scenario], warn)
            # Under another name until it is whole, so that a stop leaves no half-made run.
            shutil.rmtree(unready := folder / _UNREADY, ignore_errors=True)
            begin(plan, unready)
            preparation.save_tables(tables, unready)
            runs[plan] = lenders[_deal_of(plan)] = unready.rename(_free(folder / names[plan]))


def _deal_of(plan: Simulation) -> tuple[object, ...]:
    """Returns a key that is equal for plans that train on the same tables."""
    dealing = plan.devices, plan.settings.seed, plan.partition
    return (*preparation.photos_of(plan), plan.scenario, *dealing)


def _run(job: tuple[Simulation, Path]) -> list[str]:
    """Finishes a run, and returns its warnings and its error, which must not stop the others."""
    (plan, folder), complaints = job, []
    try:
        carry_on(plan, folder, warn=lambda text: complaints.append(f"{folder}: {text}"))
    except InputError as error:
        complaints.append(str(error) if str(folder) in str(error) else f"{folder}: {error}")
    return complaints


def _must_start_again(plan: Simulation, folder: Path) -> bool:
    """Returns whether a run cannot carry on. Raises InputError if it ended with other code."""
    with closing(RunStore.open(folder, only_to_read=True)) as store:
        # A run that broke off is likely to be tried again with its code mended.
        if store.note("results") is None and method.changed_code(plan, store):
            return True
        method.check_same_code(plan, store, folder)
        return bool(method.why_not_resumable(plan, store))


def _is_finished(folder: Path) -> bool:
    with closing(RunStore.open(folder, only_to_read=True)) as store:
        return store.note("results") is not None


def _check_data(plan: Simulation, folder: Path) -> None:
    with closing(RunStore.open(folder, only_to_read=True)) as store:
        if not set(store.checkpoint(0).provenance.real_data) >= set(describe(plan.data)):
            raise InputError(f"{folder}: its manifest has changed since it ran; choose a new --out")


def _names(plans: Sequence[Simulation]) -> dict[Simulation, str]:
    """Names each plan by the options that vary, as in `scenario=season,seed=1,epochs=5`."""
    options = {plan: plan.options() for plan in plans}
    # Whether there is a change at all is for the scenario to say.
    values = {
        name: {one[name] for one in options.values() if one[name] or name != "change_after"}
        for name in OPTIONS
        if name != "data"
    }
    varying = [name for name in values if len(values[name]) > 1]
    return {
        plan: ",".join(f"{name}={_NOT_IN_NAMES.sub('_', str(one[name]))}" for name in varying)[:200]
        or "run"
        for plan, one in options.items()
    }


def _free(folder: Path) -> Path:
    candidate, number = folder, 1
    while candidate.exists():
        number += 1
        candidate = folder.with_name(f"{folder.name}-{number}")
    return candidate
