"""The posterior mean of the true step, given a noisy sum.

A sum that is mostly noise, or that devices without labels made, moves the model next to nothing.
None of this costs privacy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.protocol.query import SHARE_FOR_WEIGHT

HALF_TRUSTED_DEVICES = 12
"""So few may be unlike their city in ways that no model foresees, so their step is halved."""
# How a city may compare with the rendered ones, in the variance of what it has to teach.
_SCALES = np.array([0.1, 0.3, 1, 3])[:, None]
_WEIGHT_SHARES = np.linspace(0, 1, 65)[:, None, None] ** 2
# Devices' weights differ, so they average as this share of their number would.
_EFFECTIVE_SHARE = 0.5
# A device with new labels sends at least this share of the longest contribution.
_INFORMATIVE_LENGTH = 0.4


class NoisySum(NamedTuple):
    """A sum of contributions, in units of `NOISE_SD`."""

    total: Floats
    devices: float
    noise_variance: float


@dataclass(frozen=True)
class Expectation:
    """What the public photos lead one to expect along a query's directions."""

    city_variances: list[float]
    device_variances: list[float]
    """The variance of one device's step about its city's."""
    slope: float
    """How much a clipped contribution of length 1 changes with its city's step."""
    clip_norm: float

    def loss_reduction(self, devices: int, weight: float, noise_variance: float) -> float:
        """Return the expected fall in the loss. `weight` is the contributions' total length."""
        signal = np.array(self.city_variances)
        noise = self._scatter(devices) + noise_variance / (weight * self.slope) ** 2
        return float(np.sum(signal**2 / (signal + noise)))

    def step(self, found: NoisySum, usual_length: float, longest: float) -> tuple[Floats, float]:
        """Return the step along the query's directions, and how many devices informed it.

        Neither the sum's weight nor its scale is known, so it is averaged over both.
        """
        total, noisy_weight = found.total[:-1], found.total[-1]
        weights = found.devices * longest * _WEIGHT_SHARES
        usual_weight = found.devices * usual_length
        gain = weights * self.slope * (1 - SHARE_FOR_WEIGHT**2) ** 0.5
        signal = _SCALES * self.city_variances
        # A sum of low weight is one in which few devices had new labels.
        informative = np.clip(weights / (_INFORMATIVE_LENGTH * longest), 1e-9, found.devices)
        variances = gain**2 * (signal + self._scatter(informative)) + found.noise_variance
        deviance = (total**2 / variances + np.log(variances)).sum(axis=2, keepdims=True)
        deviance += (noisy_weight - SHARE_FOR_WEIGHT * weights) ** 2 / found.noise_variance
        prior = np.gradient(weights, axis=0) / (1 + (weights / (2 * usual_weight)) ** 4)
        prior[0] += prior.sum()  # It is as likely that no device had any news.
        posterior = prior * np.exp((deviance.min() - deviance) / 2)
        # One device alone says nothing of what devices have in common.
        others = np.maximum(informative - 1, 0)
        shrinkage = others / (others + HALF_TRUSTED_DEVICES) * gain * signal / variances
        posterior /= posterior.sum()
        return (posterior * shrinkage).sum(axis=(0, 1)) * total, float(
            np.sum(posterior * informative)
        )

    def _scatter(self, devices: Floats | float) -> Floats:
        return np.asarray(np.divide(self.device_variances, _EFFECTIVE_SHARE * devices))
