"""The starter at real cameras that it never saw, as they are and as things may befall them."""

import shutil
from dataclasses import replace
from datetime import date

import cv2
import numpy as np
import pandas as pd
import pytest

from visionair_client.device import Device
from visionair_client.features.frame import frame_of
from visionair_client.features.sky import find_sky, skyline_rows
from visionair_client.health.state import CameraState
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.photo import read_photo
from visionair_data.photos.source import Source
from visionair_data.photos.srgb import to_linear, to_srgb
from visionair_data.sun import sun_elevation_deg
from visionair_model.conditions import WEATHER
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.spec import MEMBERS
from visionair_sim.datasets.alterations import filmed, hazed, jpeg_of

FIRE = date(2017, 8, 2), date(2017, 8, 12)


@pytest.fixture(scope="module", autouse=True)
def in_this_process():
    """Workers would import the libraries again for every batch of photos."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        yield


def between(photos, first, until):
    return [s for s in photos if first <= s.conditions.taken_at.date() < until]


def altered(photos, change):
    return [replace(s, photo=jpeg_of(change(read_photo(s.photo).pixels))) for s in photos]


def told(photos, **conditions):
    return [replace(s, conditions=replace(s.conditions, **conditions)) for s in photos]


def unlabelled(photos):
    return [replace(source, pm25=None) for source in photos]


def answers(device, photos):
    """With NaN for a photo that is refused."""
    found = pd.DataFrame(vars(one) for one in device.estimate(unlabelled(photos)))
    numbers = found[["pm25", "low", "high"]].astype(float)
    return found.assign(**numbers, truth=[source.pm25 for source in photos])


def covered(found):
    return found["truth"].between(found["low"], found["high"]).sum() / found["pm25"].count()


def comforted(found):
    """The share of unhealthy hours whose interval ends below half of the reading."""
    return (found["high"] < found["truth"] / 2)[found["truth"] > 35.5].mean()


def severe_seen(found):
    return (found["pm25"] > 55)[found["truth"] > 100].mean()


@pytest.fixture(scope="module")
def chicago(real_data):
    """For each camera, its six days before the smoke and its later ones."""
    photos = manifest_sources(real_data / "chicago/manifest.csv")
    photos = [s for s in photos if s.pm25 is not None and 7 <= s.conditions.taken_at.hour <= 18]
    days = date.min, date(2026, 7, 16), date.max
    return {
        site: [between([s for s in photos if s.site == site], *days[at : at + 2]) for at in (0, 1)]
        for site in ("skyline", "evanston")
    }


@pytest.mark.parametrize("site", ["skyline", "evanston"])
def test_an_ordinary_roof_sees_severe_smoke(chicago, site):
    first, later = chicago[site]
    with Device() as device:
        device.add(told(unlabelled(first), typical_pm25=10))
        typical = answers(device, later)
        device.add(first)
        labelled = answers(device, later)
    assert min(typical["pm25"].count(), labelled["pm25"].count()) >= 0.9 * len(later)
    assert severe_seen(typical) >= 0.7
    assert comforted(typical) <= 0.05
    assert severe_seen(labelled) >= 0.8
    assert comforted(labelled) <= 0.03
    assert covered(labelled) >= 0.8
    assert labelled["sight"][0].grade == {"skyline": "good", "evanston": "weak"}[site]


@pytest.mark.parametrize("site", ["skyline", "evanston"])
def test_a_single_photo_of_smoke_that_passes_for_fog_gives_no_comfort(chicago, site):
    _, later = chicago[site]
    with Device() as device:
        found = answers(device, later)
    assert found["pm25"][found["truth"] > 35.5].count() >= 5
    assert comforted(found) == 0


@pytest.mark.parametrize("site", ["skyline", "evanston"])
def test_six_days_of_labels_correct_the_level_that_another_city_taught(chicago, site):
    """A year of rounds moves the level of known views by up to 1 either way."""
    first, later = chicago[site]
    starter = Checkpoint.load()
    with Device() as device:
        device.add(first)
        for by in (-0.6, 0.6):
            weights = starter.weights.copy()
            starter.spec.split(weights)["direct_bias"][:MEMBERS, 0, 0] += by
            device.receive(replace(starter, weights=weights))
            found = answers(device, later)
            assert comforted(found) <= 0.03
            assert (found["pm25"] > 20)[found["truth"] <= 12].mean() <= 0.2


def test_a_far_view_that_was_learned_in_smoke_is_not_called_blind(chicago):
    _, later = chicago["skyline"]
    smoke = between(later, date.min, date(2026, 7, 18))
    with Device() as device:
        device.add(smoke)
        found = answers(device, later[len(smoke) :: 4])
    assert found["pm25"].count() >= 0.9 * len(found)


@pytest.mark.parametrize(
    ("site", "crop"),
    [
        ("evanston", np.s_[:, 175:310]),
        ("evanston", np.s_[:, 440:]),
        ("evanston", np.s_[135:, :330]),
        ("skyline", np.s_[200:]),
    ],
    ids=["wall", "trees", "walkway", "roof"],
)
def test_a_view_without_its_far_scenery_gives_no_false_comfort(chicago, site, crop):
    first, later = chicago[site]
    first, smoke = (altered(part, lambda p: p[crop]) for part in (first[::2], later))
    smoke = [source for source in smoke if source.pm25 > 35.5]
    with Device() as device:
        for added in ([], told(unlabelled(first), typical_pm25=10), first):
            device.add(added)
            assert comforted(answers(device, smoke)) <= 0.05


def test_street_photos_of_very_poor_air_are_seldom_called_fair(real_data):
    manifest = real_data / "india-nepal/unlabelled.csv"
    rows = pd.read_csv(manifest)
    chosen = (rows["aqi"] > 200) & (rows["site"] != "mumbai")
    photos = [s for s, is_in in zip(manifest_sources(manifest), chosen, strict=True) if is_in]
    with Device() as device:
        high = answers(device, photos)["high"].dropna()
    assert len(high) > 20
    assert (high < 90).mean() <= 0.15


def test_a_twilight_photo_with_no_time_is_refused_or_no_surer_than_it_can_be(real_data):
    def elevation_deg(known):
        return sun_elevation_deg(known.taken_at, known.lat, known.lon)

    photos = manifest_sources(real_data / "milan/manifest.csv")
    twilight = [s for s in photos if s.pm25 is not None and -6 < elevation_deg(s.conditions) < 5]
    with Device() as device:
        found = answers(
            device, [Source(jpeg_of(read_photo(s.photo).pixels), "", pm25=s.pm25) for s in twilight]
        )
    assert len(found) > 30
    assert covered(found) >= 0.9
    assert not found["conclusive"].any()


@pytest.fixture(scope="module")
def vancouver(real_data):
    photos = manifest_sources(real_data / "vancouver/manifest.csv")
    return [s for s in photos if s.pm25 is not None and 9 <= s.conditions.taken_at.hour <= 16]


@pytest.fixture(scope="module")
def year(vancouver):
    return between(vancouver, date.min, date(2017, 7, 27))[::23]


@pytest.fixture(scope="module")
def fire(vancouver):
    return [source for source in between(vancouver, *FIRE) if source.pm25 > 25][::5]


@pytest.fixture(scope="module")
def calibrated(year, tmp_path_factory):
    with Device(home := tmp_path_factory.mktemp("vancouver")) as device:
        device.add(year)
    return home


@pytest.fixture
def device(calibrated, private_home):
    with Device(shutil.copytree(calibrated, private_home)) as device:
        yield device


def assert_smoke_is_seen(found):
    assert found["pm25"].median() > 20
    assert (covered(found) > 2 / 3, comforted(found)) == (True, 0)
    assert not found["view_hidden"].any()
    assert {health.state for health in found["health"]} == {CameraState.OK}


@pytest.mark.parametrize("with_weather", [True, False])
def test_after_a_year_of_clean_air_smoke_is_told_from_rain(
    device, real_data, vancouver, fire, with_weather
):
    rows = pd.read_csv(real_data / "vancouver/manifest.csv").query("pm25 <= 12")
    rainy = set(rows["photo"][rows["airport_weather"].str.contains("Rain", na=False)])
    rain = [source for source in vancouver if source.name in rainy][::6]
    unknown = {} if with_weather else dict.fromkeys(WEATHER)
    assert_smoke_is_seen(answers(device, told(fire, **unknown)))
    assert (answers(device, told(rain, **unknown))["pm25"] > 20).mean() <= 0.03


@pytest.mark.parametrize("tint", [(1, 0.6, 0.3), (0.4, 0.3, 0.2)], ids=["orange", "dark"])
def test_smoke_need_not_be_white(device, fire, tint):
    tinted = altered(fire, lambda pixels: to_srgb(to_linear(pixels) * np.float32(tint)))
    assert_smoke_is_seen(answers(device, tinted))


def test_a_crane_becomes_part_of_the_view(device, vancouver, fire):
    def with_crane(pixels):
        width = pixels.shape[1]
        top = int(np.median(skyline_rows(find_sky(frame_of(pixels))))) - 45
        mast = [(width // 2, top + 70), (width // 2, top), (width // 2 + 50, top)]
        return cv2.polylines(pixels.copy(), [np.array(mast)], False, (40, 40, 40), 3)

    assert_smoke_is_seen(answers(device, altered(fire, with_crane)))
    device.add(altered(between(vancouver, date(2017, 7, 27), FIRE[0])[::4], with_crane))
    assert_smoke_is_seen(answers(device, altered(fire, with_crane)))


def test_thicker_haze_reads_higher_until_the_view_can_only_say_at_least(device, vancouver):
    clear = between(vancouver, date(2017, 7, 15), date(2017, 7, 16))[3:4]
    sky = find_sky(frame_of(read_photo(clear[0].photo).pixels))
    depths = 0, 1, 2, 4, 12, 20
    photos = [altered(clear, lambda pixels, by=by: hazed(pixels, sky, by))[0] for by in depths]
    found = answers(device, photos)
    assert found["pm25"].is_monotonic_increasing
    assert found["at_least"].tolist() == [False] * 4 + [True] * 2
    assert found["low"].iloc[-1] > 100
    (thickest,) = device.estimate(photos[-1:])
    assert thickest.verdict("us").headline.startswith("PM2.5 at least")
    # With no humidity this may be fog, and then the answer must not pass for clean air.
    unsure = answers(device, told(photos[2:], **dict.fromkeys(WEATHER)))
    assert (unsure["view_hidden"] | (unsure["high"] > 100)).all()


def test_a_view_learned_in_smoke_does_not_take_it_for_the_usual(vancouver):
    smoke = between(vancouver, *FIRE)
    with Device() as device:
        device.add(told(unlabelled(between(smoke, FIRE[0], date(2017, 8, 9))), typical_pm25=5))
        found = answers(device, between(smoke, date(2017, 8, 9), FIRE[1]))
    assert covered(found) >= 0.8
    assert not found["conclusive"].any()


def test_a_view_learned_through_a_film_is_learned_again_once_the_lens_is_clean(vancouver):
    june, july = (between(vancouver, date(2016, m, 1), date(2016, m + 1, 1)) for m in (6, 7))
    with Device() as device:
        device.add(altered(june[::6], filmed))
        at_first = answers(device, july[1::12])
        device.add(july[::6])
        in_the_end = answers(device, july[1::12])
    assert CameraState.REPLACED in {health.state for health in at_first["health"]}
    assert min(covered(at_first), covered(in_the_end)) >= 0.8
    assert in_the_end["pm25"].median() == pytest.approx(in_the_end["truth"].median(), abs=1.5)
    assert np.mean([health.state is CameraState.OK for health in in_the_end["health"]]) > 0.9


def test_a_sensor_that_only_reads_noise_near_zero_is_doubted(year, fire):
    rng = np.random.default_rng(0)
    with Device() as device:
        device.add([replace(source, pm25=round(rng.random(), 2)) for source in year[::3]])
        assert sum(labels.count for labels in device.doubted()) == len(device.entries())
        assert (answers(device, fire)["pm25"] > 20).all()


def test_a_dirty_citys_whole_numbers_are_believed(year, fire):
    with Device() as device:
        device.add([replace(source, pm25=round(8 * source.pm25)) for source in year[::2]])
        assert device.doubted() == []
        assert covered(answers(device, [replace(s, pm25=8 * s.pm25) for s in fire])) >= 0.8
