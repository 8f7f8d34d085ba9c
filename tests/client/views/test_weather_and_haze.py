"""What a known view says of smoke, water and its own lens, on drawn scenes and real cameras."""

import csv
from dataclasses import replace
from datetime import datetime

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from visionair_model.model.dry_haze import dry_haze_features

from visionair_client.features.observation import observe
from visionair_client.library.library import Library
from visionair_client.views.alignment import lay_over
from visionair_client.views.search import Search
from visionair_client.views.view import View, learn_view, spread_over_days
from visionair_data.photos.photo import Photo, read_photo
from visionair_data.photos.srgb import to_srgb
from visionair_model.conditions import Conditions
from visionair_sim.datasets.alterations import exposed, shaken

HEIGHT, WIDTH = 240, 320
AIRLIGHT = np.array([0.42, 0.5, 0.6])
USUAL_PER_KM = 0.1
RIDGE_ROW = 85


def town(times_usual=1.0, *, seed=0, clouds=None, ridge_km=None):
    """Rows of dark buildings from 200 m to 8 km, seen through Koschmieder's law."""
    rng = np.random.default_rng(seed)
    shade, km = np.zeros((HEIGHT, WIDTH)), np.full((HEIGHT, WIDTH), np.inf)
    if ridge_km:
        crest = RIDGE_ROW + 4 * np.sin(np.arange(WIDTH) / 25)
        km[np.arange(HEIGHT)[:, None] > crest] = ridge_km
    for top, row_km in ((120, 8), (140, 4), (160, 2), (180, 0.6), (205, 0.2)):
        for left in range(-10, WIDTH, 16):
            block = np.s_[top - rng.integers(14) :, max(left, 0) : left + rng.integers(16, 24)]
            km[block], shade[block] = row_km, rng.uniform(0.002, 0.01)
            for _ in range(6):
                row, column = top + rng.integers(35), max(left, 0) + rng.integers(13)
                shade[row : row + 3, column : column + 4] = rng.uniform(0.05, 0.2)
    clear = np.exp(-USUAL_PER_KM * times_usual * km)
    light = (shade * clear)[..., None] + AIRLIGHT * (1 - clear)[..., None]
    if clouds is not None:
        lumps = np.random.default_rng(clouds).normal(1, 0.06, (10, 12))
        above = np.isinf(km)
        light[above] *= cv2.resize(lumps, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[
            above, None
        ]
    return to_srgb(light.astype(np.float32))


def view_of(photos):
    """As a library learns it: each photo is laid over the first, and then over their usual look."""
    photos = list(photos)
    shape = photos[0].shape
    view = learn_view([lay_over(photos[0], np.eye(3), shape)], ready=False)
    for _ in range(2):
        found = [(photo, Search(photo).first_of([(1, view)])) for photo in photos]
        view = learn_view([lay_over(photo, at[1], shape) for photo, at in found if at], ready=True)
    return View.from_bytes(view.to_bytes())


def measured(view, pixels, humidity_pct=None, precip_mm=None):
    _, placement = Search(pixels).first_of([(1, view)])
    features = view.measure(pixels, placement)
    return features | dry_haze_features(features, humidity_pct, precip_mm)


@pytest.fixture(scope="module")
def view():
    return view_of(town(times) for times in (1, 0.7, 1.4))


@pytest.mark.parametrize("times_usual", [0.6, 1, 2, 4, 8])
def test_fading_is_extinction_over_the_usual_even_after_the_far_rows_vanish(view, times_usual):
    fading = measured(view, town(times_usual))["fading"]
    # It reads up to a quarter too near zero: a patch of far edges often holds a nearer one too.
    assert fading == pytest.approx(np.log(times_usual), rel=0.25, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_three_hand_held_photos_are_enough_to_see_smoke(seed):
    rng = np.random.default_rng(seed)
    view = view_of(shaken(town(times), rng, rng.uniform(-0.5, 0.5)) for times in (1, 0.7, 1.4))
    usual, smoke = (measured(view, shaken(town(times), rng, -0.5)) for times in (1, 5))
    assert usual["dry_haze"] == pytest.approx(0, abs=0.25)
    assert smoke["dry_haze"] == pytest.approx(np.log(5), abs=0.4)


def test_exposure_does_not_fade_edges(view):
    plain, dark = (measured(view, exposed(town(3), stops))["fading"] for stops in (0, -1))
    assert dark == pytest.approx(plain, abs=0.1)


def test_haze_under_clouds_is_put_down_to_water_unless_the_air_is_dry(view):
    showers = town(5, clouds=1)
    assert measured(view, showers)["view_haze"] > 1.2
    assert measured(view, showers)["dry_haze"] < 0.2
    assert measured(view, showers, humidity_pct=80)["dry_haze"] < 0.2
    assert measured(view, showers, humidity_pct=40)["dry_haze"] > 1.2


def test_haze_under_a_smooth_sky_is_particles_unless_it_rains_or_the_air_is_saturated(view):
    assert measured(view, town(5))["dry_haze"] > 1.2
    assert measured(view, town(5), humidity_pct=80)["dry_haze"] > 1
    assert measured(view, town(5), humidity_pct=99)["dry_haze"] == 0
    assert measured(view, town(5), precip_mm=1)["dry_haze"] == 0


def test_a_smeared_lens_is_not_smoke(view):
    smeared = measured(view, cv2.GaussianBlur(town(), (0, 0), 2))
    assert smeared["fading"] > 0.5
    assert smeared["dry_haze"] < 0.15


def test_rainy_days_are_left_out_of_the_usual_look():
    dry_days = [town(times) for times in np.geomspace(0.6, 1.67, 7)]
    view = view_of([*dry_days, *(town(5, clouds=day) for day in range(5))])
    assert measured(view, town())["view_haze"] == pytest.approx(0, abs=0.1)


def test_a_pale_ridge_under_changing_clouds_is_ground():
    view = view_of(town(clouds=day, ridge_km=22) for day in range(6))
    assert view.sky[: RIDGE_ROW - 10].mean() > 0.95
    assert not view.sky[RIDGE_ROW + 8 :].any()


def test_clouds_that_stand_still_for_three_photos_are_not_a_ridge():
    assert view_of([town(clouds=3)] * 3).sky[:100].mean() > 0.95


def test_a_fixed_camera_is_recognised_when_only_the_nearest_row_shows(view):
    fog = np.roll(cv2.GaussianBlur(town(40), (0, 0), 1.5), (2, -3), axis=(0, 1))
    _, placement = Search(fog).first_of([(1, view)])
    middle = placement @ [0.5, 0.68, 1]
    assert (middle[:2] / middle[2] - [0.5, 0.68]) * WIDTH == pytest.approx([3, -2], abs=0.7)


def behind_a_streaming_window():
    rng = np.random.default_rng(0)
    rows, columns = np.indices((HEIGHT, WIDTH), np.float32)
    down, across = (cv2.resize(rng.normal(0, 5, (60, 80)), (WIDTH, HEIGHT)) for _ in range(2))
    bent = cv2.remap(
        town(), np.float32(columns + across), np.float32(rows + down), cv2.INTER_LINEAR
    )
    return cv2.GaussianBlur(bent, (0, 0), 2)


def test_a_lost_view_is_refused_and_neither_guessed_at_nor_kept_as_a_new_scene():
    def seen(pixels):
        return replace(
            observe(Photo(pixels), Conditions()), refusal=None, refusal_at_known_view=None
        )

    library, lost = Library(), seen(behind_a_streaming_window())
    assert library.read(lost).refusal is None
    for number, times in enumerate((1, 0.7, 1.4)):
        library.add(str(number), "", seen(town(times)), None)
    library.learn()
    for refusal in (library.read(lost).refusal, library.add("lost", "", lost, None)):
        assert "cannot see the air" in refusal.reason
    assert len(library.entries()) == 3


def test_a_view_behind_a_streaming_window_is_known_but_not_placed(view):
    search = Search(behind_a_streaming_window())
    assert search.first_of([(1, view)]) is None
    assert search.obscured([(1, view)]) == 1


@pytest.mark.parametrize("times_usual", [1, 40])
def test_another_town_with_the_same_layout_is_never_taken_for_the_view(view, times_usual):
    for seed in range(1, 15):
        search = Search(town(times_usual, seed=seed))
        assert search.first_of([(1, view)]) is None
        assert search.obscured([(1, view)]) is None


@given(st.floats(-2, 3), st.floats(-7, -1), st.none() | st.floats(0, 100), st.floats(0, 50))
def test_weather_never_makes_the_dry_haze_more_than_the_haze(
    haze, texture, humidity_pct, precip_mm
):
    features = {"far_haze": haze, "distant_haze": haze, "cloud_texture": texture}
    found = dry_haze_features(features, humidity_pct, precip_mm)
    assert 0 <= found["water"] <= 1
    assert found["dry_haze"] <= found["view_haze"]


def real_photos(folder, wanted):
    with (folder / "manifest.csv").open() as lines:
        rows = [row for row in csv.DictReader(lines) if wanted(row)]
    return [row | {"path": folder / row["photo"]} for row in rows]


def real_view(rows):
    days = [datetime.fromisoformat(row["taken_at"]).toordinal() for row in rows]
    return view_of(read_photo(rows[index]["path"]).pixels for index in spread_over_days(days))


@pytest.mark.parametrize("with_weather", [True, False])
def test_a_camera_that_knows_only_a_clean_june_tells_smoke_from_rain(real_data, with_weather):
    rows = real_photos(
        real_data / "vancouver",
        lambda row: row["pm25"] and row["humidity_pct"] and "09" <= row["taken_at"][11:13] <= "16",
    )
    view = real_view([row for row in rows if row["taken_at"] < "2016-07"])

    def alarms(some):
        for row in some:
            seen = observe(read_photo(row["path"]), Conditions())
            if not seen.refusal_at_known_view:
                humidity_pct = float(row["humidity_pct"]) if with_weather else None
                # Four times the usual 5 µg/m³, with the 5 that clean air itself stands for.
                yield measured(view, seen.pixels, humidity_pct)["dry_haze"] > np.log(25 / 10)

    smoke = [row for row in rows if float(row["pm25"]) > 25]
    rain = [row for row in rows if float(row["pm25"]) <= 12 and "Rain" in row["airport_weather"]]
    assert np.mean(list(alarms(smoke[::2]))) >= 0.85
    assert np.mean(list(alarms(rain[::6]))) <= 0.03


def test_a_third_camera_shows_its_hazy_day_and_not_its_foggy_one(real_data):
    rows = real_photos(real_data / "unlabelled-cameras", lambda row: row["site"] == "roanoke")
    view = real_view(rows)

    def dry_haze(day):
        photos = (read_photo(row["path"]).pixels for row in rows if day in row["taken_at"])
        return np.median([measured(view, pixels)["dry_haze"] for pixels in photos])

    assert dry_haze("07-17") > 0.9
    assert dry_haze("07-25") < 0.4
