"""The discrete Gaussian, drawn exactly (Canonne, Kamath and Steinke 2020, algorithms 1 to 3).

Whole numbers alone are used, so no rounding of floats can show through the noise.
"""

import math
from random import Random

import numpy as np

from visionair_model.arrays import Ints

NOISE_SD = 2**14
"""The least standard deviation of a sum's noise, and the unit of a contribution's length."""


def discrete_gaussian(variance: int, size: int, rng: Random) -> Ints:
    return np.array([_draw(variance, rng) for _ in range(size)], np.int64)


def _draw(variance: int, rng: Random) -> int:
    """Draw one number, by rejection from a discrete Laplace distribution."""
    scale = math.isqrt(variance) + 1
    while True:
        size = rng.randrange(scale)
        if not _happens(size, scale, rng):
            continue
        while _happens(1, 1, rng):
            size += scale
        sign = rng.choice((-1, 1))
        if size == 0 and sign < 0:
            continue
        if _happens((size * scale - variance) ** 2, 2 * variance * scale**2, rng):
            return sign * size


def _happens(numerator: int, denominator: int, rng: Random) -> bool:
    """Return True with the chance exp(-numerator / denominator)."""
    while numerator > denominator:
        if not _happens(1, 1, rng):
            return False
        numerator -= denominator
    draws = 1
    while rng.randrange(denominator * draws) < numerator:
        draws += 1
    return draws % 2 == 1
