"""Views, against scenes whose distances and air are known exactly."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_client.features.observation import observe
from visionair_client.features.refusals import Refusal
from visionair_client.library.library import Library
from visionair_client.views.learning import _median
from visionair_client.views.view import View
from visionair_data.photos.photo import Photo
from visionair_data.photos.srgb import to_linear, to_srgb
from visionair_model.conditions import Conditions
from visionair_sim.datasets.alterations import exposed, shaken

HEIGHT, WIDTH = 300, 400
AIRLIGHT = np.array([0.42, 0.5, 0.6])


def street(seed, extinction_per_km, far_km=3.0):
    """Four rows of dark buildings with windows, seen through Koschmieder's law."""
    rng = np.random.default_rng(seed)
    shade, km = np.zeros((HEIGHT, WIDTH, 3)), np.full((HEIGHT, WIDTH), np.inf)
    for top, share in ((125, 1), (150, 0.6), (185, 0.3), (230, 0.1)):
        for left in range(-10, WIDTH, 20):
            block = np.s_[top - rng.integers(18) :, max(left, 0) : left + rng.integers(20, 30)]
            km[block], shade[block] = far_km * share, rng.uniform(0.002, 0.01, 3)
            for _ in range(8):
                row, column = top + rng.integers(60), max(left, 0) + rng.integers(16)
                shade[row : row + 3, column : column + 4] = rng.uniform(0.03, 0.15) * rng.uniform(
                    0.6, 1, 3
                )
    clear = np.exp(-extinction_per_km * km)[..., None]
    return to_srgb((shade * clear + AIRLIGHT * (1 - clear)).astype(np.float32))


def seen(pixels, day=0):
    when = datetime(2025, 3, 1, 12, tzinfo=UTC) + timedelta(days=day)
    return observe(Photo(pixels), Conditions(when))


def library_of(photos, path=None):
    library = Library(path)
    for day, pixels in enumerate(photos):
        assert library.add(f"id-{day}", f"{day}.jpg", seen(pixels, day), None) is None
    library.learn()
    return library


@pytest.fixture(scope="module")
def library():
    return library_of(street(seed, air) for seed in (0, 1) for air in (0.1, 0.2, 0.4))


@pytest.mark.parametrize("far_km", [1.5, 4])
@pytest.mark.parametrize("times_usual", [0.5, 2])
def test_the_far_zones_optical_depth_grows_by_extinction_times_distance(far_km, times_usual):
    library = library_of(street(0, air, far_km) for air in (0.1, 0.2, 0.4))
    usual, today = (
        library.read(seen(street(0, 0.2 * k, far_km))).features for k in (1, times_usual)
    )
    added = np.log((1 - usual["far_veil"]) / (1 - today["far_veil"]))
    assert added == pytest.approx(0.2 * (times_usual - 1) * far_km, rel=0.08)
    assert usual["far_haze"] == pytest.approx(0, abs=0.08)


def test_views_are_told_apart_and_a_new_scene_is_unknown(library):
    first, second, other = (library.read(seen(street(seed, 0.3))) for seed in (0, 1, 2))
    assert None not in (first.view_id, second.view_id)
    assert first.view_id != second.view_id
    assert other.view_id is None
    assert "far_haze" not in other.features
    assert other.refusal is None


CHANGES = {
    "shaken, darker": lambda pixels: shaken(pixels, np.random.default_rng(0), -1),
    "shaken, sky clipped": lambda pixels: shaken(pixels, np.random.default_rng(1), 1),
    "zoomed": lambda pixels: cv2.resize(pixels[20:-20, 27:-27], (WIDTH, HEIGHT)),
    "larger": lambda pixels: cv2.resize(pixels, (640, 480)),
    "smaller": lambda pixels: cv2.resize(pixels, (280, 210), interpolation=cv2.INTER_AREA),
    "warmer": lambda pixels: to_srgb(to_linear(pixels) * np.float32([1.2, 1, 0.8])),
    "square": lambda pixels: np.ascontiguousarray(pixels[:, 40:-40]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_way_a_photo_is_taken_barely_moves_its_haze(library, change):
    plain = library.read(seen(street(0, 0.3)))
    changed = library.read(seen(CHANGES[change](street(0, 0.3))))
    assert changed.view_id == plain.view_id
    for name in ("far_haze", "distant_haze", "far_tint"):
        assert changed.features[name] == pytest.approx(plain.features[name], abs=0.1)


def test_a_shared_logo_does_not_make_two_scenes_one_view():
    def branded(seed, air):
        pixels = street(seed, air)
        logo = np.random.default_rng(9).integers(0, 256, (12, 18, 3), np.uint8)
        pixels[-60:, -90:] = cv2.resize(logo, (90, 60), interpolation=cv2.INTER_NEAREST)
        return pixels

    library = library_of(branded(0, air) for air in (0.1, 0.2, 0.4))
    assert library.read(seen(branded(5, 0.2))).view_id is None


def test_two_photos_are_not_yet_a_view():
    library = library_of(street(0, air) for air in (0.1, 0.2))
    assert library.read(seen(street(0, 0.3))).view_id is None


def test_a_view_does_not_grow_with_its_photos():
    few, many = (
        library_of(street(0, air) for air in np.geomspace(0.1, 0.4, count)) for count in (4, 40)
    )
    sizes = [len(library.read(seen(street(0, 0.2))).view.to_bytes()) for library in (few, many)]
    assert sizes[1] < 1.05 * sizes[0] < 500_000


def test_refused_photos_are_not_kept(library):
    blank = seen(np.full((HEIGHT, WIDTH, 3), 150, np.uint8))
    assert library.add("blank", "blank.jpg", blank, 20).kind == "blank"
    assert library.add("dark", "dark.jpg", seen(exposed(street(0, 0.2), -6)), 20)
    assert len(library.entries()) == 6


def test_a_photo_that_estimate_refuses_is_not_added_at_a_known_view_either(library):
    grey = cv2.cvtColor(cv2.cvtColor(street(0, 0.2), cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    doubted = replace(seen(street(0, 0.2)[150:].copy()), refusal=Refusal("no_sky", "", ""))
    for photo in (replace(doubted, refusal_at_known_view=None), seen(grey)):
        assert library.read(photo).refusal
        assert library.add("odd", "odd.jpg", photo, 20)


def test_forgetting_leaves_what_never_adding_would_have(tmp_path):
    photos = [street(0, air) for air in (0.1, 0.2, 0.4, 0.8, 0.9)]
    library = library_of(photos, tmp_path / "library.sqlite")
    library.keep_model("personal", b"tuned on all five", parent="abc")
    trace = seen(photos[4]).picture[2000:2064]
    assert trace in (tmp_path / "library.sqlite").read_bytes()
    library.forget(["id-3", "id-4"])
    library.learn()
    for ours, theirs in zip(library.entries(), library_of(photos[:3]).entries(), strict=True):
        assert ours.features == pytest.approx(theirs.features)
    stored = (tmp_path / "library.sqlite").read_bytes()
    assert not any(part in stored for part in (trace, b"4.jpg", b"tuned on all five"))


def test_a_view_learned_in_autumn_is_known_in_winter_and_summer(real_data):
    from visionair_client.library.intake import observe_all
    from visionair_data.manifests.manifest import manifest_sources

    library = Library()
    autumn = [s for s in manifest_sources(real_data / "milan/unlabelled.csv") if "202510" in s.name]
    for source, photo in zip(autumn[::2], observe_all(autumn[::2]), strict=True):
        library.add(source.name, source.name, photo, None)
    library.learn()
    noon = [s for s in manifest_sources(real_data / "milan/manifest.csv") if "-1200" in s.name]
    assert len(noon) > 12
    assert {library.read(photo).view_id for photo in observe_all(noon)} == {1}
    elsewhere = manifest_sources(real_data / "india-nepal/manifest.csv")[::12]
    assert {library.read(photo).view_id for photo in observe_all(elsewhere)} == {None}


def test_each_of_many_views_is_found_at_the_first_try(monkeypatch):
    library = library_of(street(seed, air) for seed in range(5) for air in (0.1, 0.2, 0.4))
    place, tried = View.place, []
    monkeypatch.setattr(View, "place", lambda view, *a: tried.append(view) or place(view, *a))
    found = [library.read(seen(street(seed, 0.3))).view_id for seed in range(5)]
    assert found == [1, 2, 3, 4, 5]
    assert len(tried) == 5


@pytest.mark.parametrize("looks_ahead", [False, True])
def test_a_photo_joins_the_view_that_it_is_read_against(monkeypatch, looks_ahead):
    larger = [street(0, air) for air in (0.1, 0.2, 0.3, 0.4)]
    library = library_of([*larger, *(street(1, air) for air in (0.1, 0.2, 0.4))])
    # As where views overlap: either would take the photo.
    monkeypatch.setattr(View, "place", lambda *_: np.eye(3))
    photo = seen(street(1, 0.3))
    assert library.read(photo).view_id == 2

    (search,) = library.searches([photo]) if looks_ahead else [None]
    library.add("new", "new.jpg", photo, 40, search)
    library.learn()

    assert [entry.view for entry in library.entries() if entry.id == "new"] == [2]


@given(st.integers(2, 24), st.integers(0, 99))
def test_the_usual_look_is_the_median_of_the_photos_that_cover_each_pixel(photos, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (photos, 6, 8, 3), np.uint8)
    covered = rng.random((photos, 6, 8)) < np.linspace(0, 1, 8)
    usual, mostly = _median(list(zip(pixels, covered, strict=True)))
    counted = (covered | ~covered.any(axis=0))[..., None]
    assert np.array_equal(usual, np.ceil(np.nanmedian(np.where(counted, pixels, np.nan), axis=0)))
    assert np.array_equal(mostly, covered.mean(axis=0) >= 0.5)
