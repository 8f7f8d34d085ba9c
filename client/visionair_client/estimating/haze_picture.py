"""A picture of the sky, skyline and haze that were measured in a photo."""

from typing import cast

import cv2
import numpy as np

from visionair_client.features.frame import frame_of
from visionair_client.features.patches import mask_of
from visionair_client.features.sky import find_sky, skyline_rows
from visionair_client.library.measured_photo import MeasuredPhoto
from visionair_client.views.alignment import lay_over, scaled
from visionair_data.photos.srgb import to_linear
from visionair_model.arrays import Floats, Mask, Pixels

_SIDE_PX = 640
_CAPTION_PX = 30
_SKY_TINT = np.array([70, 160, 255])
_SKYLINE = (255, 214, 0)
_FAR = (255, 60, 170)


def haze_picture(pixels: Pixels, measured: MeasuredPhoto) -> bytes:
    """Draw a PNG of two panels. A known view's photo is shown as it was aligned with the view."""
    distant = None
    if measured.view and measured.view.gauge and measured.placement is not None:
        pixels, covered = lay_over(pixels, measured.placement, measured.view.sky.shape)
        sky, distant = measured.view.sky, measured.view.gauge.distant_patches
        caption = "Known view. Blue: sky. Yellow: skyline. Pink: where air is read."
    else:
        sky, covered = find_sky(frame_of(pixels)), np.ones(pixels.shape[:2], bool)
        caption = "Unknown view. Blue: sky. Yellow: skyline."

    marked = np.where(sky[..., None], 0.65 * pixels + 0.35 * _SKY_TINT, pixels).astype(np.uint8)
    if distant is not None:
        read = mask_of(distant, sky.shape) & ~sky
        marked[read] = (marked[read] + np.array(_FAR)) // 2
    marked[cv2.dilate(sky.view(np.uint8), np.ones((3, 3), np.uint8)) > sky] = _SKYLINE
    faded = np.where(sky[..., None], np.uint8(235), _coloured(_veil(pixels, sky & covered)))
    scale = _SIDE_PX / max(sky.shape)
    top, bottom = (scaled(panel * covered[..., None], scale) for panel in (marked, faded))
    width = max(top.shape[1], 520)
    ramp = _coloured(np.tile(np.linspace(0, 1, width), (10, 1)))
    rows = [
        *(_caption(width, caption), top),
        *(_caption(width, "How far the ground has faded into the sky"), bottom, ramp),
        _caption(width, "not at all", right="altogether"),
    ]
    padded = [np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0))) for row in rows]
    return cv2.imencode(".png", np.vstack(padded)[..., ::-1])[1].tobytes()


def _veil(pixels: Pixels, sky: Mask) -> Floats:
    """Return the darkest blue near each pixel, as a share of the sky's just above the skyline."""
    blue = np.ascontiguousarray(to_linear(pixels)[..., 2])
    low_sky = sky & (np.arange(len(sky))[:, None] > skyline_rows(sky) - len(sky) // 16)
    width = sky.shape[1]
    light, amount = (
        cv2.blur(part.sum(axis=0, keepdims=True, dtype=np.float32), (width // 8 | 1, 1))
        for part in (blue * low_sky, low_sky)
    )
    # Columns without sky of their own take the mean of the others.
    mean = max(float(light.sum() / max(amount.sum(), 1)), 1e-3)
    airlight = (light + 0.01 * mean) / (amount + 0.01)
    return cast(Floats, cv2.erode(blue, np.ones((3, 3), np.uint8)) / airlight)


def _coloured(share: Floats) -> Pixels:
    levels = (255 * np.clip(share, 0, 1)).astype(np.uint8)
    return cast(Pixels, cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1])


def _caption(width: int, text: str, right: str = "") -> Pixels:
    strip = np.zeros((_CAPTION_PX, width, 3), np.uint8)
    font = (cv2.FONT_HERSHEY_SIMPLEX, 0.5)
    for words, start in ((text, 8), (right, width - 8 * (len(right) + 1))):
        cv2.putText(strip, words, (start, 20), *font, (255, 255, 255), 1, cv2.LINE_AA)
    return strip
