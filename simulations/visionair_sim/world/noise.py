"""Smooth random series and textures."""

from functools import cache

import cv2
import numpy as np

from visionair_model.arrays import Floats

_SHEET_PX = 1024


def wander(rng: np.random.Generator, steps: int, memory: float) -> Floats:
    """Draw a standard normal series whose autocorrelation falls by e every `memory` steps."""
    gain = 1 / (1 - np.exp(-1 / memory - 2j * np.pi * np.fft.rfftfreq(steps)))
    series = np.fft.irfft(np.fft.rfft(rng.standard_normal(steps)) * gain, steps)
    return np.asarray(series * np.sqrt(1 - np.exp(-2 / memory)))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def evenly(number: int, prime: int) -> float:
    """Return a value from 0 to 1. Consecutive numbers cover that range evenly (Weyl 1916).

    Series with different primes are uncorrelated, more nearly so than a few random draws are.
    """
    return float(number * prime**0.5 % 1)


def texture(rng: np.random.Generator, height: int, width: int, cells_px: tuple[int, ...]) -> Floats:
    """Return a read-only standard normal patch with detail at each size in `cells_px`.

    It is cut from one fixed sheet at a random place, because drawing fresh noise would cost more
    than the rest of a photo.
    """
    top, left = rng.integers(_SHEET_PX - height), rng.integers(_SHEET_PX - width)
    return _sheet(cells_px)[top : top + height, left : left + width]


@cache
def _sheet(cells_px: tuple[int, ...]) -> Floats:
    rng = np.random.default_rng(cells_px)
    sheet = np.zeros((_SHEET_PX, _SHEET_PX), np.float32)
    for cell in cells_px:
        coarse = rng.standard_normal((_SHEET_PX // cell,) * 2, np.float32)
        sheet += cell**0.7 * cv2.resize(coarse, sheet.shape, interpolation=cv2.INTER_CUBIC)
    sheet /= sheet.std()
    sheet.flags.writeable = False
    return sheet
