"""Recognising a fixed camera's view when rain, fog or a dirty window leaves no landmarks.

Such a photo still shows the broad shapes of the ground, very nearly where they always are.
"""

import cv2
import numpy as np

from visionair_client.features.frame import grown, resized, resized_mask
from visionair_client.views.alignment import relief
from visionair_model.arrays import Floats, Mask, Pixels

_SIDE_PX = 96
_MAX_SHIFT_PX = 4
# Levels of `resemblance`. Pairs of different real scenes have scored up to 9.
POSSIBLE, PROBABLE, CERTAIN = 7, 12, 20


def shapes_of(pixels: Pixels) -> Floats:
    """Return a thumbnail of the relief, without the level lines that any two horizons share."""
    height, width = (max(1, round(_SIDE_PX * s / max(pixels.shape[:2]))) for s in pixels.shape[:2])
    small = relief(resized(pixels, (height, width))).astype(np.float32)
    return small - cv2.blur(small, (15, 1))


def ground_shapes(usual: Pixels, ground: Mask) -> Floats:
    """Return `shapes_of` a view, with zero in its sky."""
    shapes = shapes_of(usual)
    return (shapes * grown(resized_mask(ground, shapes.shape), 1)).astype(np.float16)


def resemblance(photo: Floats, view: Floats) -> tuple[float, Floats]:
    """Return how well a photo's shapes match a view's at the best small shift, and that shift.

    The score is the correlation times the root of the ground's area, so that chance gives about the
    same at every view.
    """
    placement = np.eye(3)
    if photo.shape != view.shape or not view.any():
        return 0, placement
    padded, view = np.pad(photo, _MAX_SHIFT_PX), view.astype(np.float32)
    _, best, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(padded, view, cv2.TM_CCORR))
    under = padded[y : y + view.shape[0], x : x + view.shape[1]][view != 0]
    correlation = best / (np.linalg.norm(under) * np.linalg.norm(view) + 1e-6)
    placement[:2, 2] = (_MAX_SHIFT_PX - np.array([x, y])) / _SIDE_PX
    return float(correlation * np.sqrt(under.size)), placement
