import hashlib
import pickle
import subprocess
import sys
from collections import Counter

import cv2
import numpy as np
import pytest

from visionair_data.photos.photo import read_photo
from visionair_data.sun import DAYLIGHT_ELEVATION_DEG, sun_elevation_deg
from visionair_sim.world.city import (
    FIRST_PHOTOS,
    ONE_OFF,
    ROOF_CAMERA,
    ROOF_CAMERA_PHOTOS,
    WEBCAM,
    WEBCAM_PHOTOS,
    City,
)


@pytest.fixture(scope="module")
def phones():
    city = City(0)
    return [city.moments(phone) for phone in range(150)]


def test_photos_depend_on_seed_and_phone_alone():
    city = City(3)
    other_phone = city.shots(1)
    shots = city.shots(4)
    script = (
        "import hashlib; from visionair_sim.world.city import City;"
        "print(hashlib.sha256(repr(City(3).shots(4)).encode()).hexdigest())"
    )
    elsewhere = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert elsewhere.strip() == hashlib.sha256(repr(shots).encode()).hexdigest()
    assert pickle.loads(pickle.dumps(city)).shots(4) == shots
    assert len({shots[0].jpeg, other_phone[0].jpeg, City(4).shots(4)[0].jpeg}) == 3


def test_photos_of_one_view_match_and_others_do_not():
    shots = City(0).shots(0)
    pixels = [read_photo(shot.jpeg).pixels for shot in shots]
    assert {image.shape for image in pixels} == {(240, 320, 3)}
    found = [cv2.SIFT.create(contrastThreshold=0.02).detectAndCompute(p, None) for p in pixels]
    first = next(i for i, shot in enumerate(shots) if shot.view == 0)

    def inliers(other):
        (points_a, marks_a), (points_b, marks_b) = found[first], found[other]
        pairs = cv2.BFMatcher(crossCheck=True).match(marks_a, marks_b)
        a = np.float32([points_a[pair.queryIdx].pt for pair in pairs])
        b = np.float32([points_b[pair.trainIdx].pt for pair in pairs])
        return cv2.estimateAffinePartial2D(a, b, ransacReprojThreshold=2)[1].sum()

    assert np.median([inliers(i) for i, shot in enumerate(shots) if shot.view == 0]) > 40
    assert np.median([inliers(i) for i, shot in enumerate(shots) if shot.view == ONE_OFF]) < 15


def test_phones_take_a_few_photos_a_day_in_daylight(phones):
    for moments in phones:
        times = [moment.conditions.taken_at for moment in moments]
        assert times == sorted(set(times))
        assert max(Counter(time.date() for time in times).values()) <= 3
        for moment in moments:
            known = moment.conditions
            elevation = sun_elevation_deg(known.taken_at, known.lat, known.lon)
            assert elevation == pytest.approx(moment.sun.elevation_deg, abs=0.01)
            assert elevation > DAYLIGHT_ELEVATION_DEG


def test_phones_differ_in_their_data(phones):
    counts = np.array([len(moments) for moments in phones])
    assert 10 <= counts.min() < np.median(counts) < counts.mean() < 27 < counts.max() <= 60
    views = [moment.view for moments in phones for moment in moments]
    assert views.count(ONE_OFF) / len(views) == pytest.approx(0.15, abs=0.03)
    assert 0.1 < np.mean([any(m.view == 1 for m in moments) for moments in phones]) < 0.4
    with_weather = np.array(
        [np.mean([m.conditions.humidity_pct is not None for m in moments]) for moments in phones]
    )
    assert 0.05 < np.mean(with_weather == 0) < 0.25
    low, high = np.quantile([np.median([m.pm25 for m in ms]) for ms in phones], [0.1, 0.9])
    assert high > 1.8 * low


def test_labels_are_the_truth_with_a_sensors_error(phones):
    error = np.log([m.pm25 / m.air.pm25 for moments in phones for m in moments])
    assert abs(error.mean()) < 0.03
    assert 0.05 < error.std() < 0.15


def test_past_readings_are_no_label_and_worsen_with_age_and_distance(phones):
    moments = [m for moments in phones for m in moments if m.conditions.past_pm25]
    assert 0.2 < len(moments) / sum(map(len, phones)) < 0.5
    age_h, km, error = np.array(
        [
            (m.conditions.past_age_h, m.conditions.past_km, np.log(m.conditions.past_pm25 / m.pm25))
            for m in moments
        ]
    ).T
    fresh = age_h < 6
    assert age_h.min() >= 1
    assert km.min() >= 2
    assert 0.25 < error[fresh & (km < 6)].std() < error[fresh & (km > 12)].std()
    assert error[fresh].std() < error[age_h > 20].std()


def test_the_default_city_is_polluted_with_episodes_and_stations_that_follow_it():
    city = City()
    assert np.median(city.year.pm25) == pytest.approx(40, rel=0.01)
    assert max(np.nanmax(station.pm25) for station in city.stations) > 400
    for station in city.stations:
        working = ~np.isnan(station.pm25)
        assert 0.8 < working.mean() <= 1
        assert np.corrcoef(station.pm25[working], city.year.pm25[working])[0, 1] > 0.8


def test_cities_disagree_on_what_temperature_and_pressure_mean():
    years = [City(seed).year for seed in range(1, 31)]
    for name in ("temperature_c", "pressure_hpa"):
        links = [np.corrcoef(np.log(year.pm25), year.weather[name])[0, 1] for year in years]
        assert min(links) < -0.15
        assert max(links) > 0.15


def test_every_climate_gives_valid_conditions():
    assert all(len(City(seed).moments(seed)) >= 10 for seed in range(1, 25))


def test_a_webcam_keeps_one_view_for_months_in_all_weathers():
    moments = [City(seed).moments(WEBCAM) for seed in range(1, 9)]
    for photos in moments:
        times = [moment.conditions.taken_at for moment in photos]
        assert len(set(times)) == WEBCAM_PHOTOS
        assert times == sorted(times)
        assert (times[-1] - times[0]).days > 100
        assert {moment.view for moment in photos} == {0}
        assert min(moment.sun.elevation_deg for moment in photos) > DAYLIGHT_ELEVATION_DEG
    assert 0.03 < np.mean([m.air.precip_mm > 0 for photos in moments for m in photos]) < 0.3
    assert City(1).camera(WEBCAM).shake < 0.05


def test_a_roof_camera_has_a_first_week_and_then_meets_severe_smoke():
    cameras = [City(seed).moments(ROOF_CAMERA) for seed in range(1, 21)]
    for moments in cameras:
        times = [moment.conditions.taken_at for moment in moments]
        assert (len(set(times)), times) == (ROOF_CAMERA_PHOTOS, sorted(times))
        assert (times[FIRST_PHOTOS - 1] - times[0]).days < 7 < (times[-1] - times[0]).days
        assert {moment.view for moment in moments} == {0}
    pm25 = np.array([moment.air.pm25 for moments in cameras for moment in moments])
    assert 0.02 < np.mean(pm25 > 225) < 0.2
    assert 700 < pm25.max() <= 1000


def test_how_far_a_view_reaches_says_nothing_of_the_air():
    cities = [City(seed) for seed in range(1, 41) for _ in range(3)]
    farthest_km = [city.view(n, 0).distance_km.max() for n, city in enumerate(cities)]
    usual_pm25 = [city.climate.median_pm25 for city in cities]
    assert min(farthest_km) < 2
    assert 45 < max(farthest_km) <= 60
    assert abs(np.corrcoef(np.log(farthest_km), np.log(usual_pm25))[0, 1]) < 0.2
