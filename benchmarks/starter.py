"""The starter model's recipe, scored on each real site by a model that never saw that site.

python benchmarks/starter.py "$VISIONAIR_TEST_DATA"
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_client.estimating.predictor import Predictor
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import without
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT
from visionair_model.progress import no_progress
from visionair_sim.datasets.builders import rendered_cities
from visionair_sim.datasets.partition import partition, splits
from visionair_sim.datasets.samples import real_samples
from visionair_sim.datasets.table import examples_of, measured
from visionair_sim.engines.central_training import train_centrally
from visionair_sim.evaluation.scores import scores
from visionair_sim.runs.plan import HoldOut

CITIES = 30
MANIFESTS = ("milan/manifest.csv", "milan/unlabelled.csv", "india-nepal/manifest.csv")
LABELLED_DAYS = 3
UNHEALTHY_PM25 = 55.4


def estimated(model: Checkpoint, own: Examples, test: Examples) -> pd.DataFrame:
    found = Predictor(model, own).predict(test.inputs, test.view)
    return pd.DataFrame(
        {"pm25": test.pm25, "estimate": found.pm25, "low": found.low, "high": found.high}
    )


def at_a_known_view(model: Checkpoint, folds: list[pd.DataFrame], days: int) -> pd.DataFrame:
    """The view is learned from the other folds' photos, and calibrated on `days` of them."""
    rng = np.random.default_rng(0)
    found = []
    for table in folds:
        examples = examples_of(table)
        own, test = (examples.where(table["test"].to_numpy() == side) for side in (False, True))
        for _ in range(10 if days else 1):
            chosen = rng.choice(np.unique(own.day), days, replace=False)
            found.append(estimated(model, own.where(np.isin(own.day, chosen)), test))
    return pd.concat(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    samples = real_samples([data / name for name in MANIFESTS], no_progress, print)
    real, rendered = measured(samples, []), rendered_cities(CITIES, no_progress)
    results = {}
    for site in real["site"].unique():
        training = examples_of(partition(pd.concat([rendered, real[real["site"] != site]]), 1, 0))
        model = train_centrally(training, Recipe(), Provenance())
        here = [sample for sample in samples if sample.site == site]
        first_sight = measured([], here).query("not refused").assign(fold=0)
        test = examples_of(first_sight)
        nothing = test.where(np.zeros(len(test), bool))
        results[f"{site}, unknown view"] = estimated(model, nothing, test)
        if site == "milan":
            bare = replace(
                test, inputs=without(test.inputs, CURRENT.inputs.in_blocks("weather", "time"))
            )
            results["milan, unknown view, photo alone"] = estimated(model, nothing, bare)
            folds = [
                partition(measured(s.train, s.test), 1, 0) for s in splits(here, HoldOut.DAYS, 5, 0)
            ]
            for days in (0, LABELLED_DAYS):
                name = f"milan, known view, labels on {days} days"
                results[name] = at_a_known_view(model, folds, days)
    table = pd.DataFrame.from_dict({name: scores(rows) for name, rows in results.items()}, "index")
    smog = {name: rows[rows["pm25"] > UNHEALTHY_PM25] for name, rows in results.items()}
    table["unhealthy"] = [len(rows) for rows in smog.values()]
    table["of_those_above_high"] = [(rows["pm25"] > rows["high"]).sum() for rows in smog.values()]
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
