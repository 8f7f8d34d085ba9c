"""Every real camera after its first days, with labels, with a usual level and with nothing.

    python benchmarks/first_days.py "$VISIONAIR_TEST_DATA" [--model FILE]

The shipped starter has seen Milan. For Milan's rows, give a model that has not.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cameras
import numpy as np
import pandas as pd

from visionair_client.estimating.predictor import Predictor
from visionair_client.estimating.view_calibration import Typical
from visionair_model.estimator.assumptions import READING_SPREAD
from visionair_model.estimator.distribution import COVERAGE
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_sim.datasets.table import examples_of, measured
from visionair_sim.evaluation.baselines import WEATHER, without_photos
from visionair_sim.evaluation.scores import scores

SITUATIONS = ("labels", "typical", "nothing")
SEVERE_PM25, SEEN_AS_SEVERE_PM25, UNHEALTHY_PM25 = 100, 55, 35.5


class Measured(NamedTuple):
    """A camera's table at its learned view, and its later photos as those of an unknown view."""

    table: pd.DataFrame
    first: Examples
    later: Examples
    single: Examples
    typical_pm25: float

    @classmethod
    def of(cls, camera: cameras.NewCamera) -> "Measured":
        table, single = (
            rows.assign(fold=rows["day"] % 5)
            for rows in (measured(camera.first, camera.later), measured([], camera.later))
        )
        usable = table[~table["refused"]]
        first, later = (
            examples_of(usable).where(usable["test"].to_numpy() == side) for side in (0, 1)
        )
        return cls(
            table, first, later, examples_of(single[~single["refused"]]), camera.typical_pm25
        )

    def estimated(self, model: Checkpoint, situation: str) -> pd.DataFrame:
        """The photos that get an estimate."""
        none = self.first.where(np.arange(0))
        asked = self.single if situation == "nothing" else self.later
        own = self.first if situation == "labels" else none
        level = to_log(self.typical_pm25) if situation == "typical" else np.nan
        typical = Typical(np.full(len(asked), level), np.full(len(asked), READING_SPREAD))
        predictor = Predictor(model, own, none if situation == "nothing" else self.first)
        found = predictor.predict(asked.inputs, asked.view, typical)
        columns = {"pm25": asked.pm25, "estimate": found.pm25, "low": found.low, "high": found.high}
        return pd.DataFrame(columns)[~found.blind]


def log_interval_score(rows: pd.DataFrame) -> float:
    """Gneiting and Raftery's (2007), in log(PM2.5 + 5), so that clean and dirty days both count."""
    truth, low, high = (to_log(rows[name].to_numpy()) for name in ("pm25", "low", "high"))
    missed_by = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return float(np.mean(high - low + 2 / (1 - COVERAGE) * missed_by))


def figures(rows: pd.DataFrame, later: pd.DataFrame) -> dict[str, float | None]:
    """A photo without an estimate counts as a severe hour missed."""
    found, truth = scores(rows), rows["pm25"]
    seen = (truth > SEVERE_PM25) & (rows["estimate"] > SEEN_AS_SEVERE_PM25)
    comforted = (truth > UNHEALTHY_PM25) & (rows["high"] < truth / 2)
    severe, unhealthy = ((later["pm25"] > limit).sum() for limit in (SEVERE_PM25, UNHEALTHY_PM25))
    return {
        "answered": len(rows) / len(later),
        **{name: found[name] for name in ("rmse", "coverage", "caught", "false_alarms")},
        "score": log_interval_score(rows),
        "severe": seen.sum() / severe if severe else None,
        "comfort": comforted.sum() / unhealthy if unhealthy else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    model = Checkpoint.load(arguments.model)
    untaught = replace(model, weights=np.zeros_like(model.weights))
    results = {}
    for name, photos in cameras.new_cameras(arguments.data).items():
        camera = Measured.of(photos)
        later = camera.table[camera.table["test"]]
        found = {situation: camera.estimated(model, situation) for situation in SITUATIONS}
        found["labels, weights at zero"] = camera.estimated(untaught, "labels")
        estimate, low, high = without_photos(camera.table, seed=0)[WEATHER].T
        found["labels, weather alone"] = later.assign(estimate=estimate, low=low, high=high)
        results |= {(name, case): figures(rows, later) for case, rows in found.items()}
    print(pd.DataFrame.from_dict(results, "index").astype(float).round(3).to_string())


if __name__ == "__main__":
    main()
