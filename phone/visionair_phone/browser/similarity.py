"""OpenCV's `estimateAffinePartial2D`, which OpenCV.js lacks.

It draws the same samples as OpenCV's RANSAC, so that a phone and a computer place a photo alike.
Points are complex numbers, which makes a shift, roll and zoom a straight line.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from visionair_model.arrays import Floats

_MOST_TRIES, _CONFIDENCE, _TRIES_AT_ONCE = 2000, 0.99, 32
_MULTIPLIER = 4164903690  # of cv::RNG, a multiply-with-carry generator


def estimate_similarity(
    these: Floats, those: Floats, threshold: float
) -> tuple[Floats | None, NDArray[np.uint8]]:
    """Return the 2x3 matrix, and a column that is 1 for the points that agree with it."""
    source, target = (points.astype(np.float32) @ np.array([1, 1j]) for points in (these, those))
    pairs, agree = _pairs(len(source)), np.zeros(len(source), bool)
    tried, needed, most = 0, _MOST_TRIES, 1
    while tried < needed:
        first, second = np.array([*islice(pairs, _TRIES_AT_ONCE)]).T[..., None]
        with np.errstate(all="ignore"):
            slope = (target[second] - target[first]) / (source[second] - source[first])
            fits = abs(target[first] + slope * (source - source[first]) - target) <= threshold
        for row, count in enumerate(fits.sum(axis=1).tolist()):
            if tried < needed and count > most:
                agree, most = fits[row], count
                failure = max(1 - (count / len(source)) ** 2, 1e-300)
                needed = min(needed, round(math.log(1 - _CONFIDENCE) / math.log(failure)))
            tried += 1
    mask = agree.astype(np.uint8)[:, None]
    if not agree.any():
        return None, mask
    source, target = source[agree], target[agree]
    centred = source - source.mean()
    slope = np.vdot(centred, target) / np.vdot(centred, centred)
    shift = target.mean() - slope * source.mean()
    matrix = [[slope.real, -slope.imag, shift.real], [slope.imag, slope.real, shift.imag]]
    return np.array(matrix), mask


def _pairs(points: int) -> Iterator[list[int]]:
    state, pair = 2**64 - 1, list[int]()
    while True:
        state = (state & 0xFFFFFFFF) * _MULTIPLIER + (state >> 32)
        if (point := (state & 0xFFFFFFFF) % points) not in pair:
            pair.append(point)
        if len(pair) == 2:
            yield pair
            pair = []
