"""An exact client update, which an open camera sends: a clipped step times its weight.

Everything in it adds up, so the sum of several updates is an update too.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.spec import ModelSpec

MAX_WEIGHT = 20.0
"""Places differ more than one place's photos do, so a device counts as at most so many photos."""
MAX_PHOTOS = 200.0
MIN_DEVICES = 3
"""A sum of updates or contributions needs at least this many devices."""
MAX_COHORT = 10_000
ROUNDING = 1.001
"""A bound may be passed by this factor, to allow for rounding."""


@dataclass(frozen=True, eq=False)
class Update:
    spec: ModelSpec
    vector: Floats

    @staticmethod
    def size(spec: ModelSpec) -> int:
        return spec.weight_count + 2

    @classmethod
    def of(cls, spec: ModelSpec, step: Floats, photos: float, clip_norm: float) -> Self:
        """Return one device's update: its clipped and weighted step, its weight, and its photos."""
        weight = min(photos, MAX_WEIGHT)
        parts = weight * clipped(step, clip_norm).ravel(), [weight, min(photos, MAX_PHOTOS)]
        return cls(spec, np.concatenate(parts, dtype=np.float32))

    @property
    def weight(self) -> float:
        return float(self.vector[-2])

    @property
    def photos(self) -> float:
        return float(self.vector[-1])

    @property
    def step(self) -> Floats:
        """The step or, for a sum of updates, their weighted mean step."""
        return self.vector[:-2].reshape(self.spec.shape) / self.weight

    def fault(self, clip_norm: float, devices: int = 1) -> str | None:
        """Return why this cannot be the sum of so many honest devices' updates, or None."""
        if self.weight <= 0:
            return "no examples"
        for total, most in ((self.weight, MAX_WEIGHT), (self.photos, MAX_PHOTOS)):
            if not 1 / ROUNDING <= total / devices <= most * ROUNDING:
                return "absurd weight"
        too_long = length(self.step) > clip_norm * ROUNDING
        return "step too long" if too_long else None


def length(vector: Floats) -> float:
    """Return the L2 norm. NumPy's own wakes BLAS's threads, which spin for longer than a round."""
    return math.sqrt(np.einsum("i,i", flat := np.ravel(vector), flat))


def clipped(step: Floats, clip_norm: float) -> Floats:
    return step * (clip_norm / max(length(step), clip_norm))
