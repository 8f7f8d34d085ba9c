"""What the sky of a known view says about the weather.

A known view's sky is where it always is, so it can be read even when haze hides the skyline.
"""

import math

import cv2
import numpy as np

from visionair_client.features.frame import shrunk
from visionair_data.photos.srgb import to_linear
from visionair_model.arrays import Mask, Pixels

_CELLS_ACROSS = 32
_MIN_CELLS = 40
_SMOOTH_DEGREE = 4
# A crane or a wire would bend the fit everywhere, so cells that lie far off it are left out.
_FITS, _OUTLIER_TIMES = 3, 4
_FLOOR = 1e-3


def read_clouds(laid: Pixels, open_sky: Mask) -> dict[str, float]:
    """Return the sky features of an aligned photo, or none if it shows too little sky."""
    height, width = open_sky.shape
    # A narrow band of sky gets smaller cells, to have enough of them.
    cell_px = max(2, min(width / _CELLS_ACROSS, np.sqrt(open_sky.sum() / (5 * _MIN_CELLS))))
    size = (max(1, round(width / cell_px)), max(1, round(height / cell_px)))
    every = np.s_[:: max(1, int(cell_px // 8)), :: max(1, int(cell_px // 8))]
    inside = shrunk(open_sky, max(2, width // 100))[every].astype(np.float32)
    is_sky = cv2.resize(inside, size, interpolation=cv2.INTER_AREA) > 0.999
    cells = cv2.resize(to_linear(laid[every]), size, interpolation=cv2.INTER_AREA)
    if is_sky.sum() < _MIN_CELLS:
        return {}
    red, green, blue = np.log(cells[is_sky] + _FLOOR).T
    down, across = (2 * (at - at.min()) / max(np.ptp(at), 1) - 1 for at in np.nonzero(is_sky))
    powers = range(_SMOOTH_DEGREE + 1)
    terms = np.polynomial.polynomial.polyvander2d(across, down, [_SMOOTH_DEGREE] * 2)
    terms = terms[:, np.add.outer(powers, powers).ravel() <= _SMOOTH_DEGREE]
    # Haze, the sun's glow and vignetting all vary smoothly across the sky. Clouds do not.
    fitted = np.ones(len(green), bool)
    for _ in range(_FITS):
        rest = green - terms @ np.linalg.lstsq(terms[fitted], green[fitted])[0]
        fitted = np.abs(rest) < _OUTLIER_TIMES * (np.median(np.abs(rest)) + _FLOOR)
    return {
        # The median leaves out the sun's disc, a bird or a lone cloud.
        "cloud_texture": math.log(np.median(np.abs(rest)) + _FLOOR),
        "sky_colour_spread": math.log(np.std(blue - red) + _FLOOR),
        "sky_warmth": float(np.mean(red - blue)),
        "glare": float(green.max() - np.median(green)),
    }
