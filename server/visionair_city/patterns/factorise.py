"""Non-negative factorisation of several tensors that share axes (Takeuchi et al., ICDM 2013).

One tensor alone is NTF, and one matrix NMF. The fit is weighted least squares by coordinate descent
(HALS: Cichocki and Phan 2009), in which a gap has no weight.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visionair_model.arrays import Floats

_RANDOM_STARTS = 4
_TRIAL_SWEEPS = 40
_MAX_SWEEPS = 600
_TOLERANCE = 1e-5
_RIDGE = 1e-5


class Tensor(NamedTuple):
    axes: tuple[str, ...]
    values: Floats
    """They are NaN in gaps."""
    weights: Floats | float = 1.0
    """The weights of its entries, relative to each other."""
    importance: float = 1.0
    """The tensor's weight against the others, whatever their sizes and units."""


class Factorisation(NamedTuple):
    """The patterns, in the order of their strength in the first tensor."""

    by_axis: dict[str, Floats]
    """Entries × patterns. Each column has a mean of 1."""
    strengths: Floats
    """Tensors × patterns: the pattern's mean in that tensor."""
    first_tensor: Floats
    """The first tensor as the patterns reproduce it, with its gaps filled."""


def factorise(tensors: Sequence[Tensor], rank: int) -> Factorisation:
    rng = np.random.default_rng(0)
    units = [float(np.sqrt(np.nanmean(tensor.values**2))) or 1.0 for tensor in tensors]
    starts = [_Descent(tensors, units, rank, rng) for _ in range(_RANDOM_STARTS)]
    best = min(starts, key=lambda start: start.descend(_TRIAL_SWEEPS))
    best.descend(_MAX_SWEEPS)
    means = {axis: np.maximum(f.mean(axis=0), 1e-300) for axis, f in best.factors.items()}
    scaled = [np.prod([means[axis] for axis in axes], axis=0) for axes, _, _ in best.terms]
    strengths = np.array(units)[:, None] * scaled
    order = np.argsort(-strengths[0])
    by_axis = {a: (best.factors[a] / means[a])[:, order] for one in tensors for a in one.axes}
    first = _khatri_rao([by_axis[axis] for axis in tensors[0].axes]) @ strengths[0, order]
    return Factorisation(by_axis, strengths[:, order], first.reshape(tensors[0].values.shape))


def _khatri_rao(factors: Sequence[Floats]) -> Floats:
    """Return the factors' column-wise Kronecker product, as a tensor's entries × patterns."""
    first, *rest = factors
    return (first[:, None] * _khatri_rao(rest)).reshape(-1, first.shape[1]) if rest else first


class _Descent:
    """Coordinate descent from one random start."""

    def __init__(
        self, tensors: Sequence[Tensor], units: list[float], rank: int, rng: np.random.Generator
    ) -> None:
        self.terms: list[tuple[tuple[str, ...], Floats, Floats]] = []
        self.factors: dict[str, Floats] = {}
        for number, (tensor, unit) in enumerate(zip(tensors, units, strict=True)):
            for axis, size in zip(tensor.axes, tensor.values.shape, strict=True):
                self.factors[axis] = rng.uniform(0.1, 1.9, (size, rank))
            # A last axis of length 1 holds each pattern's strength in this tensor.
            axes = (*tensor.axes, f"strength {number}")
            self.factors[axes[-1]] = np.full((1, rank), 1 / rank)
            values = np.nan_to_num(tensor.values / unit)[..., None]
            weights = (np.isfinite(tensor.values) * tensor.weights)[..., None]
            self.terms.append((axes, values, tensor.importance * weights / weights.sum()))

    def descend(self, sweeps: int) -> float:
        """Update every factor up to `sweeps` times, and return the loss."""
        loss = np.inf
        for _ in range(sweeps):
            for axis in self.factors:
                self._update(axis)
            previous, loss = loss, self._loss()
            if previous - loss < _TOLERANCE * loss:
                break
        return loss

    def _loss(self) -> float:
        loss = _RIDGE * sum(np.sum(f**2) / len(f) for f in self.factors.values())
        for axes, values, weights in self.terms:
            fitted = _khatri_rao([self.factors[axis] for axis in axes]).sum(axis=1)
            loss += weights.ravel() @ (values.ravel() - fitted) ** 2
        return float(loss)

    def _update(self, axis: str) -> None:
        factor = self.factors[axis]
        size, rank = factor.shape
        gram, wanted = np.tile(_RIDGE / size * np.eye(rank), (size, 1, 1)), np.zeros(factor.shape)
        for axes, values, weights in self.terms:
            if axis in axes:
                rest = _khatri_rao([self.factors[other] for other in axes if other != axis])
                values = np.moveaxis(values, axes.index(axis), 0).reshape(size, -1)
                weights = np.moveaxis(weights, axes.index(axis), 0).reshape(size, -1)
                gram += (rest.T * weights[:, None]) @ rest
                wanted += (weights * values) @ rest
        for pattern in [*range(rank)] * 3:
            residual = wanted[:, pattern] - (gram[:, pattern] * factor).sum(axis=1)
            step = residual / gram[:, pattern, pattern]
            # A factor of exactly zero would switch the pattern off for good.
            factor[:, pattern] = np.maximum(factor[:, pattern] + step, 1e-9)
