"""Merging an exposure bracket into one picture that does not depend on the camera's tone curve."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from visionair_data.photos.srgb import to_linear, to_srgb
from visionair_model.arrays import Floats, Pixels
from visionair_model.errors import InputError

MAX_EXPOSURES = 9
MAX_SIDE_PX = 2048
_ALIGN_SIDE_PX = 640
_MIN_CORRELATION = 0.5
_MIN_OVERLAP = 0.6
_MIN_SPAN_STOPS = 0.5
# The merged picture puts this quantile of its light, usually sky, at this level.
_BRIGHT_QUANTILE, _BRIGHT_LEVEL = 0.9, 0.65
_NOT_ONE_VIEW = "the photos cannot be aligned; hold the camera still on one view"


def merge_bracket(frames: Sequence[Pixels], stops: Sequence[float] | None = None) -> Pixels:
    """Align the frames, recover the light in the scene, and encode it as plain sRGB.

    `stops` is each frame's exposure, from any zero. With it the camera's response is recovered
    (Debevec and Malik 1997); without, the response is taken to be sRGB. There is no local tone
    mapping, which would remove the very haze that is to be measured.
    """
    if not 2 <= len(frames) <= MAX_EXPOSURES:
        raise InputError(f"a bracket has 2 to {MAX_EXPOSURES} photos, not {len(frames)}")
    if len({frame.shape for frame in frames}) > 1:
        raise InputError("the photos differ in size; give one bracket from one camera")
    if (scale := MAX_SIDE_PX / max(frames[0].shape)) < 1:
        frames = [_shrunk(frame, scale) for frame in frames]
    order = np.argsort([frame.mean() for frame in frames])
    aligned = _aligned([frames[index] for index in order])
    apparent = np.cumsum([0, *(_stops_between(*pair) for pair in pairwise(aligned))])
    if apparent[-1] < _MIN_SPAN_STOPS:
        raise InputError("the photos are equally exposed; bracket them, such as −2, 0 and +2 stops")

    recorded = np.array(stops)[order] if stops else None
    if recorded is not None and (np.diff(recorded) > 0).all():
        times = np.exp2(recorded - recorded.mean()).astype(np.float32)
        response = _response(aligned, times)
    else:
        times = np.exp2(apparent).astype(np.float32)
        response = np.maximum(to_linear(np.arange(256, dtype=np.uint8).repeat(3)), 1e-4)
    light = cv2.createMergeDebevec().process(aligned, times, response.reshape(256, 1, 3))
    bright = np.quantile(light[::4, ::4].max(axis=2), _BRIGHT_QUANTILE)
    return to_srgb(np.asarray(light * (_BRIGHT_LEVEL / bright), np.float32))


def _shrunk(image: Pixels, scale: float) -> Pixels:
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)


def _response(frames: list[Pixels], times: Floats) -> Floats:
    """Return the light for each level, as one curve for all channels so that greys stay grey.

    Pixels of equal rank stand in for pixels at the same place (Grossberg and Nayar 2003), which
    makes the curve immune to what moved between the frames.
    """
    ranked = [_quantiles(frame).reshape(10, 10) for frame in frames]
    curve = cv2.createCalibrateDebevec(samples=100, lambda_=100).process(ranked, times)
    return np.asarray(np.maximum.accumulate(curve.ravel()).repeat(3), np.float32)


def _quantiles(frame: Pixels) -> Pixels:
    counts = np.cumsum(np.bincount(frame[..., 1].ravel()))
    ranks = np.linspace(0.005, 0.995, 100) * counts[-1]
    return np.asarray(np.searchsorted(counts, ranks), np.uint8)


def _stops_between(darker: Pixels, brighter: Pixels) -> float:
    """Return the step in exposure, if the camera's response were sRGB."""
    low, high = _quantiles(darker), _quantiles(brighter)
    usable = (low > 15) & (high < 240) & (high > 15)
    if not usable.any():
        raise InputError("the exposures have no tones in common; use steps of 2 stops or less")
    return float(np.median(np.log2(to_linear(high[usable]) / to_linear(low[usable]))))


def _aligned(frames: list[Pixels]) -> list[Pixels]:
    """Move the frames, dark to bright, onto the middle one, and cut them to what they all show."""
    height, width = frames[0].shape[:2]
    scale = min(1, _ALIGN_SIDE_PX / max(height, width))
    greys = [_shrunk(frame[..., 1], scale) for frame in frames]
    # Neighbours share the most tones, so the motion is chained through them.
    chain = [np.eye(3)]
    for darker, brighter in pairwise(greys):
        chain.append(_motion(darker, brighter) @ chain[-1])
    shrink = np.diag([scale, scale, 1])
    from_middle = np.linalg.inv(chain[len(frames) // 2]) @ shrink
    warps = [np.linalg.inv(shrink) @ motion @ from_middle for motion in chain]

    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    x, y, _ = np.stack([np.linalg.solve(warp, corners) for warp in warps], axis=1).round()
    left, right = int(x[:, ::2].max()), int(x[:, 1::2].min())
    top, bottom = int(y[:, :2].max()), int(y[:, 2:].min())
    if min((right - left) / width, (bottom - top) / height) < _MIN_OVERLAP:
        raise InputError(_NOT_ONE_VIEW)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    moved = (
        cv2.warpAffine(frame, warp[:2], (width, height), None, flags, cv2.BORDER_REPLICATE)
        for frame, warp in zip(frames, warps, strict=True)
    )
    return [np.ascontiguousarray(frame[top:bottom, left:right], np.uint8) for frame in moved]


def _motion(darker: Pixels, brighter: Pixels) -> Floats:
    """Return where each point of `darker` lies in `brighter`, as a 3 x 3 matrix.

    OpenCV's own AlignMTB finds whole-pixel shifts only, and a hand-held camera also rolls.
    """
    dark_ranks, bright_ranks = (
        np.cumsum(np.bincount(grey.ravel(), minlength=256)) for grey in (darker, brighter)
    )
    template = np.searchsorted(bright_ranks, dark_ranks).astype(np.uint8)[darker]
    warp = np.eye(2, 3, dtype=np.float32)
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-5)
    try:
        for scale in (1 / 8, 1 / 4, 1 / 2, 1):
            warp[:, 2] *= 2
            fixed, moving = _shrunk(template, scale), _shrunk(brighter, scale)
            # The coarse levels have too little detail to hold six parameters.
            motion = cv2.MOTION_AFFINE if scale > 1 / 4 else cv2.MOTION_EUCLIDEAN
            cv2.findTransformECC(fixed, moving, warp, motion, until)
    except cv2.error:
        raise InputError(_NOT_ONE_VIEW) from None
    # Any two horizons correlate, bright above and dark below. Upright edges tell them apart.
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(brighter, warp, darker.shape[::-1], None, flags, cv2.BORDER_REPLICATE)
    edges = [cv2.Sobel(grey, cv2.CV_32F, 1, 0, ksize=5) for grey in (template, moved)]
    if cv2.matchTemplate(edges[0], edges[1], cv2.TM_CCORR_NORMED)[0, 0] < _MIN_CORRELATION:
        raise InputError(_NOT_ONE_VIEW)
    return np.vstack([warp, [0, 0, 1]])
