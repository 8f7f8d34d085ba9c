"""Finding the sky: the smooth, bright region that hangs from the top of a photo.

Blue carries most of the evidence. In it a cloud differs least from clear sky, and the ground most.
Every threshold is relative to the sky's own level or to the scene's own contrast, so neither
exposure nor haze moves the skyline much.
"""

from typing import cast

import cv2
import numpy as np

from visionair_client.features.faint_horizon import faint_horizon
from visionair_client.features.frame import (
    Frame,
    Plane,
    grown,
    magnitude,
    quantile,
    resized_mask,
    shrunk,
)
from visionair_model.arrays import Ints, Mask, Pixels

_RED_WEIGHT = 0.4
# A step between neighbouring pixels that counts as an edge: a share of the scene's strong edges,
# kept between these shares of the sky's level.
_EDGE_OF_SCENE = 0.16
_EDGE_LIMITS = (0.002, 0.022)
# Evidence, in edges, that must pile up down a column before the sky is taken to have ended.
_ALARM = 3.0
# As a share of the sky's level; vignetting and storm clouds stay above it.
_DARKEST_SKY = 0.42
# An edge must be this many times the grain at the top of the frame, or the edges of its clouds.
_GRAIN_MARGIN = 3.0
_CLOUD_MARGIN = 2.0
_HARDEST_CLOUD_EDGE = 0.06


def find_sky(frame: Frame) -> Mask:
    """Return a mask of where the original photo shows sky, clouds included.

    A ceiling or a plain wall is smooth and hangs from the top too: `refusal` tells them apart.
    """
    evidence = _ground_evidence(frame)
    rows = np.arange(len(evidence))[:, None]
    skyline = _first_ground_row(evidence)
    runs_to_the_bottom = np.mean(skyline > 0.85 * len(rows)) > 0.02
    if runs_to_the_bottom and (faint := faint_horizon(frame)) is not None:
        skyline = np.minimum(skyline, faint)
    sky = _with_sheltered_sky(rows < skyline, skyline, (evidence < 1) & frame.inside)
    return resized_mask(sky & frame.inside, frame.original.shape)


def skyline_rows(sky: Mask) -> Ints:
    """Return the row just under each column's lowest sky, or 0 where it has none."""
    rows = np.arange(1, len(sky) + 1, dtype=np.int16)[:, None]
    return cast("Ints", (sky * rows).max(axis=0))


def _ground_evidence(frame: Frame) -> Plane:
    """Return how unlike sky each pixel is: below 1 for sky, above it at an edge or in the dark."""
    red, _, blue = frame.channels
    top = slice(0, len(blue) // 6)
    level = max(quantile(frame.brightest[top, ::2][frame.inside[top, ::2]], 0.8), 16)
    edges = np.maximum(_steps(blue), _RED_WEIGHT * _steps(red))
    edges *= frame.inside
    faintest, strongest = (limit * level for limit in _EDGE_LIMITS)
    scene_edge = _EDGE_OF_SCENE * quantile(edges[::2, ::2].ravel(), 0.98)
    grain = _GRAIN_MARGIN * quantile(edges[top, ::2][frame.inside[top, ::2]], 0.75)
    edge = min(max(scene_edge, grain, faintest), strongest)
    evidence = edges * np.float32(1 / edge)

    bright, cloud_edge = _clouds(frame, edges)
    if cloud_edge > edge:
        evidence[bright] *= edge / min(cloud_edge, _HARDEST_CLOUD_EDGE * level)
    dark = (frame.brightest < _DARKEST_SKY * level) & frame.inside
    return cast("Plane", np.maximum(evidence, dark * np.float32(2)))


def _clouds(frame: Frame, edges: Plane) -> tuple[Mask, float]:
    """Return where cloud may be, and how strong its edges are.

    A faint tower and a cloud look alike close up. The upper sky tells whether there are clouds; if
    so, edges like theirs are excused down to the first thing that is nearly as dark as the ground.
    """
    blue, height = frame.channels[2], len(edges)
    sky_level = quantile(blue[: height // 6, ::2][frame.inside[: height // 6, ::2]], 0.5)
    ground_level = quantile(blue[::3, ::3][frame.inside[::3, ::3]], 0.05)
    solid = grown((blue < (sky_level + ground_level) / 2) & frame.inside, 2)
    first_solid_row = np.where(solid.any(axis=0), solid.argmax(axis=0), height)
    rows = np.arange(height)[:, None]
    upper_sky = (rows < 0.6 * first_solid_row) & frame.inside
    return rows < first_solid_row, _CLOUD_MARGIN * quantile(edges[upper_sky], 0.9)


def _steps(channel: Pixels) -> Plane:
    """Return the gradient in levels per pixel where it bends: a hazy sky's ramp is no edge."""
    across = cv2.Sobel(channel, cv2.CV_32F, 1, 0, scale=1 / 8)
    down = cv2.Sobel(channel, cv2.CV_32F, 0, 1, scale=1 / 8)
    bend = np.abs(cv2.Laplacian(channel, cv2.CV_32F, ksize=3, scale=1 / 4))
    return cast("Plane", np.minimum(magnitude(across, down), cv2.blur(bend, (3, 3))))


def _first_ground_row(evidence: Plane) -> Ints:
    """Run Page's cumulative-sum test down each column. It passes a cloud, and stops at a roof."""
    total = np.cumsum(evidence - np.float32(0.8), axis=0)
    excess = total - np.minimum(np.minimum.accumulate(total, axis=0), 0)
    alarmed = excess > _ALARM
    height = len(evidence)
    alarm_row = np.where(alarmed.any(axis=0), alarmed.argmax(axis=0), height)
    return skyline_rows((excess <= 0) & (np.arange(height)[:, None] < alarm_row))


def _with_sheltered_sky(sky: Mask, skyline: Ints, smooth: Mask) -> Mask:
    """Add the sky under wires, branches and hard-edged clouds, and the clouds that it encloses."""
    height, width = sky.shape
    # Where haze hides the horizon a few columns run on into the ground; a median disowns them.
    settled = cv2.medianBlur((skyline * (255 / height)).astype(np.uint8)[None], 15)
    horizon = cv2.dilate(settled, np.ones((1, width // 2 | 1), np.uint8)) * (height / 255)
    above_horizon = np.arange(height)[:, None] <= horizon + 1
    sky = grown(shrunk(sky & above_horizon, 1), 1)
    sky = _joined_to(sky, sky | grown(shrunk(smooth & above_horizon, 1), 1))
    return ~_joined_to(~above_horizon | (np.arange(height)[:, None] == height - 1), ~sky)


def _joined_to(seeds: Mask, region: Mask) -> Mask:
    """Return the connected parts of `region` that hold a seed."""
    count, numbered = cv2.connectedComponents(region.view(np.uint8), connectivity=4)
    labels = np.asarray(numbered, np.int32)
    seeded = np.zeros(count, bool)
    seeded[labels[seeds]] = True
    seeded[0] = False
    return cast("Mask", seeded.take(labels))
