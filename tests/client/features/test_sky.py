import cv2
import numpy as np
import pandas as pd
import pytest

from visionair_client.features.frame import frame_of
from visionair_client.features.sky import find_sky, skyline_rows
from visionair_data.photos.photo import read_photo
from visionair_data.photos.srgb import to_linear, to_srgb


@pytest.fixture
def city():
    """A drawn skyline, and which of its pixels are sky."""
    rng = np.random.default_rng(0)
    rows = np.arange(360)[:, None]
    truth = rows < rng.integers(130, 170, 16).repeat(40)
    sky = np.array([110, 160, 230]) + rows[..., None] / 170 * np.array([80, 45, 0])
    ground = rng.integers(30, 130, (45, 80, 1)).repeat(8, 0).repeat(8, 1) + np.array([10, 5, 0])
    return np.where(truth[..., None], sky, ground).astype(np.uint8), truth


def sky_in(pixels):
    return find_sky(frame_of(pixels))


def overlap(found, truth):
    return (found & truth).sum() / (found | truth).sum()


@pytest.mark.parametrize("stops", [-2, 0, 1])
@pytest.mark.parametrize("transmission", [1, 0.3, 0.08])
def test_the_sky_is_found_at_any_exposure_and_through_haze(city, stops, transmission):
    pixels, truth = city
    light = to_linear(pixels) * transmission + 0.45 * (1 - transmission)
    assert overlap(sky_in(to_srgb(light * 2.0**stops)), truth) > 0.93


def test_clouds_and_vignetting_are_sky(city):
    pixels, truth = city
    cloud = np.zeros(truth.shape, np.float32)
    for centre in [(60, 40), (200, 80), (330, 30), (450, 90), (580, 50)]:
        cv2.ellipse(cloud, centre, (70, 18), 0, 0, 360, 1, -1)
    cloud = cv2.GaussianBlur(cloud, (0, 0), 3)[..., None]
    vignette = 1 - 0.5 * np.linspace(-1, 1, 640)[:, None] ** 2
    light = (to_linear(pixels) * (1 - cloud) + 0.9 * cloud) * vignette
    assert overlap(sky_in(to_srgb(light)), truth) > 0.93


@pytest.mark.parametrize("roll_deg", [-8, 3])
def test_the_black_border_of_a_rolled_and_shifted_frame_is_not_sky(city, roll_deg):
    move = cv2.getRotationMatrix2D((320, 180), roll_deg, 1) + np.array([[0, 0, 20], [0, 0, 8]])
    pixels, truth = (cv2.warpAffine(part.view(np.uint8), move, (640, 360)) for part in city)
    assert overlap(sky_in(pixels), truth > 0) > 0.85


def test_a_webcam_caption_bar_does_not_hide_the_sky(city):
    pixels, truth = city
    pixels[:24], truth[:24] = 0, False
    cv2.putText(pixels, "Roof 2025-06-01 12:00", (5, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3)
    assert overlap(sky_in(pixels), truth) > 0.88


def test_a_lake_is_not_sky_though_it_mirrors_it(city):
    pixels, truth = city
    pixels[230:] = pixels[129::-1]
    assert overlap(sky_in(pixels), truth) > 0.93


def test_ground_alone_has_no_sky(city):
    assert sky_in(city[0][180:]).mean() < 0.05


def test_an_even_bright_picture_is_all_sky(city):
    pixels = np.full_like(city[0], 200)
    assert sky_in(pixels).all()


def test_the_skyline_of_a_fixed_camera_stays_put_in_all_weather(real_data):
    folder = real_data / "milan"
    names = pd.read_csv(folder / "manifest.csv").photo
    by_day = names[names.str.contains(r"-1[0-5]00")][::2]
    rows = [np.median(skyline_rows(sky_in(read_photo(folder / name).pixels))) for name in by_day]
    assert len(rows) > 30
    assert np.ptp(rows) < 12  # of 332
