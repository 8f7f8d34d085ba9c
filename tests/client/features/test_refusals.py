from datetime import datetime

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from visionair_client.device import Device
from visionair_client.features.frame import frame_of
from visionair_client.features.refusals import Refusal, refusal
from visionair_client.features.sky import find_sky
from visionair_data.photos.photo import read_photo
from visionair_data.photos.source import Source
from visionair_data.photos.srgb import to_linear, to_srgb
from visionair_data.sun import DAYLIGHT_ELEVATION_DEG, sun_elevation_deg
from visionair_model.conditions import Conditions
from visionair_sim.datasets.alterations import jpeg_of

UNKNOWN = Conditions()


def kind(pixels, conditions=UNKNOWN, ev100=None, **options):
    frame = frame_of(pixels)
    refused = refusal(frame, find_sky(frame), conditions, ev100, **options)
    return refused and refused.kind


def in_delhi(time):
    return Conditions(datetime.fromisoformat(f"2025-01-15T{time}+05:30"), 28.6, 77.2)


def view(sky=(150, 185, 230)):
    rng = np.random.default_rng(0)
    ground = rng.integers(30, 130, (45, 80, 1)).repeat(8, 0).repeat(8, 1) + np.array([10, 5, 0])
    is_sky = np.arange(360)[:, None] < rng.integers(130, 170, 16).repeat(40)
    return np.where(is_sky[..., None], sky, ground).astype(np.uint8)


def exposed(pixels, stops):
    return to_srgb(to_linear(pixels) * 2.0**stops)


def lamplit():
    pixels = exposed(view(), -3)
    for lamp in np.random.default_rng(0).integers((0, 180), (640, 360), (40, 2)):
        cv2.circle(pixels, lamp.tolist(), 4, (255, 235, 190), -1)
    return pixels


def in_shade(overhead, horizon, lamps=0, ground_tint=(0.7, 0.85, 1.0)):
    """A dark ground under a sky that shades from one colour to another."""
    pixels = view()
    is_sky = (pixels == pixels[0, 0]).all(axis=2, keepdims=True)
    sky = np.linspace(overhead, horizon, 130)[np.minimum(np.arange(360), 129), None]
    pixels = np.where(is_sky, sky, 0.7 * pixels * ground_tint).astype(np.uint8)
    for lamp in range(lamps):
        cv2.circle(pixels, (60 + 100 * lamp, 280), 2, (170, 120, 40), -1)
    return pixels


PALE_SKY = (150, 185, 230), (190, 205, 230)
TWILIGHT = {
    "blue hour": in_shade((90, 140, 230), (120, 165, 235)),
    "purple light": in_shade((170, 140, 200), (215, 165, 190), ground_tint=1),
    "afterglow": in_shade((70, 130, 220), (240, 205, 170)),
    "first lamps": in_shade(*PALE_SKY, lamps=5),
}


def desk_under_a_wall():
    pixels = np.full((360, 640, 3), (170, 168, 160), np.uint8)
    pixels[170:] = (90, 60, 40)
    pixels[185:330, 100:500] = 235
    return pixels


def ball_on_a_backdrop():
    pixels = np.full((360, 640, 3), (200, 205, 215), np.uint8)
    return cv2.circle(pixels, (320, 240), 200, (160, 60, 40), -1)


LIGHT_AND_FOCUS = [
    ("night", lamplit()),
    ("exposure", exposed(view(), -5)),
    ("exposure", exposed(view(), 3.5)),
    ("blurred", cv2.GaussianBlur(view(), (0, 0), 7)),
    ("blurred", cv2.blur(view(), (31, 1))),
]
SCENE = [
    ("blank", np.random.default_rng(0).integers(158, 163, (360, 640, 3), np.uint8)),
    ("too_small", view()[::6, ::6]),
    ("no_colour", view()[..., [1, 1, 1]]),
    ("no_sky", view()[180:]),
    ("no_horizon", view()[:120]),
    ("no_horizon", np.vstack([view()[:120].repeat(3, 0), view()[-15:]])),
    ("indoors", view(sky=(190, 215, 180))),
    ("indoors", desk_under_a_wall()),
    ("close_up", ball_on_a_backdrop()),
]


@pytest.mark.parametrize("sky", [(150, 185, 230), (205, 205, 208), (255,) * 3, (215, 170, 120)])
def test_a_view_under_blue_grey_white_or_smoky_sky_is_accepted(sky):
    assert kind(view(sky)) is None


def test_a_bare_sea_horizon_is_not_blurred():
    sea = np.array([[(150, 185, 230)], [(40, 70, 110)]]).repeat(180, 0).repeat(640, 1)
    vignette = 1 - 0.15 * np.linspace(-1, 1, 640)[:, None] ** 2
    assert kind((sea * vignette).astype(np.uint8)) is None


@pytest.mark.parametrize(("expected", "pixels"), LIGHT_AND_FOCUS + SCENE)
def test_each_fault_is_named(expected, pixels):
    assert kind(pixels) == expected


@pytest.mark.parametrize(("expected", "pixels"), LIGHT_AND_FOCUS)
def test_a_known_view_still_needs_light_and_focus(expected, pixels):
    assert kind(pixels, known_view=True) == expected


@pytest.mark.parametrize(("fault", "pixels"), SCENE)
def test_a_known_view_is_not_judged_on_its_scene_but_needs_colour(fault, pixels):
    assert kind(pixels, known_view=True) == (fault if fault == "no_colour" else None)


@pytest.mark.parametrize("known_view", [False, True])
def test_the_sun_decides_where_time_and_place_are_known(known_view):
    kinds = [kind(view(), in_delhi(time), known_view=known_view) for time in ("12:00", "17:35")]
    assert kinds == [None, "night"]


def test_a_wrong_clock_does_not_turn_night_into_day():
    assert kind(lamplit(), in_delhi("12:00")) == "night"


def test_the_light_meter_sees_through_a_long_exposure():
    assert [kind(view(), ev100=ev100) for ev100 in (13, 6, 1)] == [None, "indoors", "night"]


@pytest.mark.parametrize("sign", TWILIGHT)
@pytest.mark.parametrize("known_view", [False, True])
def test_twilight_is_refused_unless_a_clock_or_a_light_meter_says_day(sign, known_view):
    pixels = TWILIGHT[sign]
    assert kind(pixels, known_view=known_view) == "night"
    assert kind(pixels, in_delhi("12:00"), known_view=known_view) != "night"
    assert kind(pixels, ev100=13, known_view=known_view) != "night"


@pytest.mark.parametrize(
    "pixels",
    [
        in_shade(*PALE_SKY),
        in_shade((205, 205, 208), (215, 215, 215), lamps=5, ground_tint=1),
        in_shade((215, 170, 120), (200, 140, 80), lamps=5, ground_tint=(1, 0.8, 0.6)),
        view(sky=(90, 140, 230)),
    ],
    ids=["shade", "lamps under cloud", "lamps under smoke", "deep blue over sunlit ground"],
)
def test_daylight_that_shares_one_sign_with_twilight_is_accepted(pixels):
    assert kind(pixels) is None


def test_a_refusal_reads_as_reason_then_advice():
    assert str(Refusal("blurred", "It is blurred", "Hold still")) == "It is blurred. Hold still"


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6), st.just(3))),
    st.sampled_from([(1, 1), (60, 90), (48, 900), (900, 48)]),
    st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_any_picture_is_judged_and_a_flat_one_is_refused(blocks, block_size, known_view):
    pixels = blocks.repeat(block_size[0], 0).repeat(block_size[1], 1)
    refused = kind(pixels, known_view=known_view)
    assert refused or known_view or np.ptp(blocks, axis=(0, 1)).any()


@pytest.mark.parametrize(
    ("name", "expected", "without_exif"),
    [
        ("galaxy-s7-night.jpg", "night", "night"),
        ("launchpad-no-exif.jpg", "night", "night"),
        ("iphone8-indoor.heic", "indoors", "no_sky"),
        ("iphone11-gps-offset.heic", "close_up", "close_up"),
        ("galaxy-s24-blank.heic", "blank", "blank"),
        ("iphone-gainmap.jpg", "no_sky", "no_sky"),
        ("hats-grey.png", "no_colour", "no_colour"),
        ("nokia-harbour-gps-offset.jpg", None, None),
        ("pixel6-ultrahdr-park.jpg", None, None),
        ("seine.avif", None, None),
        *((f"orientation-{number}.jpg", None, None) for number in range(1, 9)),
    ],
)
def test_phone_photos(real_data, name, expected, without_exif):
    photo = read_photo(real_data / "phone-photos" / name)
    assert kind(photo.pixels, photo.metadata.conditions, photo.metadata.exposure_ev100) == expected
    assert kind(photo.pixels) == without_exif


@pytest.fixture(scope="module")
def milan(real_data):
    """Every third photo, with the sun's elevation."""
    return [
        (
            read_photo(real_data / "milan" / row.photo).pixels,
            sun_elevation_deg(datetime.fromisoformat(row.taken_at), row.lat, row.lon),
        )
        for row in pd.read_csv(real_data / "milan" / "manifest.csv")[::3].itertuples()
    ]


@pytest.fixture(scope="module")
def daylight(milan):
    return [pixels for pixels, sun_deg in milan if sun_deg > DAYLIGHT_ELEVATION_DEG]


def share_refused(photos):
    return np.mean([kind(pixels) is not None for pixels in photos])


def test_daylight_is_accepted_from_pixels_alone(daylight):
    assert share_refused(daylight) <= 0.02


@pytest.mark.parametrize("sign", [-1, 1])
def test_daylight_is_accepted_shifted_rolled_and_badly_exposed(daylight, sign):
    move = cv2.getRotationMatrix2D((320, 166), 3 * sign, 1)
    move[:, 2] += 32 * sign, 17 * sign
    shaken = (cv2.warpAffine(exposed(pixels, sign), move, (640, 332)) for pixels in daylight)
    assert share_refused(shaken) <= 0.02


def test_night_is_refused_from_pixels_alone(milan):
    assert {kind(pixels) for pixels, sun_deg in milan if sun_deg < -7} == {"night"}


def test_twilight_with_lit_street_lamps_is_refused_without_a_time(real_data):
    for name in ("20250129-1800", "20251019-1900", "20250609-0500", "20250324-1900"):
        pixels = read_photo(real_data / f"milan/photos/{name}.jpg").pixels
        assert kind(pixels) == kind(pixels, known_view=True) == "night"


@pytest.mark.parametrize(
    "name", ["20250205-1800", "20250327-1900", "20250217-1800", "20250302-1800"]
)
def test_twilight_under_a_sky_brighter_than_its_lamps_is_refused(real_data, name):
    pixels = read_photo(real_data / f"milan/photos/{name}.jpg").pixels
    assert kind(pixels) == kind(pixels, known_view=True) == "night"


def test_another_cameras_dusk_is_mostly_refused_and_its_smoke_is_not_taken_for_dusk(real_data):
    rows = pd.read_csv(real_data / "vancouver" / "manifest.csv")
    times = map(datetime.fromisoformat, rows.taken_at)
    sun_deg = np.array(list(map(sun_elevation_deg, times, rows.lat, rows.lon)))

    def share_called_night(chosen):
        photos = (read_photo(real_data / "vancouver" / name) for name in rows.photo[chosen][::5])
        return np.mean([kind(photo.pixels, known_view=True) == "night" for photo in photos])

    assert share_called_night((sun_deg >= -6) & (sun_deg < 0)) > 0.5
    assert share_called_night((sun_deg > DAYLIGHT_ELEVATION_DEG) & (rows.pm25 > 25)) == 0


def test_a_narrow_band_of_cloudy_sky_over_far_ridges_is_accepted(real_data):
    photos = sorted((real_data / "unlabelled-cameras/roanoke").glob("*.jpg"))[::5]
    assert share_refused(read_photo(photo).pixels for photo in photos) <= 0.02


def card(background, ink):
    pixels = np.full((360, 640, 3), background, np.uint8)
    return cv2.putText(pixels, "CAMERA OFFLINE", (150, 190), cv2.FONT_HERSHEY_SIMPLEX, 1.3, ink, 3)


def screenshot():
    pixels = np.pad(view(), ((500, 520), (0, 0), (0, 0)))
    return cv2.putText(pixels, "12:41", (20, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, (255,) * 3, 2)


@pytest.mark.parametrize(
    ("expected", "pixels"),
    [
        *(("card", card(colour, (255,) * 3)) for colour in (0, 128, (20, 60, 200))),
        ("card", card(255, (200, 0, 0))),
        ("bars", screenshot()),
        ("bars", np.pad(view(), ((0, 0), (200, 200), (0, 0)))),
        ("too_small", cv2.GaussianBlur(cv2.resize(view(), (100, 70)), (0, 0), 1.5)),
    ],
)
def test_what_is_no_proper_photo_is_refused_for_that(expected, pixels):
    with Device() as device:
        (found,) = device.estimate([Source(jpeg_of(pixels), "")])
    assert found.refusal_kind == expected


def test_thick_smog_is_not_a_blank_frame(daylight):
    assert share_refused(to_srgb(0.15 * to_linear(pixels) + 0.5) for pixels in daylight) <= 0.05


@pytest.mark.parametrize("name", ["pixel6-ultrahdr-park.jpg", "orientation-1.jpg", "seine.avif"])
@pytest.mark.parametrize("transmission", [0.3, 0.1])
def test_thick_smog_under_clouds_keeps_its_horizon(real_data, name, transmission):
    light = to_linear(read_photo(real_data / "phone-photos" / name).pixels)
    assert kind(to_srgb(transmission * light + 0.6 * (1 - transmission))) is None


def test_real_sky_alone_and_ground_alone_are_refused(daylight):
    assert share_refused(pixels[:85, :200] for pixels in daylight) >= 0.95
    assert share_refused(pixels[150:] for pixels in daylight) >= 0.95


def test_hand_held_photos_of_other_cities_are_accepted(real_data):
    names = pd.read_csv(real_data / "india-nepal" / "manifest.csv").photo[::3]
    assert share_refused(read_photo(real_data / "india-nepal" / n).pixels for n in names) <= 0.03
