"""Gradient descent on the network, as one compiled TensorFlow function."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from visionair_model.arrays import Floats, Mask
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import NAMES, in_blocks
from visionair_model.model.network import (
    LAYERS,
    MEMBERS,
    SHAPE,
    SLICES,
    WIDTH,
    design,
    forward,
    member_outputs,
    physical_weights,
)
from visionair_model.model.recipe import Recipe

# How often training hides what a photo came with, so that the network learns to do without.
_HIDDEN_SHARE = {("view", "usual"): 0.25, ("weather",): 0.2, ("past",): 0.3, ("time",): 0.1}
_HIDDEN_COLUMNS = np.array([in_blocks(*blocks) for blocks in _HIDDEN_SHARE])
_SINGLE_WEATHER_HIDDEN_SHARE = 0.04
# Beyond this error in log PM2.5 a row pulls no harder (Huber 1964): labels are sometimes wrong.
_HUBER = 0.35
_FEWEST_PHOTOS = 30
_MAX_GRADIENT_NORM = 2.0
_STEPS_A_CALL = 16
_MAX_ROWS_AN_EPOCH = 2048

_CHECK_EVERY_STEPS = 32
_PATIENCE_CHECKS = 12
_MAX_CHECKS = 150
_CENTRAL_BATCH = 128


def train_locally(start: Checkpoint, examples: Examples, recipe: Recipe, seed: int) -> Floats:
    """A few epochs from `start`, without the inputs that it has seldom met.

    An epoch moves equally far on every device, or those with more rows would count twice: once in
    steps and once in the average (Wang et al. 2020, FedNova).
    """
    steps_an_epoch = math.ceil(min(len(examples), _MAX_ROWS_AN_EPOCH) / recipe.batch_size)
    return _descend(
        start.weights,
        examples,
        np.random.default_rng(seed),
        shape=(recipe.epochs * steps_an_epoch, recipe.batch_size),
        step_size=recipe.learning_rate / steps_an_epoch,
        recipe=recipe,
        photos_in_all=start.experience.photos,
        never_shown=start.experience.hidden,
    )


def train_to_best(weights: Floats, examples: Examples, recipe: Recipe, seed: int) -> Floats:
    """Train until the error on held-out days stops falling, and return the best weights."""
    rng = np.random.default_rng(seed)
    check_rows = _drawn(examples, min(4 * len(examples), 4096), rng)
    checks = examples.where(check_rows)
    hidden = _to_hide(len(checks), rng)
    best, best_loss, waited = weights, math.inf, 0
    for check in range(_MAX_CHECKS):
        step_size = recipe.learning_rate / math.sqrt(1 + check / 2)
        shape = (_CHECK_EVERY_STEPS, _CENTRAL_BATCH)
        weights = _descend(weights, examples, rng, shape=shape, step_size=step_size, recipe=recipe)
        outputs = member_outputs(weights, checks.inputs, hidden)
        held_out = outputs[checks.fold, np.arange(len(checks))]
        loss = float(np.mean((held_out - checks.log_pm25) ** 2))
        best, best_loss, waited = (
            (weights, loss, 0) if loss < best_loss else (best, best_loss, waited + 1)
        )
        if waited == _PATIENCE_CHECKS:
            break
    return best


def _drawn(examples: Examples, count: int, rng: np.random.Generator) -> Any:
    """Shuffled rows, each as nearly as possible in proportion to its weight."""
    ends = np.cumsum(examples.weight)
    marks = (np.arange(count) + rng.random()) * (ends[-1] / count)
    return rng.permutation(np.minimum(np.searchsorted(ends, marks), len(ends) - 1))


def _to_hide(rows: int, rng: np.random.Generator) -> Mask:
    singly = rng.random((rows, len(NAMES))) < _SINGLE_WEATHER_HIDDEN_SHARE
    shares = list(_HIDDEN_SHARE.values())
    blocks = np.less(rng.random((len(shares), rows)).T, shares)
    return np.asarray((singly & in_blocks("weather")) | (blocks @ _HIDDEN_COLUMNS))


def _descend(
    start: Floats,
    examples: Examples,
    rng: np.random.Generator,
    *,
    shape: tuple[int, int],
    step_size: float,
    recipe: Recipe,
    photos_in_all: float = 0,
    never_shown: Mask | bool = False,
) -> Floats:
    """Take shape[0] steps on batches of shape[1] rows."""
    steps, batch_size = shape
    order = _drawn(examples, steps * batch_size, rng)
    rows = design(examples.inputs[order], _to_hide(len(order), rng) | never_shown)
    labels = examples.log_pm25[order, None], examples.fold[order, None]
    batches = np.concatenate([rows, *labels], axis=1, dtype=np.float32).reshape(*shape, WIDTH + 2)
    penalty = recipe.l2 / max(photos_in_all, examples.weight.sum(), _FEWEST_PHOTOS)
    weights = start
    for first in range(0, steps, _STEPS_A_CALL):
        part = batches[first : first + _STEPS_A_CALL]
        settings = np.array([len(part), step_size, penalty, recipe.proximal_mu], np.float32)
        weights = _compiled_steps(batch_size)(settings, weights, start, part)
    return weights


@cache
def _compiled_steps(batch_size: int) -> Callable[..., Floats]:
    """Its arrays go in as one, since TensorFlow spends longer on an argument than on a step."""
    from visionair_model.model.quiet_tensorflow import silenced, tf

    shapes = [(4,), SHAPE, SHAPE, (_STEPS_A_CALL, batch_size, WIDTH + 2)]
    sizes = [math.prod(shape) for shape in shapes]
    is_kernel = np.zeros(SHAPE[1], np.float32)
    for name, part in SLICES.items():
        is_kernel[part] = name.endswith("kernel")

    def gradient(weights: Any, batch: Any) -> Any:
        rows, targets, folds = batch[:, :WIDTH], batch[:, -2], tf.cast(batch[:, -1], tf.int32)
        trains = 1 - tf.one_hot(folds, MEMBERS, axis=0)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            parts = tf.split(weights, [math.prod(shape) for shape in LAYERS.values()], axis=1)
            layers = {
                name: tf.reshape(part, (MEMBERS, *shape))
                for (name, shape), part in zip(LAYERS.items(), parts, strict=True)
            }
            error = tf.abs(forward(layers, rows, tf.nn.relu) - targets)
            within = tf.minimum(error, _HUBER)
            loss = tf.reduce_sum(trains * within * (error - within / 2)) / batch_size
        return tf.clip_by_norm(tape.gradient(loss, weights), _MAX_GRADIENT_NORM, axes=[1])

    def steps(packed: Any) -> Any:
        settings, weights, start, batches = map(tf.reshape, tf.split(packed, sizes), shapes)
        count, step_size, penalty, proximal_mu = tf.unstack(settings)

        def step(index: Any, weights: Any) -> tuple[Any, Any]:
            slope = gradient(weights, batches[index])
            slope += penalty * is_kernel * (weights - physical_weights())
            slope += proximal_mu * (weights - start)
            return index + 1, weights - step_size * slope

        count = tf.cast(count, tf.int32)
        return tf.while_loop(lambda index, _: index < count, step, (0, weights))[1]

    compiled = tf.function(steps, jit_compile=True, autograph=False).get_concrete_function(
        tf.TensorSpec([sum(sizes)], tf.float32)
    )

    def call(*arrays: Floats) -> Floats:
        # Every call has the same size, so XLA compiles once; the padding is never reached.
        packed = np.zeros(sum(sizes), np.float32)
        np.concatenate(arrays, axis=None, out=packed[: sum(array.size for array in arrays)])
        return np.asarray(compiled(tf.constant(packed)).numpy())

    with silenced():  # XLA announces its first compilation
        call(np.zeros(4, np.float32))
    return call
