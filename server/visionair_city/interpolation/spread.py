"""The 90% interval: kriging's variance, scaled by how much the stations disagree at that hour."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import ndtri, stdtrit

from visionair_city.interpolation.targets import StationContext, normalised, weighted
from visionair_model.arrays import Floats, Ints

_TAIL = 0.05
_NORMAL = float(ndtri(1 - _TAIL))
_MIN_STATIONS = 3
_MIN_ROWS = 60
_HOURS_ALIKE = 8
# Standard deviations, as shares of the level. PM2.5 varies twice as much.
_USUAL_DISAGREEMENT = 0.1
_HOURLY_CHANGE = 0.1
_LEAST_SHARE_OF_DEFAULT = 0.15


class ErrorPredictors(NamedTuple):
    """What the size of each target's error depends on."""

    kriging_sd: Floats
    logs: Floats
    """Targets × (1, disagreement nearby, disagreement in the city, change, level)."""
    default_sd: Floats
    """The error's standard deviation in a city of which nothing has been learned."""
    stale_sd: Floats

    @classmethod
    def of(cls, context: StationContext) -> Self:
        level, near = context.kriged, context.nearby(3)
        # One or two stations agree by chance, so they are joined by two usual ones.
        share = np.maximum(context.trust.sum(axis=1) - 1, 0)
        share /= share + 2
        nearby, city = (
            np.sqrt(
                share * weighted(weights, context.contrasts**2)
                + (1 - share) * (_USUAL_DISAGREEMENT * level) ** 2
            )
            for weights in (near, normalised(context.trust))
        )
        change = weighted(near, np.abs(context.now(context.signals.drift))) + 0.02 * level
        logs = np.c_[np.ones(len(level)), np.log(np.c_[nearby, city, change, level])]
        # Two monitors 10 km apart usually differ by about 40%.
        default_sd = np.maximum(0.05 * level * np.sqrt(7 + context.nearest_km), nearby)
        age_h = context.now(context.signals.age_h).min(axis=1, where=context.visible, initial=99)
        stale_sd = _HOURLY_CHANGE * level * np.sqrt(age_h)
        return cls(np.sqrt(context.variance), logs, default_sd, stale_sd)


@dataclass(frozen=True, eq=False)
class Spread:
    exponents: Floats | None = None
    below: float = _NORMAL
    above: float = _NORMAL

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
        # A new place and time is one more draw from a population of which only a few were seen.
        draws = min(stations - 1, max(2, len(residuals) / stations / _HOURS_ALIKE))
        few = float(stdtrit(draws, 1 - _TAIL)) / _NORMAL
        low, high = few * np.quantile(scores, [_TAIL, 1 - _TAIL])
        return cls(exponents, -min(low, 0), max(high, 0))

    def margins(self, predictors: ErrorPredictors) -> tuple[Floats, Floats]:
        """Return how far the interval reaches below and above the estimated level."""
        sd = predictors.default_sd
        if self.exponents is not None:
            sd = predictors.kriging_sd * np.exp(predictors.logs @ self.exponents)
        least = _LEAST_SHARE_OF_DEFAULT * _NORMAL * predictors.default_sd
        below, above = (
            np.hypot(np.maximum(reach * sd, least), _NORMAL * predictors.stale_sd)
            for reach in (self.below, self.above)
        )
        return below, above
