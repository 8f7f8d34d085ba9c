"""The sRGB transfer curve (IEC 61966-2-1). Light adds and scatters in linear values only."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from visionair_model.arrays import Floats, Pixels

LUMINANCE = (0.2126, 0.7152, 0.0722)
"""Weights of linear red, green and blue (ITU-R BT.709)."""

_CODES = np.arange(256) / 255
_LINEAR = np.where(_CODES <= 0.04045, _CODES / 12.92, ((_CODES + 0.055) / 1.055) ** 2.4).astype(
    np.float32
)
# Twenty steps to the darkest code, where the curve is steepest.
_STEPS = 65535
_LINEAR_STEPS = np.rint(_LINEAR * _STEPS).astype(np.uint16)
_LEVELS = np.arange(_STEPS + 1) / _STEPS
_ENCODED = np.rint(
    255 * np.where(_LEVELS <= 0.0031308, 12.92 * _LEVELS, 1.055 * _LEVELS ** (1 / 2.4) - 0.055)
).astype(np.uint8)


def to_linear(pixels: Pixels) -> NDArray[np.float32]:
    """Return linear light from 0 to 1, in the shape of `pixels`."""
    if pixels.size == 0:
        return np.zeros(pixels.shape, np.float32)
    light = cv2.LUT(pixels.reshape(1, -1), _LINEAR)
    return cast("NDArray[np.float32]", light).reshape(pixels.shape)


def to_srgb(linear: Floats) -> Pixels:
    """Undo `to_linear`. Light outside 0 to 1 is clipped, as a sensor clips it."""
    steps = (np.clip(linear, 0, 1) * _STEPS + 0.5).astype(np.uint16)
    return cast("Pixels", _ENCODED.take(steps))


def remixed(pixels: Pixels, matrix: Floats) -> Pixels:
    """Multiply the pixels' linear red, green and blue by `matrix`, and clip the result."""
    return cast("Pixels", _ENCODED.take(cv2.transform(cv2.LUT(pixels, _LINEAR_STEPS), matrix)))
