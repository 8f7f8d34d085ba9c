"""A round of all 100 devices, beside two peers on the same network and photos. Linux only.

    visionair simulate --no-rivals --out RUN
    uv venv pfl-env && uv pip install --python pfl-env 'pfl[tf]==0.6.0'
    python benchmarks/rounds.py RUN --pfl pfl-env/bin/python

Each first round, which compiles, is left out. The peers only train; our server also checks each
update and stores the round on disk. Flower's usual pattern builds a model for every device, so its
cost is in proportion to their number: it runs on every tenth, and its time is scaled up.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import visionair_model
from visionair_model.estimator.prior import Prior
from visionair_model.estimator.scale import COARSE_GRID
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.descent import Batch
from visionair_model.model.network import design
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT, MEMBERS
from visionair_server.rounds.run_store import RunStore
from visionair_sim.datasets.table import examples_of
from visionair_sim.datasets.table_file import FILE_NAME, load_table
from visionair_sim.engines.federation import federate
from visionair_sim.runs.plan import Simulation

PEERS = Path(__file__).with_name("peers")
OUR_ROUNDS, PFL_ROUNDS, FLOWER_ROUNDS = 11, 6, 2
FLOWER_EVERY = 10


def a_round(times: list[tuple[float, float]]) -> np.ndarray:
    """The median seconds of CPU and on the clock, from both at the end of each round."""
    return np.median(np.diff(times, axis=0), axis=0)


def ours(table: pd.DataFrame) -> np.ndarray:
    plan = Simulation(rounds=OUR_ROUNDS, per_round=table["device"].nunique(), dropout=0, late=0)
    times = []

    def note(*_: object) -> None:
        times.append((time.process_time(), time.perf_counter()))

    with tempfile.TemporaryDirectory() as folder, closing(RunStore.create(Path(folder))) as store:
        store.begin(Checkpoint.untrained(Provenance()))
        federate(table, store, plan, progress=note)
    return a_round(times)


def peer(python: str, script: str, table: pd.DataFrame, rounds: int) -> np.ndarray:
    examples = examples_of(table)
    prior = Prior.of_any_air(len(examples)).density(COARSE_GRID)
    no_columns, no_offsets = (np.zeros((len(examples), width)) for width in (0, MEMBERS))
    labels = Batch(no_columns, prior, no_offsets, examples.log_pm25, examples.fold).packed()
    how = {name: getattr(Recipe, name) for name in ("epochs", "batch_size", "learning_rate")}
    # Peers keep TensorFlow's own choice of threads.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    paths = [str(Path(visionair_model.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "devices.npz"
        np.savez(
            data,
            rows=design(CURRENT.inputs, examples.inputs),
            labels=labels,
            device=table["device"],
        )
        done = subprocess.run(
            [python, PEERS / script, data, json.dumps(how | {"rounds": rounds})],
            env=variables | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])
    found = json.loads(done.stdout.splitlines()[-1])
    before, after = found["loss"]
    if not after < before:
        raise SystemExit(f"{script} learned nothing: its loss went from {before} to {after}")
    return a_round(found["times"])


def flower(table: pd.DataFrame) -> np.ndarray:
    some = table[table["device"] % FLOWER_EVERY == 0]
    scale = table["device"].nunique() / some["device"].nunique()
    return scale * peer(sys.executable, "with_flower.py", some, FLOWER_ROUNDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--pfl", metavar="PYTHON", help="of an environment that has pfl")
    parser.add_argument("--no-flower", action="store_true", help="it starts Ray")
    arguments = parser.parse_args()
    table = load_table(arguments.run / FILE_NAME)
    table = table[~table["test"]]
    print(f"{table['device'].nunique()} devices, {len(table)} photos")

    def show(name: str, measure: Callable[[], np.ndarray]) -> None:
        """Ours runs just before and after each, since a shared machine's speed drifts."""
        before, theirs = ours(table), measure()
        clocks = zip(("of CPU", "on the clock"), theirs, (before + ours(table)) / 2, strict=True)
        for clock, seconds, reference in clocks:
            print(
                f"{name}: {seconds:.2f} s a round {clock}; VisionAir {reference:.3f} s; "
                f"{seconds / reference:.1f} times as long",
                flush=True,
            )

    if arguments.pfl:
        show("pfl", lambda: peer(arguments.pfl, "with_pfl.py", table, PFL_ROUNDS))
    if not arguments.no_flower:
        show("Flower, Ray and fit", lambda: flower(table))


if __name__ == "__main__":
    main()
