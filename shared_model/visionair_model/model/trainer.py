"""Training the network: which rows it sees, what is hidden from it, and when it stops."""

import math
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator import assumptions as assumed
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.prior import Prior, student
from visionair_model.estimator.scale import COARSE_GRID, to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.descent import Backend, Batch, Descent, Factors, loss_gradients
from visionair_model.model.episodes import with_episodes
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, Inputs
from visionair_model.model.network import design, evidence_of, physical_weights
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import MEMBERS, ModelSpec
from visionair_model.model.view_averages import ViewAverages

_Shares = dict[tuple[str, ...], float]
# How often training hides each block of inputs, so that the network learns to do without it.
_HIDDEN_SHARE: _Shares = {OF_A_KNOWN_VIEW: 0.25, ("weather",): 0.2, ("time",): 0.1}
# Single photos have long and noisy gradients, which would crowd a known view's out of the clip.
_HIDDEN_SHARE_IN_QUERIES = _HIDDEN_SHARE | {OF_A_KNOWN_VIEW: 0.1}
_SINGLE_WEATHER_HIDDEN_SHARE = 0.2
_FEWEST_PHOTOS = 30
_WEEKS_TO_KNOW_A_LEVEL = 2
# Under a prior as narrow as a view's own, a steep and noisy likelihood fits as well as the true
# one, and carries over badly to other views.
_PRIOR_WIDENING = 1.15
_MAX_ROWS_AN_EPOCH = 2048
# A row trains all members but one, and each of the last two towers once.
_AS_ONE_NETWORK = np.array([*[1 / (MEMBERS - 1)] * MEMBERS, 1, 1], np.float32)
_EACH_MEMBER = np.arange(MEMBERS)[:, None]

_CHECK_EVERY_STEPS = 32
_WARM_UP_CHECKS = 6
_PATIENCE_CHECKS = 12
_LEAST_GAIN = 0.004
# Training may run for one check per so many photos, but within these bounds.
_PHOTOS_A_CHECK, _CHECKS = 20, (16, 300)
# For a few photos, small batches do as well in under half the time.
_CENTRAL_BATCH, _SMALL_BATCH, _FEW_PHOTOS = 128, 32, 64


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """Steps of gradient descent that are yet to be taken, and a change of bias to follow them."""

    descent: Descent
    bias_change: Floats
    """What each member adds to its bias for known views."""

    def final_weights(self, descended: Floats) -> Floats:
        """Return the weights that the descent gave, with the change of bias."""
        weights = descended.copy()
        self.descent.spec.split(weights)["direct_bias"][:MEMBERS, 0, 0] += self.bias_change
        return weights


def train_locally(
    start: Checkpoint, examples: Examples, recipe: Recipe, seed: int, backend: Backend
) -> Floats:
    plan = local_plan(start, examples, recipe, seed)
    return plan.final_weights(backend(plan.descent))


def local_plan(start: Checkpoint, examples: Examples, recipe: Recipe, seed: int) -> TrainingPlan:
    """Plan a few epochs from `start`, without the inputs that it has seldom met.

    An epoch moves equally far on every device, or those with more rows would count twice: once in
    steps and once in the average (Wang et al. 2020, FedNova).
    """
    steps_an_epoch = math.ceil(min(len(examples), _MAX_ROWS_AN_EPOCH) / recipe.batch_size)
    sampler = _Sampler(
        start.spec, examples, np.random.default_rng(seed), never_shown=start.seen_inputs.unlearned
    )
    steps, step_size = recipe.epochs * steps_an_epoch, recipe.learning_rate / steps_an_epoch
    photos = start.seen_inputs.photos
    return _plan(sampler, start.weights, steps, recipe.batch_size, step_size, recipe, photos)


def row_gradients(
    start: Checkpoint, examples: Examples, count: int, rng: np.random.Generator
) -> tuple[Ints, Factors]:
    """Draw `count` rows for a private query, and return them with each one's gradient."""
    sampler = _Sampler(start.spec, examples, rng, never_shown=start.seen_inputs.unlearned)
    rows, hidden = sampler.draw(count, _HIDDEN_SHARE_IN_QUERIES)
    batch = sampler.batch(start.weights, rows, hidden)
    return rows, loss_gradients(start.spec, start.weights, batch, _AS_ONE_NETWORK)


def train_to_best(
    start: Checkpoint,
    examples: Examples,
    recipe: Recipe,
    seed: int,
    backend: Backend,
    frozen_at_zero: Mask | bool = False,
    adds_episodes: bool = True,
) -> Floats:
    """Train until the loss on held-out days stops falling, and return the best weights."""
    spec, rng, trainable = start.spec, np.random.default_rng(seed), np.logical_not(frozen_at_zero)
    sampler = _Sampler(spec, examples, rng, adds_episodes)
    validation = _Sampler(spec, examples, rng, adds_episodes=False)
    validation_rows, hidden = validation.draw(min(4 * len(examples), 4096))
    best = averaged = weights = start.weights * trainable
    best_loss, loss_at_last_gain, waited = math.inf, math.inf, 0
    batch_size = _CENTRAL_BATCH if len(examples) > _FEW_PHOTOS else _SMALL_BATCH
    for check in range(np.clip(len(examples) // _PHOTOS_A_CHECK, *_CHECKS)):
        # Long first steps can throw the last two towers to where they learn nothing.
        warm_up = min((check + 1) / _WARM_UP_CHECKS, 1)
        step_size = warm_up * recipe.learning_rate / math.sqrt(1 + check / 2)
        plan = _plan(sampler, weights, _CHECK_EVERY_STEPS, batch_size, step_size, recipe)
        weights = plan.final_weights(backend(plan.descent)) * trainable
        # A running mean of the last quarter is steadier than any one (Polyak and Juditsky 1992).
        averaged = averaged + (weights - averaged) / (1 + check / 4)
        loss = _held_out_loss(validation, averaged, validation_rows, hidden)
        if loss < best_loss:
            best, best_loss = averaged, loss
        waited += 1
        if loss < loss_at_last_gain - _LEAST_GAIN:
            loss_at_last_gain, waited = loss, 0
        if waited > max(_PATIENCE_CHECKS, check // 2):
            break
    return best


class _ViewPriors:
    """Each row's prior, from its view's labels on the other folds' days."""

    def __init__(self, examples: Examples) -> None:
        views = int(examples.view.max()) + 1
        self.averages = averages = ViewAverages(examples, examples.fold != _EACH_MEMBER, views)
        self.shrinkage = averages.weeks / (averages.weeks + _WEEKS_TO_KNOW_A_LEVEL)
        """The share of each view's mean residual that its calibration takes up."""
        cells = averages.cell(examples.fold, examples.view)
        self.prior = Prior(*(one[cells] for one in averages.prior(examples.log_pm25)))


# The priors are cached, since a simulated device trains on the same rows in every round.
_view_priors = WeakKeyDictionary[Examples, _ViewPriors]()


@dataclass(frozen=True, eq=False)
class _Sampler:
    """Draw rows of `examples`, and makes batches of them."""

    spec: ModelSpec
    examples: Examples
    rng: np.random.Generator
    adds_episodes: bool = True
    never_shown: Mask | bool = False

    def draw(self, count: int, hidden_share: _Shares = _HIDDEN_SHARE) -> tuple[Ints, Mask]:
        """Return shuffled rows, in proportion to their weights, and the inputs to hide in each."""
        ends = np.cumsum(self.examples.weight)
        marks = (np.arange(count) + self.rng.random()) * (ends[-1] / count)
        rows = self.rng.permutation(np.minimum(np.searchsorted(ends, marks), len(ends) - 1))
        return rows, _to_hide(self.spec.inputs, count, self.rng, hidden_share) | self.never_shown

    def batch(self, weights: Floats, rows: Ints, hidden: Mask) -> Batch:
        """Return these rows with their priors, and their views' mean residuals under `weights`.

        An error that a whole view shares is left to calibration, as in a model with random effects
        (Fuller and Battese 1973). So slopes come from how a view changes, not how places differ.
        """
        spec, examples = self.spec, self.examples
        if (views := _view_priors.get(examples)) is None:
            views = _view_priors[examples] = _ViewPriors(examples)
        evidence = evidence_of(spec, weights, examples.inputs, self.never_shown)
        residual = views.averages.mean(examples.log_pm25 - evidence.log_pm25, evidence.precision)
        shows_view = ~hidden[:, spec.inputs.named("far_haze")].all(axis=1)
        offsets = views.averages.of_each_photo(views.shrinkage * residual)[:, rows] * shows_view
        level, spread, weeks = (one[rows] for one in views.prior)
        prior = Prior(level, spread, weeks * shows_view)
        inputs, labels = examples.inputs[rows], examples.log_pm25[rows]
        made_up = np.empty(0, int)
        if self.adds_episodes:
            looks_dry = evidence.bound_only[rows] < 0.5
            inputs, labels, made_up = with_episodes(
                spec.inputs, inputs, labels, prior, looks_dry, self.rng
            )
        is_known = prior.weeks > 0
        level = np.where(is_known, level, to_log(assumed.ANY_AIR_PM25))
        scale = np.where(is_known, _PRIOR_WIDENING * spread, assumed.ANY_AIR_SPREAD)
        # Under a calm prior, the least chance of fog would be enough to explain thick fog.
        scale[made_up] = assumed.ANY_AIR_SPREAD
        density = student(COARSE_GRID - level[:, None], scale[:, None])
        columns, labels = design(spec.inputs, inputs, hidden), np.minimum(labels, COARSE_GRID[-1])
        return Batch(columns, density, offsets.T, labels, examples.fold[rows])


def _to_hide(inputs: Inputs, rows: int, rng: np.random.Generator, by_blocks: _Shares) -> Mask:
    hidden = rng.random((rows, len(inputs))) < _SINGLE_WEATHER_HIDDEN_SHARE
    hidden &= inputs.in_blocks("weather")
    for blocks, share in by_blocks.items():
        hidden |= (rng.random((rows, 1)) < share) & inputs.in_blocks(*blocks)
    return hidden


def _plan(
    sampler: _Sampler,
    start: Floats,
    steps: int,
    batch_size: int,
    step_size: float,
    recipe: Recipe,
    photos_in_all: float = 0,
) -> TrainingPlan:
    """Draw the batches for a descent from the weights `start`."""
    batch = sampler.batch(start, *sampler.draw(steps * batch_size))
    batches = batch.packed().reshape(steps, batch_size, -1)
    penalty = recipe.l2 / max(photos_in_all, sampler.examples.weight.sum(), _FEWEST_PHOTOS)
    descent = Descent(sampler.spec, start, batches, step_size, penalty, recipe.proximal_mu)
    # What was left to calibration goes to the bias of known views, as fast as the steps would take
    # it there. The evidence then still has the level that the views have in common.
    common_level = (batch.offsets.T * (batch.fold != _EACH_MEMBER)).mean(axis=1)
    return TrainingPlan(descent, -math.expm1(-steps * step_size) * common_level)


def _held_out_loss(sampler: _Sampler, weights: Floats, rows: Ints, hidden: Mask) -> float:
    """Return minus the log posterior of the labels, each by the member that never saw it."""
    spec, batch = sampler.spec, sampler.batch(weights, rows, hidden)
    learned, untrained = (
        evidence_of(spec, one, sampler.examples.inputs[rows], hidden)
        for one in (weights, physical_weights(spec))
    )

    def loss(last_two: Evidence) -> float:
        evidence = last_two._replace(log_pm25=learned.log_pm25 + batch.offsets.T)
        likelihood = partial(evidence.held_out(batch.fold).likelihood, in_training=True)
        anywhere = (batch.prior * likelihood(COARSE_GRID)).sum(axis=1)
        return float(np.mean(np.log(anywhere / likelihood(batch.label[:, None])[:, 0])))

    # The last two towers train on these very rows, and alone would hide that the members overfit.
    return loss(learned) + loss(untrained)
