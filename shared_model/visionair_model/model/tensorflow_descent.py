"""The steps of `descent.py`, compiled by TensorFlow for simulations and central training.

A call costs as much as eight small steps, so one call takes the steps of several devices.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.estimator.evidence import floored_normal
from visionair_model.estimator.scale import COARSE_GRID
from visionair_model.model.descent import (
    MAX_GRADIENT_NORM,
    TOWER_RATES,
    Batch,
    Descent,
    kernel_mask,
)
from visionair_model.model.network import evidence_from, forward, physical_weights
from visionair_model.model.spec import MEMBERS, ModelSpec

DESCENTS_A_CALL = 10


def with_tensorflow(descent: Descent) -> Floats:
    call, weights = _compiled_steps(descent.spec, descent.batches.shape[1]), descent.start
    _, most_steps = _capacity(descent.batches.shape[1])
    for first in range(0, len(descent.batches), most_steps):
        part = replace(descent, batches=descent.batches[first : first + most_steps])
        (weights,) = call(weights, [part])
    return weights


def together(descents: Sequence[Descent]) -> Iterator[Floats]:
    """Yield each descent's weights. They must share their start and their batch size."""
    waiting = list(descents)
    while waiting:
        first = waiting[0]
        most, most_steps = _capacity(first.batches.shape[1])
        ends = np.cumsum([len(descent.batches) for descent in waiting[:most]])
        if fitting := int(np.sum(ends <= most_steps)):
            call = _compiled_steps(first.spec, first.batches.shape[1])
            yield from call(first.start, waiting[:fitting])
        else:
            yield with_tensorflow(first)
        del waiting[: max(fitting, 1)]


def losses(tf: Any, outputs: Any, batch: Batch) -> Any:
    """Return minus the log posterior of each row's label, summed over the members.

    A row trains the other folds' members, and the last two towers through its own fold's member.
    """
    held_out = tf.one_hot(tf.cast(batch.fold, tf.int32), MEMBERS, axis=0)
    log_pm25, *trust = evidence_from(outputs, tf.experimental.numpy)
    log_pm25 += tf.transpose(batch.offsets)
    level = (held_out * tf.stop_gradient(log_pm25) + (1 - held_out) * log_pm25)[..., None]
    noise, bound_only = (
        (held_out * one + (1 - held_out) * tf.stop_gradient(one))[..., None] for one in trust
    )

    def likelihood(at: Any) -> Any:
        """Return `Evidence.likelihood` in training, in a form that has a sound derivative."""
        floor = tf.where(at < level, bound_only, 0.0)
        return floored_normal((at - level) / noise, floor, tf.exp)[0]

    at_label = likelihood(batch.label[:, None])[..., 0]
    anywhere = tf.reduce_sum(batch.prior * likelihood(tf.constant(COARSE_GRID)), -1)
    return tf.reduce_sum(tf.math.log(anywhere) - tf.math.log(at_label), axis=0)


def _capacity(batch_size: int) -> tuple[int, int]:
    """Return the most descents in a call, and the most steps that they take between them."""
    return (DESCENTS_A_CALL, 128) if batch_size <= 16 else (1, 32)


@cache
def _compiled_steps(
    spec: ModelSpec, batch_size: int
) -> Callable[[Floats, Sequence[Descent]], Floats]:
    """Compile the steps. All arrays are packed into one, since each argument is slow."""
    from visionair_model.model.quiet_tensorflow import silenced, tf

    most, most_steps = _capacity(batch_size)
    shapes = [(), (most, 4), spec.shape, spec.shape, (most_steps, batch_size, Batch.width(spec))]
    sizes = [math.prod(shape) for shape in shapes]
    is_kernel, physical = kernel_mask(spec), physical_weights(spec)

    def gradient(weights: Any, packed: Any) -> Any:
        batch = Batch.of(packed)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            parts = tf.split(weights, [math.prod(shape) for shape in spec.layers.values()], axis=1)
            layers = {
                name: tf.reshape(part, (spec.towers, *shape))
                for (name, shape), part in zip(spec.layers.items(), parts, strict=True)
            }
            outputs = forward(spec, layers, batch.columns, tf.nn.relu).outputs
            loss = tf.reduce_sum(losses(tf, outputs, batch)) / batch_size
        slope = TOWER_RATES[:, None] * tape.gradient(loss, weights)
        return tf.clip_by_norm(slope, MAX_GRADIENT_NORM, axes=[1])

    def descents(packed: Any) -> Any:
        count, settings, so_far, start, batches = map(tf.reshape, tf.split(packed, sizes), shapes)

        def descend(number: Any, first: Any, results: Any) -> tuple[Any, Any, Any]:
            steps, step_size, penalty, proximal_mu = tf.unstack(settings[number])

            def step(index: Any, weights: Any) -> tuple[Any, Any]:
                slope = gradient(weights, batches[index])
                slope += penalty * is_kernel * (weights - physical)
                slope += proximal_mu * (weights - start)
                return index + 1, weights - step_size * slope

            end = first + tf.cast(steps, tf.int32)
            _, weights = tf.while_loop(lambda index, _: index < end, step, (first, so_far))
            return number + 1, end, results.write(number, weights)

        count, results = tf.cast(count, tf.int32), tf.TensorArray(tf.float32, most)
        return tf.while_loop(lambda n, *_: n < count, descend, (0, 0, results))[2].stack()

    compiled = tf.function(descents, jit_compile=True, autograph=False).get_concrete_function(
        tf.TensorSpec([sum(sizes)], tf.float32)
    )

    def call(so_far: Floats, parts: Sequence[Descent]) -> Floats:
        settings = np.zeros((most, 4))
        for row, one in zip(settings, parts, strict=False):
            row[:] = len(one.batches), one.step_size, one.penalty, one.proximal_mu
        arrays = [np.array(len(parts)), settings, so_far, parts[0].start]
        arrays += [one.batches for one in parts]
        # Every call has the same size, so XLA compiles once; the padding is never reached.
        packed = np.zeros(sum(sizes), np.float32)
        np.concatenate(arrays, axis=None, out=packed[: sum(array.size for array in arrays)])
        return np.asarray(compiled(tf.constant(packed)))[: len(parts)].copy()

    with silenced():  # XLA announces its first compilation
        compiled(tf.zeros(sum(sizes)))
    return call
