"""Error against epsilon, and with poisoned devices. The city is rendered, so all is synthetic.

    visionair simulate --out RUN
    python benchmarks/privacy.py RUN

Every run starts from scratch, on the photos of RUN, and is scored on its held-out days.
"""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visionair_client.estimating.predictor import Predictor
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_server.rounds.run_store import RunStore
from visionair_sim.datasets.table import examples_of
from visionair_sim.datasets.table_file import load_table
from visionair_sim.engines.federation import federate
from visionair_sim.runs.plan import Simulation

EPSILONS = (16, 8, 4, 2, 1)
POISONED_SHARES = (0, 0.05, 0.2)


def scored(table: pd.DataFrame, seeds: int, **options: Any) -> dict[str, float]:
    examples = examples_of(table, holder="device")
    own = examples.where(~table["test"].to_numpy())
    test = examples.where((table["test"] & ~table["refused"]).to_numpy())
    runs = []
    for seed in range(seeds):
        with closing(RunStore()) as store:
            store.begin(Checkpoint.untrained(Provenance(seed=seed)))
            checkpoint = federate(table, store, Simulation.of(options | {"seed": seed}))
        found = Predictor(checkpoint, own).predict(test.inputs, test.view)
        runs.append(
            {
                "rmse": np.sqrt(np.mean((found.pm25 - test.pm25) ** 2)),
                "coverage": np.mean((found.low <= test.pm25) & (test.pm25 <= found.high)),
                "median width": np.median(found.high - found.low),
            }
        )
    return {name: round(float(np.mean([run[name] for run in runs])), 2) for name in runs[0]}


def against_epsilon(table: pd.DataFrame, seeds: int) -> None:
    for epsilon in EPSILONS:
        found = scored(table, seeds, deployed=True, epsilon=epsilon)
        print(f"deployed, epsilon {epsilon}: {found}", flush=True)


def poisoned(table: pd.DataFrame, seeds: int) -> None:
    for share in POISONED_SHARES:
        for options in ({"deployed": True}, {"strategy": "fedavg"}, {"strategy": "median"}):
            found = scored(table, seeds, poisoned=share, **options)
            print(f"{share:.0%} poisoned, {options}: {found}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", choices=["epsilon", "poisoned"])
    arguments = parser.parse_args()
    table = load_table(arguments.run / "table.safetensors")
    test = table.loc[table["test"] & ~table["refused"], "pm25"]
    mean = table.loc[~table["test"], "pm25"].mean()
    print(f"the mean: rmse {np.sqrt(np.mean((test - mean) ** 2)):.2f} on {len(test)} photos")
    if arguments.only != "poisoned":
        against_epsilon(table, arguments.seeds)
    if arguments.only != "epsilon":
        poisoned(table, arguments.seeds)


if __name__ == "__main__":
    main()
