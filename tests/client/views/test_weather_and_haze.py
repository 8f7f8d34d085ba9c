"""What a known view says of smoke, water and its own lens, on drawn scenes and real cameras."""

import csv
from dataclasses import replace
from datetime import datetime

import cv2
import numpy as np
import pytest

from visionair_client.features.observation import observe
from visionair_client.features.patches import AlignedPhoto
from visionair_client.library.library import Library
from visionair_client.views.alignment import lay_over
from visionair_client.views.learning import learn_view, new_scene, spread_over_days
from visionair_client.views.search import Search
from visionair_client.views.view import View
from visionair_data.photos.photo import Photo, read_photo
from visionair_data.photos.srgb import to_srgb
from visionair_model.conditions import Conditions
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import input_values
from visionair_sim.datasets.alterations import exposed, shaken

HEIGHT, WIDTH = 240, 320
AIRLIGHT = np.array([0.42, 0.5, 0.6])
USUAL_PER_KM = 0.1
RIDGE_ROW = 85
DRY = {"temperature_c": 20, "humidity_pct": 40}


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
    view = new_scene(photos[0], Search(photos[0]).landmarks)
    for _ in range(2):
        found = [(photo, Search(photo).first_of([(1, view)])) for photo in photos]
        aligned = [AlignedPhoto.of(*lay_over(photo, at[1], shape)) for photo, at in found if at]
        view = learn_view(aligned, ready=True).view
    return View.from_bytes(view.to_bytes())


def measured(view, pixels):
    _, placement = Search(pixels).first_of([(1, view)])
    return view.measure(pixels, placement)


def evidence(view, pixels, **weather):
    """What the starter makes of a photo: its PM2.5, and the chance that this is only a bound."""
    starter = Checkpoint.load()
    values = input_values(measured(view, pixels), Conditions(**weather))
    found = starter.evidence(starter.spec.inputs.scaled([values])).averaged()
    return found.log_pm25[0], found.bound_only[0]


@pytest.fixture(scope="module")
def view():
    return view_of(town(times) for times in (1, 0.7, 1.4))


def test_learning_measures_its_photos_as_the_stored_view_does_even_those_it_leaves_out():
    hazes = 1, 0.8, 1.2, 8, 1, 0.9, 1.1, 1
    photos = [town(times, clouds=number) for number, times in enumerate(hazes)]
    aligned = [AlignedPhoto.of(*lay_over(photo, np.eye(3), photo.shape)) for photo in photos]
    view, measures = learn_view(aligned, ready=True)
    stored = View.from_bytes(view.to_bytes())
    assert measures == [stored.measure(photo, np.eye(3)) for photo in photos]
    assert all("cloudiness" in features for features in measures)
    without_smoke = learn_view(aligned[:3] + aligned[4:], ready=True).view
    assert view.to_bytes() == without_smoke.to_bytes()


@pytest.mark.parametrize("times_usual", [0.6, 1, 2, 4, 8])
def test_haze_is_extinction_over_the_usual_even_after_the_far_rows_vanish(view, times_usual):
    assert measured(view, town(times_usual))["distant_haze"] == pytest.approx(
        np.log(times_usual), rel=0.25, abs=0.1
    )


@pytest.mark.parametrize("seed", range(3))
def test_three_hand_held_photos_are_enough_to_see_smoke(seed):
    rng = np.random.default_rng(seed)
    view = view_of(shaken(town(times), rng, rng.uniform(-0.5, 0.5)) for times in (1, 0.7, 1.4))
    usual, smoke = (measured(view, shaken(town(times), rng, -0.5)) for times in (1, 5))
    assert usual["distant_haze"] == pytest.approx(0, abs=0.25)
    assert smoke["distant_haze"] == pytest.approx(np.log(5), abs=0.4)


def test_exposure_does_not_fade_edges(view):
    plain, dark = (measured(view, exposed(town(3), stops))["far_fading"] for stops in (0, -1))
    assert dark == pytest.approx(plain, abs=0.1)


def test_the_starter_has_learned_when_haze_may_be_water(view):
    def bound_only(clouds=None, **weather):
        return evidence(view, town(5, clouds=clouds), **DRY | weather)[1]

    assert bound_only() < 0.1
    assert bound_only(clouds=1, humidity_pct=80) > 3 * bound_only(humidity_pct=80)
    assert bound_only(humidity_pct=99) > 0.5
    assert bound_only(humidity_pct=90, precip_mm=1) > 0.5


def test_a_smeared_lens_is_not_smoke(view):
    smeared = measured(view, cv2.GaussianBlur(town(), (0, 0), 2))
    assert smeared["far_fading"] > 0.5
    assert smeared["distant_haze"] < 0.15


def test_rainy_days_are_left_out_of_the_usual_look():
    dry_days = [town(times) for times in np.geomspace(0.6, 1.67, 7)]
    view = view_of([*dry_days, *(town(5, clouds=day) for day in range(5))])
    assert measured(view, town())["distant_haze"] == pytest.approx(0, abs=0.1)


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


def real_photos(folder, wanted):
    with (folder / "manifest.csv").open() as lines:
        rows = [row for row in csv.DictReader(lines) if wanted(row)]
    return [row | {"path": folder / row["photo"]} for row in rows]


def real_view(rows):
    days = [datetime.fromisoformat(row["taken_at"]).toordinal() for row in rows]
    return view_of(read_photo(rows[index]["path"]).pixels for index in spread_over_days(days))


def test_a_third_camera_shows_its_hazy_day_and_not_its_foggy_one(real_data):
    rows = real_photos(real_data / "unlabelled-cameras", lambda row: row["site"] == "roanoke")
    view = real_view(rows)

    def median_evidence(day):
        photos = (read_photo(row["path"]).pixels for row in rows if day in row["taken_at"])
        shown = (pixels for pixels in photos if Search(pixels).first_of([(1, view)]))
        return np.median([evidence(view, pixels) for pixels in shown], axis=0)

    (hazy, hazy_is_water), (_, foggy_is_water) = map(median_evidence, ("07-17", "07-25"))
    assert hazy - evidence(view, read_photo(rows[0]["path"]).pixels)[0] > 0.9
    assert hazy_is_water < 0.1 < foggy_is_water
