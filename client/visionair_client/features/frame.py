"""The small copy of a photo on which the sky, the features and the refusals are worked out."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from visionair_data.photos.resizing import area_averaged
from visionair_data.photos.srgb import LUMINANCE, to_linear
from visionair_model.arrays import Floats, Ints, Mask, Pixels

Plane = NDArray[np.float32]

# 256 x 144 for a wide photo. All photos get this area, so a length in pixels is alike in all.
_AREA_PX = 192 * 192
_SIDE_LIMITS_PX = (32, 1024)
# JPEG leaves a black border a few levels above zero.
_BLACK = 6
_MAX_BORDER_SHARE = 0.15
_SAMPLE_SIZE = 5000


@dataclass(frozen=True, eq=False)
class Frame:
    """A photo at the common size. Make it once with `frame_of`: it keeps what it works out."""

    original: Pixels
    """The photo as it was given. A mask of its sky has this size."""
    pixels: Pixels

    @cached_property
    def channels(self) -> tuple[Pixels, ...]:
        """Red, green and blue, sRGB-encoded."""
        return cast("tuple[Pixels, ...]", cv2.split(self.pixels))

    @cached_property
    def brightest(self) -> Pixels:
        """Each pixel's highest channel."""
        red, green, blue = self.channels
        return np.maximum(np.maximum(red, green), blue)

    @cached_property
    def grey(self) -> Pixels:
        return cast("Pixels", cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY))

    @cached_property
    def linear(self) -> Plane:
        return to_linear(self.pixels)

    @cached_property
    def luminance(self) -> Plane:
        return cast("Plane", cv2.transform(self.linear, np.array([LUMINANCE])))

    @cached_property
    def inside(self) -> Mask:
        """The picture without the thin black border that straightening or shifting leaves."""
        black = self.brightest <= _BLACK
        black[black.mean(axis=1) > 0.6] = True  # A webcam's caption bar, with its text.
        border = np.zeros_like(black)
        for turns in range(4):
            side = np.rot90(black, turns)
            if side[0].any():
                depth = int(len(side) * _MAX_BORDER_SHARE)
                run = np.logical_and.accumulate(side[:depth], axis=0)
                np.rot90(border, turns)[:depth] |= run & ~run[-1]
        inside = ~grown(border, 2) if border.any() else ~border
        return inside if inside.any() else ~inside

    def fitted(self, mask: Mask) -> Mask:
        """Resize a mask of the whole photo to this frame."""
        return resized_mask(mask, self.inside.shape) & self.inside


def frame_of(photo: Pixels) -> Frame:
    height, width = photo.shape[:2]
    scale = math.sqrt(_AREA_PX / (height * width))
    shortest, longest = _SIDE_LIMITS_PX
    height, width = (min(max(round(side * scale), shortest), longest) for side in (height, width))
    return Frame(photo, resized(photo, (height, width)))


def resized(pixels: Pixels, shape: tuple[int, int]) -> Pixels:
    height, width = shape
    if max(pixels.shape[0] / height, pixels.shape[1] / width) < 1.5:
        return cast("Pixels", cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR))
    return area_averaged(pixels, (width, height))


def resized_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    size = (shape[1], shape[0])
    return cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def grown(mask: Mask, radius_px: int) -> Mask:
    square = np.ones((2 * radius_px + 1, 2 * radius_px + 1), np.uint8)
    return cv2.dilate(mask.view(np.uint8), square).view(bool)


def shrunk(mask: Mask, radius_px: int) -> Mask:
    return ~grown(~mask, radius_px)


def magnitude(across: NDArray[Any], down: NDArray[Any]) -> Plane:
    """Return a gradient's length. OpenCV's own rounds by memory layout, so is not repeatable."""
    return cast("Plane", np.sqrt(across * across + down * down))


def mean_in(values: Floats | Pixels, mask: Mask) -> Floats:
    """Return the mean of each channel under `mask`, or zeros if it is empty."""
    channels = values.shape[2] if values.ndim == 3 else 1
    return np.array(cv2.mean(values, mask.view(np.uint8))[:channels])


def exact_quantile(values: Floats | Ints, share: float) -> float:
    """Return what `np.quantile` does for a flat array without NaN, in a fifth of its time."""
    ordered = np.sort(values)
    rank, part = divmod(share * (len(ordered) - 1), 1)
    lower, upper = ordered.take([int(rank), int(rank) + 1], mode="clip").tolist()
    return float(lower + part * (upper - lower))


def quantile(values: Floats | Ints, share: float) -> float:
    """Return a quantile of a flat array from an even sample of it, or 0 if it is empty."""
    if values.size == 0:
        return 0.0
    values = values[:: values.size // _SAMPLE_SIZE | 1]
    rank = round(share * (values.size - 1))
    return float(np.partition(values.astype(np.float32, copy=False), rank)[rank])
