"""The posterior of PM2.5, from which the estimate, its interval and every chance are read."""

from typing import NamedTuple

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.estimator.scale import GRID, from_log, to_log

COVERAGE = 0.9
"""The interval holds this share of the distribution."""
PROBABILITIES = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])
"""A distribution is stored as its quantiles at these probabilities."""
LOW, SEVENTIETH, HIGH = 1, -4, -2
"""These are the indices of the 5th, 70th and 95th percentiles in `PROBABILITIES`."""
_LOGITS = np.log(PROBABILITIES / (1 - PROBABILITIES))


class Distribution(NamedTuple):
    """PM2.5 in µg/m³, for one photo or, along a first axis, for several."""

    pm25: Floats
    """The point estimate is the mean of the central 90%. `posterior` caps it at percentile 70."""
    quantiles: Floats
    """The last axis has a quantile for each of `PROBABILITIES`."""

    @classmethod
    def on_grid(cls, density: Floats) -> "Distribution":
        """Summarise densities of the shape photos x `GRID`, which need not be normalised."""
        below = np.cumsum(density, axis=1, dtype=float)
        below = np.pad(below / below[:, -1:], ((0, 0), (1, 0)))
        central = np.diff(np.clip(below, PROBABILITIES[LOW], PROBABILITIES[HIGH]))
        cell = np.column_stack([(below < share).sum(axis=1) - 1 for share in PROBABILITIES])
        start, end = (np.take_along_axis(below, cell + step, axis=1) for step in (0, 1))
        within = (PROBABILITIES - start) / (end - start) - 0.5
        quantiles = from_log(GRID[cell] + within * (GRID[1] - GRID[0]))
        mean = central @ from_log(GRID) / COVERAGE
        return cls(np.clip(mean, quantiles[:, LOW], quantiles[:, HIGH]), quantiles)

    @classmethod
    def through(cls, low: float, pm25: float, high: float) -> "Distribution":
        """Rebuild a distribution from an estimate and its interval, as two logistic halves."""
        reach = np.where(_LOGITS < 0, to_log(pm25) - to_log(low), to_log(high) - to_log(pm25))
        return cls(np.array(pm25), from_log(to_log(pm25) + reach * _LOGITS / _LOGITS[HIGH]))

    @property
    def low(self) -> Floats:
        return self.quantiles[..., LOW]

    @property
    def high(self) -> Floats:
        return self.quantiles[..., HIGH]

    def of_photo(self, row: int) -> "Distribution":
        return Distribution(self.pm25[row], self.quantiles[row])

    def widened(self, high: Floats | float, low: Floats | float = np.inf) -> "Distribution":
        """Return the distribution with its interval extended down to `low` and up to `high`."""
        quantiles = self.quantiles.copy()
        lowest, highest = quantiles[..., : LOW + 1], quantiles[..., HIGH:]
        np.minimum(lowest, np.asarray(low)[..., None], out=lowest)
        np.maximum(highest, np.asarray(high)[..., None], out=highest)
        return self._replace(quantiles=quantiles)

    def chance_from(self, limit_pm25: float) -> float:
        """Return the chance, from 1% to 99%, that one photo's air is at or above the limit."""
        logit = np.interp(to_log(limit_pm25), to_log(self.quantiles), _LOGITS)
        return float(1 / (1 + np.exp(logit)))
