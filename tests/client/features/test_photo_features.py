import io
import math

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from visionair_client.features.frame import frame_of
from visionair_client.features.photo_features import photo_features
from visionair_client.features.sky import find_sky, skyline_rows
from visionair_data.photos.photo import read_photo
from visionair_data.photos.srgb import to_linear, to_srgb

# About a fifth of each feature's standard deviation across scenes.
TOLERANCE = {
    "haze_degree": 0.03,
    "contrast": 3.0,
    "entropy": 0.1,
    "dark_channel": 0.025,
    "saturation": 0.03,
    "sky_blueness": 0.1,
    "sky_gradient": 0.06,
    "sky_texture": 0.005,
    "skyline_haze": 0.2,
}
EXTRAS = list(TOLERANCE)[3:]
SCENES = [
    "phone-photos/nokia-harbour-gps-offset.jpg",
    "phone-photos/pixel6-ultrahdr-park.jpg",
    "milan/photos/20250514-0800.jpg",
]


def features(pixels):
    frame = frame_of(pixels)
    return photo_features(frame, find_sky(frame))


def moved(one, other, names=TOLERANCE):
    return {
        name: (one[name], other[name])
        for name in names
        if abs(one[name] - other[name]) > TOLERANCE[name]
    }


def halves(top, bottom):
    return np.array([[top], [bottom]], np.uint8).repeat(128, 0).repeat(256, 1)


def test_visionairs_three_by_hand():
    found = features(halves((200, 200, 200), (30, 60, 90)))
    dark, bright, airlight = 115, 145, 200 / 3 + 2 * 145 / 3
    exponent = -(10.13 * (airlight - dark) - 8.34 * (bright - dark)) / airlight / 2 + 0.136
    assert found["haze_degree"] == pytest.approx(math.exp(exponent))
    assert found["contrast"] == pytest.approx((200 - 54) / 2)
    assert found["entropy"] == pytest.approx(1)


@pytest.mark.parametrize("optical_depth", [0.1, 0.5, 1, 2])
def test_a_black_ridge_gives_back_its_optical_depth(optical_depth):
    airlight = np.array([0.5, 0.6, 0.7])
    veil = 1 - math.exp(-optical_depth)
    found = features(halves(to_srgb(airlight), to_srgb(airlight * veil)))
    assert found["skyline_haze"] == pytest.approx(math.log(optical_depth), abs=0.04)
    assert found["dark_channel"] == pytest.approx(veil, abs=0.02)
    assert found["sky_blueness"] == pytest.approx(math.log(0.7 / 0.5), abs=0.02)
    for name in ("saturation", "sky_gradient", "sky_texture"):
        assert found[name] == pytest.approx(0, abs=0.03)


def test_clouds_are_texture_and_a_bright_horizon_is_gradient():
    pixels = halves((150, 180, 230), (40, 40, 40))
    ramp, cloudy = pixels.copy(), pixels.copy()
    ramp[:128] += (np.arange(128) // 6).astype(np.uint8)[:, None, None]
    billows = cv2.resize(np.random.default_rng(0).random((10, 16)), (256, 128))
    cloudy[:128, :, :2] += (50 * billows[..., None]).astype(np.uint8)
    assert features(ramp)["sky_gradient"] > 0.1
    assert features(cloudy)["sky_texture"] > 5 * features(ramp)["sky_texture"]


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6), st.just(3))),
    st.sampled_from([(1, 1), (40, 60), (1, 400), (400, 1)]),
    st.sampled_from([None, True, False]),
)
@pytest.mark.filterwarnings("error")
def test_any_picture_gives_the_same_finite_numbers(blocks, block_size, all_sky):
    pixels = blocks.repeat(block_size[0], 0).repeat(block_size[1], 1)
    frame = frame_of(pixels)
    sky = find_sky(frame) if all_sky is None else np.full(pixels.shape[:2], all_sky)
    found = photo_features(frame, sky)
    assert sky.shape == pixels.shape[:2]
    assert found.keys() - {"log_air_depth", "log_blank_noise", "scenery_veil"} == TOLERANCE.keys()
    assert all(type(value) is float and math.isfinite(value) for value in found.values())


def test_the_eight_orientations_agree(real_data):
    first, *others = (
        features(read_photo(real_data / "phone-photos" / f"orientation-{number}.jpg").pixels)
        for number in range(1, 9)
    )
    assert [moved(first, other) for other in others] == [{}] * 7


def test_a_webp_agrees_with_its_jpeg(real_data):
    jpeg, webp = (
        features(read_photo(real_data / "phone-photos" / f"htc-hazy.{suffix}").pixels)
        for suffix in ("jpg", "webp")
    )
    assert moved(jpeg, webp) == {}


@pytest.mark.parametrize("scene", SCENES)
def test_resolution_and_format_barely_matter(real_data, scene):
    pixels = read_photo(real_data / scene).pixels
    copies = [read_photo(real_data / scene, max_side_px=side).pixels for side in (400, 1280)]
    for format in ("JPEG", "WEBP"):
        Image.fromarray(pixels).save(file := io.BytesIO(), format, quality=80)
        copies.append(read_photo(file.getvalue()).pixels)
    assert [moved(features(pixels), features(copy)) for copy in copies] == [{}] * 4


@pytest.mark.parametrize("scene", SCENES)
def test_exposure_cancels_until_the_sky_clips(real_data, scene):
    light = to_linear(read_photo(real_data / scene).pixels)
    brightest, *darker = (features(to_srgb(light / 2**stops)) for stops in (0, 1, 2))
    assert [moved(brightest, other, EXTRAS) for other in darker] == [{}, {}]


@pytest.mark.parametrize("scene", SCENES)
def test_added_haze_moves_the_features_step_by_step(real_data, scene):
    pixels = read_photo(real_data / scene).pixels
    horizon = np.median(skyline_rows(find_sky(frame_of(pixels))))
    distance = np.exp(-2 * np.maximum(np.arange(len(pixels)) - horizon, 0) / len(pixels))
    steps = []
    for optical_depth in (0, 0.2, 0.5, 1, 1.6):
        through = np.exp(-optical_depth * distance)[:, None, None]
        steps.append(features(to_srgb(to_linear(pixels) * through + 0.6 * (1 - through))))
    changes = pd.DataFrame(steps).diff().dropna()
    assert (changes[["haze_degree", "dark_channel", "skyline_haze"]] > 0).all().all()
    assert (changes[["contrast", "saturation", "sky_blueness", "sky_texture"]] < 0).all().all()
