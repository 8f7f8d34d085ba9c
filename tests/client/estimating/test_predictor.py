from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from visionair_client.estimating.explanation import CALIBRATION, shapley_values
from visionair_client.estimating.predictor import Predictor
from visionair_client.training.personal import personalised
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import LIMIT, OF_A_KNOWN_VIEW, without
from visionair_model.model.seen_inputs import INPUT_EDGES, quantile
from visionair_model.model.spec import CURRENT

NONE = np.arange(0)


def covered(found, test):
    return np.mean((found.low <= test.pm25) & (test.pm25 <= found.high))


def log_width(found):
    return np.median(to_log(found.high) - to_log(found.low))


@pytest.mark.parametrize("hidden", [(), ("weather",)])
def test_nine_in_ten_labels_fall_inside_the_interval(planted, planted_model, hidden):
    test = planted(2000, seed=1)
    rows = without(test.inputs, CURRENT.inputs.in_blocks(*hidden))
    # One library's own 40 labels move its coverage by several points.
    predictors = (Predictor(planted_model, planted(40, seed=seed)) for seed in range(2, 10))
    assert (
        0.87 < np.mean([covered(one.predict(rows, test.view), test) for one in predictors]) < 0.95
    )


def test_the_interval_widens_with_each_thing_that_is_not_known(planted, planted_model):
    test = planted(seed=1)
    calibrated = Predictor(planted_model, planted(40, seed=2))
    uncalibrated = Predictor(planted_model, test.where(NONE))

    def width(predictor=calibrated, hidden=(), views=test.view, **changed):
        inputs = without(test.inputs, CURRENT.inputs.in_blocks(*hidden))
        for name, value in changed.items():
            inputs[:, CURRENT.inputs.column[name]] = value
        return log_width(predictor.predict(inputs, views))

    unknown = width(hidden=["view", "usual"], views=test.view - 1)
    assert 2 * width() < min(width(uncalibrated), unknown)
    assert width(hidden=["weather"]) > 1.3 * width()
    assert width(view_log_blank_noise=1.0) > 1.3 * width()  # a view that sees little


def test_an_input_never_trained_on_changes_nothing(planted, planted_model):
    test = planted(20, seed=1)
    calm = without(test.inputs, windy := CURRENT.inputs.named("log_wind_speed"))
    model = replace(planted_model, input_counts=planted_model.input_counts * ~windy[:, None])
    predictor = Predictor(model, test.where(NONE))
    plain, told = (predictor.predict(inputs, test.view) for inputs in (calm, test.inputs))
    np.testing.assert_array_equal([plain.pm25, plain.high], [told.pm25, told.high])


@given(
    arrays(
        np.float32,
        (1, len(CURRENT.inputs.names)),
        elements=st.floats(-LIMIT, LIMIT, width=32) | st.just(np.nan),
    )
)
def test_any_inputs_give_an_ordered_answer(planted, inputs):
    found = Predictor(Checkpoint.load(), planted(10)).predict(inputs, np.array([0]))
    assert 0 <= found.low[0] <= found.pm25[0] <= found.high[0] < np.inf


def test_a_few_labels_set_a_views_scale_and_leave_other_views_alone(planted, planted_model):
    twice_as_far = {"offset": -np.log(2)}
    test, own = planted(seed=1, **twice_as_far), planted(6, seed=2, **twice_as_far)
    predictor = Predictor(planted_model, own)
    here, elsewhere = (predictor.predict(test.inputs, test.view + other) for other in (0, 1))
    assert abs(np.mean(to_log(here.pm25) - test.log_pm25)) < 0.15
    assert not elsewhere.calibration.offset.any()
    assert here.is_calibrated.all()
    assert not elsewhere.is_calibrated.any()


def test_a_view_that_agrees_with_the_model_is_left_alone(planted, planted_model):
    test = planted(1, seed=1)
    found = Predictor(planted_model, planted(6, seed=2)).predict(test.inputs, test.view)
    assert abs(found.calibration.offset[0]) < 0.15 / np.sqrt(6)  # the labels' standard error


def test_a_view_whose_labels_scatter_gets_a_wide_interval(planted, planted_model):
    test = planted(seed=1, noise=0.6)
    found = Predictor(planted_model, planted(300, seed=2, noise=0.6)).predict(
        test.inputs, test.view
    )
    assert covered(found, test) > 0.85


@given(st.floats(0.05, 0.95))
def test_a_quantile_from_counts_is_the_samples(share):
    values = np.r_[np.linspace(-3, 1.5, 10_000), np.linspace(0, 4.5, 10_000)]
    histogram, _ = np.histogram(values, INPUT_EDGES)
    assert quantile(histogram, share) == pytest.approx(np.quantile(values, share), abs=0.02)


def test_a_personal_model_is_kept_only_where_it_does_better(planted, planted_model):
    assert personalised(planted_model, planted(80, seed=4)) is None
    assert personalised(planted_model, planted(10, seed=4, slope=2.5)) is None  # five days
    own, test = planted(80, seed=4, slope=2.5), planted(seed=5, slope=2.5)
    shared, tuned = (
        np.std(to_log(Predictor(model, own).predict(test.inputs, test.view).pm25) - test.log_pm25)
        for model in (planted_model, personalised(planted_model, own))
    )
    assert tuned < 0.75 * shared


def test_tuning_to_one_camera_leaves_single_photos_from_elsewhere_alone(planted, planted_model):
    personal = personalised(planted_model, planted(80, seed=4, slope=2.5, offset=-0.5))
    rows, view = planted(seed=5).inputs, CURRENT.inputs.in_blocks(*OF_A_KNOWN_VIEW)
    before, after = (model.evidence(rows, view).log_pm25 for model in (planted_model, personal))
    np.testing.assert_array_equal(after, before)


def test_a_device_tuned_to_air_that_never_changed_still_reports_smoke(planted, planted_model):
    own = planted(80, seed=4, slope=0)
    tuned = Predictor(personalised(planted_model, own) or planted_model, own)
    inputs = tuned.inputs
    hazes = inputs.named("far_haze", "distant_haze", "middle_haze", "far_fading")
    smoke = np.where(hazes, np.log(4) / inputs.scales, own.inputs)
    assert np.median(tuned.predict(smoke, own.view).pm25) > 3 * np.median(own.pm25)


def test_shapley_values_add_up_and_name_the_planted_causes(planted, planted_model):
    predictor = Predictor(planted_model, planted(20, seed=2, offset=0.5))

    def predict(rows):
        return predictor.predict(rows, np.zeros(len(rows), int))

    inputs = planted(1, seed=1).inputs
    inputs[0, [CURRENT.inputs.column["far_haze"], CURRENT.inputs.column["humidity_growth"]]] = 2, 1
    baseline, values = shapley_values(predictor, inputs, predict)
    assert baseline + sum(values.values()) == pytest.approx(predict(inputs).pm25[0], abs=0.01)

    # The exact values for the law exp(3.6 + 0.5) * exp(0.7) * exp(-0.4) - 5, worked by hand.
    assert values.pop("far_haze") == pytest.approx(51.1, rel=0.2)
    assert values.pop("humidity_growth") == pytest.approx(-30.0, rel=0.2)
    assert baseline + values.pop(CALIBRATION) == pytest.approx(55.3, rel=0.2)
    assert max(map(abs, values.values())) < 3
    assert "contrast" not in values  # unused at a known view
