"""Training the network: which rows it sees, what is hidden from it, and when it stops."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator import assumptions as assumed
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.prior import Prior, student
from visionair_model.estimator.scale import COARSE_GRID, to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.descent import Backend, Batch, Descent, Factors, backpropagated
from visionair_model.model.episodes import with_episodes
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, Inputs
from visionair_model.model.network import design, evidence_of, physical_weights
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import MEMBERS, ModelSpec
from visionair_model.model.view_averages import ViewAverages

_Shares = dict[tuple[str, ...], float]
# How often training hides what a photo came with, so that the network learns to do without.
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

_CHECK_EVERY_STEPS = 32
_WARM_UP_CHECKS = 6
_PATIENCE_CHECKS = 12
_LEAST_GAIN = 0.004
# More photos are worth more steps, within these numbers of checks.
_PHOTOS_A_CHECK, _CHECKS = 20, (16, 300)
_CENTRAL_BATCH = 128


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """Steps that are still to be taken, and what follows them."""

    descent: Descent
    level: Floats
    """What each member then adds to its bias for known views."""

    def learned(self, descended: Floats) -> Floats:
        weights = descended.copy()
        self.descent.spec.split(weights)["direct_bias"][:MEMBERS, 0, 0] += self.level
        return weights


def train_locally(
    start: Checkpoint, examples: Examples, recipe: Recipe, seed: int, backend: Backend
) -> Floats:
    plan = local_plan(start, examples, recipe, seed)
    return plan.learned(backend(plan.descent))


def row_gradients(
    start: Checkpoint, examples: Examples, count: int, rng: np.random.Generator
) -> tuple[Ints, Factors]:
    """So many rows, drawn for a private query, and the gradient of each one's loss at `start`."""
    spec, rows = start.spec, _drawn(examples, count, rng)
    hidden = _to_hide(spec.inputs, count, rng, _HIDDEN_SHARE_IN_QUERIES)
    # With less fog the curvature is too low along the signs of water, and a step overshoots.
    never_shown = start.seen_inputs.unlearned
    batch = _batch(spec, start.weights, examples, rows, hidden, never_shown, rng, True)
    return rows, backpropagated(spec, start.weights, batch, _AS_ONE_NETWORK)


def local_plan(start: Checkpoint, examples: Examples, recipe: Recipe, seed: int) -> TrainingPlan:
    """A few epochs from `start`, without the inputs that it has seldom met.

    An epoch moves equally far on every device, or those with more rows would count twice: once in
    steps and once in the average (Wang et al. 2020, FedNova).
    """
    steps_an_epoch = math.ceil(min(len(examples), _MAX_ROWS_AN_EPOCH) / recipe.batch_size)
    return _plan(
        start.spec,
        start.weights,
        examples,
        np.random.default_rng(seed),
        shape=(recipe.epochs * steps_an_epoch, recipe.batch_size),
        step_size=recipe.learning_rate / steps_an_epoch,
        recipe=recipe,
        photos_in_all=start.seen_inputs.photos,
        never_shown=start.seen_inputs.unlearned,
    )


def train_to_best(
    start: Checkpoint,
    examples: Examples,
    recipe: Recipe,
    seed: int,
    backend: Backend,
    untaught: Mask | bool = False,
    *,
    makes_up_episodes: bool = True,
) -> Floats:
    """Train until the loss on held-out days stops falling, and return the best weights.

    The weights under `untaught` are held at zero.
    """
    spec, rng, taught = start.spec, np.random.default_rng(seed), np.logical_not(untaught)
    check_rows = _drawn(examples, min(4 * len(examples), 4096), rng)
    hidden = _to_hide(spec.inputs, len(check_rows), rng)
    best = averaged = weights = start.weights * taught
    best_loss, last_gain, waited = math.inf, math.inf, 0
    for check in range(np.clip(len(examples) // _PHOTOS_A_CHECK, *_CHECKS)):
        # Long first steps can throw the last two towers to where they learn nothing.
        warm_up = min((check + 1) / _WARM_UP_CHECKS, 1)
        step_size = warm_up * recipe.learning_rate / math.sqrt(1 + check / 2)
        shape = (_CHECK_EVERY_STEPS, _CENTRAL_BATCH)
        plan = _plan(
            *(spec, weights, examples, rng),
            shape=shape,
            step_size=step_size,
            recipe=recipe,
            makes_up_episodes=makes_up_episodes,
        )
        weights = plan.learned(backend(plan.descent)) * taught
        # A running mean of the last quarter is steadier than any one (Polyak and Juditsky 1992).
        averaged = averaged + (weights - averaged) / (1 + check / 4)
        loss = _held_out_loss(spec, averaged, examples, check_rows, hidden)
        if loss < best_loss:
            best, best_loss = averaged, loss
        last_gain, waited = (loss, 0) if loss < last_gain - _LEAST_GAIN else (last_gain, waited + 1)
        if waited > max(_PATIENCE_CHECKS, check // 2):
            break
    return best


def _drawn(examples: Examples, count: int, rng: np.random.Generator) -> Any:
    """Shuffled rows, each as nearly as possible in proportion to its weight."""
    ends = np.cumsum(examples.weight)
    marks = (np.arange(count) + rng.random()) * (ends[-1] / count)
    return rng.permutation(np.minimum(np.searchsorted(ends, marks), len(ends) - 1))


def _to_hide(
    inputs: Inputs, rows: int, rng: np.random.Generator, by_blocks: _Shares = _HIDDEN_SHARE
) -> Mask:
    singly = rng.random((rows, len(inputs))) < _SINGLE_WEATHER_HIDDEN_SHARE
    shares = list(by_blocks.values())
    blocks = np.less(rng.random((len(shares), rows)).T, shares)
    columns = np.array([inputs.in_blocks(*names) for names in by_blocks])
    return np.asarray((singly & inputs.in_blocks("weather")) | (blocks @ columns))


def _batch(
    spec: ModelSpec,
    weights: Floats,
    examples: Examples,
    rows: Ints,
    hidden: Mask,
    never_shown: Mask | bool = False,
    rng: np.random.Generator | None = None,
    fogs_any_wet_row: bool = False,
) -> Batch:
    """Each row's prior comes from its view's labels on the other folds' days.

    An error that a whole view shares is left to calibration, as in a model with random effects
    (Fuller and Battese 1973). The slopes then come from how a view changes, not how places differ.
    With `rng`, some rows become made-up episodes.
    """
    other_folds = examples.fold != np.arange(MEMBERS)[:, None]
    averages = ViewAverages(examples, other_folds, int(examples.view.max()) + 1)
    evidence = evidence_of(spec, weights, examples.inputs, never_shown)
    mean_error = averages.mean(examples.log_pm25 - evidence.log_pm25, evidence.precision)
    share = averages.weeks / (averages.weeks + _WEEKS_TO_KNOW_A_LEVEL)
    hidden = hidden | never_shown
    shows_view = ~hidden[:, spec.inputs.named("far_haze")].all(axis=1)
    offsets = averages.of_each_photo(share * mean_error)[:, rows] * shows_view
    cells = averages.cell(examples.fold[rows], examples.view[rows])
    level, spread, weeks = (one[cells] for one in averages.prior(examples.log_pm25))
    is_known = shows_view & (weeks > 0)
    inputs, labels = examples.inputs[rows], examples.log_pm25[rows]
    scale = np.where(is_known, _PRIOR_WIDENING * spread, assumed.ANY_AIR_SPREAD)
    if rng is not None:
        prior, looks_dry = Prior(level, spread, is_known * weeks), evidence.bound_only[rows] < 0.5
        inputs, labels, is_made_up = with_episodes(
            spec.inputs, inputs, labels, prior, looks_dry, rng, fogs_any_wet_row=fogs_any_wet_row
        )
        # Under a calm prior, the least chance of fog would be enough to explain thick fog.
        scale[is_made_up] = assumed.ANY_AIR_SPREAD
    level = np.where(is_known, level, to_log(assumed.ANY_AIR_PM25))
    return Batch(
        design(spec.inputs, inputs, hidden),
        student(COARSE_GRID - level[:, None], scale[:, None]),
        offsets.T,
        np.minimum(labels, COARSE_GRID[-1]),
        examples.fold[rows],
    )


def _held_out_loss(
    spec: ModelSpec, weights: Floats, examples: Examples, rows: Ints, hidden: Mask
) -> float:
    batch = _batch(spec, weights, examples, rows, hidden)
    learned, untrained = (
        evidence_of(spec, one, examples.inputs[rows], hidden)
        for one in (weights, physical_weights(spec))
    )

    def loss(trust: Evidence) -> float:
        held_out = trust._replace(log_pm25=learned.log_pm25 + batch.offsets.T).held_out(batch.fold)
        likelihood = partial(held_out.likelihood, in_training=True)
        anywhere = (batch.prior * likelihood(COARSE_GRID)).sum(axis=1)
        return float(np.mean(np.log(anywhere / likelihood(batch.label[:, None])[:, 0])))

    # The last two towers train on these very rows, and alone would hide that the members overfit.
    return loss(learned) + loss(untrained)


def _plan(
    spec: ModelSpec,
    start: Floats,
    examples: Examples,
    rng: np.random.Generator,
    *,
    shape: tuple[int, int],
    step_size: float,
    recipe: Recipe,
    photos_in_all: float = 0,
    never_shown: Mask | bool = False,
    makes_up_episodes: bool = True,
) -> TrainingPlan:
    """Of shape[0] steps on batches of shape[1] rows."""
    steps, batch_size = shape
    order = _drawn(examples, steps * batch_size, rng)
    hidden = _to_hide(spec.inputs, len(order), rng)
    episodes_rng = rng if makes_up_episodes else None
    batch = _batch(spec, start, examples, order, hidden, never_shown, episodes_rng)
    batches = batch.packed().reshape(*shape, -1)
    penalty = recipe.l2 / max(photos_in_all, examples.weight.sum(), _FEWEST_PHOTOS)
    descent = Descent(spec, start, batches, step_size, penalty, recipe.proximal_mu)
    # What was left to calibration goes to the bias of known views, as fast as the steps would take
    # it there. The evidence then still has the level that the views have in common.
    trains = examples.fold[order] != np.arange(MEMBERS)[:, None]
    common_level = (batch.offsets.T * trains).mean(axis=1)
    return TrainingPlan(descent, -math.expm1(-steps * step_size) * common_level)
