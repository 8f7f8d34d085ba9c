"""Training the network: the steps that a device takes, and when central training stops."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.scale import COARSE_GRID
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.descent import Backend, Descent, Factors, loss_gradients
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import OF_A_KNOWN_VIEW
from visionair_model.model.network import evidence_of_design, physical_weights
from visionair_model.model.recipe import Recipe
from visionair_model.model.sampling import EACH_MEMBER, HIDDEN_SHARE, Sampler
from visionair_model.model.spec import MEMBERS

# Single photos have long and noisy gradients, which would crowd a known view's out of the clip.
_HIDDEN_SHARE_IN_QUERIES = HIDDEN_SHARE | {OF_A_KNOWN_VIEW: 0.1}
_FEWEST_PHOTOS = 30
_MAX_ROWS_AN_EPOCH = 2048
# A row trains all members but one, and each of the last two towers once.
_AS_ONE_NETWORK = np.array([*[1 / (MEMBERS - 1)] * MEMBERS, 1, 1], np.float32)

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
    sampler = Sampler(
        start.spec, examples, np.random.default_rng(seed), never_shown=start.seen_inputs.unlearned
    )
    steps, step_size = recipe.epochs * steps_an_epoch, recipe.learning_rate / steps_an_epoch
    photos = start.seen_inputs.photos
    return _plan(sampler, start.weights, steps, recipe.batch_size, step_size, recipe, photos)


def row_gradients(
    start: Checkpoint, examples: Examples, count: int, rng: np.random.Generator
) -> tuple[Ints, Factors]:
    """Draw `count` rows for a private query, and return them with each one's gradient."""
    sampler = Sampler(start.spec, examples, rng, never_shown=start.seen_inputs.unlearned)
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
    sampler = Sampler(spec, examples, rng, adds_episodes)
    held_out_loss = _held_out_loss(Sampler(spec, examples, rng, adds_episodes=False))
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
        loss = held_out_loss(averaged)
        if loss < best_loss:
            best, best_loss = averaged, loss
        waited += 1
        if loss < loss_at_last_gain - _LEAST_GAIN:
            loss_at_last_gain, waited = loss, 0
        if waited > max(_PATIENCE_CHECKS, check // 2):
            break
    return best


def _plan(
    sampler: Sampler,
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
    common_level = (batch.offsets.T * (batch.fold != EACH_MEMBER)).mean(axis=1)
    return TrainingPlan(descent, -math.expm1(-steps * step_size) * common_level)


def _held_out_loss(sampler: Sampler) -> Callable[[Floats], float]:
    """Return the loss of any weights on fixed rows, each by the member that never saw it."""
    spec, physical = sampler.spec, physical_weights(sampler.spec)
    rows, hidden = sampler.draw(min(4 * len(sampler.examples), 4096))
    batch = sampler.batch(physical, rows, hidden)
    untrained = evidence_of_design(spec, physical, batch.columns)

    def minus_log_posterior(evidence: Evidence) -> float:
        likelihood = partial(evidence.held_out(batch.fold).likelihood, in_training=True)
        anywhere = (batch.prior * likelihood(COARSE_GRID)).sum(axis=1)
        return float(np.mean(np.log(anywhere / likelihood(batch.label[:, None])[:, 0])))

    def loss(weights: Floats) -> float:
        learned = evidence_of_design(spec, weights, batch.columns)
        level = learned.log_pm25 + sampler.offsets(sampler.evidence(weights), rows, hidden)
        # The last two towers train on these very rows, and alone would hide the members' overfit.
        both = learned, untrained
        return sum(minus_log_posterior(one._replace(log_pm25=level)) for one in both)

    return loss
