"""Telling a frozen camera from a live one, even while a burnt-in clock goes on ticking."""

from dataclasses import dataclass

import cv2
import numpy as np

from visionair_model.arrays import Floats, Pixels

# Out of doors, the light alone changes a picture by more than `_SAME_LEVEL` in this time.
LONGEST_STILL_S = 600.0
_BLOCK_PX = 8
_SAME_LEVEL = 0.5
"""Noise and compression change a block's mean by less than this, of 255 levels."""
_OVERLAY_SHARE = 0.12
"""The most of a picture that a clock and a line of weather may take."""
_STROKE_LEVELS = 4.0
_CLIPPED = (3, 252)


@dataclass
class FreezeWatch:
    _last: Floats | None = None
    _levels: Floats | None = None
    """The blocks' means when the scene was last new."""
    _new_at_s: float = 0.0

    def is_frozen(self, pixels: Pixels, now_s: float) -> bool:
        """Return whether the picture repeats the last one to the bit, apart from any writing.

        A scene that is merely still may be live, and is believed for `LONGEST_STILL_S`.
        """
        grey = _blocks(pixels)
        last, self._last, levels = self._last, grey, grey.mean(axis=1)
        if last is not None and self._levels is not None and last.shape == grey.shape:
            change = grey - last
            is_changed = np.abs(change).max(axis=1) > 0
            if not is_changed.any():
                return True
            # A burnt-out sky or a black border says nothing either way.
            telling = is_changed | ((levels > _CLIPPED[0]) & (levels < _CLIPPED[1]))
            has_strokes = change[is_changed].std(axis=1).max() > _STROKE_LEVELS
            if is_changed[telling].mean() <= _OVERLAY_SHARE and has_strokes:
                return True
            if (np.abs(levels - self._levels) > _SAME_LEVEL)[telling].mean() <= _OVERLAY_SHARE:
                return now_s - self._new_at_s > LONGEST_STILL_S
        self._levels, self._new_at_s = levels, now_s
        return False


def _blocks(pixels: Pixels) -> Floats:
    """Return the grey levels by block, and by pixel within the block."""
    rows, columns = (max(1, side // _BLOCK_PX) for side in pixels.shape[:2])
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[: rows * _BLOCK_PX, : columns * _BLOCK_PX]
    split = grey.reshape(rows, len(grey) // rows, columns, -1).swapaxes(1, 2)
    return split.reshape(rows * columns, -1).astype(np.float32)
