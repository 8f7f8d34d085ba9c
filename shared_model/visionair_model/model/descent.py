"""Steps of gradient descent: what they minimise, and how a real device takes them in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.network import forward, numpy_relu, physical_weights
from visionair_model.model.spec import MEMBERS, ModelSpec

# Beyond this error in log PM2.5 a row pulls no harder (Huber 1964): labels are sometimes wrong.
# It is a factor of two, so that a rare high day is not flattened as an outlier.
HUBER = 0.7
MAX_GRADIENT_NORM = 2.0


@dataclass(frozen=True, eq=False)
class Descent:
    spec: ModelSpec
    start: Floats
    batches: Floats
    """Steps x rows x columns: a row's design, then each member's target, then its fold."""
    step_size: float
    penalty: float
    """Pulls the kernels towards `physical_weights`."""
    proximal_mu: float
    """Pulls all weights towards `start`."""


Backend = Callable[[Descent], Floats]
"""Takes the steps, and returns the weights."""


def kernel_mask(spec: ModelSpec) -> Floats:
    """1 for each of a member's weights that is penalised, and 0 for its biases."""
    mask = np.zeros(spec.shape[1], np.float32)
    for name, layer in spec.split(mask).items():
        layer[:] = name.endswith("kernel")
    return mask


def with_numpy(descent: Descent) -> Floats:
    spec, weights = descent.spec, descent.start
    penalty, physical = descent.penalty * kernel_mask(spec), physical_weights(spec)
    for batch in descent.batches:
        slope = _gradient(spec, weights, batch) + penalty * (weights - physical)
        slope += descent.proximal_mu * (weights - descent.start)
        weights = (weights - descent.step_size * slope).astype(np.float32)
    return weights


def _gradient(spec: ModelSpec, weights: Floats, batch: Floats) -> Floats:
    """Of each member's mean loss on the rows that are not of its fold, by back-propagation."""
    columns, targets, folds = batch[:, : -MEMBERS - 1], batch[:, -MEMBERS - 1 : -1].T, batch[:, -1]
    layers = spec.split(weights)
    first, second, gates, outputs = forward(spec, layers, columns, numpy_relu)
    trains = folds != np.arange(MEMBERS)[:, None]
    by_output = (trains * np.clip(outputs - targets, -HUBER, HUBER) / len(batch))[..., None]
    by_second = by_output @ layers["output_kernel"].mT * (second > 0)
    by_first = by_second @ layers["second_kernel"].mT * (first > 0)

    gradient = np.empty_like(weights)
    parts = spec.split(gradient)
    parts["output_kernel"][:] = second.mT @ by_output
    for name, given, by_sum in (
        ("first", columns, by_first),
        ("second", first, by_second),
        ("direct", columns, by_output * gates),
    ):
        parts[f"{name}_kernel"][:] = given.mT @ by_sum
        parts[f"{name}_bias"][:] = by_sum.sum(axis=1, keepdims=True)
    norms = np.linalg.norm(gradient, axis=1, keepdims=True)
    return np.asarray(gradient * (MAX_GRADIENT_NORM / np.maximum(norms, MAX_GRADIENT_NORM)))
