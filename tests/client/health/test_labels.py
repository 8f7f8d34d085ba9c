"""Labels against a view, where the truth is planted."""

import numpy as np
import pytest

from visionair_client.health.labels import Labelled, view_doubts
from visionair_data.readings.doubts import Doubt
from visionair_model.aqi import aqi
from visionair_model.estimator.scale import from_log

DAY = np.arange(180) // 3


def air(seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 0.45, 60)[DAY] + rng.normal(0, 0.1, 180)


HAZE = air()
TRUE = from_log(3.2 + HAZE + np.random.default_rng(1).normal(0, 0.2, 180))
AS_INDEX = np.array([aqi(pm25, "us").index for pm25 in TRUE], float)


def doubted(pm25, haze=HAZE, model_off_by=0.0, typical_pm25=None, overruled=(), limit_pm25=5):
    rows = slice(len(pm25))
    expected = 3.2 + 0.7 * HAZE[rows] + model_off_by
    is_bound, limits = np.zeros(len(pm25), bool), np.full(len(pm25), limit_pm25)
    photos = Labelled(pm25, DAY[rows], expected, haze[rows], is_bound, limits, typical_pm25)
    return view_doubts(photos, overruled)


@pytest.mark.parametrize("times", [0.2, 1, 3, 8])
def test_a_view_that_honestly_differs_from_the_model_is_believed(times):
    assert not any(doubted(times * TRUE))


def test_an_index_is_told_from_whole_concentrations():
    assert set(doubted(AS_INDEX, typical_pm25=20)) == {Doubt.INDEX}
    assert not any(doubted(TRUE.round(), typical_pm25=20))
    assert not any(doubted(AS_INDEX, typical_pm25=20, overruled=[Doubt.INDEX]))


@pytest.mark.parametrize("times", [2, 3, 8])
def test_whole_numbers_are_believed_if_nothing_shows_them_to_be_an_index(times):
    assert not any(doubted((times * TRUE).round()))


def test_the_usual_level_or_other_labels_outrank_the_model_on_what_is_an_index():
    assert not any(doubted(AS_INDEX, typical_pm25=70))
    assert set(doubted(AS_INDEX, model_off_by=1, typical_pm25=20)) == {Doubt.INDEX}
    changed = doubted(np.where(DAY < 55, TRUE, AS_INDEX), model_off_by=1)
    assert changed == [None] * 165 + [Doubt.INDEX] * 15


def test_a_high_label_is_absurd_only_if_the_view_is_clear():
    labels, smoke = np.r_[TRUE[:-1], 900], np.r_[HAZE[:-1], 2.5]
    assert doubted(labels) == [None] * 179 + [Doubt.ABSURD]
    assert not any(doubted(labels, smoke))
    assert not any(doubted(labels, limit_pm25=200))  # A weak view might not have shown it.


@pytest.mark.parametrize("times", [0.1, 6])
def test_a_drifting_sensor_loses_its_later_labels_alone(times):
    found = doubted(TRUE * times ** np.clip((DAY - 30) / 15, 0, 1))
    assert (set(found[:90]), set(found[-30:])) == ({None}, {Doubt.DRIFTING})


def test_labels_of_other_air_are_unrelated():
    assert set(doubted(from_log(3.2 + air(seed=5)))) == {Doubt.UNRELATED}


def test_zeros_alone_never_calibrate_a_view():
    assert doubted(np.array([0, 0.3, 0, 0.9])) == [Doubt.STUCK] * 4
    assert not any(doubted(np.array([0, 0, 0, 1.5])))
