"""How far a view's own edges have faded, and the extinction that would fade them so.

By Koschmieder's law an edge at optical depth τ keeps the share exp(-τ) of its contrast against the
sky's light. If extinction is k times the usual, an edge that is usually at τ keeps exp(-(k - 1) τ)
of its usual contrast. One k is fitted to the edges at all distances, so when the far ones have
vanished the nearer ones take over, long after the veil over the far ground has saturated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from visionair_client.features.frame import grown, resized, resized_mask, shrunk
from visionair_client.features.sky import skyline_rows
from visionair_client.views.haze_zones import HazeZones, airlight
from visionair_data.photos.srgb import to_linear
from visionair_model.arrays import Floats, Ints, Mask, Pixels

# At this size a placement that is out by a pixel of the photo costs an edge little contrast.
_SIDE_PX = 320
_PATCH_PX = 8
_BLURS_PX = (1.0, 2.5)
_MIN_PATCHES = 6
_FAINTEST_PATTERN = 0.004  # RMS, as a share of the sky's light
# An edge with less than this share of its usual contrast is lost in noise and cloud.
_LOST = 0.05
# Clearer air than this changes an edge less than the light does.
_LOG_EXTINCTIONS = np.linspace(-1, 3, 161, dtype=np.float32)
# Sunlight changes the ground least in blue.
_BLUE = 2


@dataclass(frozen=True, eq=False)
class Edges:
    """The patches of a view that have a lasting pattern."""

    patches: Ints
    patterns: Floats
    """Patches x pixels: the usual detail, as a share of the sky's light."""
    usual_strength: Floats
    usual_coarse_strength: Floats
    usual_depth: Floats
    """Optical depth, counted from the near ground."""
    weight: Floats
    """Larger where the light changes a patch less, as it does a silhouette."""


def learn_edges(
    zones: HazeZones, usual: tuple[Pixels, Mask], sky: Mask, laid: Sequence[tuple[Pixels, Mask]]
) -> Edges | None:
    """None if the view has too few lasting edges."""
    if (seen := _relative_light(zones, *usual)) is None:
        return None
    light, covered = seen
    ground = np.arange(len(light))[:, None] >= skyline_rows(resized_mask(sky, light.shape))
    patterns = _in_patches(_detail(light) * (grown(ground, 3) & covered))
    energy = np.mean(patterns**2, axis=1)
    # The darkest thing beside an edge bounds its distance (He et al. 2009).
    darkest = cv2.erode(cv2.GaussianBlur(light, (0, 0), 0.8), np.ones((9, 5), np.uint8))
    veil = np.mean(_in_patches(darkest) * patterns**2, axis=1) / np.maximum(energy, 1e-12)
    on_ground = _in_patches(ground).mean(axis=1) > 0.1
    patches = np.flatnonzero((energy > _FAINTEST_PATTERN**2) & (veil < 0.9) & on_ground)

    # With the usual look among them, every patch is covered at least once.
    photos = [seen, *filter(None, (_relative_light(zones, *photo) for photo in laid))]
    strengths = np.array([_strengths(patches, patterns[patches], *photo) for photo in photos])
    strength, coarse_strength = np.nanmedian(strengths, axis=0)
    lasting = strength > 0.3 * energy[patches]
    if lasting.sum() < 2 * _MIN_PATCHES:
        return None
    patches = patches[lasting]
    scatter = np.nanmedian(np.abs(strengths[:, 0, lasting] / strength[lasting] - 1), axis=0)
    depth = -np.log1p(-veil[patches])
    return Edges(
        patches=patches.astype(np.int32),
        patterns=patterns[patches].astype(np.float16),
        usual_strength=strength[lasting],
        usual_coarse_strength=coarse_strength[lasting],
        # What veils even the near ground is its own colour and the lens's flare, not air.
        usual_depth=np.maximum(depth - np.percentile(depth, 25), 0),
        weight=1 / (scatter + 0.15),
    )


def read_fading(edges: Edges, zones: HazeZones, laid: Pixels, covered: Mask) -> dict[str, float]:
    """The fading features of a laid photo; none if it covers too few of the edges."""
    if (seen := _relative_light(zones, laid, covered)) is None:
        return {}
    strength, coarse_strength = _strengths(edges.patches, edges.patterns, *seen)
    kept = strength / edges.usual_strength
    is_far = edges.usual_depth > 0.2 * np.percentile(edges.usual_depth, 95)
    far, near = np.isfinite(kept) & is_far, np.isfinite(kept) & ~is_far
    if min(far.sum(), near.sum()) < _MIN_PATCHES:
        return {}
    # Air fades fine and coarse detail alike. Drops and dirt on the lens take the fine first.
    coarse = coarse_strength[near].sum() / edges.usual_coarse_strength[near].sum()
    usual_fine = edges.usual_strength - edges.usual_coarse_strength
    fine = (strength - coarse_strength)[near].sum() / usual_fine[near].sum()
    return {
        "fading": _log_extinction(kept[far], edges.usual_depth[far], edges.weight[far]),
        "near_fading": -math.log(max(np.median(kept[near]), _LOST)),
        "near_blur": math.log(max(coarse, _LOST) / max(fine, _LOST)),
    }


def _log_extinction(kept: Floats, usual_depth: Floats, weight: Floats) -> float:
    """The log of the k that fits best, by least absolute error: boats and clouds are outliers."""
    expected = np.exp(-np.expm1(_LOG_EXTINCTIONS)[:, None] * usual_depth)
    misfit = np.abs(np.log((expected + _LOST) / (np.maximum(kept, 0) + _LOST))) @ weight
    # Where every edge is lost, this picks the least extinction that would lose them.
    cost = misfit / weight.sum() + 0.002 * np.abs(_LOG_EXTINCTIONS)
    return float(_LOG_EXTINCTIONS[cost.argmin()])


def _relative_light(zones: HazeZones, laid: Pixels, covered: Mask) -> tuple[Floats, Mask] | None:
    """Each pixel's share of the light of the low sky in its column, and where that is sound."""
    if (low_sky := airlight(zones, laid, covered)) is None:
        return None
    sky_columns, sky_light = low_sky
    scale = min(1, _SIDE_PX / max(covered.shape))
    height, width = (max(_PATCH_PX, round(side * scale)) for side in covered.shape)
    light = to_linear(resized(laid, (height, width))[..., _BLUE])
    light /= np.interp(np.arange(width) / scale, sky_columns, sky_light[:, _BLUE])
    return light, shrunk(resized_mask(covered, light.shape), 3)


def _strengths(patches: Ints, patterns: Floats, light: Floats, covered: Mask) -> Floats:
    """2 x patches: how much of its pattern each shows, in all and in its coarser detail.

    Noise, drops and clouds do not follow the pattern, so they add nothing on average. A patch that
    the photo does not cover gives NaN.
    """
    detail = _detail(light)
    planes = (detail, cv2.GaussianBlur(detail, (0, 0), 1.5))
    found = [np.mean(_in_patches(plane)[patches] * patterns, axis=1) for plane in planes]
    missing = np.mean(~_in_patches(covered)[patches] & (patterns != 0), axis=1) > 0.1
    return np.where(missing, np.nan, found)


def _detail(light: Floats) -> Floats:
    fine, coarse = (cv2.GaussianBlur(light, (0, 0), blur_px) for blur_px in _BLURS_PX)
    return fine - coarse


def _in_patches(plane: NDArray[Any]) -> NDArray[Any]:
    """Patches x pixels."""
    rows, columns = (side // _PATCH_PX for side in plane.shape)
    whole = plane[: rows * _PATCH_PX, : columns * _PATCH_PX]
    blocks = whole.reshape(rows, _PATCH_PX, columns, _PATCH_PX).swapaxes(1, 2)
    return blocks.reshape(rows * columns, -1)
