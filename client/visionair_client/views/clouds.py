"""What the sky of a known view says about the weather.

A known view's sky is where it always is, so it can be read even when haze hides the skyline.
"""

import math

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyvander

from visionair_client.features.frame import exact_quantile, shrunk
from visionair_data.photos.srgb import to_linear
from visionair_model.arrays import Floats, Ints, Mask, Pixels

_CELLS_ACROSS = 32
_MIN_CELLS = 40
_SMOOTH_DEGREE = 4
_POWERS_DOWN, _POWERS_ACROSS = np.nonzero(np.tri(_SMOOTH_DEGREE + 1)[::-1])
# This keeps the fit solvable where the sky has fewer rows than the surface has powers.
_RIDGE = 1e-10 * np.eye(len(_POWERS_DOWN))
# A crane or a wire would bend the fit everywhere, so cells that lie far off it are left out.
_FITS, _OUTLIER_TIMES = 3, 4
_FLOOR = 1e-3


def read_clouds(laid: Pixels, open_sky: Mask) -> dict[str, float]:
    """Return the sky features of an aligned photo, or none if it shows too little sky."""
    height, width = open_sky.shape
    # A narrow band of sky gets smaller cells, to have enough of them.
    cell_px = max(2, min(width / _CELLS_ACROSS, np.sqrt(open_sky.sum() / (5 * _MIN_CELLS))))
    every = max(1, int(cell_px // 8))
    inside = shrunk(open_sky, max(2, width // 100))[::every, ::every]
    sky_rows = np.flatnonzero(inside.any(axis=1))
    if len(sky_rows) == 0:
        return {}
    # The ground is left out, but the cells are those that would tile the whole frame.
    rows = slice(sky_rows[-1] + 2 * math.ceil(cell_px))
    fy, fx = np.maximum(1, np.rint(np.array([height, width]) / cell_px)) / inside.shape
    shares, cells = (
        cv2.resize(plane, (0, 0), fx=fx, fy=fy, interpolation=cv2.INTER_AREA)
        for plane in (inside[rows].astype(np.float32), to_linear(laid[::every, ::every][rows]))
    )
    is_sky = shares > 0.999
    if is_sky.sum() < _MIN_CELLS:
        return {}
    red, green, blue = np.log(cells[is_sky] + _FLOOR).T
    return {
        "cloud_texture": math.log(_roughness(green, *np.nonzero(is_sky)) + _FLOOR),
        "sky_colour_spread": math.log(np.std(blue - red) + _FLOOR),
        "sky_warmth": float(np.mean(red - blue)),
        "glare": float(green.max()) - exact_quantile(green, 0.5),
    }


def _roughness(values: Floats, rows: Ints, columns: Ints) -> float:
    """Return the median distance of the cells' values from a smooth surface fitted to them.

    Haze, the sun's glow and vignetting all vary smoothly across the sky, and clouds do not. The
    median leaves out the sun's disc, a bird or a lone cloud.
    """
    down, across = (
        polyvander(2 * (at - at.min()) / max(np.ptp(at), 1) - 1, _SMOOTH_DEGREE).T
        for at in (rows, columns)
    )
    terms = down[_POWERS_DOWN] * across[_POWERS_ACROSS]
    fitted = terms
    for _ in range(_FITS):
        surface = np.linalg.solve(fitted @ terms.T + _RIDGE, fitted @ values) @ terms
        distances = np.abs(values - surface)
        median = exact_quantile(distances, 0.5)
        fitted = terms * (distances < _OUTLIER_TIMES * (median + _FLOOR))
    return median
