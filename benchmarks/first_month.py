"""The shipped starter at Vancouver, which it never saw, after the camera's first month.

python benchmarks/first_month.py "$VISIONAIR_TEST_DATA"
"""

import argparse
from dataclasses import replace
from datetime import date
from pathlib import Path

import cameras
import numpy as np
import pandas as pd

from visionair_client.estimating.predictor import Predictor
from visionair_client.estimating.view_calibration import Typical
from visionair_client.training.personal import personalised
from visionair_model.conditions import WEATHER
from visionair_model.estimator.assumptions import READING_SPREAD
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_sim.datasets.samples import Sample
from visionair_sim.datasets.table import examples_of, measured
from visionair_sim.evaluation.scores import scores

FIRST_MONTH_ENDS, FIRST_YEAR_ENDS = date(2016, 7, 1), date(2017, 7, 1)
TYPICAL_PM25 = 5.0
SHOWN = ["rmse", "r2", "coverage", "width", "caught", "false_alarms", "episode_coverage"]


def estimated(table: pd.DataFrame, *, labels: bool, typical_pm25: float = np.nan) -> pd.DataFrame:
    """As a device does it, with a personal model if that passes its check."""
    table = table[~table["refused"]]
    examples, is_test = examples_of(table.assign(fold=table["day"] % 5)), table["test"].to_numpy()
    kept, test = examples.where(~is_test), examples.where(is_test)
    own, starter = kept.where(np.full(len(kept), labels)), Checkpoint.load()
    predictor = Predictor(personalised(starter, own) or starter, own, kept)
    typical = Typical(*(np.full(len(test), one) for one in (to_log(typical_pm25), READING_SPREAD)))
    found = predictor.predict(test.inputs, test.view, typical)
    return table[is_test].assign(estimate=found.pm25, low=found.low, high=found.high)


def without_weather(sample: Sample) -> Sample:
    known = replace(sample.seen.conditions, **dict.fromkeys(WEATHER))
    return replace(sample, seen=replace(sample.seen, conditions=known))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    photos = cameras.vancouver(parser.parse_args().data)
    june = [photo for photo in photos if photo.day < FIRST_MONTH_ENDS]
    later = [photo for photo in photos if photo.day >= FIRST_MONTH_ENDS]
    table = measured(june, later)
    bare = measured(*([without_weather(photo) for photo in part] for part in (june, later)))
    year = measured(
        [photo for photo in photos if photo.day < FIRST_YEAR_ENDS],
        [photo for photo in photos if photo.day >= FIRST_YEAR_ENDS],
    )
    midday = {photo.name for photo in cameras.around_midday(photos)}
    labelled = estimated(table, labels=True)
    results = {
        "June's labels": labelled,
        "June's labels, no weather": estimated(bare, labels=True),
        "June unlabelled, typical level": estimated(table, labels=False, typical_pm25=TYPICAL_PM25),
        "The same, no weather": estimated(bare, labels=False, typical_pm25=TYPICAL_PM25),
        "June unlabelled, no anchor": estimated(table, labels=False),
        "Last six weeks, June's labels": labelled[labelled["day"] >= FIRST_YEAR_ENDS.toordinal()],
        "Last six weeks, 13 months' labels": estimated(year, labels=True),
    }
    results = {name: rows[rows["name"].isin(midday)] for name, rows in results.items()}
    results["June's labels, other daylight hours"] = labelled[~labelled["name"].isin(midday)]
    found = pd.DataFrame.from_dict({name: scores(rows) for name, rows in results.items()}, "index")
    print(found[[*SHOWN, "episode_mean_estimate", "episode_mean_label"]].round(3).to_string())
    tested = table[table["test"]]
    for name, rows in (
        ("Daylight", tested),
        ("09:00 to 16:00", tested[tested["name"].isin(midday)]),
    ):
        unknown = (rows["view"] < 0) & ~rows["refused"]
        print(
            f"{name}: {len(rows)} photos, {rows['refused'].mean():.1%} refused, "
            f"{unknown.sum()} taken for an unknown view"
        )
    print("Views learned in 13 months:", year.loc[~year["test"], "view"].value_counts().to_dict())


if __name__ == "__main__":
    main()
