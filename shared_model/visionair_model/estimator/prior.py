"""The prior: what is known of a place's air before any photo."""

import math
from typing import NamedTuple

import numpy as np

from visionair_model.arrays import Floats, Mask
from visionair_model.estimator import assumptions as assumed
from visionair_model.estimator.scale import to_log

STUDENT_SPREAD = math.sqrt(assumed.TAIL_DEGREES / (assumed.TAIL_DEGREES - 2))
"""The standard deviation of Student's t, over its scale."""


class Prior(NamedTuple):
    """The prior of log PM2.5 for each of some photos."""

    level: Floats
    spread: Floats
    weeks: Floats
    """`level` and `spread` were learned from this many weeks of air."""

    @classmethod
    def of_any_air(cls, photos: int) -> "Prior":
        """Return the prior at a place of which nothing is known."""
        values = to_log(assumed.ANY_AIR_PM25), assumed.PLACE_SPREAD, 0
        return cls(*(np.full(photos, value, np.float32) for value in values))

    def where(self, chosen: Mask, otherwise: "Prior") -> "Prior":
        return Prior(*(np.where(chosen, *pair) for pair in zip(self, otherwise, strict=True)))

    def density(self, grid: Floats) -> Floats:
        """Return the density, not normalised, as photos x `grid`: a normal curve and a wide t.

        The next week is unlike all that were seen with the chance 1 / (weeks + 1), by Laplace's
        rule of succession. The air may then be anything, so a photo of smoke is believed.
        """
        level, spread, weeks = (np.asarray(one, np.float32)[..., None] for one in self)
        as_before = np.minimum(weeks, assumed.MOST_WEEKS) * normal(grid - level, spread)
        return np.asarray(as_before + student(grid - level, assumed.ANY_AIR_SPREAD))


def normal(offset: Floats, spread: Floats | float) -> Floats:
    return np.asarray(np.exp(-((offset / spread) ** 2) / 2) / (spread * (2 * np.pi) ** 0.5))


def student(offset: Floats, scale: Floats | float) -> Floats:
    """Return the density of Student's t at `offset` from its centre."""
    degrees = assumed.TAIL_DEGREES
    peak = math.gamma((degrees + 1) / 2) / math.gamma(degrees / 2) / math.sqrt(degrees * math.pi)
    return np.asarray(peak / scale / (1 + (offset / scale) ** 2 / degrees) ** ((degrees + 1) / 2))


def regularised_spread(variance: Floats, count: Floats) -> Floats:
    """Return the spread of `count` days, with one pseudo-count at a typical place's spread."""
    return np.asarray(np.sqrt((count * variance + assumed.PLACE_SPREAD**2) / (count + 1)))
