"""Pale ridges that a single photo takes for cloud, told from cloud because they never move.

They are the farthest things in a view, and so the first to show a change in the air.
"""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from visionair_client.features.frame import quantile, shrunk
from visionair_client.features.patches import AlignedPhoto
from visionair_client.features.sky import skyline_rows
from visionair_client.views.alignment import log_grey
from visionair_model.arrays import Floats, Mask, Pixels

# Lengths below are in steps: this many make up the long side of a view.
_STEPS = 320
_FAINTEST_FALL = 0.004  # in log brightness per step
_CLOUD_MARGIN = 3


def without_ridges(sky: Mask, photos: Sequence[AlignedPhoto]) -> Mask:
    """Cut `sky` off under any long edge that darkens downwards in most of the aligned photos."""
    if not sky.any():
        return sky
    step_px, skyline = max(sky.shape) / _STEPS, skyline_rows(sky)
    # Only the sky is looked at, and as much ground as the blur reaches into.
    top = slice(skyline.max() + round(6 * step_px) + 4)
    falls = [_fall(photo.pixels[top], step_px) * photo.covered[top] for photo in photos]
    lasting = np.sort(np.stack(falls, axis=-1))[..., len(photos) // 3]

    height, width = lasting.shape
    rows = np.arange(height)[:, None]
    is_high = rows < np.median(skyline[skyline > 0]) / 2
    # In photos taken minutes apart the clouds last too. The upper sky shows how strong they are.
    clouds = quantile(np.abs(lasting[shrunk(sky, 3)[top] & is_high]), 0.95)
    edges = lasting > max(_FAINTEST_FALL, _CLOUD_MARGIN * clouds)
    edges &= ~is_high & (rows < skyline - 4 * step_px)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(edges.view(np.uint8))
    edges &= (boxes[:, cv2.CC_STAT_WIDTH] > width / 12)[labels]

    first = edges.argmax(axis=0)
    under = np.minimum(first + np.arange(1 + round(4 * step_px))[:, None], height - 1)
    steepest = first + lasting[under, np.arange(width)].argmax(axis=0)
    crest = np.where(edges.any(axis=0), steepest, height).astype(np.float32)[None]
    # A short gap between two ridges is open water or a ridge too faint to see, not sky.
    bridged = cv2.morphologyEx(crest, cv2.MORPH_OPEN, np.ones((1, width // 6 | 1), np.uint8))
    return sky & (np.arange(len(sky))[:, None] < bridged)


def _fall(pixels: Pixels, step_px: float) -> Floats:
    smooth = cv2.GaussianBlur(log_grey(pixels), (0, 0), 2 * step_px, sigmaY=0.8 * step_px)
    return cast(Floats, cv2.Sobel(smooth, cv2.CV_32F, 0, 1, scale=-step_px / 8))
