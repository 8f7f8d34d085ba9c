"""The one vector that a device sends: its clipped step times its weight, that weight, its counts.

Everything in it adds up, so the sum of several updates is an update too, and a server needs no
more.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.counts import Counts
from visionair_model.model.spec import ModelSpec

MAX_WEIGHT = 200.0
"""No device counts for more photos than this, however many it has."""
MIN_SURVIVORS = 3
"""The fewest updates in a sum that devices help to unmask."""
MAX_COHORT = 10_000
ROUNDING = 1.001


@dataclass(frozen=True, eq=False)
class Update:
    spec: ModelSpec
    vector: Floats

    @staticmethod
    def size(spec: ModelSpec) -> int:
        return spec.weight_count + 1 + Counts.size(spec)

    @classmethod
    def of(
        cls, spec: ModelSpec, step: Floats, weight: float, counts: Counts, clip_norm: float
    ) -> Self:
        """One device's update. `weight` is the number of photos that `counts` hold."""
        share = min(1, MAX_WEIGHT / weight)
        parts = (weight * clipped(step, clip_norm).ravel(), [weight], counts.to_vector())
        return cls(spec, (share * np.concatenate(parts)).astype(np.float32))

    @property
    def weight(self) -> float:
        return float(self.vector[self.spec.weight_count])

    @property
    def step(self) -> Floats:
        """For a sum of updates, their weighted mean step."""
        return self.vector[: self.spec.weight_count].reshape(self.spec.shape) / self.weight

    @property
    def counts(self) -> Counts:
        return Counts.from_vector(self.spec, self.vector[self.spec.weight_count + 1 :])

    def fault(self, clip_norm: float, devices: int = 1) -> str | None:
        """Why so many honest devices could not have sent this between them, or None."""
        if self.vector.shape != (self.size(self.spec),):
            return "wrong shape"
        if not np.isfinite(self.vector).all():
            return "not finite"
        if self.weight <= 0:
            return "no examples"
        if not 1 / ROUNDING <= self.weight / devices <= MAX_WEIGHT * ROUNDING:
            return "absurd weight"
        if np.linalg.norm(self.step.astype(float)) > clip_norm * ROUNDING:
            return "step too long"
        counts = self.vector[self.spec.weight_count + 1 :]
        limit = self.weight * ROUNDING
        if counts.min() < 0 or counts.max() > limit or self.counts.largest_total() > limit:
            return "absurd counts"
        return None


def clipped(step: Floats, clip_norm: float) -> Floats:
    return step * (clip_norm / max(float(np.linalg.norm(step)), clip_norm))
