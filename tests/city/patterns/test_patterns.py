import re

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF

from visionair_city.patterns.analysis import PatternAnalysis
from visionair_city.patterns.factorise import Tensor, factorise
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.screening import Screening
from visionair_data.readings.reader import read_readings
from visionair_data.readings.series import distance_km
from visionair_model.errors import InputError

SIZES = {"station": 15, "hour": 24, "month": 12, "wind": 8, "speed": 4}
AXES = [("station", "hour", "month"), ("station", "wind", "speed")]


def planted(seed):
    rng = np.random.default_rng(seed)
    factors = {axis: rng.gamma(0.7, 1, (size, 3)) for axis, size in SIZES.items()}
    return rng, factors, [np.einsum("ar,br,cr->abc", *map(factors.get, axes)) for axes in AXES]


@pytest.mark.parametrize("seed", range(3))
def test_recovers_planted_factors_through_noise_and_gaps(seed):
    rng, truth, clean = planted(seed)
    noisy = [x * rng.lognormal(0, 0.1, x.shape) for x in clean]
    tensors = [
        Tensor(a, np.where(rng.random(x.shape) < 0.4, np.nan, x))
        for a, x in zip(AXES, noisy, strict=True)
    ]

    found = factorise(tensors, 3).by_axis

    likeness = np.min([np.corrcoef(found[a].T, truth[a].T)[:3, 3:] for a in SIZES], axis=0)
    assert likeness[linear_sum_assignment(-likeness)].min() > 0.95
    assert min(factor.min() for factor in found.values()) >= 0


def test_a_station_missing_from_one_tensor_is_filled_in_from_the_other():
    _, _, (main, wind) = planted(0)
    gappy = main.copy()
    gappy[0] = np.nan
    filled = factorise([Tensor(AXES[0], gappy), Tensor(AXES[1], wind)], 3).first_tensor
    assert np.linalg.norm(filled[0] - main[0]) < 0.05 * np.linalg.norm(main[0])


def test_one_matrix_is_fitted_as_well_as_by_scikit_learns_nmf():
    matrix = np.random.default_rng(0).gamma(2, 1, (20, 15))
    theirs = NMF(4, max_iter=2000, random_state=0).fit(matrix).reconstruction_err_
    ours = factorise([Tensor(("rows", "columns"), matrix)], 4).first_tensor
    assert np.linalg.norm(ours - matrix) < 1.01 * theirs


@pytest.fixture(scope="module")
def two_sources(made_up):
    """Stoves in the south on calm winter nights; summer afternoons with an east wind."""
    readings = made_up(8, 365)
    clock = readings["time"].dt.tz_convert("Europe/Rome").dt
    stoves = (
        80 * (readings["lat"] < 45.5) * clock.month.isin([12, 1, 2]) * ~clock.hour.between(6, 19)
    )
    stoves *= readings["wind_speed_ms"] < 1
    smog = 60 * clock.month.isin([6, 7, 8]) * clock.hour.between(12, 17)
    smog *= readings["wind_dir_deg"].between(68, 112)
    return HourlyReadings.of(readings.assign(pm25=stoves + smog + 0.0))


def test_planted_patterns_are_put_into_words(two_sources):
    stoves, smog = (pattern.sentence for pattern in PatternAnalysis(two_sources, 2).patterns)
    assert "strongest in the south" in stoves
    assert stoves.endswith("from 20:00 to 06:00, most from Dec to Feb, in calm air.")
    assert (
        "across the city, from 12:00 to 18:00, most from Jun to Aug, with wind from the east"
        in smog
    )


def test_a_pattern_is_placed_where_its_strongest_stations_are(real_data):
    """Beijing's third leans south only because it is absent from the hills in the north."""
    readings = read_readings([real_data / "beijing-urbanair/readings.csv.gz"]).table
    hourly = Screening(HourlyReadings.of(readings)).without_faults()
    placed = {}
    for pattern in PatternAnalysis(hourly).patterns:
        strongest = np.argsort(pattern.profiles["station"].values)[-5:]
        placed[re.search(": (.*?),", pattern.sentence)[1]] = (
            hourly.lat[strongest],
            hourly.lon[strongest],
        )

    tiananmen = 39.907, 116.391
    assert distance_km(*tiananmen, *placed["strongest in the centre"]).max() < 12
    assert placed["strongest in the south"][0].max() < tiananmen[0]


def test_hidden_entries_are_filled_in_better_than_by_the_seasonal_mean(two_sources):
    for errors in PatternAnalysis(two_sources, 2).hidden_rmse.values():
        assert errors["joint tensors"] < 0.6 * errors["seasonal mean"]


def test_a_few_days_are_refused(made_up):
    with pytest.raises(InputError, match="less than a week"):
        PatternAnalysis(HourlyReadings.of(made_up(days=3)))


def test_readings_of_zero_are_refused(made_up):
    with pytest.raises(InputError, match=r"every reading of PM2\.5 is 0"):
        PatternAnalysis(HourlyReadings.of(made_up(3, 8).assign(pm25=0.0)))


def test_one_station_bears_one_pattern_and_says_nothing_of_the_city(made_up):
    analysis = PatternAnalysis(HourlyReadings.of(made_up(1, 8)), 4)
    (pattern,) = analysis.patterns

    assert not {"station", "month"} & set(pattern.profiles)
    assert "city" not in pattern.sentence
    analysis.hidden_rmse = {"": {"joint tensors": 9, "seasonal mean": 8}}
    capped, local, chance = analysis.cautions()
    assert ("1 of 4" in capped, "not the city" in local, "seasonal mean" in chance) == (True,) * 3
