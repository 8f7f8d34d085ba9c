import sys

import numpy as np
import pycrfsuite
import pytest

from visionair_city.evaluation.evaluate import evaluate
from visionair_city.evaluation.folds import hold_out, partition
from visionair_city.interpolation.model import CityMap, MapSettings
from visionair_city.interpolation.parts import Part
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.uair import temporal
from visionair_model.errors import InputError


def test_the_forward_pass_gives_crfsuites_marginal_of_the_last_hour(tmp_path):
    rng = np.random.default_rng(0)
    runs = rng.normal(size=(60, 8, 3)).cumsum(axis=1)
    labels = np.digitize(runs[..., 0] + rng.normal(size=(60, 8)), [-1, 1])
    runs[rng.random(runs.shape) < 0.1] = np.nan
    ours = temporal.TemporalClassifier(runs, labels, classes=4)
    written = ours.attributes(runs).astype(str).tolist()
    trainer = pycrfsuite.Trainer(params=temporal.TRAINING, verbose=False)
    for run, run_labels in zip(written, labels.astype(str).tolist(), strict=True):
        trainer.append(run, run_labels)
    trainer.train(str(tmp_path / "crf"))
    tagger = pycrfsuite.Tagger()

    shares = ours.predict(runs)

    with tagger.open(str(tmp_path / "crf")):
        for hour in range(8):
            tagger.set(written[5][: hour + 1])
            expected = [tagger.marginal(label, hour) for label in "012"]
            np.testing.assert_allclose(shares[5, hour], [*expected, 0], atol=1e-5)


def test_both_classifiers_learn_and_so_does_their_product(made_up):
    hourly = HourlyReadings.of(made_up(16, 20))
    settings = MapSettings(frozenset([Part.UAIR]), classes=AqiClasses.of_limits("40,60"))

    scores = evaluate(hold_out(hourly, partition(hourly, 4)[:1], range(390, 480)), settings)

    commonest = np.sum(scores["city map"]["confusion"], axis=1).max() / (4 * 90)
    for opinion in ("spatial", "temporal", "co-trained"):
        assert scores[f"U-Air {opinion}"]["right_class"] > commonest + 0.2


def test_without_the_extra_the_error_names_it(made_up, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycrfsuite", None)
    for name in ("temporal", "cotraining"):
        monkeypatch.delitem(sys.modules, f"visionair_city.uair.{name}", raising=False)
    with pytest.raises(InputError, match=r"pip install '\.\[city\]'"):
        CityMap(HourlyReadings.of(made_up()), MapSettings(frozenset([Part.UAIR]))).fit_for(200)
