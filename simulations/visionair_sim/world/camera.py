"""A phone's camera: from linear radiance to a JPEG."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import cv2
import numpy as np

from visionair_data.photos.srgb import LUMINANCE
from visionair_model.arrays import Floats, Pixels
from visionair_sim.world.noise import log_uniform, texture

WIDTH, HEIGHT = 320, 240
MAX_SHIFT, MAX_ROLL_DEG, MAX_ZOOM = 0.04, 2.5, 0.05
_LUMA = np.array(LUMINANCE)
# The sensor saturates at this multiple of display white; the tone curve rolls off up to there.
_HEADROOM = 1.5


@dataclass(frozen=True)
class Pose:
    """How the phone was held. Shifts are shares of the photo's width and height."""

    shift_x: float = 0.0
    shift_y: float = 0.0
    roll_deg: float = 0.0
    zoom: float = 1.0


@dataclass(frozen=True)
class Camera:
    metered_grey: float
    """The linear level to which automatic exposure brings the frame's mean."""
    contrast: float
    saturation: float
    warmth: float
    """Log of the red gain over the blue gain."""
    auto_white: float
    """How far white balance goes towards a grey world, from 0 to 1."""
    vignetting: float
    flare: float
    noise: float
    sharpening: float
    shake: float
    """From 0 on a tripod to 1 for the largest shift, roll and zoom."""
    jpeg_quality: int
    shadow_lift: float = 0.0
    """Local tone mapping: the share of a dark region's stops below the mean that it gets back."""
    glare: float = 0.0
    """The lens's veil at 1° from the sun, in cd/m² per lux. A young human eye has 10."""
    highlight_limit: float = 0.85
    """The brightest that metering lets the sky be. Above 1, much of it burns out."""
    metering_error_stops: float = 0.15
    wet_blur: float = 0.0
    """The share of the picture that drops on the glass blur in rain."""
    smudges: float = 0.0
    """The RMS of the lasting pattern that dirt and the lens lay over a plain sky."""
    black_stretch: float = 0.0
    """Automatic contrast: the share of the darkest level that it takes off the whole picture."""

    def hold(self, rng: np.random.Generator) -> Pose:
        x, y, roll, zoom = self.shake * rng.uniform(-1, 1, 4)
        return Pose(x * MAX_SHIFT, y * MAX_SHIFT, roll * MAX_ROLL_DEG, 1 + zoom * MAX_ZOOM)

    def photograph(
        self, radiance: Floats, rng: np.random.Generator, raining: bool = False
    ) -> bytes:
        """Return a hand-held JPEG."""
        pixels = self.develop(radiance, self.hold(rng), rng)
        if raining and self.wet_blur:
            pixels = _through_drops(pixels, self.wet_blur, rng)
        return self.encode(pixels)

    def encode(self, pixels: Pixels) -> bytes:
        options = [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality]
        return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()

    def develop(
        self, radiance: Floats, pose: Pose, rng: np.random.Generator, stops: float = 0.0
    ) -> Pixels:
        """Return the picture, exposed `stops` above what the camera would choose."""
        frame = _frame(radiance, pose)
        frame *= self._falloff
        sample = frame[5::10, 5::10].reshape(-1, 3)
        mean = sample.mean(axis=0, dtype=np.float64)
        gains = (mean @ _LUMA / mean) ** self.auto_white
        gains *= np.exp((self.warmth + rng.normal(0, 0.03)) * np.array([0.5, 0, -0.5]))
        # Metering gives up mean brightness to keep most of the sky from clipping.
        highlight = np.sort((sample * gains).max(axis=1))[int(0.85 * len(sample))]
        exposure = min(self.metered_grey / (mean * gains @ _LUMA), self.highlight_limit / highlight)
        exposure *= 2 ** (stops + rng.normal(0, self.metering_error_stops)) / _HEADROOM
        mixing = self.saturation * np.eye(3) + (1 - self.saturation) * _LUMA
        colour = mixing * gains * exposure
        frame = np.asarray(cv2.transform(frame, np.c_[colour, self.flare * colour @ mean]))
        if self.black_stretch:
            frame -= self.black_stretch * np.quantile(frame[5::10, 5::10].min(axis=2), 0.02)
            np.maximum(frame, 0, out=frame)
        if self.shadow_lift:
            frame *= _shadow_gain(frame, self.shadow_lift)

        # Photon noise has the same size at every level of the signal's square root.
        root = np.sqrt(np.abs(frame, out=frame), out=frame).reshape(HEIGHT, -1)
        grain = texture(rng, HEIGHT, 3 * WIDTH, (1,))
        raw = cv2.convertScaleAbs(cv2.scaleAdd(grain, self.noise / 255, root, root), alpha=255)
        toned = cv2.LUT(raw, self._tone_curve).reshape(HEIGHT, WIDTH, 3)
        soft = cv2.GaussianBlur(toned, (3, 3), 0)
        sharp = cv2.addWeighted(toned, 1 + self.sharpening, soft, -self.sharpening, 0)
        return np.asarray(sharp, np.uint8)

    @cached_property
    def _falloff(self) -> Floats:
        y, x = np.ogrid[:HEIGHT, :WIDTH]
        radius2 = ((2 * x - WIDTH) ** 2 + (2 * y - HEIGHT) ** 2) / (WIDTH**2 + HEIGHT**2)
        dirt = texture(np.random.default_rng(self.jpeg_quality), HEIGHT, WIDTH, (8, 32, 64))
        passed = (1 - self.vignetting * radius2) * (1 + self.smudges * dirt)
        return np.stack([passed.astype(np.float32)] * 3, axis=-1)

    @cached_property
    def _tone_curve(self) -> Pixels:
        """Map the sensor's square-root levels by a shoulder, the sRGB curve and an S-curve."""
        linear = _HEADROOM * np.linspace(0, 1, 256) ** 2
        linear /= (1 + linear**4 - (linear / _HEADROOM) ** 4) ** 0.25
        linear = np.minimum(linear, 1)
        level = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        level = level**self.contrast / (level**self.contrast + (1 - level) ** self.contrast)
        return np.asarray(np.rint(255 * level), np.uint8)


def random_camera(rng: np.random.Generator) -> Camera:
    return Camera(
        metered_grey=log_uniform(rng, 0.18, 0.4),
        contrast=rng.uniform(1.0, 1.4),
        saturation=rng.uniform(0.95, 1.5),
        warmth=rng.normal(-0.1, 0.16),
        auto_white=rng.uniform(0, 0.35),
        vignetting=rng.uniform(0.03, 0.4),
        flare=log_uniform(rng, 0.002, 0.025),
        noise=rng.uniform(0.4, 1.6),
        sharpening=rng.uniform(0, 0.9),
        shake=0.03 if rng.random() < 0.15 else rng.uniform(0.5, 1),
        jpeg_quality=int(rng.integers(70, 96)),
    )


def varied(camera: Camera, rng: np.random.Generator) -> Camera:
    """Give the camera a lens that glares and, on most phones, local tone mapping."""
    return replace(
        camera,
        saturation=camera.saturation * rng.uniform(0.85, 1.25),
        auto_white=rng.uniform(0, 0.6),
        shadow_lift=rng.uniform(0.15, 0.55) if rng.random() < 0.6 else 0,
        glare=log_uniform(rng, 0.7, 8),
        highlight_limit=rng.uniform(0.7, 1.1),
    )


def as_webcam(camera: Camera, rng: np.random.Generator) -> Camera:
    """Bolt the camera down outdoors, with plainer processing and less careful metering."""
    return replace(
        camera,
        shake=0.03,
        shadow_lift=camera.shadow_lift if rng.random() < 0.3 else 0,
        metered_grey=log_uniform(rng, 0.14, 0.45),
        highlight_limit=rng.uniform(0.7, 1.3),
        metering_error_stops=rng.uniform(0.1, 0.4),
        wet_blur=rng.uniform(0.05, 0.7) if rng.random() < 0.5 else 0,
        smudges=log_uniform(rng, 0.002, 0.03),
        black_stretch=max(rng.uniform(-0.6, 0.6), 0),
    )


def as_roof_camera(webcam: Camera, rng: np.random.Generator) -> Camera:
    """Make it cheap: its dome flares, its corners darken, and its sky burns out or tints."""
    return replace(
        webcam,
        auto_white=rng.uniform(0, 0.9),
        warmth=rng.normal(-0.05, 0.25),
        vignetting=rng.uniform(0.1, 0.7),
        flare=log_uniform(rng, 0.003, 0.06),
        glare=log_uniform(rng, 2, 40),
        highlight_limit=log_uniform(rng, 0.7, 3),
    )


def aged(camera: Camera, rng: np.random.Generator) -> Camera:
    """Return the camera after its window has filmed over or been wiped, or it was reset."""
    return replace(
        camera,
        flare=min(camera.flare * log_uniform(rng, 0.3, 8), 0.2),
        contrast=max(camera.contrast + rng.normal(0, 0.1), 1),
        warmth=camera.warmth + rng.normal(0, 0.1),
    )


def _shadow_gain(frame: Floats, lift: float) -> Floats:
    """Compress the broad pattern of brightness and keep the detail (Durand and Dorsey 2002)."""
    green = np.maximum(frame[::2, ::2, 1], 1e-6)
    small = cv2.resize(green, (WIDTH // 4, HEIGHT // 4), interpolation=cv2.INTER_AREA)
    stops = np.log2(np.maximum(small / small.mean(), 2**-4))
    # Taking the brighter neighbour keeps the gain from spilling over the skyline as a halo.
    broad = cv2.dilate(cv2.bilateralFilter(stops, 5, 1.5, 3), np.ones((3, 3), np.uint8))
    gain = np.exp2(-lift * np.minimum(broad, 0))
    return np.asarray(cv2.merge([cv2.resize(gain, (WIDTH, HEIGHT))] * 3), np.float32)


def _through_drops(pixels: Pixels, share: float, rng: np.random.Generator) -> Pixels:
    drops = texture(rng, HEIGHT, WIDTH, (16, 32)) + np.float32(NormalDist().inv_cdf(share))
    wet = np.clip(0.5 + 2 * drops, 0, 1)
    return np.asarray(cv2.blendLinear(cv2.blur(pixels, (7, 9)), pixels, wet, 1 - wet), np.uint8)


def _frame(radiance: Floats, pose: Pose) -> Floats:
    centre = (np.array(radiance.shape[1::-1]) - 1) / 2
    matrix = cv2.getRotationMatrix2D(tuple(centre), pose.roll_deg, pose.zoom)
    matrix[:, 2] += (np.array([WIDTH, HEIGHT]) - 1) / 2 - centre
    matrix[:, 2] += np.array([pose.shift_x * WIDTH, pose.shift_y * HEIGHT])
    return np.asarray(cv2.warpAffine(radiance, matrix, (WIDTH, HEIGHT)), np.float32)
