import json
from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress
from sklearn import metrics

from visionair.cli.research.evaluate import _report
from visionair_model.aqi import SCALES
from visionair_model.conditions import Conditions
from visionair_sim.evaluation.baselines import FEDERATED, MEAN, WEATHER
from visionair_sim.evaluation.cross_validation import CrossValidation, summary
from visionair_sim.evaluation.scores import (
    confusion,
    episode_limits,
    rmse_difference,
    scores,
    with_bootstrap,
)


def test_scores_agree_with_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    truth = rng.gamma(3, 10, 200)
    estimate = 4 + 0.8 * truth + rng.normal(0, 5, 200)
    found = scores(
        pd.DataFrame({"pm25": truth, "estimate": estimate, "low": np.nan, "high": np.nan})
    )
    line = linregress(truth, estimate)
    episode = truth > 25
    assert found == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(truth, estimate),
            "mae": metrics.mean_absolute_error(truth, estimate),
            "r2": metrics.r2_score(truth, estimate),
            "slope": line.slope,
            "intercept": line.intercept,
            "episode_photos": episode.sum(),
            "caught": metrics.recall_score(episode, estimate > 20),
            "false_alarms": metrics.recall_score(truth <= 12, estimate > 20),
            "episode_mean_estimate": estimate[episode].mean(),
            "episode_mean_label": truth[episode].mean(),
        }
        | dict.fromkeys(("coverage", "width", "interval_score", "episode_coverage"))
    )


def test_interval_scores_and_confusion_by_hand():
    rows = pd.DataFrame({"pm25": [5, 20, 40, 30], "estimate": 20, "low": 10, "high": 30})
    found = scores(rows)
    assert (found["coverage"], found["width"]) == (0.5, 20)
    assert found["interval_score"] == pytest.approx(20 + 20 * (5 + 10) / 4)
    assert [row[1] for row in confusion(rows, "us")["counts"]] == [1, 2, 1, 0, 0, 0]


def test_episodes_by_hand_count_each_photo_once_however_many_seeds():
    rows = pd.DataFrame(
        {"pm25": [3, 12, 12.1, 25, 26, 40, 60], "estimate": [20, 21, 30, 30, 20, 21, 49]}
    ).assign(low=10, high=45, group=range(7))
    twice = pd.concat([rows.assign(seed=seed) for seed in (0, 1)])
    expected = {"episode_photos": 3, "caught": 2 / 3, "episode_coverage": 2 / 3}
    expected |= {"false_alarms": 0.5, "episode_mean_estimate": 30, "episode_mean_label": 42}
    for found in scores(rows), scores(twice), with_bootstrap(twice):
        assert {name: found[name] for name in expected} == pytest.approx(expected)
    # Some redraws hold no episode.
    assert with_bootstrap(twice)["bootstrap_95"]["caught"] == [0, 1]


def test_without_episodes_or_clean_air_their_scores_do_not_apply():
    rows = pd.DataFrame({"pm25": [15, 20], "estimate": 30, "low": 9, "high": 50, "group": [0, 1]})
    for found in scores(rows), with_bootstrap(rows.assign(seed=0)):
        assert found["episode_photos"] == 0
        assert found["caught"] is found["false_alarms"] is found["episode_coverage"] is None
        json.dumps(found, allow_nan=False)


def test_repeating_a_groups_rows_does_not_narrow_the_bootstrap():
    errors = np.random.default_rng(0).normal(0, 5, 12)
    rows = pd.DataFrame(
        {"pm25": 30 + np.arange(12.0), "group": range(12), "seed": 0, "low": 0, "high": 99}
    )
    rows["estimate"] = rows["pm25"] + errors
    once, many = (with_bootstrap(pd.concat([rows] * n))["bootstrap_95"]["rmse"] for n in (1, 50))
    assert once[0] < np.sqrt(np.mean(errors**2)) < once[1]
    assert many == pytest.approx(once)


def test_the_difference_of_two_methods_is_paired():
    def method(errors):
        rows = pd.DataFrame({"group": range(len(errors)), "pm25": 50.0, "estimate": 50 + errors})
        return rows.assign(seed=0, low=np.nan, high=np.nan)

    # Days differ far more than the methods do, so their own ranges overlap.
    errors = np.arange(1.0, 21)
    ours, rival = method(errors), method(1.05 * errors)
    assert with_bootstrap(rival)["bootstrap_95"]["rmse"][0] < scores(ours)["rmse"]

    found = rmse_difference(ours, rival)

    assert found["rmse_difference"] == pytest.approx(-0.05 * np.sqrt(np.mean(errors**2)))
    assert found["verdict"] == "better"
    assert rmse_difference(rival, ours)["verdict"] == "worse"
    assert rmse_difference(ours, method(errors[::-1]))["verdict"] == "cannot tell yet"
    assert rmse_difference(ours[:4], rival[:4])["verdict"] == "cannot tell yet"


def summary_of_three_methods(aqi_scale, our_width=2):
    truth = np.linspace(10, 60, 24)
    rows = pd.DataFrame({"pm25": truth, "group": range(24), "name": range(24), "site": "roof"})
    rows = rows.assign(seed=0, devices=5, refused=False, view=0, log_past_pm25=np.nan, past_km=0)
    found = pd.concat(
        rows.assign(method=name, estimate=truth + error, low=truth - width, high=truth + width)
        for name, error, width in ((FEDERATED, 1, our_width), (WEATHER, 5, 9), (MEAN, 9, np.nan))
    )
    seen = SimpleNamespace(conditions=Conditions(temperature_c=20))
    samples = [SimpleNamespace(scorable=True, after_dark=False, seen=seen)]
    return summary(found, samples, CrossValidation(), aqi_scale)


def test_every_scale_has_the_documented_episode_limits():
    assert {scale: astuple(episode_limits(scale)) for scale in SCALES} == {
        "us": (25, 12, 20),
        "india": (49, 34, 43),
        "china": (51, 38, 46),
        "europe": (36, 19, 29),
    }


def test_episodes_by_hand_on_indias_scale():
    rows = pd.DataFrame({"pm25": [20, 34, 35, 49, 50, 90], "estimate": [43, 44, 60, 60, 43, 44]})
    rows = rows.assign(low=10, high=60, group=range(6), seed=0)
    for found in scores(rows, "india"), with_bootstrap(rows, "india"):
        assert (found["episode_photos"], found["caught"], found["false_alarms"]) == (2, 0.5, 0.5)


@pytest.mark.parametrize(("aqi_scale", "episode_photos"), [("us", 17), ("india", 6)])
def test_the_report_scores_by_its_scale_and_says_the_limits(aqi_scale, episode_photos, capsys):
    results = summary_of_three_methods(aqi_scale)
    for found in *results["methods"].values(), *results["sites"].values():
        assert found["episode_photos"] == episode_photos

    _report(json.loads(json.dumps(results)))

    said = " ".join(capsys.readouterr().out.split())
    episode, clean, alarm = astuple(episode_limits(aqi_scale))
    assert f"{SCALES[aqi_scale].title} scale, episodes are photos labelled above {episode} " in said
    assert f"above {alarm} catches one, and is a false alarm on a label of {clean} or" in said


@pytest.mark.parametrize("our_width", [2, 200])
def test_the_verdict_says_when_weather_alone_has_the_better_intervals(our_width, capsys):
    _report(summary_of_three_methods("us", our_width))

    said = capsys.readouterr().out
    assert "is better than weather alone" in said
    assert ("better intervals: their score is 18.0 against 400.0" in said) == (our_width == 200)
    assert ("better intervals" in said) == (our_width == 200)
