"""Seconds for a round of all 100 devices, beside two peers on the same network and photos.

    visionair simulate --out RUN
    uv venv pfl-env && uv pip install --python pfl-env 'pfl[tf]==0.6.0'
    python benchmarks/rounds.py RUN --pfl pfl-env/bin/python

Each first round, which compiles, is left out. The peers only train; our devices also count their
held-out errors, and our server checks each update and stores the round on disk.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import visionair_model
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.network import design
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings
from visionair_sim.datasets.table import examples_of
from visionair_sim.datasets.table_file import FILE_NAME, load_table
from visionair_sim.engines.federation import engine_named, federate
from visionair_sim.runs.plan import EngineName, Failures

PEERS = Path(__file__).with_name("peers")
ROUNDS = 21


def ours(table: pd.DataFrame, engine: EngineName) -> float:
    settings = Settings(ROUNDS, per_round=table["device"].nunique())
    with tempfile.TemporaryDirectory() as folder, closing(RunStore.create(Path(folder))) as store:
        store.begin(Checkpoint.untrained(Provenance()))
        federate(table, store, settings, Failures(0, 0), engine=engine_named(engine))
        return float(np.median(np.diff([record.finished_at for record in store.records()])))


def peer(python: str, script: str, table: pd.DataFrame, rounds: int) -> float:
    examples = examples_of(table)
    labels = np.column_stack([examples.log_pm25, examples.fold]).astype(np.float32)
    how = {name: getattr(Recipe, name) for name in ("epochs", "batch_size", "learning_rate")}
    # Peers keep TensorFlow's own choice of threads.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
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
            env=variables | {"PYTHONPATH": str(Path(visionair_model.__file__).parents[1])},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])
    found = json.loads(done.stdout.splitlines()[-1])
    before, after = found["loss"]
    if not after < before:
        raise SystemExit(f"{script} learned nothing: its loss went from {before} to {after}")
    return median(found["seconds"][1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--pfl", metavar="PYTHON", help="of an environment that has pfl")
    parser.add_argument("--flower-rounds", type=int, default=3, help="0 leaves it out")
    arguments = parser.parse_args()
    table = load_table(arguments.run / FILE_NAME)
    table = table[~table["test"]]
    print(f"{table['device'].nunique()} devices, {len(table)} photos")

    def show(name: str, measure: Callable[[], float]) -> None:
        """Ours runs just before and after each, since a shared machine's speed drifts."""
        before, seconds = ours(table, EngineName.IN_PROCESS), measure()
        reference = (before + ours(table, EngineName.IN_PROCESS)) / 2
        print(
            f"{name}: {seconds:.2f} s a round; VisionAir {reference:.3f} s; "
            f"{seconds / reference:.1f} times as long",
            flush=True,
        )

    if arguments.pfl:
        show("pfl", lambda: peer(arguments.pfl, "with_pfl.py", table, ROUNDS))
    if rounds := arguments.flower_rounds:
        show("Flower, Ray and fit", lambda: peer(sys.executable, "with_flower.py", table, rounds))
    show("VisionAir on Ray", lambda: ours(table, EngineName.RAY))


if __name__ == "__main__":
    main()
