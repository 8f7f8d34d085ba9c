"""Recognising a scene in a photo, and laying the photo over it.

Both steps work on a picture's relief: its local contrast, scaled to be equally strong everywhere.
Exposure, white balance and haze change a photo a lot and its relief very little.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from visionair_client.features.frame import exact_quantile
from visionair_model.arrays import Floats, Ints, Mask, Pixels

Relief = NDArray[np.uint8]
Descriptors = NDArray[np.uint8]

_LANDMARK_SIDE_PX = 384
_LANDMARKS = 500
_SIGNATURE_LANDMARKS = 128
_MIN_MATCHES = 10
_MAX_ZOOM = 1.6
_MIN_TRACKED = 16
_MIN_TRACKED_SHARE = 0.3
_MIN_TRACKED_WIDTH = 0.3  # or a logo or a time stamp could pass for the whole scene
_BLACK = 3
_LOG_GREY = np.log(np.arange(256, dtype=np.float32) + 8)


@dataclass(frozen=True)
class Landmarks:
    """ORB keypoints, the strongest first. Positions are fractions of the photo's long side."""

    positions: Floats
    descriptors: Descriptors


def log_grey(pixels: Pixels) -> Floats:
    return cast(Floats, cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), _LOG_GREY))


def relief(pixels: Pixels) -> Relief:
    grey = log_grey(pixels)
    detail = grey - cv2.blur(grey, (9, 9))
    # The floor keeps noise in a clear sky from being raised into texture.
    strength = cv2.blur(np.abs(detail), (21, 21)) + np.float32(0.012)
    return cast(Relief, cv2.addWeighted(detail / strength, 36, detail, 0, 128, dtype=cv2.CV_8U))


def scaled(pixels: Pixels, scale: float) -> Pixels:
    height, width = pixels.shape[:2]
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cast(Pixels, cv2.resize(pixels, size, interpolation=method))


def find_landmarks(pixels: Pixels) -> Landmarks:
    small = relief(scaled(pixels, _LANDMARK_SIDE_PX / max(pixels.shape[:2])))
    corners = cv2.goodFeaturesToTrack(cv2.GaussianBlur(small, (5, 5), 1), _LANDMARKS, 0.04, 5)
    # Upright descriptors: photos of a horizon are nearly level, and these confuse far less.
    points = [] if corners is None else corners.reshape(-1, 2).tolist()
    keypoints = [cv2.KeyPoint(x, y, 31, 0) for x, y in points]
    kept, descriptors = cv2.ORB.create(nlevels=1, edgeThreshold=8).compute(small, keypoints)
    if not kept:
        return Landmarks(np.empty((0, 2), np.float32), np.empty((0, 32), np.uint8))
    positions = np.asarray(cv2.KeyPoint.convert(kept)) / _LANDMARK_SIDE_PX
    return Landmarks(positions, np.asarray(descriptors, np.uint8))


def signature(known: Landmarks) -> bytes:
    """Return a scene's strongest descriptors, which are all that `likeness` needs."""
    return known.descriptors[:_SIGNATURE_LANDMARKS].tobytes()


def likeness(photo: Landmarks, signatures: Sequence[bytes]) -> Ints:
    """Count each scene's strong landmarks that match the photo, as a quick first guess."""
    descriptor_bytes = photo.descriptors.shape[1]
    known = np.frombuffer(b"".join(signatures), np.uint8).reshape(-1, descriptor_bytes)
    scene = np.repeat(np.arange(len(signatures)), [len(s) // descriptor_bytes for s in signatures])
    matched, _ = _matches(known, photo.descriptors[: _SIGNATURE_LANDMARKS // 2], 0.8)
    return np.bincount(scene[matched], minlength=len(signatures))


def _matches(these: Descriptors, those: Descriptors, ratio: float) -> tuple[Ints, Ints]:
    """Return the indices of the pairs that pass Lowe's ratio test (2004)."""
    if min(len(these), len(those)) < _MIN_MATCHES:
        return np.empty(0, int), np.empty(0, int)
    distances, nearest = cv2.batchDistance(these, those, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2)
    distinct = np.flatnonzero(distances[:, 0] < ratio * distances[:, 1])
    return distinct, nearest[distinct, 0].astype(int)


def rough_placement(photo: Landmarks, known: Landmarks) -> Floats | None:
    """Return the shift, roll and zoom (3x3) from `photo`'s positions to `known`'s, or None."""
    in_photo, in_known = _matches(photo.descriptors, known.descriptors, 0.88)
    if len(in_photo) < _MIN_MATCHES:
        return None
    similarity, agree = cv2.estimateAffinePartial2D(
        photo.positions[in_photo],
        known.positions[in_known],
        ransacReprojThreshold=3 / _LANDMARK_SIDE_PX,
    )
    if similarity is None or agree.sum() < _MIN_MATCHES:
        return None
    if not 1 / _MAX_ZOOM < np.hypot(*similarity[0, :2]) < _MAX_ZOOM:
        return None
    return np.vstack([similarity, [0, 0, 1]])


def find_corners(reference: Relief, allowed: Mask) -> Floats:
    """Return the points that are worth tracking, in pixels."""
    spacing_px = max(reference.shape) / 40
    corners = cv2.goodFeaturesToTrack(reference, 120, 0.05, spacing_px, mask=allowed.view(np.uint8))
    return (
        np.empty((0, 2), np.float32)
        if corners is None
        else corners.reshape(-1, 2).astype(np.float32)
    )


def exact_placement(
    pixels: Pixels, rough: Floats, reference: Relief, corners: Floats, *, likely: bool = False
) -> Floats | None:
    """Refine `rough` to a homography onto `reference`, or None if this is another scene.

    Like `rough`, the result maps fractions of one long side to fractions of the other. If the
    photo is already `likely` to show this scene, the share of it that is hidden does not count.
    """
    laid, covered = lay_over(pixels, rough, reference.shape)
    corners = corners[covered[corners[:, 1].astype(int), corners[:, 0].astype(int)]]
    if len(corners) < _MIN_TRACKED:
        return None
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        reference,
        relief(laid),
        corners,
        corners.copy(),
        winSize=(16, 16),
        maxLevel=1,
        criteria=criteria,
    )
    tracked = found.ravel() == 1
    if tracked.sum() < _MIN_TRACKED:
        return None
    correction, agree = _simplest_fit(moved[tracked], corners[tracked])
    if correction is None:
        return None
    agreeing = corners[tracked][agree]
    # A few points can agree on a homography by chance, but hardly on a plain shift, roll and zoom.
    is_plain = not correction[2, :2].any()
    share = 0 if likely and is_plain else _MIN_TRACKED_SHARE
    if len(agreeing) < max(_MIN_TRACKED, share * len(corners)):
        return None
    left, right = (exact_quantile(agreeing[:, 0], share) for share in (0.1, 0.9))
    if right - left < _MIN_TRACKED_WIDTH * reference.shape[1]:
        return None
    to_px = _scaling(max(reference.shape))
    return cast(Floats, np.linalg.inv(to_px) @ correction @ to_px @ rough)


def _simplest_fit(these: Floats, those: Floats) -> tuple[Floats | None, Mask]:
    """Fit a shift, roll and zoom, or a homography if it fits far more. Return it and its inliers.

    A homography that is fitted to the near ground alone can throw the horizon out by many pixels.
    """
    similarity, also = cv2.estimateAffinePartial2D(these, those, ransacReprojThreshold=1.0)
    # The homography takes ten times as long, and cannot fit more points than there are.
    if similarity is None or also.sum() < 0.9 * len(these):
        homography, agree = cv2.findHomography(these, those, cv2.RANSAC, 1.0)
        if similarity is None or also.sum() < 0.9 * agree.sum():
            return cast("Floats | None", homography), agree.ravel() == 1
    return np.vstack([similarity, [0, 0, 1]]), also.ravel() == 1


def lay_over(pixels: Pixels, placement: Floats, shape: tuple[int, ...]) -> tuple[Pixels, Mask]:
    """Return the photo aligned ("laid") in a frame of `shape`, and a mask of what it covers."""
    side_px = max(shape[:2])
    if max(pixels.shape[:2]) > 1.2 * side_px:  # warping alone would alias
        pixels = scaled(pixels, side_px / max(pixels.shape[:2]))
    matrix = _scaling(side_px) @ placement @ _scaling(1 / max(pixels.shape[:2]))
    size = (shape[1], shape[0])
    laid = cv2.warpPerspective(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpPerspective(_picture_area(pixels), matrix, size, flags=cv2.INTER_NEAREST)
    return cast(Pixels, laid), covered > 0


def _picture_area(pixels: Pixels) -> NDArray[np.uint8]:
    """Return 1 everywhere but in the black margins that straightening or stabilising leaves."""
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    if reduce(np.maximum, rim.T).min() > _BLACK:
        return np.ones(pixels.shape[:2], np.uint8)
    black = cv2.inRange(pixels, np.zeros(3), np.full(3, float(_BLACK)))
    framed = cv2.copyMakeBorder(black, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=255)
    cv2.floodFill(framed, None, (0, 0), 1)
    margins = (framed[1:-1, 1:-1] == 1).view(np.uint8)
    return cast(NDArray[np.uint8], 1 - cv2.dilate(margins, np.ones((7, 7), np.uint8)))


def _scaling(factor: float) -> Floats:
    return np.diag([factor, factor, 1.0])
