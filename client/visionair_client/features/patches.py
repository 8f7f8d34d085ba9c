"""An aligned photo in small patches: how veiled each one is, and how much contrast it has left.

By Koschmieder's law a black object at optical depth τ shows the share T = 1 - exp(-τ) of the sky's
light behind it. A patch's darkest point comes nearest to black (He, Sun and Tang 2009). The same
veil lowers the patch's contrast, which needs no sky to measure.
"""

from typing import Any, NamedTuple, Self, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from visionair_client.features.airlight import LowSky
from visionair_client.features.frame import resized, resized_mask
from visionair_data.photos.srgb import to_linear
from visionair_model.arrays import Floats, Ints, Mask, Pixels

# At this size a placement that is out by a pixel of the photo changes a patch little.
_SIDE_PX = 320
_PATCH_PX = (4, 8)
_FINE_PX, _COARSE_PX = 0.6, 2.0
# Sunlight changes the ground least in blue, and air changes it most.
BLUE = 2
# In linear light, about sRGB level 10: below it a camera's noise and black level rule.
_BLACK = 0.003
_FAINTEST_CONTRAST = 0.003


class Patches(NamedTuple):
    """Arrays of rows x columns, some by colour too. They are NaN where the photo does not reach."""

    veil: Floats
    """The darkest point's share T of the sky's light, in each colour."""
    log_contrast: Floats
    """The log of the Weber contrast, in blue."""
    log_sharpness: Floats
    """The log of fine detail over coarse. Air fades both alike, and a wet lens does not."""
    light: Floats
    """The mean light in each colour, as a share of the sky's."""
    airlight: Floats
    """The sky's light above each column, as columns x colours."""


class AlignedPhoto(NamedTuple):
    """A photo in a view's frame, with all that its patches show before the view's sky is known."""

    pixels: Pixels
    covered: Mask
    """The part of the frame that the photo reaches."""
    darkest: Floats
    log_contrast: Floats
    log_sharpness: Floats
    mean_light: Floats

    @classmethod
    def of(cls, pixels: Pixels, covered: Mask) -> Self:
        light = to_linear(resized(pixels, _working_shape(covered.shape)))
        fine = cv2.GaussianBlur(light, (0, 0), _FINE_PX)
        blue = np.ascontiguousarray(fine[..., BLUE])
        around = cv2.GaussianBlur(blue, (0, 0), _COARSE_PX)
        background = around + _BLACK
        contrast, grain = (
            _means(cv2.absdiff(sharper, softer) / background) + _FAINTEST_CONTRAST
            for sharper, softer in ((blue, around), (light[..., BLUE], blue))
        )
        reached = np.where(shares_of(covered) > 0.99, np.float32(1), np.float32(np.nan))
        in_colour = np.dstack([reached] * 3)
        return cls(
            pixels,
            covered,
            darkest=_minima(fine) * in_colour,
            log_contrast=np.log(contrast) * reached,
            log_sharpness=np.log(grain / contrast) * reached,
            mean_light=_means(light) * in_colour,
        )

    def patches(self, low_sky: LowSky) -> Patches | None:
        """Return the patches against the sky's light, or None if too little of that sky shows."""
        _, width = _working_shape(self.covered.shape)
        across = (np.arange(width // _PATCH_PX[1]) + 0.5) * _PATCH_PX[1] / width
        if (airlight := low_sky.airlight(self.pixels, self.covered, across)) is None:
            return None
        veil, light = self.darkest / airlight, self.mean_light / airlight
        return Patches(veil, self.log_contrast, self.log_sharpness, light, airlight)


def shares_of(mask: Mask) -> Floats:
    """Return how much of each patch lies under a mask of the view's frame."""
    return _means(resized_mask(mask, _working_shape(mask.shape)).astype(np.float32))


def mask_of(patches: Ints, shape: tuple[int, ...]) -> Mask:
    """Return a mask of where these patches lie in a view's frame."""
    height, width = _working_shape(shape)
    rows, columns = np.ogrid[:height, :width]
    across = width // _PATCH_PX[1]
    patch = rows // _PATCH_PX[0] * across + np.minimum(columns // _PATCH_PX[1], across - 1)
    return resized_mask(np.isin(patch, patches), shape)


def row_height(shape: tuple[int, ...]) -> float:
    """Return a patch's height, as a share of the frame's long side."""
    return _PATCH_PX[0] / max(_working_shape(shape))


def _working_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    scale = min(1, _SIDE_PX / max(shape))
    return max(_PATCH_PX[0], round(shape[0] * scale)), max(_PATCH_PX[1], round(shape[1] * scale))


def _minima(light: NDArray[Any]) -> Floats:
    """Return each patch's lowest value in each colour."""
    height, width = _PATCH_PX
    rows, columns = len(light) // height, light.shape[1] // width
    strips = light[: rows * height].reshape(rows, height, -1, 3).min(axis=1)
    lowest = cv2.erode(strips, np.ones((1, width), np.uint8), anchor=(0, 0))
    return np.ascontiguousarray(lowest[:, : columns * width : width])


def _means(plane: NDArray[Any]) -> Floats:
    """Return each patch's mean."""
    rows, columns = (side // patch for side, patch in zip(plane.shape[:2], _PATCH_PX, strict=True))
    whole = plane[: rows * _PATCH_PX[0], : columns * _PATCH_PX[1]]
    return cast(Floats, cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))
