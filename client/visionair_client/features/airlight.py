"""The light of the sky just above a view's skyline, into which the air fades all far things."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from visionair_client.features.frame import shrunk
from visionair_client.features.sky import skyline_rows
from visionair_data.photos.srgb import to_linear
from visionair_model.arrays import Floats, Ints, Mask, Pixels

_BLOCKS, _FEWEST_BLOCKS = 24, 3
_SAMPLES = 64
_CLIPPED = float(to_linear(np.array([[[250] * 3]], np.uint8))[0, 0, 0])
_FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class LowSky:
    """Sample points in blocks from left to right, and what they usually show."""

    points: Ints
    """The sample points, as blocks x samples of flat indices into the view's frame."""
    across: Floats
    """Where each block is, as a share of the frame's width."""
    usual_light: Floats
    """The linear light that each block usually shows, as blocks x colours."""

    @classmethod
    def learn(cls, usual: Pixels, sky: Mask, covered: Mask) -> Self | None:
        """Choose the sample points, or return None if the view has too little sky."""
        height, width = sky.shape
        lowest_rows = np.arange(height)[:, None] > skyline_rows(sky) - max(8, width // 36)
        band = np.flatnonzero(shrunk(sky, max(1, width // 260)) & lowest_rows & covered)
        block_of = band % width * _BLOCKS // width
        blocks = (band[block_of == block] for block in range(_BLOCKS))
        rng = np.random.default_rng(0)
        points = np.array(
            [block[rng.integers(len(block), size=_SAMPLES)] for block in blocks if len(block) > 16]
        )
        if len(points) < _FEWEST_BLOCKS:
            return None
        across = (points % width).mean(axis=1) / width
        return cls(points.astype(np.int32), across, _light_at(usual, points))

    def airlight(self, laid: Pixels, covered: Mask, across: Floats) -> Floats | None:
        """Return the sky's light at these shares of the width, or None if too little shows."""
        seen = covered.take(self.points).all(axis=1)
        if seen.sum() < _FEWEST_BLOCKS:
            return None
        light = _unclipped(_light_at(laid, self.points[seen]), self.usual_light[seen])
        colours = [np.interp(across, self.across[seen], one) for one in light.T]
        return np.stack(colours, axis=1, dtype=np.float32)

    def burnt_out_share(self, laid: Pixels) -> float:
        """Return the share of the blocks' colours that overexposure has clipped."""
        return float(np.mean(_light_at(laid, self.points) >= _CLIPPED))


def _light_at(pixels: Pixels, points: Ints) -> Floats:
    """Return each block's median light, as blocks x colours."""
    samples = to_linear(pixels.reshape(-1, 3).take(points, axis=0))
    return np.maximum(np.sort(samples, axis=1)[:, _SAMPLES // 2], _FLOOR)


def _unclipped(sky: Floats, usual: Floats) -> Floats:
    """Restore what overexposure cut off, from the colours and blocks that it left.

    The sky is taken to be the usual one times a gain for each block and a gain for each colour.
    """
    sound = sky < _CLIPPED
    if sound.all() or not sound.any():
        return sky
    gain = np.log(sky / usual)
    block, colour = np.nonzero(sound)
    design = np.hstack([np.ones((len(block), 1)), np.eye(len(sky))[block], np.eye(3)[colour]])
    # The small penalty leaves a block or colour without any sound value at the common gain.
    penalty = np.diag([0] + [0.1] * (len(sky) + 3))
    fit = np.linalg.solve(design.T @ design + penalty, design.T @ gain[sound])
    restored = usual * np.exp(fit[0] + fit[1:-3, None] + fit[-3:])
    return np.where(sound, sky, np.maximum(sky, restored))
