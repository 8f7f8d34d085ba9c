"""One federation of Milan's and Vancouver's cameras, beside each alone.

python benchmarks/two_cameras.py "$VISIONAIR_TEST_DATA"
"""

import argparse
from contextlib import closing
from pathlib import Path

import cameras
import numpy as np
import pandas as pd

from visionair_data.workers import in_parallel
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.progress import no_progress
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings
from visionair_sim.datasets.partition import Split, partition, splits
from visionair_sim.datasets.table import measured
from visionair_sim.engines.federation import federate
from visionair_sim.evaluation.baselines import FEDERATED, estimates
from visionair_sim.evaluation.scores import scores
from visionair_sim.runs.plan import HoldOut, Simulation

FEW_DAYS = 3
ROUNDS_WITH_FEW = 100


def federated(tables: list[pd.DataFrame], rounds: int = Settings.rounds) -> pd.DataFrame:
    """Each camera's photos stay on the devices that they have in a federation of its own."""
    firsts = np.cumsum([0, *(table["device"].max() + 1 for table in tables)])
    table = pd.concat(
        [
            one.assign(device=one["device"] + first)
            for one, first in zip(tables, firsts, strict=False)
        ],
        ignore_index=True,
    )
    settings = Settings(rounds)
    with closing(RunStore()) as store:
        store.begin(start := Checkpoint.untrained(Provenance()))
        model = federate(table, store, Simulation(settings=settings))
        found = estimates(table, model, start, settings.recipe)
    return found[found["method"] == FEDERATED]


def with_few_labels(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """One device, with labels on one day in each of a few groups."""
    days = table[~table["test"]].groupby("group")["day"].first()
    chosen = days.sample(FEW_DAYS, random_state=seed)
    return partition(table[table["test"] | table["day"].isin(chosen)], 1, seed)


def one_fold(job: tuple[int, tuple[Split, Split]]) -> pd.DataFrame:
    fold, of_each_camera = job
    tables = [partition(measured(split.train, split.test), None, 0) for split in of_each_camera]
    found = [federated(tables).assign(labels="all", federation="both")]
    for own, other in (tables, tables[::-1]):
        few, site = with_few_labels(own, fold), own["site"].iloc[0]
        helped = federated([few, other], ROUNDS_WITH_FEW)
        found += [
            federated([own]).assign(labels="all", federation="alone"),
            federated([few], ROUNDS_WITH_FEW).assign(labels="few", federation="alone"),
            helped[helped["site"] == site].assign(labels="few", federation="both"),
        ]
    return pd.concat(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    photos = cameras.milan(data), cameras.around_midday(cameras.vancouver(data))
    folds = zip(*(splits(samples, HoldOut.DAYS, 5, 0) for samples in photos), strict=True)
    found = pd.concat(in_parallel(one_fold, list(enumerate(folds)), "Folds", no_progress))
    rows = {case: scores(part) for case, part in found.groupby(["site", "labels", "federation"])}
    table = pd.DataFrame(rows.values(), list(rows))
    print(table[["rmse", "r2", "coverage", "width", "caught", "false_alarms"]].round(3).to_string())


if __name__ == "__main__":
    main()
