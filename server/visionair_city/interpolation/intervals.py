"""The 90% interval: kriging's variance, scaled by how much the stations disagree in that hour."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import ndtri, stdtrit

from visionair_city.interpolation.targets import StationContext, normalised, weighted
from visionair_model.arrays import Floats, Ints

_TAIL = 0.05
_NORMAL_QUANTILE = float(ndtri(1 - _TAIL))
_MIN_STATIONS = 3
_MIN_ROWS = 60
_CORRELATED_H = 8
# These are standard deviations as shares of the square root. PM2.5 itself varies twice as much.
_USUAL_DISAGREEMENT = 0.1
_HOURLY_CHANGE = 0.1
_MIN_SHARE_OF_DEFAULT = 0.15


class ErrorPredictors(NamedTuple):
    """What the size of each target's error depends on."""

    kriging_sd: Floats
    logs: Floats
    """Targets × (1, disagreement nearby, disagreement in the city, recent change, estimate)."""
    default_sd: Floats
    """The error's standard deviation in a city about which nothing has been learned."""
    stale_sd: Floats
    """What the age of the newest reading adds to that standard deviation."""

    @classmethod
    def of(cls, context: StationContext) -> Self:
        _, variance, estimate, deviations = context.kriged
        near = context.inverse_distance_weights(3)
        # One or two stations may agree by chance, so a prior adds two that disagree as usual.
        share = np.maximum(context.trust.sum(axis=1) - 1, 0)
        share /= share + 2
        prior = (1 - share) * (_USUAL_DISAGREEMENT * estimate) ** 2
        nearby = np.sqrt(share * weighted(near, deviations**2) + prior)
        city = np.sqrt(share * weighted(normalised(context.trust), deviations**2) + prior)
        change = weighted(near, np.abs(context.series.recent_change[context.hour]))
        logs = np.log(np.c_[nearby, city, change + 0.02 * estimate, estimate])
        # Two monitors 10 km apart usually differ by about 40%.
        default_sd = np.maximum(0.05 * estimate * np.sqrt(7 + context.nearest_km), nearby)
        age_h = context.age_h.min(axis=1, where=context.usable, initial=np.inf)
        stale_sd = _HOURLY_CHANGE * estimate * np.sqrt(age_h)
        return cls(np.sqrt(variance), np.c_[np.ones(len(logs)), logs], default_sd, stale_sd)


@dataclass(frozen=True, eq=False)
class IntervalModel:
    """A power law for the error's scale, and how many scales the interval reaches each way."""

    exponents: Floats | None = None
    below: float = _NORMAL_QUANTILE
    above: float = _NORMAL_QUANTILE

    @classmethod
    def fit(cls, predictors: ErrorPredictors, residuals: Floats, station: Ints) -> Self:
        stations = len(np.unique(station))
        if stations < _MIN_STATIONS or len(residuals) < _MIN_ROWS:
            return cls()
        size = np.abs(residuals) / predictors.kriging_sd
        wanted = np.log(size + 0.1 * np.median(size) + 1e-6)
        bounds = ([-np.inf, 0, 0, 0, -0.5], [np.inf, 1, 1, 1, 1])
        exponents = lsq_linear(predictors.logs, wanted, bounds, method="bvls").x
        scores = residuals / (predictors.kriging_sd * np.exp(predictors.logs @ exponents))
        # Student's t widens the interval where few independent places and times were seen.
        freedom = min(stations - 1, max(2, len(residuals) / stations / _CORRELATED_H))
        widening = float(stdtrit(freedom, 1 - _TAIL)) / _NORMAL_QUANTILE
        low, high = widening * np.quantile(scores, [_TAIL, 1 - _TAIL])
        return cls(exponents, -min(low, 0), max(high, 0))

    def margins(self, predictors: ErrorPredictors) -> Floats:
        """Return how far the interval reaches below and above each estimate, in two rows."""
        sd = predictors.default_sd
        if self.exponents is not None:
            sd = predictors.kriging_sd * np.exp(predictors.logs @ self.exponents)
        least = _MIN_SHARE_OF_DEFAULT * _NORMAL_QUANTILE * predictors.default_sd
        margins = np.maximum(np.outer([self.below, self.above], sd), least)
        return np.asarray(np.hypot(margins, _NORMAL_QUANTILE * predictors.stale_sd))
