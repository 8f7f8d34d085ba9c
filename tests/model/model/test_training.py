from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from visionair_model.estimator.evidence import TINY
from visionair_model.estimator.scale import COARSE_GRID, from_log
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.descent import MAX_GRADIENT_NORM, TOWER_RATES, Batch, with_numpy
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, without
from visionair_model.model.network import (
    TYPICAL_LOG_PM25,
    evidence_from,
    evidence_of,
    forward,
    numpy_relu,
)
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT, MEMBERS
from visionair_model.model.tensorflow_descent import together, with_tensorflow
from visionair_model.model.trainer import local_plan, train_locally, train_to_best


def member_outputs(spec, weights, rows):
    return evidence_of(spec, weights, rows).log_pm25


def jolted(spec=CURRENT):
    """A model whose weights are nowhere zero."""
    start = Checkpoint.untrained(Provenance(), spec)
    jolt = np.random.default_rng(0).normal(0, 0.1, spec.shape).astype(np.float32)
    return replace(start, weights=start.weights + jolt)


def error(weights, examples, hidden=(), spec=CURRENT):
    inputs = without(examples.inputs, CURRENT.inputs.in_blocks(*hidden))
    return np.std(member_outputs(spec, weights, inputs).mean(axis=0) - examples.log_pm25)


def test_training_finds_a_planted_law(planted, planted_model):
    test = planted(seed=1)
    assert error(planted_model.weights, test, spec=planted_model.spec) < 0.17  # the noise is 0.15
    hazier = test.inputs.copy()
    hazier[:, CURRENT.inputs.column["far_haze"]] += 1
    before, after = (
        member_outputs(planted_model.spec, planted_model.weights, x) for x in (test.inputs, hazier)
    )
    # The evidence is right on average given the air, so it undoes a regression's shrinking.
    explained = 1 - 0.15**2 / np.var(test.log_pm25)
    assert np.mean(after - before) == pytest.approx(0.35 / explained, abs=0.04)


def test_missing_inputs_cost_only_what_they_knew(planted, planted_model):
    test = planted(seed=1)
    assert error(planted_model.weights, test, ["weather"], planted_model.spec) < 1.1 * np.hypot(
        0.15, 0.2
    )
    assert error(planted_model.weights, test, OF_A_KNOWN_VIEW, planted_model.spec) < 1.1 * np.hypot(
        0.15, 0.35
    )


def test_a_member_takes_no_step_on_a_label_of_its_own_fold(planted):
    """Such a label still reaches it second-hand, through the views' priors and the noise tower."""
    plan = local_plan(jolted(), planted(100), Recipe(batch_size=128), 0)
    descent = replace(plan.descent, batches=plan.descent.batches[:1])
    spoiled = Batch.of(descent.batches[0].copy())
    spoiled.label[spoiled.fold == 2] += 1

    first, second = map(with_numpy, (descent, replace(descent, batches=spoiled.packed()[None])))

    assert (first == second).all(axis=1).tolist() == [0, 0, 1, 0, 0, 0, 0]


def test_the_penalty_and_early_stopping_each_keep_noise_out(planted):
    few, test = planted(40, noise=0.5), planted(seed=1, noise=0.5)
    start = Checkpoint.untrained(Provenance())

    def error(weights):
        """Of the posterior's mean. Evidence of such noisy labels is meant to swing wider."""
        prior = norm.pdf(COARSE_GRID, test.log_pm25.mean(), test.log_pm25.std())
        density = prior * evidence_of(CURRENT, weights, test.inputs).averaged().likelihood(
            COARSE_GRID
        )
        return np.std(density @ COARSE_GRID / density.sum(axis=1) - test.log_pm25)

    def trained_on_and_on(l2):
        model = start
        for seed in range(8):
            weights = train_locally(
                model, few, Recipe(epochs=100, learning_rate=0.1, l2=l2), seed, with_numpy
            )
            model = replace(model, weights=weights)
        return error(model.weights)

    overfitted = trained_on_and_on(0)
    assert trained_on_and_on(20) < 0.97 * overfitted
    assert error(train_to_best(start, few, Recipe(l2=0), 0, with_numpy)) < 0.97 * overfitted


@pytest.mark.parametrize(
    "spec", [CURRENT, replace(CURRENT, widths=(7, 31))], ids=["usual", "other"]
)
@pytest.mark.parametrize(
    "recipe",
    [Recipe(), Recipe(epochs=2, batch_size=32, learning_rate=0.05, proximal_mu=0.3, l2=20)],
)
def test_a_device_takes_the_steps_that_tensorflow_takes(planted, spec, recipe):
    """With some labels so far above the evidence that their likelihood is next to nothing."""
    start, own = jolted(spec), planted(70)
    own.pm25[::10] *= 20
    ours, theirs = (
        train_locally(start, own, recipe, 0, by) for by in (with_numpy, with_tensorflow)
    )
    assert all(np.abs(layer).max() > 1e-4 for layer in spec.split(theirs - start.weights).values())
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)
    assert ours.dtype == theirs.dtype


def test_devices_that_share_a_call_take_the_steps_that_each_would_alone(planted):
    start = jolted()
    descents = [
        local_plan(start, planted(rows, seed=rows), Recipe(), rows).descent
        for rows in (3, 20, 400, *range(30, 42))
    ]
    for found, descent in zip(together(descents), descents, strict=True):
        np.testing.assert_allclose(found, with_numpy(descent), rtol=0, atol=1e-5)


def test_evidence_that_equals_a_label_or_a_point_of_the_grid_has_a_slope(planted):
    descent = local_plan(Checkpoint.untrained(Provenance()), planted(8), Recipe(), 0).descent
    batch = Batch.of(descent.batches[0].copy())
    batch.offsets[:] = 0
    batch.offsets[:4] = COARSE_GRID[10] - np.float32(TYPICAL_LOG_PM25)
    batch.label[4:] = TYPICAL_LOG_PM25
    descent = replace(descent, start=0 * descent.start, batches=batch.packed()[None])
    np.testing.assert_allclose(with_tensorflow(descent), with_numpy(descent), rtol=0, atol=1e-6)


def minus_log_posterior(weights, batch):
    """Of each label by each member, as the documentation states it and in double precision."""
    spec = CURRENT
    evidence = evidence_from(forward(spec, spec.split(weights), batch.columns, numpy_relu).outputs)
    level = (evidence.log_pm25 + batch.offsets.T)[..., None]
    noise, bound_only = evidence.noise[:, None], evidence.bound_only[:, None]

    def likelihood(log_pm25):
        bell = norm.pdf(log_pm25, level, noise) / norm.pdf(0, 0, noise)
        return np.where(log_pm25 < level, bound_only + (1 - bound_only) * bell, bell) + TINY

    anywhere = (batch.prior * likelihood(COARSE_GRID)).sum(axis=-1)
    return np.log(anywhere / likelihood(batch.label[:, None])[..., 0])


@pytest.mark.parametrize("tower", range(CURRENT.towers))
def test_a_step_follows_the_slope_of_the_log_posterior(planted, tower):
    """A member learns from the other folds' rows, and the last two towers from held-out errors."""
    descent = local_plan(jolted(), planted(70), Recipe(batch_size=32), 0).descent
    descent = replace(descent, batches=descent.batches[:1], step_size=1, penalty=0)
    batch, start = Batch.of(descent.batches[0]), descent.start.astype(float)
    held_out = batch.fold == np.arange(MEMBERS)[:, None]
    counted = ~held_out if tower < MEMBERS else held_out

    def loss(weight, by):
        moved = start.copy()
        moved[tower, weight] += by
        return (counted * minus_log_posterior(moved, batch)).sum() / len(batch.label)

    some = np.arange(CURRENT.shape[1])[::-7]
    slopes = np.array([(loss(one, 1e-6) - loss(one, -1e-6)) / 2e-6 for one in some])

    step = (start - with_numpy(descent))[tower]

    assert 0.01 < np.linalg.norm(step) < 1.001 * MAX_GRADIENT_NORM
    is_clipped = np.linalg.norm(step) > 0.999 * MAX_GRADIENT_NORM
    rate = step[some] @ slopes / (slopes @ slopes) if is_clipped else TOWER_RATES[tower]
    assert 0 < rate <= TOWER_RATES[tower]
    np.testing.assert_allclose(step[some], rate * slopes, rtol=1e-3, atol=1e-6)


def test_the_network_learns_how_noisy_its_evidence_is(planted):
    """Here the air is what is drawn, and the haze shows it with an error of known size."""
    haze, rng = CURRENT.inputs.column["far_haze"], np.random.default_rng(0)
    examples = planted(1000)
    log_pm25 = rng.normal(3.6, 0.6, 1000)
    examples.inputs[:, haze] = (log_pm25 - 3.6 + rng.normal(0, 0.3, 1000)) / 0.35
    examples = replace(examples, pm25=from_log(log_pm25))

    weights = train_to_best(Checkpoint.untrained(Provenance()), examples, Recipe(), 0, with_numpy)

    evidence = evidence_of(CURRENT, weights, examples.inputs).averaged()
    # A regression would shrink the slope to 0.8. A likelihood leaves that to the prior.
    assert np.polyfit(log_pm25, evidence.log_pm25, 1)[0] == pytest.approx(1, abs=0.1)
    assert np.median(evidence.noise) == pytest.approx(0.3, abs=0.05)
    assert np.median(evidence.bound_only) < 0.05


def test_slopes_come_from_how_a_view_changes_and_not_from_how_places_differ(planted):
    """Here the dirtier places happen to be the warmer ones, and warmth itself does nothing."""
    examples, warmth = planted(1200), CURRENT.inputs.column["temperature_c"]
    view = np.arange(1200) // 120
    level = np.linspace(-1, 1, 10)[view]
    examples.inputs[:, warmth] = 1.5 * level + 0.8 * examples.inputs[:, warmth]
    examples = replace(examples, view=view, pm25=(examples.pm25 + 5) * np.exp(level) - 5)
    confounded = np.polyfit(examples.inputs[:, warmth], examples.log_pm25, 1)[0]

    weights = train_to_best(Checkpoint.untrained(Provenance()), examples, Recipe(), 0, with_numpy)

    warmer = examples.inputs + CURRENT.inputs.named("temperature_c")
    before, after = (member_outputs(CURRENT, weights, x) for x in (examples.inputs, warmer))
    assert np.mean(after - before) < 0.6 * confounded


def test_a_day_of_many_frames_does_not_outvote_the_others(planted):
    examples = planted(600)
    busy = replace(examples, day=np.where(np.arange(600) < 500, -1, examples.day))
    assert busy.weight[:500].sum() == pytest.approx(12)
    assert (busy.weight[500:] == 1).all()
