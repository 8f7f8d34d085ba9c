"""Telling a frozen camera, whose burnt-in clock may still tick, from a still scene."""

from functools import lru_cache

import cv2
import numpy as np

from visionair_client.features.refusals import Refusal
from visionair_model.arrays import Pixels

LIGHT_CHANGES_IN_S = 1800
"""After this long, no outdoor scene looks the same to within a camera's noise."""
_BLOCK_PX = 8
# The rest may be a clock or a caption.
_SAME_SHARE = 0.85
# In levels: what compressing the same picture again does to a block's mean.
_COMPRESSION_NOISE = 0.6
_BLACK, _WHITE = 8, 247


def repeats(picture: bytes, earlier: bytes, after_s: float) -> bool:
    """Return whether a JPEG shows the same moment as one that is dated `after_s` before it."""
    new, old = _grey(picture), _grey(earlier)
    if new is None or old is None or new.shape != old.shape:
        return False
    level = _in_blocks(new)
    if after_s < LIGHT_CHANGES_IN_S:
        same = _in_blocks(cv2.absdiff(new, old)) == 0
    else:
        same = np.abs(level - _in_blocks(old)) < _COMPRESSION_NOISE
    unclipped = (level > _BLACK) & (level < _WHITE)
    return bool(same[unclipped].sum() > _SAME_SHARE * unclipped.sum())


def frozen_refusal(earlier_name: str) -> Refusal:
    return Refusal(
        "frozen",
        f"This is the same picture as {earlier_name}, so it is a copy or the camera is frozen",
        "Leave out the copy, or restart the camera",
    )


@lru_cache(maxsize=8)
def _grey(picture: bytes) -> Pixels | None:
    grey = cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_GRAYSCALE)
    return None if grey is None else np.asarray(grey, np.uint8)


def _in_blocks(plane: cv2.typing.MatLike) -> cv2.typing.MatLike:
    size = tuple(max(1, side // _BLOCK_PX) for side in plane.shape[::-1])
    return cv2.resize(plane.astype(np.float32), size, interpolation=cv2.INTER_AREA)
