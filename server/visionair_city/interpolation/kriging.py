"""Ordinary kriging with a covariance fitted by restricted maximum likelihood.

The covariance is an anisotropic stretched exponential, plus a slope across the city that changes
from hour to hour, plus each station's own noise, its nugget (Cressie 1993, Statistics for Spatial
Data, 2.6 and 3.2). A place is its kilometres east and north, along a last axis.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from visionair_model.arrays import Floats, Ints

_RANGE_KM = 150.0
_NUGGET = 0.05
# They are the nugget, the range, the smoothness, two of anisotropy and three of the slope.
_SHAPE_PARAMETERS = 8
# These penalties are Gaussian priors. All hours together count as one sample, because the kernel
# must carry over to new places, and there are only as many places as stations.
_SHAPE_PENALTY = 0.2
_NUGGET_PENALTY = 0.3
_MIN_HOURS = 12


@dataclass(frozen=True, eq=False)
class Kernel:
    """A covariance function. Parameters of 0, as in `Kernel()`, describe a typical city."""

    shape: Floats = field(default_factory=lambda: np.zeros(_SHAPE_PARAMETERS))
    log_nugget_ratios: Floats | float = 0.0
    """The logarithm of each station's nugget over the usual one."""

    @classmethod
    def fit(cls, km: Floats, values: Floats) -> Self:
        """Fit a kernel to the stations' places and values (hours × stations, NaN in gaps)."""
        counts = np.isfinite(values).sum(axis=0)
        used = np.flatnonzero(counts >= max(_MIN_HOURS, 0.1 * counts.max(initial=0)))
        if len(used) < 3:
            return cls()
        km = km[used]
        contrasts = null_space(np.ones((1, len(used))))
        expected = 1 + _NUGGET - cls().between(km, km)
        scatter = -contrasts.T @ _semivariances(values[:, used], expected) @ contrasts
        # Pairs of stations cover different hours, so this may not be positive definite yet.
        sizes, axes = np.linalg.eigh(scatter)
        scatter = (axes * np.maximum(sizes, 1e-9 + 1e-4 * sizes.max())) @ axes.T
        penalty = np.repeat([_SHAPE_PENALTY, _NUGGET_PENALTY], [_SHAPE_PARAMETERS, len(used)])

        def covariance(parameters: Floats) -> Floats:
            kernel = cls(parameters[:_SHAPE_PARAMETERS], parameters[_SHAPE_PARAMETERS:])
            return kernel.between(km, km) + np.diag(kernel.nuggets(len(km)))

        def deviance(parameters: Floats) -> tuple[float, Floats]:
            """Return -2 times the penalised restricted log-likelihood, and its gradient."""
            full = covariance(parameters)
            model = contrasts.T @ full @ contrasts
            inverse = np.linalg.inv(model)
            scale = np.sum(inverse * scatter) / len(model)
            value = len(model) * np.log(scale) + np.linalg.slogdet(model)[1]
            by_entry = contrasts @ (inverse - inverse @ scatter @ inverse / scale) @ contrasts.T
            steps = 1e-6 * np.eye(_SHAPE_PARAMETERS, len(parameters))
            by_shape = [np.sum(by_entry * (covariance(parameters + s) - full)) for s in steps]
            nuggets = _NUGGET * np.exp(parameters[0] + parameters[_SHAPE_PARAMETERS:])
            gradient = np.r_[np.multiply(by_shape, 1e6), np.diag(by_entry) * nuggets]
            return value + penalty @ parameters**2, gradient + 2 * penalty * parameters

        start, bounds = np.zeros(len(penalty)), [(-4, 4)] * len(penalty)
        options = {"maxiter": 60, "ftol": 1e-12}
        best = minimize(deviance, start, jac=True, bounds=bounds, options=options).x
        log_nugget_ratios = np.zeros(len(counts))
        log_nugget_ratios[used] = best[_SHAPE_PARAMETERS:]
        return cls(best[:_SHAPE_PARAMETERS], log_nugget_ratios)

    @property
    def nugget(self) -> float:
        return float(_NUGGET * np.exp(self.shape[0]))

    @property
    def local_variance(self) -> float:
        """The semivariance of two monitors that stand 5 km apart."""
        return float(1 + self.nugget - self.between(np.zeros((1, 2)), 5 * np.eye(2)).mean())

    def nuggets(self, stations: int) -> Floats:
        return np.full(stations, self.nugget * np.exp(self.log_nugget_ratios))

    def between(self, km: Floats, to_km: Floats) -> Floats:
        """Return the covariance of every pair of places, without the nugget."""
        _, log_range, smoothness, stretch, shear = self.shape[:5]
        anisotropy = np.array([[np.exp(0.3 * stretch), 0.3 * shear], [0, np.exp(-0.3 * stretch)]])
        here, there = (xy @ anisotropy / (_RANGE_KM * np.exp(log_range)) for xy in (km, to_km))
        squared = (here[:, :1] - there[:, 0]) ** 2 + (here[:, 1:] - there[:, 1]) ** 2
        local = np.exp(-(squared ** (1 / (1 + np.exp(-smoothness)))))
        return np.asarray(local + self._slope_terms(km) @ self._slope_terms(to_km).T)

    def variance(self, km: Floats) -> Floats:
        """Return the variance of what a monitor at each place would read."""
        return np.asarray(1 + self.nugget + (self._slope_terms(km) ** 2).sum(axis=1))

    def _slope_terms(self, km: Floats) -> Floats:
        east, both, north = self.shape[5:]
        return np.asarray(km @ np.array([[east + 0.5, both], [0, north + 0.5]]) / 200)


def kriging_system(covariance: Floats) -> Floats:
    """Add the last row and column, which make the kriging weights sum to one."""
    system = np.ones((len(covariance) + 1,) * 2)
    system[:-1, :-1], system[-1, -1] = covariance, 0
    return system


def krige(
    kernel: Kernel, station_km: Floats, noise: Floats, km: Floats, hour: Ints, without: Ints
) -> tuple[Floats, Floats]:
    """Return each target's weights on the stations, and its kriging variance.

    Targets come sorted by `hour`, which is a row of `noise`: each station's nugget, or NaN if it is
    silent. `without` is a station that the target must not use, or -1. Every target needs at least
    one other station.
    """
    system = kriging_system(kernel.between(station_km, station_km))
    to_stations = np.c_[kernel.between(km, station_km), np.ones(len(km))]
    weights, variance = np.zeros(to_stations.shape), kernel.variance(km)
    # Consecutive hours with the same stations and noise share one inverse.
    changes = np.diff(np.nan_to_num(noise, nan=-1), axis=0).any(axis=1)
    starts = np.flatnonzero(np.diff(np.r_[0, changes.cumsum()][hour], prepend=-1))
    for rows in map(slice, starts, [*starts[1:], len(km)]):
        nuggets = np.append(noise[hour[rows.start]], 0)
        active = np.ix_(*[np.isfinite(nuggets)] * 2)
        inverse = np.zeros(system.shape)
        inverse[active] = np.linalg.inv((system + np.diag(nuggets))[active])
        found = to_stations[rows] @ inverse
        variance[rows] -= (found * to_stations[rows]).sum(axis=1)
        # Leaving a station out needs no new inverse (Dubrule 1983, Mathematical Geology 15).
        row = np.flatnonzero((without[rows] >= 0) & np.isfinite(nuggets[without[rows]]))
        station = without[rows][row]
        share = found[row, station] / inverse[station, station]
        variance[rows.start + row] += share * found[row, station]
        found[row] -= share[:, None] * inverse[station]
        weights[rows] = found
    return weights[:, :-1], np.maximum(variance, kernel.nugget)


def _semivariances(values: Floats, expected: Floats) -> Floats:
    """Return half of each pair's mean squared difference.

    A pair with few hours in common gets its `expected` value, rescaled to fit the other pairs.
    """
    known, filled = np.isfinite(values).astype(float), np.nan_to_num(values)
    squares, common_h = (filled**2).T @ known, known.T @ known
    found = (squares + squares.T - 2 * filled.T @ filled) / (2 * np.maximum(common_h, 1))
    enough = common_h >= _MIN_HOURS
    found = np.where(enough, found, expected * found[enough].sum() / expected[enough].sum())
    np.fill_diagonal(found, 0)
    return np.asarray(found)
