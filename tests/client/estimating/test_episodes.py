"""A calm past does not hide a first episode, and a level needs an anchor."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from visionair_client.estimating.predictor import Predictor
from visionair_client.estimating.view_calibration import Typical
from visionair_model.conditions import Conditions
from visionair_model.estimator.assumptions import (
    ANY_AIR_PM25,
    ANY_AIR_SPREAD,
    MODELLED_SPREAD,
    READING_SPREAD,
    TAIL_DEGREES,
)
from visionair_model.estimator.distribution import PROBABILITIES
from visionair_model.estimator.scale import MAX_PM25, to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import ZONES, input_values
from visionair_model.model.spec import CURRENT

DRY = Conditions(temperature_c=20, humidity_pct=50)
RAIN = Conditions(temperature_c=20, humidity_pct=95, precip_mm=2)
# A surface's own light keeps a view's measures from following extinction in full.
GAINS = ("haze", 0.5), ("fading", 0.35)
VIEW = np.array([0])


def photos(hazes, conditions=DRY):
    """Of a view whose every zone has these logs of its usual extinction."""
    sight = {"view_log_air_depth": -1.5, "view_log_blank_noise": -3}
    features = (
        sight | {f"{zone}_{what}": haze * by for zone in (*ZONES, "upper") for what, by in GAINS}
        for haze in hazes
    )
    return CURRENT.inputs.scaled(input_values(one, conditions) for one in features)


def typical(pm25, photos, doubt=READING_SPREAD):
    return Typical(np.full(photos, to_log(pm25)), np.full(photos, doubt))


def days_of(hazes, pm25):
    days = np.arange(len(hazes))
    return Examples(photos(hazes), np.asarray(pm25, float), days, days % 5, 0 * days)


def clean_coast(days, seed=0):
    """Its haze varies with the light, and says nothing of its PM2.5, which is about 5."""
    rng = np.random.default_rng(seed)
    return days_of(rng.normal(0, 0.2, days), 10 * np.exp(rng.normal(0, 0.15, days)) - 5)


@pytest.fixture(scope="module")
def model(trained_on):
    return trained_on(clean_coast(1000))


@pytest.mark.parametrize("days", [30, 1000])
def test_a_camera_that_has_only_known_clean_air_reports_its_first_smoke(model, days):
    predictor = Predictor(model, clean_coast(days, seed=1))
    ordinary, smoke = (predictor.predict(photos([haze]), VIEW) for haze in (0.3, np.log(4)))
    assert ordinary.pm25[0] == pytest.approx(5, abs=1.5)
    # Four times the extinction of 5 µg/m³ and clean air.
    assert smoke.pm25[0] == pytest.approx(35, rel=0.3)
    assert smoke.low[0] < 35 < smoke.high[0]


def test_labels_that_keep_contradicting_physics_overrule_it_and_one_does_not(model):
    def after(false_smoke_days):
        clean = clean_coast(60)
        usual = CURRENT.inputs.unscaled(clean.inputs, "far_haze") / dict(GAINS)["haze"]
        hazes = [*usual, *[1.2] * false_smoke_days]
        own = days_of(hazes, [*clean.pm25, *[5] * false_smoke_days])
        return Predictor(model, own).predict(photos([1.2]), VIEW).pm25[0]

    assert after(20) < 12
    assert 0.6 * after(0) < after(1) < after(0)


def test_rain_is_not_smoke():
    predictor = Predictor(Checkpoint.load(), clean_coast(30))
    clear, rain = (predictor.predict(photos([haze], RAIN), VIEW) for haze in (0, np.log(4)))
    assert rain.pm25[0] < 12
    assert rain.high[0] > clear.high[0]


def test_a_typical_level_anchors_an_unlabelled_view_and_labels_overrule_it(model):
    kept, rows, views = clean_coast(30), photos([0, np.log(4)]), np.array([0, 0])
    unlabelled = Predictor(model, kept.where(np.arange(0)), kept)
    free = Predictor(Checkpoint.load(), unlabelled.own, kept).predict(rows, views)
    anchored = unlabelled.predict(rows, views, typical(40, 2))
    labelled = Predictor(model, kept).predict(rows, views, typical(40, 2))

    assert [found.anchor(0) for found in (free, anchored, labelled)] == [None, "typical", "labels"]
    assert anchored.pm25 == pytest.approx([40, 4 * 45 - 5], rel=0.3)
    assert labelled.pm25[0] == pytest.approx(5, abs=1.5)
    # Without an anchor, the same photos could be of either place.
    for found in (anchored, labelled):
        assert ((free.low < found.pm25) & (found.pm25 < free.high)).all()


def test_with_no_anchor_a_view_at_most_halves_the_variance_of_any_air():
    """The look of a view is one more guess at the level, and no surer than the prior."""
    any_air = stats.t(TAIL_DEGREES, to_log(ANY_AIR_PM25), ANY_AIR_SPREAD)
    possible = any_air.cdf([to_log(0), to_log(MAX_PM25)])
    before = any_air.ppf(np.interp([0.05, 0.5, 0.95], [0, 1], possible))
    kept = clean_coast(30)
    free = Predictor(Checkpoint.load(), kept.where(np.arange(0)), kept).predict(photos([0]), VIEW)
    after = np.interp([0.05, 0.5, 0.95], PROBABILITIES, to_log(free.distribution.quantiles[0]))
    assert (np.diff(after) > np.diff(before) / np.sqrt(2)).all()


def test_labels_taken_only_in_smoke_leave_room_for_clean_air(model):
    rng = np.random.default_rng(0)
    smoke = days_of(rng.normal(0, 0.1, 6), rng.normal(40, 5, 6))
    usual, clear = (Predictor(model, smoke).predict(photos([haze]), VIEW) for haze in (0, -1.2))
    assert usual.low[0] > 15
    assert clear.low[0] < 7


def test_one_days_labels_that_belie_the_typical_level_are_no_anchor(model):
    own = days_of([0], [0])
    found = Predictor(model, own).predict(
        photos([0, 0]), np.array([0, 0]), typical(np.array([1, 60]), 2)
    )
    assert [found.anchor(0), found.anchor(1)] == ["typical", None]


def test_a_modelled_typical_level_is_trusted_less_than_a_stations(model):
    kept = clean_coast(30)
    unlabelled = Predictor(model, kept.where(np.arange(0)), kept)
    stated, modelled = (
        unlabelled.predict(photos([0]), VIEW, typical(20, 1, doubt))
        for doubt in (READING_SPREAD, MODELLED_SPREAD)
    )
    assert modelled.calibration.level_sd > 1.2 * stated.calibration.level_sd


def test_a_past_reading_does_not_silence_a_photo_of_smoke(model):
    rows = photos([0, np.log(10)], replace(DRY, past_pm25=3, past_age_h=1, past_km=1))
    found = Predictor(model, clean_coast(30)).predict(rows, np.array([0, 0]))
    assert found.pm25[0] < 5
    assert found.pm25[1] > 20
