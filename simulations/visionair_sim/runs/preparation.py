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
from visionair_sim.runs.plan import DEFAULT_DEVICES, Scenario, Simulation

_BEFORE_FILE_NAME = "table-before.safetensors"


def photos_of(plan: Simulation) -> tuple[object, ...]:
    """Return a key that is equal for plans that measure the same photos."""
    return (plan.data, plan.seed) if plan.data else (plan.city, _phones_to_render(plan))


def measure(
    plan: Simulation, scenarios: Collection[Scenario], progress: OnProgress, warn: Warn
) -> dict[Scenario, Tables]:
    if plan.data:
        return real_tables(plan.data, plan.seed, scenarios, progress, warn)
    return rendered_tables(plan.city, _phones_to_render(plan), scenarios, progress)


def partitioned(plan: Simulation, tables: Tables, warn: Warn) -> Tables:
    """Give each row its device and fold, or refuse tables that the plan cannot run on."""

    def dealt(table: pd.DataFrame, share_of_devices: float) -> pd.DataFrame:
        wanted = plan.devices and max(1, round(share_of_devices * plan.devices))
        table = partition(table, wanted if plan.data else _sites_in(table), plan.seed)
        if not (table["test"] & ~table["refused"]).any():
            raise InputError("no usable photo fell on a held-out day; use more devices or photos")
        table = dealt_anew(table, partition_of(plan), plan.seed)
        devices = devices_in(table) + extra_devices(plan, table)
        check_cohort(plan.settings, min(plan.per_round, devices))
        return table

    after, before = dealt(tables.after, 1), tables.before
    if plan.devices and not extra_devices(plan, after) and devices_in(after) < plan.devices:
        warn(f"there are labelled photos for {devices_in(after)} devices, not {plan.devices}")
    if plan.scenario is Scenario.STEADY:
        return Tables(after)
    if before is None or before.loc[~before["test"], "group"].nunique() < 2:
        raise InputError(f"too few photos come before the change of the {plan.scenario} scenario")
    before = dealt(before, _sites_in(before) / _sites_in(after))
    # A day keeps its fold, or a member would be judged on days that it had trained on.
    folds = after[~after["test"]].groupby("group")["fold"].first()
    before["fold"] = before["group"].map(folds).fillna(before["fold"]).astype(int)
    return Tables(after, before)


def devices_in(table: pd.DataFrame) -> int:
    return int(trainers_of(table[~table["test"]]).nunique())


def extra_devices(plan: Simulation, table: pd.DataFrame) -> int:
    """Count the devices beyond the rendered phones, in proportion to those in `table`."""
    if plan.data or not plan.devices or plan.devices <= plan.rendered:
        return 0
    return round(devices_in(table) * (plan.devices / plan.rendered - 1))


def save_tables(tables: Tables, folder: Path) -> None:
    if tables.before is not None:
        save_table(tables.before, folder / _BEFORE_FILE_NAME)
    save_table(tables.after, folder / FILE_NAME)


def load_tables(plan: Simulation, folder: Path) -> Tables | None:
    """Return a run's tables, or None if it was stopped before it had them."""
    names = [FILE_NAME] + [_BEFORE_FILE_NAME] * (plan.scenario is not Scenario.STEADY)
    if not all((folder / name).exists() for name in names):
        return None
    return Tables(*(load_table(folder / name) for name in names))


def _phones_to_render(plan: Simulation) -> int:
    return min(plan.devices or DEFAULT_DEVICES, plan.rendered)


def _sites_in(table: pd.DataFrame) -> int:
    return int(table.loc[~table["test"], "site"].nunique())
