"""Steps of gradient descent: what they minimise, and how a real device takes them in NumPy.

The loss is minus the log posterior of each label, under its own view's prior. So the network learns
a likelihood, and not how seldom smoke came: a calm season cannot teach it that haze hardly matters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.estimator.scale import COARSE_GRID
from visionair_model.model.network import (
    LEAST_NOISE,
    OUTPUT_LIMIT,
    Activations,
    evidence_from,
    forward,
    numpy_relu,
    physical_weights,
)
from visionair_model.model.spec import MEMBERS, ModelSpec

TOWER_RATES = np.array([*[0.15] * MEMBERS, 0.2, 2.0], np.float32)
"""The loss curves more in some towers' outputs than in others, so each has a rate of its own."""
MAX_GRADIENT_NORM = 2.0


class Batch(NamedTuple):
    """Labelled photos, along the first axis of each part."""

    columns: Any
    """The design matrix, from `network.design`."""
    prior: Any
    """The density of each photo's prior on the `COARSE_GRID`."""
    offsets: Any
    """For each member, what its view's calibration adds to the evidence."""
    label: Any
    fold: Any

    def packed(self) -> Floats:
        return np.column_stack(self).astype(np.float32, copy=False)

    @classmethod
    def of(cls, packed: Any) -> "Batch":
        offsets_at = -2 - MEMBERS
        prior_at = offsets_at - len(COARSE_GRID)
        parts = packed[:, :prior_at], packed[:, prior_at:offsets_at], packed[:, offsets_at:-2]
        return cls(*parts, packed[:, -2], packed[:, -1])

    @staticmethod
    def width(spec: ModelSpec) -> int:
        return len(spec.design_columns) + len(COARSE_GRID) + MEMBERS + 2


@dataclass(frozen=True, eq=False)
class Descent:
    spec: ModelSpec
    start: Floats
    batches: Floats
    """Each step has a packed `Batch`, so the shape is steps x rows x columns."""
    step_size: float
    penalty: float
    """This L2 penalty pulls the kernels towards `physical_weights`."""
    proximal_mu: float
    """The proximal term pulls all weights towards `start`."""


Backend = Callable[[Descent], Floats]
"""A backend takes the steps, and returns the weights."""


def kernel_mask(spec: ModelSpec) -> Floats:
    """Return 1 for each of a tower's weights that is penalised, and 0 for its biases."""
    mask = np.zeros(spec.shape[1], np.float32)
    for name, layer in spec.split(mask).items():
        layer[:] = name.endswith("kernel")
    return mask


def with_numpy(descent: Descent) -> Floats:
    spec, weights = descent.spec, descent.start
    penalty, physical = descent.penalty * kernel_mask(spec), physical_weights(spec)
    for batch in descent.batches:
        gradient = _gradient(spec, weights, Batch.of(batch)) + penalty * (weights - physical)
        gradient += descent.proximal_mu * (weights - descent.start)
        weights = (weights - descent.step_size * gradient).astype(np.float32)
    return weights


Factors = dict[str, tuple[Floats, Floats]]
"""Each layer's input, and the gradient by its pre-activation, both as (towers x) rows x units.

A row's gradient by the layer's weights is the outer product of the two.
"""


def loss_gradients(spec: ModelSpec, weights: Floats, batch: Batch, rates: Floats) -> Factors:
    """Return the gradient of each row's loss, with each tower's part multiplied by its rate.

    A row trains the members of the other folds, and the last two towers by the evidence of its own
    fold's member.
    """
    layers = spec.split(weights)
    activations = forward(spec, layers, batch.columns, numpy_relu)
    evidence = evidence_from(activations.outputs)
    evidence = evidence._replace(log_pm25=evidence.log_pm25 + batch.offsets.T)
    by_level, by_noise, by_bound = evidence.log_posterior_gradient(
        batch.prior, COARSE_GRID, batch.label
    )
    by_noise *= 1 - (LEAST_NOISE / evidence.noise) ** 2
    held_out = batch.fold == np.arange(MEMBERS)[:, None]
    by_last_two = (held_out * np.array([by_noise, by_bound])).sum(axis=1)
    by_last_two *= np.abs(activations.outputs[MEMBERS:]) <= OUTPUT_LIMIT
    slopes = np.vstack([~held_out * by_level, by_last_two]) * -rates[:, None]
    return _backpropagated(layers, batch.columns, activations, slopes)


def output_gradients(spec: ModelSpec, weights: Floats, columns: Floats, rates: Floats) -> Factors:
    """Return the gradient of each tower's output for each row, multiplied by the tower's rate."""
    layers = spec.split(weights)
    slopes = np.outer(rates, np.ones(len(columns)))
    return _backpropagated(layers, columns, forward(spec, layers, columns, numpy_relu), slopes)


def _backpropagated(
    layers: dict[str, Floats], columns: Floats, activations: Activations, slopes: Floats
) -> Factors:
    """Carry the gradient by the outputs, as towers x rows, back through every layer."""
    first, second, gates, _ = activations
    by_output = slopes.astype(np.float32)[..., None]
    by_second = by_output @ layers["output_kernel"].mT * (second > 0)
    by_first = by_second @ layers["second_kernel"].mT * (first > 0)
    by_direct, ones = by_output * gates, np.ones((len(columns), 1), np.float32)
    return {
        "first_kernel": (columns, by_first),
        "first_bias": (ones, by_first),
        "second_kernel": (first, by_second),
        "second_bias": (ones, by_second),
        "output_kernel": (second, by_output),
        "direct_kernel": (columns, by_direct),
        "direct_bias": (ones, by_direct),
    }


def summed_gradient(factors: Factors) -> Floats:
    """Return the gradient summed over all rows, in the shape of the weights."""
    layers = (given.mT @ slopes for given, slopes in factors.values())
    return np.hstack([layer.reshape(len(layer), -1) for layer in layers])


def slopes_along(factors: Factors, layers: dict[str, Floats]) -> Floats:
    """Return the directional derivative of each row's loss along the step `layers`."""
    parts = (
        ((given @ layers[name]) * slopes).sum(axis=(0, 2))
        for name, (given, slopes) in factors.items()
    )
    return np.asarray(sum(parts))


def _gradient(spec: ModelSpec, weights: Floats, batch: Batch) -> Floats:
    rates = TOWER_RATES / len(batch.columns)
    gradient = summed_gradient(loss_gradients(spec, weights, batch, rates))
    norms = np.linalg.norm(gradient, axis=1, keepdims=True)
    return np.asarray(gradient * (MAX_GRADIENT_NORM / np.maximum(norms, MAX_GRADIENT_NORM)))
