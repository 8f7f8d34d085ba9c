"""The starter model's recipe, scored on each real site by a model that never saw that site.

python benchmarks/starter.py "$VISIONAIR_TEST_DATA"
"""

import argparse
from pathlib import Path

import cameras
import numpy as np
import pandas as pd

from visionair_client.estimating.predictor import Predictor
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.examples import NO_VIEW, Examples
from visionair_model.progress import no_progress
from visionair_sim.datasets.builders import rendered_cities
from visionair_sim.datasets.partition import partition, splits
from visionair_sim.datasets.table import examples_of, measured
from visionair_sim.evaluation.scores import scores
from visionair_sim.runs.central import train_with_rendered
from visionair_sim.runs.plan import HoldOut

CITIES = 48
LABELLED_DAYS = 3
UNHEALTHY_PM25 = 55.4
VANCOUVER_EVERY = 5
SHOWN = ["rmse", "r2", "coverage", "width", "interval_score", "episode_coverage"]


def estimated(model: Checkpoint, own: Examples, kept: Examples, test: Examples) -> pd.DataFrame:
    found = Predictor(model, own, kept).predict(test.inputs, test.view)
    columns = {"pm25": test.pm25, "estimate": found.pm25, "low": found.low, "high": found.high}
    return pd.DataFrame(columns)[~found.blind]


def with_no_anchor(model: Checkpoint, table: pd.DataFrame) -> pd.DataFrame:
    test = examples_of(table.query("not refused").assign(fold=0))
    return estimated(model, test.where(np.zeros(len(test), bool)), test, test)


def with_a_few_labels(model: Checkpoint, folds: list[pd.DataFrame]) -> pd.DataFrame:
    """The view is learned from the other folds' photos, and calibrated on a few of their days."""
    rng = np.random.default_rng(0)
    found = []
    for table in folds:
        examples = examples_of(table)
        own, test = (examples.where(table["test"].to_numpy() == side) for side in (False, True))
        for _ in range(10):
            chosen = rng.choice(np.unique(own.day), LABELLED_DAYS, replace=False)
            found.append(estimated(model, own.where(np.isin(own.day, chosen)), own, test))
    return pd.concat(found)


def against_a_fixed_interval(sites: list[pd.DataFrame], *, by_site: bool) -> str:
    """The best fixed interval, in hindsight, runs between the pooled labels' 5% and 95% points."""
    pooled = pd.concat(sites)
    weights = np.concatenate([np.full(len(s), 1 / len(s) if by_site else 1) for s in sites])
    low, high = np.quantile(pooled["pm25"], [0.05, 0.95], weights=weights, method="inverted_cdf")
    ours, fixed = (
        np.average(
            [scores(site.assign(**bounds))["interval_score"] for site in sites],
            weights=[1 if by_site else len(site) for site in sites],
        )
        for bounds in ({}, {"low": low, "high": high})
    )
    return f"{ours:.1f}, against {fixed:.1f} for {low:.0f} to {high:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    milan = cameras.milan(data)
    samples = [*milan, *cameras.india_and_nepal(data)]
    samples += cameras.around_midday(cameras.vancouver(data))[::VANCOUVER_EVERY]
    real, rendered = measured(samples, []), rendered_cities(CITIES, no_progress)
    results = {}
    for site in real["site"].unique():
        others = real[~real["site"].isin([site, "vancouver"])]
        training = examples_of(partition(pd.concat([rendered, others]), 1, 0))
        model = train_with_rendered(training, Provenance())
        first_sight = measured([], [sample for sample in samples if sample.site == site])
        results[site, "unknown view"] = with_no_anchor(model, first_sight)
        at_views = real[(real["site"] == site) & (real["view"] != NO_VIEW)]
        results[site, "known view"] = with_no_anchor(model, at_views)
        if site == "milan":
            folds = splits(milan, HoldOut.DAYS, 5, 0)
            tables = [partition(measured(fold.train, fold.test), 1, 0) for fold in folds]
            results[site, f"labels on {LABELLED_DAYS} days"] = with_a_few_labels(model, tables)
    table = pd.DataFrame([scores(rows) for rows in results.values()], list(results))[SHOWN]
    table["photos"] = list(map(len, results.values()))
    smog = [rows[rows["pm25"] > UNHEALTHY_PM25] for rows in results.values()]
    table["unhealthy"] = list(map(len, smog))
    table["of_those_above_high"] = [(rows["pm25"] > rows["high"]).sum() for rows in smog]
    print(table.round(2).to_string())
    for case in ("unknown view", "known view"):
        sites = [rows for (_, name), rows in results.items() if name == case]
        for unit in ("site", "photo"):
            score = against_a_fixed_interval(sites, by_site=unit == "site")
            print(f"Interval score, {case}, each {unit} counting once: {score}")


if __name__ == "__main__":
    main()
