"""Does a device's own tuning leave it worse off than the shared model? Synthetic for rendered runs.

    python benchmarks/personal.py RUN...

Each device is scored on its held-out photos, when always tuned and when tuned only after the check.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_client.estimating.predictor import Predictor
from visionair_client.training.personal import personalised, tuned
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_sim.datasets.table import examples_of
from visionair_sim.datasets.table_file import FILE_NAME, load_table

CLEARLY = 1.1


def squared_error(predictor: Predictor, test: Examples) -> float:
    return float(np.sum((predictor.predict(test.inputs, test.view).pm25 - test.pm25) ** 2))


def squared_errors(run: Path) -> list[dict[str, float]]:
    table, shared = load_table(run / FILE_NAME), Checkpoint.load(run)
    table = table[~table["refused"]]
    examples, rows = examples_of(table), []
    for device in table["device"].unique():
        own, test = (
            examples.where(((table["device"] == device) & (table["test"] == side)).to_numpy())
            for side in (False, True)
        )
        if len(own) and len(test):
            passed = personalised(shared, own)
            models = {"shared": shared, "always": tuned(shared, own), "checked": passed or shared}
            errors = {
                name: squared_error(Predictor(one, own), test) for name, one in models.items()
            }
            rows.append(errors | {"photos": len(test), "passed": passed is not None})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    devices = pd.DataFrame(row for run in parser.parse_args().runs for row in squared_errors(run))
    print(f"{len(devices)} devices; {devices['passed'].mean():.1%} pass the check")
    for name in ("shared", "always", "checked"):
        ratio = np.sqrt(devices[name] / devices["shared"])
        print(
            f"{name}: RMSE {np.sqrt(devices[name].sum() / devices['photos'].sum()):.2f}; "
            f"over a tenth worse on {(ratio > CLEARLY).mean():.1%} of devices, "
            f"better on {(ratio < 1 / CLEARLY).mean():.1%}"
        )


if __name__ == "__main__":
    main()
