"""Turning a noisy sum into a step: the posterior mean of the step that the whole city calls for.

A sum that is mostly noise, or that devices without labels made, moves the model next to nothing.
None of this costs privacy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.protocol.query import SHARE_FOR_LENGTH

HALF_TRUSTED_DEVICES = 18
"""So few may be unlike their city in ways that no model foresees, so their step is halved."""
# A city's variances may be these multiples of the prior's.
_SCALES = np.array([0.3, 1, 3])[:, None]
# The contributions' total length may be these shares of the most that it can be.
_LENGTH_SHARES = np.linspace(0, 1, 65)[:, None, None] ** 2
# Contributions differ in length, so the effective sample size is this share of their number.
_EFFECTIVE_SHARE = 0.5
# A device with new labels sends at least this share of the longest contribution.
_INFORMATIVE_LENGTH = 0.4


class NoisySum(NamedTuple):
    """A sum of contributions, in units of `NOISE_SD`."""

    total: Floats
    devices: float
    """An unmasked contribution beside masked ones counts by its weight in the sum."""
    noise_variance: float


@dataclass(frozen=True)
class StepPrior:
    """What the public photos lead one to expect along a query's directions."""

    city_variances: list[float]
    """The variance of the step that a whole city calls for."""
    device_variances: list[float]
    """The variance of one device's step about its city's."""
    slope: float
    """A clipped contribution of length 1 is expected to be its city's step times this."""
    clip_norm: float

    def loss_reduction(self, devices: int, total_length: float, noise_variance: float) -> float:
        """Return the expected fall in the loss, from contributions of this total length."""
        signal = np.array(self.city_variances)
        noise = self._sampling_variance(devices) + noise_variance / (total_length * self.slope) ** 2
        return float(np.sum(signal**2 / (signal + noise)))

    def step(self, found: NoisySum, usual_length: float, longest: float) -> tuple[Floats, float]:
        """Return the step along the query's directions, and how many devices had new labels.

        Neither the contributions' total length nor the scale of the city's variances is known, so
        the step is averaged over both. The arrays' axes are lengths, scales and directions.
        """
        total, noisy_length = found.total[:-1], found.total[-1]
        lengths = found.devices * longest * _LENGTH_SHARES
        gain = lengths * self.slope * (1 - SHARE_FOR_LENGTH**2) ** 0.5
        signal = _SCALES * self.city_variances
        informative = np.clip(lengths / (_INFORMATIVE_LENGTH * longest), 1e-9, found.devices)
        variances = gain**2 * (signal + self._sampling_variance(informative)) + found.noise_variance
        deviance = (total**2 / variances + np.log(variances)).sum(axis=2, keepdims=True)
        deviance += (noisy_length - SHARE_FOR_LENGTH * lengths) ** 2 / found.noise_variance
        # The prior is nearly flat up to twice the usual length. Half of it is on no new labels.
        prior = np.gradient(lengths, axis=0)
        prior /= 1 + (lengths / (2 * found.devices * usual_length)) ** 4
        prior[0] += prior.sum()
        posterior = prior * np.exp((deviance.min() - deviance) / 2)
        posterior /= posterior.sum()
        shrinkage = trust_in(informative) * gain * signal / variances
        step = (posterior * shrinkage).sum(axis=(0, 1)) * total
        return step, float(np.sum(posterior * informative))

    def _sampling_variance(self, devices: Floats | float) -> Floats:
        return np.asarray(np.divide(self.device_variances, _EFFECTIVE_SHARE * devices))


def trust_in(devices: Floats | float) -> Floats:
    """Return the share of their step that the server takes from so many devices."""
    # One device alone says nothing of what devices have in common.
    others = np.maximum(devices - 1, 0)
    return np.asarray(others**3 / (others**3 + HALF_TRUSTED_DEVICES**3))
