"""What hands, cameras and the air do to a photo, for testing on real ones."""

import cv2
import numpy as np

from visionair_client.features.sky import skyline_rows
from visionair_data.photos.photo import read_photo
from visionair_data.photos.srgb import LUMINANCE, to_linear, to_srgb
from visionair_model.arrays import Mask, Pixels


def jpeg_of(pixels: Pixels) -> bytes:
    return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def as_jpeg(pixels: Pixels) -> Pixels:
    return read_photo(jpeg_of(pixels)).pixels


def exposed(pixels: Pixels, stops: float) -> Pixels:
    return to_srgb(to_linear(pixels) * 2.0**stops)


def shaken(pixels: Pixels, rng: np.random.Generator, stops: float | None = None) -> Pixels:
    """Shifts by 5%, rolls by 3° and exposes by a stop, each either way, with black borders."""
    height, width = pixels.shape[:2]
    roll, across, down, either_way = rng.choice([-1.0, 1.0], 4)
    move = cv2.getRotationMatrix2D((width / 2, height / 2), 3 * roll, 1)
    move[:, 2] += 0.05 * width * across, 0.05 * height * down
    changed = exposed(pixels, either_way if stops is None else stops)
    return as_jpeg(np.asarray(cv2.warpAffine(changed, move, (width, height)), np.uint8))


def veiled(pixels: Pixels, transmission: float) -> Pixels:
    """Lay the same haze over near and far, which hides more than real smog does."""
    return as_jpeg(to_srgb(transmission * to_linear(pixels) + 0.6 * (1 - transmission)))


def hazed(pixels: Pixels, sky: Mask, optical_depth: float) -> Pixels:
    """Add this much haze before the skyline, and less before the nearer, lower ground."""
    light, skyline = to_linear(pixels), skyline_rows(sky)
    rows = np.arange(len(sky))[:, None]
    # On level ground, distance is inverse to the angle below the horizon.
    below = np.maximum(rows - np.quantile(skyline, 0.9), 0) / len(sky)
    clear = np.exp(-optical_depth / (1 + below / 0.015))[..., None]
    airlight = np.median(light[sky & (skyline - rows < len(sky) / 10)], axis=0)
    return as_jpeg(to_srgb((clear * light + (1 - clear) * airlight).astype(np.float32)))


def blurred(pixels: Pixels, share_of_width: float) -> Pixels:
    sigma_px = share_of_width * pixels.shape[1]
    return as_jpeg(np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma_px), np.uint8))


def filmed(pixels: Pixels, share: float = 0.15) -> Pixels:
    """Put a film on the lens, which spreads a share of the light over the whole frame."""
    light = to_linear(pixels)
    return to_srgb((1 - share) * light + share * light.mean(axis=(0, 1)))


def shadows_lifted(pixels: Pixels) -> Pixels:
    """Brighten the shadows, as a phone's local tone mapping does."""
    light = to_linear(pixels)
    around = cv2.GaussianBlur(light @ np.array(LUMINANCE), (0, 0), pixels.shape[1] / 40)
    return to_srgb(light * np.maximum(around, 1e-3)[..., None] ** -0.35)


def snowed_on(pixels: Pixels, sky: Mask) -> Pixels:
    """Make patches on two fifths of the ground nearly as bright as the sky."""
    light = to_linear(pixels)
    noise = np.random.default_rng(0).normal(size=sky.shape)
    patches = cv2.GaussianBlur(noise, (0, 0), sky.shape[1] / 160, sigmaY=sky.shape[1] / 420)
    snow = (patches > np.quantile(patches, 0.6)) & ~sky
    return to_srgb(np.where(snow[..., None], 0.8 * np.median(light[sky] @ LUMINANCE), light))


def with_clock(pixels: Pixels, text: str) -> Pixels:
    """Burn a camera's time into the corner."""
    stamped, size = pixels.copy(), pixels.shape[1] / 1400
    corner = (4, round(30 * size) + 2)
    cv2.putText(stamped, text, corner, cv2.FONT_HERSHEY_SIMPLEX, size, (255, 255, 255))
    return stamped
