"""The skyline in thick smog, where it is a step of a few levels and the ground has no edges."""

import cv2
import numpy as np

from visionair_client.features.frame import Frame, quantile, shrunk
from visionair_model.arrays import Ints

_STRIPS = 8
# In levels. A plainer step than this is an edge, and needs no search.
_FAINTEST_STEP, _PLAIN_STEP = 0.8, 40


def faint_horizon(frame: Frame) -> Ints | None:
    """Return the first row of ground in each column, or None if the frame shows only sky."""
    rows = _level_step(frame)
    return _silhouette(frame) if rows is None else rows


def _level_step(frame: Frame) -> Ints | None:
    """Find a darkening too faint for one column, but plain in strips at one height of the frame."""
    height, width = frame.inside.shape
    weight = frame.inside.astype(np.float32)
    sums, counts = (
        cv2.resize(plane, (_STRIPS, height), interpolation=cv2.INTER_AREA)
        for plane in (frame.channels[2] * weight, weight)
    )
    profiles = np.where(counts > 0.5, sums / np.maximum(counts, 0.5), np.nan)
    # The fall over 10 rows, less a third of the fall over 30: an even ramp cancels.
    fall = profiles[10:-20] - profiles[20:-10]
    steps = np.nan_to_num(np.minimum(fall, fall - (profiles[:-30] - profiles[30:]) / 3))
    reach = height // 16
    nearby = cv2.dilate(steps.astype(np.float32), np.ones((2 * reach + 1, 1), np.uint8))
    level = int((np.median(nearby, axis=1) + np.median(steps, axis=1)).argmax())
    first = max(level - reach, 0)
    candidates = steps[first : level + reach + 1]
    # Clouds and vignetting darken too, but such smog would hide all detail in the sky above.
    above = np.abs(steps[: max(first - 8, 0)])
    # A best row at the end of the search is the flank of something lower, such as treetops.
    if len(above) < 3 or level >= len(steps) - 3:
        return None
    found = candidates.max(axis=0) > max(_FAINTEST_STEP, 3.5 * quantile(above.ravel(), 0.9))
    if found.mean() < 0.6 or candidates.max() > _PLAIN_STEP:
        return None
    rows = first + candidates.argmax(axis=0) + 15
    centres = (np.arange(_STRIPS) + 0.5) * width / _STRIPS
    return np.array(np.interp(np.arange(width), centres[found], rows[found] - 2), np.int16)


def _silhouette(frame: Frame) -> Ints | None:
    """Find an outline of any shape, below which the light drops at once to the frame's darkest.

    Haze lifts all dark things to the same floor. A sky darkens too, but gradually.
    """
    height, width = frame.inside.shape
    inside = shrunk(frame.inside, 3)
    blue = np.asarray(cv2.blur(frame.channels[2].astype(np.float32), (7, 3)), np.float32)
    floor = quantile(blue[inside], 0.1)
    span = np.maximum.accumulate(cv2.blur(blue * inside, (1, 9)), axis=0) - floor
    dark = (blue < floor + 0.4 * span) & (span > 2) & inside
    rows, columns = dark.argmax(axis=0), np.arange(width)
    fall = blue[np.maximum(rows - 8, 0), columns] - blue[np.minimum(rows + 3, height - 1), columns]
    below = (np.arange(height)[:, None] >= rows) & inside
    found = (fall > 0.5 * span[rows, columns]) & (rows < 0.92 * height)
    found &= dark.sum(axis=0) > 0.5 * below.sum(axis=0)
    if found.mean() < 0.5:
        return None
    return np.array(np.interp(columns, columns[found], rows[found] - 2), np.int16)
