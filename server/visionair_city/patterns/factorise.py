"""Non-negative factorisation of several tensors that share axes (Takeuchi et al., ICDM 2013).

One tensor alone is NTF, and one matrix NMF. The fit is weighted least squares by coordinate descent
(HALS: Cichocki and Phan 2009), in which a gap has no weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionair_model.arrays import Floats

_STARTS = 4
_TRIAL_SWEEPS = 40
_MAX_SWEEPS = 600
_TOLERANCE = 1e-5
_RIDGE = 1e-5


@dataclass(frozen=True, eq=False)
class Tensor:
    axes: tuple[str, ...]
    values: Floats
    """They are NaN in gaps."""
    weights: Floats | float = 1.0
    """The weights of its entries, relative to each other."""
    importance: float = 1.0
    """The tensor's weight against the others, whatever their sizes and units."""


@dataclass(frozen=True, eq=False)
class Factors:
    """Patterns come in the order of their share of the first tensor."""

    by_axis: dict[str, Floats]
    """Entries × patterns. Each column has a mean of 1."""
    strengths: Floats
    """Tensors × patterns: the pattern's mean in that tensor."""
    axes: tuple[tuple[str, ...], ...]

    def tensor(self, number: int) -> Floats:
        factors = [self.by_axis[axis] for axis in self.axes[number]]
        return np.asarray(
            (_rows(factors) @ self.strengths[number]).reshape([len(f) for f in factors])
        )


def factorise(tensors: Sequence[Tensor], rank: int, seed: int = 0) -> Factors:
    rng = np.random.default_rng(seed)
    fits = [_Fit(tensors, rank, rng) for _ in range(_STARTS)]
    best = min(fits, key=lambda fit: fit.descend(_TRIAL_SWEEPS))
    best.descend(_MAX_SWEEPS)
    means = {axis: np.maximum(f.mean(axis=0), 1e-300) for axis, f in best.factors.items()}
    strengths = np.array(
        [
            unit * np.prod([means[axis] for axis in axes], axis=0)
            for axes, unit in zip(best.axes, best.units, strict=True)
        ]
    )
    order = np.argsort(-strengths[0])
    shared = {axis for tensor in tensors for axis in tensor.axes}
    by_axis = {a: (f / means[a])[:, order] for a, f in best.factors.items() if a in shared}
    return Factors(by_axis, strengths[:, order], tuple(tensor.axes for tensor in tensors))


def _rows(factors: Sequence[Floats]) -> Floats:
    """Return the factors' Khatri-Rao product, as the tensor's entries × patterns."""
    first, *others = factors
    return (first[:, None] * _rows(others)).reshape(-1, first.shape[1]) if others else first


class _Fit:
    def __init__(self, tensors: Sequence[Tensor], rank: int, rng: np.random.Generator) -> None:
        self.units = [float(np.sqrt(np.nanmean(t.values**2))) or 1.0 for t in tensors]
        # A last axis of length 1 holds each pattern's strength in that tensor.
        self.axes = [(*tensor.axes, f"strength {n}") for n, tensor in enumerate(tensors)]
        self.values, self.weights, self.factors = [], [], {}
        for tensor, unit, axes in zip(tensors, self.units, self.axes, strict=True):
            weights = np.isfinite(tensor.values) * tensor.weights
            self.values.append(np.nan_to_num(tensor.values / unit)[..., None])
            self.weights.append((tensor.importance * weights / weights.sum())[..., None])
            for axis, size in zip(tensor.axes, tensor.values.shape, strict=True):
                self.factors[axis] = rng.uniform(0.1, 1.9, (size, rank))
            self.factors[axes[-1]] = np.full((1, rank), 1 / rank)

    def descend(self, sweeps: int) -> float:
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
        for axes, values, weights in zip(self.axes, self.values, self.weights, strict=True):
            fitted = _rows([self.factors[axis] for axis in axes]).sum(axis=1)
            loss += weights.ravel() @ (values.ravel() - fitted) ** 2
        return float(loss)

    def _update(self, axis: str) -> None:
        factor = self.factors[axis]
        size, rank = factor.shape
        gram, wanted = np.tile(_RIDGE / size * np.eye(rank), (size, 1, 1)), np.zeros(factor.shape)
        for axes, values, weights in zip(self.axes, self.values, self.weights, strict=True):
            if axis in axes:
                rest = _rows([self.factors[other] for other in axes if other != axis])
                values, weights = (
                    np.moveaxis(array, axes.index(axis), 0).reshape(size, -1)
                    for array in (values, weights)
                )
                gram += (rest.T * weights[:, None]) @ rest
                wanted += (weights * values) @ rest
        for pattern in [*range(rank)] * 3:
            lack = wanted[:, pattern] - (gram[:, pattern] * factor).sum(axis=1)
            step = lack / gram[:, pattern, pattern]
            # Exactly zero would switch the pattern off for good.
            factor[:, pattern] = np.maximum(factor[:, pattern] + step, 1e-9)
