"""What the default noise costs a real network of three devices, over 60 rounds.

    visionair train "$VISIONAIR_TEST_DATA"/india-nepal/manifest.csv --rendered-cities 48 --out M
    visionair simulate --out RUN
    python benchmarks/three_devices.py "$VISIONAIR_TEST_DATA" M RUN

Each network starts from a model that never saw its camera: the starter, or `M` for Milan. The last
column is for a newcomer with no labels, which has only the federation to learn from.
"""

import argparse
from contextlib import closing
from pathlib import Path

import cameras
import numpy as np
import pandas as pd
from curious.playing import BudgetedDevice

from visionair_client.estimating.predictor import Predictor
from visionair_client.federation.client_app import client_app
from visionair_client.training.personal import personalised
from visionair_data.workers import in_parallel
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_model.model.tensorflow_descent import with_tensorflow
from visionair_model.progress import no_progress
from visionair_server.rounds.loop import RoundPolicy, server_app
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings
from visionair_sim.datasets.partition import partition, splits
from visionair_sim.datasets.table import examples_of, measured
from visionair_sim.datasets.table_file import load_table
from visionair_sim.engines.grid import InProcessGrid
from visionair_sim.evaluation.scores import scores
from visionair_sim.runs.plan import HoldOut

DEVICES, ROUNDS, FOLDS = 3, 60, 5


class QuickDevice(BudgetedDevice):
    descend = staticmethod(with_tensorflow)


def federated(start: Checkpoint, holdings: list[Examples], settings: Settings) -> Checkpoint:
    devices = [QuickDevice(lambda own=own: own, [number]) for number, own in enumerate(holdings)]
    app = client_app(lambda context: devices[context.node_config["partition-id"]])
    with closing(RunStore()) as store:
        store.begin(start)
        InProcessGrid(app, DEVICES).serve(server_app(store, RoundPolicy(settings)))
        return store.latest().checkpoint


def one_fold(job: tuple[str, Checkpoint, pd.DataFrame, int]) -> pd.DataFrame:
    camera, start, table, seed = job
    table = partition(table[~table["refused"]], DEVICES, seed)
    photos, held_out = examples_of(table, start.spec.inputs), table["test"].to_numpy()
    on = [(table["device"] == number).to_numpy() for number in range(DEVICES)]
    holdings, found = [photos.where(rows & ~held_out) for rows in on], []
    for rounds, model in {
        "none": start,
        "exact": federated(start, holdings, Settings(ROUNDS, seed=seed)),
        "noisy": federated(start, holdings, Settings(ROUNDS, seed=seed, private=True)),
    }.items():
        for own, rows in zip(holdings, on, strict=True):
            test = photos.where(rows & held_out)
            tuned = personalised(model, own, with_tensorflow) or model
            said = Predictor(tuned, own).predict(test.inputs, test.view)
            columns = {"pm25": test.pm25, "estimate": said.pm25, "low": said.low, "high": said.high}
            unlabelled = Predictor(model, own.where(np.arange(0)), own)
            newcomer = to_log(unlabelled.predict(test.inputs, test.view).pm25) - test.log_pm25
            found.append(pd.DataFrame(columns).assign(camera=camera, rounds=rounds, off=newcomer))
    return pd.concat(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "without_milan", "run"):
        parser.add_argument(name, type=Path)
    given, starter = parser.parse_args(), Checkpoint.load()
    city = load_table(given.run / "table.safetensors")
    jobs = [("rendered city", starter, city, seed) for seed in range(3)]
    for camera, start, samples, seeds in (
        ("milan", Checkpoint.load(given.without_milan), cameras.milan(given.data), 3),
        ("vancouver", starter, cameras.around_midday(cameras.vancouver(given.data)), 1),
    ):
        for seed in range(seeds):
            for fold, split in enumerate(splits(samples, HoldOut.DAYS, FOLDS, seed)):
                jobs.append((camera, start, measured(split.train, split.test), FOLDS * seed + fold))
    found = pd.concat(in_parallel(one_fold, jobs, "Folds", no_progress))
    rows = {
        case: {name: scores(part)[name] for name in ("rmse", "coverage")}
        | {"newcomer's log error": np.sqrt(np.mean(part["off"] ** 2))}
        for case, part in found.groupby(["camera", "rounds"])
    }
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
