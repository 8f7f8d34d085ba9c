import numpy as np
import pytest

from visionair_model.estimator.scale import from_log
from visionair_model.model.examples import NO_VIEW, Examples
from visionair_model.model.spec import CURRENT
from visionair_sim.evaluation.baselines import _weather_alone


def examples(log_pm25=3.0, **columns):
    inputs = CURRENT.inputs.scaled(
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    )
    day = np.arange(len(inputs))
    pm25 = from_log(np.broadcast_to(log_pm25, day.shape))
    return Examples(inputs=inputs, pm25=pm25, day=day, fold=day % 3, view=day * 0 + NO_VIEW)


def test_weather_alone_answers_an_unseen_hour_as_it_does_the_nearest_seen():
    hours = np.linspace(8, 9, 60)
    train = examples(hours - 5, solar_hour=hours)
    found = _weather_alone(train, examples(solar_hour=[5, 8, 9, 16]), seed=0)
    assert found[[0, 3]] == pytest.approx(found[[1, 2]])
    assert found[2, 0] > 2 * found[1, 0]


def test_weather_alone_stays_within_its_labels_for_an_unseen_mix_of_weather():
    # Each of four inputs raises PM2.5, but in training no two are ever high together.
    names = ("temperature_c", "solar_hour", "humidity_growth", "log_wind_speed")
    high = np.eye(5)[:, :4].repeat(30, axis=0)
    train = examples(2 + 2 * high.sum(axis=1), **dict(zip(names, high.T, strict=True)))
    ((estimate, _, _),) = _weather_alone(train, examples(**{name: [1] for name in names}), seed=0)
    assert estimate == pytest.approx(train.pm25.max())
