"""Shrinking a picture without aliasing."""

from typing import cast

import cv2

from visionair_model.arrays import Pixels


def fitted(size: tuple[int, int], max_side_px: int | None) -> tuple[int, int]:
    scale = 1 if max_side_px is None else min(1, max_side_px / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def area_averaged(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Shrink to a width and height, by way of twice that size where that is nearly as good."""
    ratio = max(pixels.shape[1] / size[0], pixels.shape[0] / size[1])
    if 1.5 <= ratio <= 4 and not ratio.is_integer():
        # Whole ratios are several times faster.
        pixels = cast("Pixels", cv2.resize(pixels, (2 * size[0], 2 * size[1])))
    return cast("Pixels", cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
