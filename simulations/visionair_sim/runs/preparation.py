"""From a plan to the tables in its run folder."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from visionair_model.errors import InputError
from visionair_model.progress import OnProgress
from visionair_server.rounds.private.budget import check_cohort
from visionair_sim.datasets.builders import real_tables, rendered_tables
from visionair_sim.datasets.partition import partition
from visionair_sim.datasets.samples import Warn
from visionair_sim.datasets.scenarios import Tables
from visionair_sim.datasets.skew import dealt_anew, trainers_of
from visionair_sim.datasets.table_file import FILE_NAME, load_table, save_table
from visionair_sim.runs.method import partition_of
from visionair_sim.runs.plan import Scenario, Simulation

_BEFORE_FILE_NAME = "table-before.safetensors"


def photos_of(plan: Simulation) -> tuple[object, ...]:
    """Returns a key that is equal for plans that measure the same photos."""
    return (plan.data, plan.settings.seed) if plan.data else (plan.city, plan.phones_rendered)


def measure(
    plan: Simulation, scenarios: Collection[Scenario], progress: OnProgress, warn: Warn
) -> dict[Scenario, Tables]:
    if plan.data:
        return real_tables(plan.data, plan.settings.seed, scenarios, progress, warn)
    return rendered_tables(plan.city, plan.phones_rendered, scenarios, progress)


def partitioned(plan: Simulation, tables: Tables, warn: Warn) -> Tables:
    """Gives each row its device and fold. Raises InputError if the plan cannot run on them."""

    def one(table: pd.DataFrame, share: float) -> pd.DataFrame:
        wanted = plan.devices and max(1, round(share * plan.devices))
        table = partition(table, wanted if plan.data else _sites(table), plan.settings.seed)
        if not (table["test"] & ~table["refused"]).any():
            raise InputError("no usable photo fell on a held-out day; use more devices or photos")
        return dealt_anew(table, partition_of(plan), plan.settings.seed)

    after, before = one(tables.after, 1), None
    if plan.scenario is not Scenario.STEADY:
        old = tables.before
        if old is None or old.loc[~old["test"], "group"].nunique() < 2:
            raise InputError(
                f"too few photos come before the change of the {plan.scenario} scenario"
            )
        # A day keeps its fold, or a member would be judged on days that it had trained on.
        folds = after[~after["test"]].groupby("group")["fold"].first()
        before = one(old, _sites(old) / _sites(after))
        before["fold"] = before["group"].map(folds).fillna(before["fold"]).astype(int)
    found = Tables(after, before)
    for table in (after,) if before is None else (after, before):
        devices = devices_in(table) + extra_devices(plan, table)
        check_cohort(plan.settings, min(plan.settings.per_round, devices))
    if plan.devices and not extra_devices(plan, after) and devices_in(after) < plan.devices:
        warn(f"there are labelled photos for {devices_in(after)} devices, not {plan.devices}")
    return found


def devices_in(table: pd.DataFrame) -> int:
    return int(trainers_of(table[~table["test"]]).nunique())


def extra_devices(plan: Simulation, table: pd.DataFrame) -> int:
    """Counts the devices beyond the rendered phones, in proportion to those in `table`."""
    if plan.data or not plan.devices or plan.devices <= plan.rendered:
        return 0
    return round(devices_in(table) * (plan.devices / plan.rendered - 1))


def save_tables(tables: Tables, folder: Path) -> None:
    if tables.before is not None:
        save_table(tables.before, folder / _BEFORE_FILE_NAME)
    save_table(tables.after, folder / FILE_NAME)


def load_tables(plan: Simulation, folder: Path) -> Tables | None:
    """Returns a run's tables, or None if it was stopped before it had them."""
    names = [FILE_NAME] + [_BEFORE_FILE_NAME] * (plan.scenario is not Scenario.STEADY)
    if not all((folder / name).exists() for name in names):
        return None
    return Tables(*(load_table(folder / name) for name in names))


def _sites(table: pd.DataFrame) -> int:
    return int(table.loc[~table["test"], "site"].nunique())
