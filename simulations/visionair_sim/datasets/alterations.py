"""What hands, cameras and the air do to a photo, for testing on real ones."""

import cv2
import numpy as np

from visionair_data.photos.photo import read_photo
from visionair_data.photos.srgb import to_linear, to_srgb
from visionair_model.arrays import Pixels


def jpeg_of(pixels: Pixels) -> bytes:
    return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def as_jpeg(pixels: Pixels) -> Pixels:
    return read_photo(jpeg_of(pixels)).pixels


def exposed(pixels: Pixels, stops: float) -> Pixels:
    return to_srgb(to_linear(pixels) * 2.0**stops)


def shaken(pixels: Pixels, rng: np.random.Generator, stops: float | None = None) -> Pixels:
    """Shifted by 5%, rolled by 3° and exposed by a stop, each either way, with black borders."""
    height, width = pixels.shape[:2]
    roll, across, down, either_way = rng.choice([-1.0, 1.0], 4)
    move = cv2.getRotationMatrix2D((width / 2, height / 2), 3 * roll, 1)
    move[:, 2] += 0.05 * width * across, 0.05 * height * down
    changed = exposed(pixels, either_way if stops is None else stops)
    return as_jpeg(np.asarray(cv2.warpAffine(changed, move, (width, height)), np.uint8))


def veiled(pixels: Pixels, transmission: float) -> Pixels:
    """The same haze over near and far, which hides more than real smog does."""
    return as_jpeg(to_srgb(transmission * to_linear(pixels) + 0.6 * (1 - transmission)))


def blurred(pixels: Pixels, share_of_width: float) -> Pixels:
    sigma_px = share_of_width * pixels.shape[1]
    return as_jpeg(np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma_px), np.uint8))
