"""The sweep's finalists on Milan, judged inside the training folds alone.

    python benchmarks/inner_folds.py "$VISIONAIR_TEST_DATA"

For each of `evaluate`'s training sets, the error of each member on the training days that it never
learned from. No test photo is measured.
"""

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_client.estimating.predictor import Predictor
from visionair_data.workers import in_parallel
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.recipe import Recipe
from visionair_model.progress import no_progress
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings
from visionair_sim.datasets.partition import partition, splits
from visionair_sim.datasets.samples import Sample, real_samples
from visionair_sim.datasets.table import examples_of, measured
from visionair_sim.engines.federation import federate
from visionair_sim.runs.plan import HoldOut, Simulation

# Epochs, batch size, devices a round.
FINALISTS = ((2, 32, 5), (2, 8, 10), (3, 8, 10), (5, 8, 10))


def errors(job: tuple[int, list[Sample]]) -> dict[tuple[int, ...], float]:
    seed, train = job
    table, found = partition(measured(train, []), None, seed), {}
    own = examples_of(table, holder="device")
    for epochs, batch_size, per_round in FINALISTS:
        settings = Settings(per_round=per_round, seed=seed, recipe=Recipe(epochs, batch_size))
        with closing(RunStore()) as store:
            store.begin(Checkpoint.untrained(Provenance(seed=seed)))
            held_out = Predictor(
                federate(table, store, Simulation(settings=settings)), own
            ).held_out()
        found[epochs, batch_size, per_round] = np.sqrt(np.mean((held_out.pm25 - own.pm25) ** 2))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    milan = parser.parse_args().data / "milan"
    samples = real_samples([milan / "manifest.csv", milan / "unlabelled.csv"], no_progress, print)
    jobs = [(seed, one.train) for seed in (0, 1) for one in splits(samples, HoldOut.DAYS, 5, seed)]
    found = pd.DataFrame(in_parallel(errors, jobs, "", no_progress))
    wins = found.idxmin(axis=1).value_counts()
    for finalist, rmse in found.mean().items():
        print(f"{finalist}: RMSE {rmse:.2f}; best in {wins.get(finalist, 0)} of {len(found)}")


if __name__ == "__main__":
    main()
