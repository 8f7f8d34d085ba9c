"""What one photo says about haze, with no knowledge of the view.

VisionAir's three features describe the whole picture. The others are ratios of linear light, so
that exposure cancels, and follow Koschmieder's law: a surface at optical depth τ is seen as
J exp(-τ) + A (1 - exp(-τ)), where the airlight A is the colour of the sky at the horizon.
"""

import math

import cv2
import numpy as np

from visionair_client.features.airlight import LowSky
from visionair_client.features.frame import (
    Frame,
    grown,
    mean_in,
    quantile,
    resized,
    resized_mask,
    shrunk,
)
from visionair_client.features.haze_zones import HazeZones
from visionair_client.features.patches import AlignedPhoto
from visionair_client.features.sky import skyline_rows
from visionair_model.arrays import Floats, Mask, Pixels

_VISIONAIR_SHAPE = (256, 256)
# Keeps ratios finite: about sRGB level 3.
_FLOOR = 1e-3
_DARK_PATCH = np.ones((7, 7), np.uint8)


def photo_features(frame: Frame, sky: Mask) -> dict[str, float]:
    """Measure a photo. Every number is finite, and all but VisionAir's three cancel exposure."""
    sky = frame.fitted(sky)
    if not sky.any():  # Such a photo is refused; its top stands in, to keep the numbers finite.
        sky = frame.inside & (np.arange(len(sky))[:, None] < len(sky) // 8)
    ground = frame.inside & ~grown(sky, 1)
    open_sky = core if (core := shrunk(sky, 2)).any() else sky

    skyline = skyline_rows(sky)
    rows = np.arange(len(sky), dtype=np.int16)[:, None]
    horizon = quantile(skyline[skyline > 0], 0.5)
    low_sky = _or_else(open_sky & (rows >= 0.8 * horizon - 3), open_sky)
    high_sky = _or_else(open_sky & (rows <= 0.5 * horizon), open_sky)
    airlight = mean_in(frame.linear, low_sky) + _FLOOR
    red, _, blue = mean_in(frame.linear, high_sky) + _FLOOR
    low, high = (mean_in(frame.luminance, part)[0] + _FLOOR for part in (low_sky, high_sky))

    return {
        **_visionair_features(frame.original, frame.inside),
        **_ground_features(frame, _or_else(ground, frame.inside), airlight),
        "sky_blueness": math.log(blue / red),
        "sky_gradient": math.log(low / high),
        "sky_texture": _sky_texture(frame, sky),
        "skyline_haze": _skyline_haze(frame, sky, ground),
        **_sight_features(frame, sky),
    }


def _sight_features(frame: Frame, sky: Mask) -> dict[str, float]:
    """Measure how well the scene could show the air, as is done for a view's usual look."""
    low_sky = LowSky.learn(frame.pixels, sky, frame.inside)
    patches = low_sky and AlignedPhoto.of(frame.pixels, frame.inside).patches(low_sky)
    zones = patches and HazeZones.learn([patches], sky, frame.inside, days=0)
    if not (patches and zones):
        return {}
    log_air_depth, log_blank_noise = zones.sight.tolist()
    return {
        "log_air_depth": log_air_depth,
        "log_blank_noise": log_blank_noise,
        "scenery_veil": zones.distant_veil(patches),
    }


def _or_else(mask: Mask, fallback: Mask) -> Mask:
    return mask if mask.any() else fallback


def _visionair_features(pixels: Pixels, inside: Mask) -> dict[str, float]:
    """Return the haze degree (with VisionAir's constants), the RMS contrast and the entropy."""
    square = resized(pixels, _VISIONAIR_SHAPE)
    counted = resized_mask(inside, _VISIONAIR_SHAPE)
    red, green, blue = cv2.split(square)
    highest = np.maximum(np.maximum(red, green), blue)
    dark = mean_in(np.minimum(np.minimum(red, green), blue), counted)[0]
    bright = mean_in(highest, counted)[0]
    airlight = max(int(highest.max()) / 3 + 2 * bright / 3, 1)
    exponent = -(10.13 * (airlight - dark) - 8.34 * (bright - dark)) / airlight / 2 + 0.136

    grey = cv2.cvtColor(square, cv2.COLOR_RGB2GRAY)
    counts = cv2.calcHist([grey], [0], counted.view(np.uint8), [256], [0, 256]).ravel()
    levels = np.flatnonzero(counts)
    shares = counts[levels].astype(float) / counts.sum()
    return {
        "haze_degree": math.exp(exponent),
        "contrast": math.sqrt(shares @ (levels - shares @ levels) ** 2),
        "entropy": float(shares @ np.log2(1 / shares)),
    }


def _ground_features(frame: Frame, ground: Mask, airlight: Floats) -> dict[str, float]:
    """Return the dark channel (He, Sun and Tang 2009) and saturation, relative to the airlight."""
    red, green, blue = (
        channel * np.float32(1 / light)
        for channel, light in zip(cv2.split(frame.linear), airlight, strict=True)
    )
    lowest = np.minimum(np.minimum(red, green), blue)
    highest = np.maximum(np.maximum(red, green), blue)
    mean_lowest, mean_highest = mean_in(lowest, ground)[0], mean_in(highest, ground)[0]
    lowest[~frame.inside] = 1
    darkest_nearby = np.minimum(cv2.erode(lowest, _DARK_PATCH), 1)
    return {
        "dark_channel": float(mean_in(darkest_nearby, ground)[0]),
        "saturation": float((mean_highest - mean_lowest) / (mean_highest + _FLOOR)),
    }


def _sky_texture(frame: Frame, sky: Mask) -> float:
    """Return the mean relative contrast of cloud-sized detail. A smooth gradient has none."""
    weight = shrunk(sky, 2).astype(np.float32)
    fine = cv2.blur(frame.luminance, (3, 3))
    broad = cv2.blur(frame.luminance * weight, (13, 13)) / (cv2.blur(weight, (13, 13)) + 1e-6)
    return float(mean_in(np.abs(fine - broad) / (broad + _FLOOR), shrunk(sky, 5))[0])


def _skyline_haze(frame: Frame, sky: Mask, ground: Mask) -> float:
    """Return the log optical depth τ to the skyline, where black shows 1 - exp(-τ) of the sky."""
    skyline = skyline_rows(sky)
    columns = np.flatnonzero(skyline)
    last_row = len(sky) - 1
    above = np.clip(skyline[columns] - np.arange(2, 6)[:, None], 0, last_row), columns
    below = np.clip(skyline[columns] + np.arange(2, 10)[:, None], 0, last_row), columns
    airlight = frame.luminance[above].mean(axis=0) + _FLOOR
    veil = (frame.luminance[below] / airlight)[ground[below]]
    # With nothing under the sky, the ground has faded altogether.
    share = min(max(quantile(veil, 0.2), 0.002), 0.99) if veil.size else 0.99
    return math.log(-math.log1p(-share))
