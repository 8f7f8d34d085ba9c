"""Federations of exact updates that start from a trained model, as the robust mode does."""

from dataclasses import replace

import numpy as np
import pytest

from visionair_client.device import Device
from visionair_client.estimating.predictor import Predictor
from visionair_data.manifests.manifest import manifest_sources
from visionair_model.estimator.scale import from_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, without
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT
from visionair_model.protocol.messages import TrainingTask
from visionair_server.rounds.aggregation import State, apply_step
from visionair_server.rounds.public_photos import public_photos
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings
from visionair_server.rounds.warm_start import keeping_haze_at_unknown_views, shrunk_towards_prior
from visionair_sim.engines.phones import Phone

STARTER = Checkpoint.load()


@pytest.fixture
def from_start(federation):
    def run(start, examples, rounds):
        (store := RunStore()).begin(start)
        phones = [Phone(examples.where(np.arange(n, len(examples), 3))) for n in range(3)]
        return federation(phones, Settings(rounds=rounds), store=store)

    return run


@pytest.fixture(scope="module")
def milan(real_data, tmp_path_factory):
    sources = manifest_sources(real_data / "milan" / "manifest.csv")
    with Device(tmp_path_factory.mktemp("milan")) as device:
        device.add([s for s in sources if s.conditions.taken_at.hour in (10, 12, 14)])
        return device.examples()


def scores(checkpoint, test):
    found = Predictor(checkpoint, test.where(test.day < 0), test).predict(test.inputs, test.view)
    covered = (found.low <= test.pm25) & (test.pm25 <= found.high)
    rmse = np.sqrt(np.mean((found.pm25 - test.pm25) ** 2))
    return rmse, covered.mean(), np.median(found.high - found.low)


@pytest.mark.parametrize("pick", [np.argmin, np.argmax])
def test_one_days_photos_do_the_starter_no_harm(from_start, milan, pick):
    """The days that the starter gets most wrong either way."""
    days, counts = np.unique(milan.day, return_counts=True)
    days = days[counts >= 3]
    errors = milan.log_pm25 - STARTER.evidence(milan.inputs).averaged().log_pm25
    chosen = milan.day == days[pick([errors[milan.day == day].mean() for day in days])]
    run, test = from_start(STARTER, milan.where(chosen), 100), milan.where(~chosen)
    rmse, coverage, width = scores(STARTER, test)
    for number in (50, 100):
        after = scores(run.store.checkpoint(number), test)
        assert after[0] < 1.1 * rmse
        assert after[1] > coverage - 0.03
        assert after[2] == pytest.approx(width, rel=0.15)


def test_rounds_on_the_same_few_photos_come_to_rest(from_start, planted, planted_model):
    run = from_start(planted_model, planted(6, offset=1, a_day=6), 100)
    half, whole = (
        np.linalg.norm(run.store.checkpoint(n).weights - planted_model.weights) for n in (50, 100)
    )
    assert run.records[0].step_norm < 0.03
    assert 0 < whole < min(1.2 * half, 0.1)


def test_many_photos_outvote_the_start(from_start, planted, planted_model):
    own = planted(600, seed=1, offset=0.5)
    run = from_start(planted_model, own, 15)
    before, after = (
        np.abs(model.evidence(own.inputs).averaged().log_pm25 - own.log_pm25).mean()
        for model in (planted_model, run.checkpoint)
    )
    assert after < 0.6 * before


@pytest.fixture
def after_calm_days(from_start):
    """The starter, trained on rendered photos of clean, clear days with their labels moved."""

    def run(by):
        public = public_photos(CURRENT.inputs)
        is_calm = (public.examples.pm25 < 15) & (public.haze < 3.6)
        calm = public.examples.where(is_calm & (public.city <= 8))
        return from_start(STARTER, replace(calm, pm25=from_log(calm.log_pm25 + by)), 60).checkpoint

    return run


def in_smoke(model, *hidden):
    photos = public_photos(CURRENT.inputs).examples
    return model.evidence(photos.inputs[photos.pm25 > 100], CURRENT.inputs.in_blocks(*hidden))


def test_a_clean_city_does_not_teach_that_a_single_photo_of_smoke_is_clean(after_calm_days):
    trained = after_calm_days(-0.3)
    for lacking in ((), ("weather",), ("weather", "time")):
        before, after = (
            in_smoke(model, *OF_A_KNOWN_VIEW, *lacking).log_pm25.mean()
            for model in (STARTER, trained)
        )
        assert after > before - 0.1
    _, usual = public_photos(CURRENT.inputs).haziest_and_usual()
    assert np.mean(trained.evidence(usual).log_pm25 - STARTER.evidence(usual).log_pm25) < -0.2


def test_a_dirty_city_does_teach_that_it_is_worse(after_calm_days):
    models = STARTER, after_calm_days(2)
    before, after = (in_smoke(model, *OF_A_KNOWN_VIEW).log_pm25.mean() for model in models)
    assert after > before + 0.3


def test_clear_days_teach_neither_that_fog_is_smoke_nor_to_doubt_smoke(after_calm_days):
    models = STARTER, after_calm_days(0)
    public, no_weather = public_photos(CURRENT.inputs), CURRENT.inputs.in_blocks("weather")
    fog = public.examples.inputs[(public.examples.pm25 < 25) & (public.haze > 4.5)]
    before, after = (model.evidence(fog, no_weather).bound_only.mean() for model in models)
    assert after > before - 0.05
    before, after = (in_smoke(model).noise.mean() for model in models)
    assert after < 1.1 * before


def test_what_a_network_learned_privately_or_before_an_upgrade_is_not_undone():
    """Undoing it at once could fail the validation table, and then again in every round."""
    learned, no_step = np.zeros(CURRENT.shape), np.zeros(CURRENT.shape)
    CURRENT.split(learned)["direct_bias"][:] = -0.5
    state = apply_step(replace(State.afresh(STARTER, STARTER), private_step=learned), learned)
    step = shrunk_towards_prior(no_step, state, Recipe(), 100, 100)
    assert np.abs(keeping_haze_at_unknown_views(step, state, None)).max() < 1e-4


def test_an_unseen_input_is_not_trained_on(planted):
    own = planted(30)
    bare = replace(own, inputs=without(own.inputs, np.equal(CURRENT.inputs.names, "pressure_hpa")))
    one, other = (
        Phone(rows).update(TrainingTask(STARTER, Recipe(), 0), rows) for rows in (own, bare)
    )
    np.testing.assert_array_equal(one.step, other.step)
