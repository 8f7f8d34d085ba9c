"""From the devices' noisy sums to steps that the model can trust.

The sums of all rounds are added up, and the model follows only the part of that total which stands
out from its noise (James and Stein 1961). So three devices move a few weights, hundreds move them
all, and devices without labels move next to nothing. None of this costs privacy.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.spec import MEMBERS, ModelSpec
from visionair_model.protocol.private_update import Noise, worth_sending
from visionair_model.protocol.update import clipped

# Later rounds count for less, so the noise that the total gathers stays bounded for ever.
_ROUNDS_TO_HALVE = 60
# Even a total that is mostly noise is some evidence.
_LEAST_SHARE = 0.003
_STEPS_OWED = 4


@dataclass(frozen=True, eq=False)
class NoisyTotal:
    rounds: int
    variance: float
    """Of the noise in each entry of `total`."""
    total: Floats
    followed: Floats
    """The steps that were taken from it, added up."""

    @classmethod
    def empty(cls, spec: ModelSpec) -> Self:
        return cls(0, 0.0, np.zeros(spec.shape), np.zeros(spec.shape))

    @classmethod
    def from_bytes(cls, spec: ModelSpec, content: bytes) -> Self:
        if not content:
            return cls.empty(spec)
        values = np.frombuffer(content, "<f8")
        total, followed = values[2:].reshape(2, *spec.shape)
        return cls(int(values[0]), float(values[1]), total, followed)

    def to_bytes(self) -> bytes:
        parts = [self.rounds, self.variance], self.total, self.followed
        return np.concatenate(parts, axis=None).astype("<f8").tobytes() if self.rounds else b""

    def with_round(
        self, spec: ModelSpec, noisy_sum: Floats, noise: Noise, devices: int, clip_norm: float
    ) -> tuple[Self, Floats]:
        """With the step to take, which is never longer than `clip_norm`."""
        # Small cohorts are the noisiest, and count for less than their mean.
        weight = clip_norm / noise.longest / (devices + 1)
        weight /= 1 + self.rounds / _ROUNDS_TO_HALVE
        total = self.total + weight * worth_sending(
            noisy_sum.reshape(spec.shape), spec, noise.cohort
        )
        variance = self.variance + devices * (weight * noise.device_sd) ** 2
        called_for = _denoised(spec, total, variance) - self.followed
        step = clipped(called_for, clip_norm)
        # Or one dishonest sum would go on moving the model for months.
        total -= called_for - clipped(called_for, _STEPS_OWED * clip_norm)
        return type(self)(self.rounds + 1, variance, total, self.followed + step), step


def _denoised(spec: ModelSpec, total: Floats, variance: float) -> Floats:
    """Layer by layer. The members' direct paths learn much the same, so their noise averages."""
    result = np.zeros_like(total)
    for (name, noisy), layer in zip(
        spec.split(total[:MEMBERS]).items(), spec.split(result[:MEMBERS]).values(), strict=True
    ):
        if name.startswith("direct"):
            common = noisy.mean(axis=0)
            layer += np.column_stack([_shrunk(gate, variance / MEMBERS) for gate in common.T])
            layer += _shrunk(noisy - common, variance * (1 - 1 / MEMBERS))
        else:
            layer += _shrunk(noisy, variance)
    return result


def _shrunk(noisy: Floats, variance: float) -> Floats:
    """Less the share that noise would explain, at one standard deviation above its mean."""
    entries = max(int(np.count_nonzero(noisy)), 1)
    explained = variance * (entries + math.sqrt(2 * entries))
    return noisy * max(1 - explained / max(float(np.sum(noisy**2)), explained), _LEAST_SHARE)
