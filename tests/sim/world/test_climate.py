import numpy as np
import pytest

from visionair_sim.world.city import City
from visionair_sim.world.snow import snow_cover


@pytest.fixture(scope="module")
def cities():
    return [City(seed) for seed in range(1, 31)]


def test_cities_span_the_worlds_air_and_a_third_are_clean(cities):
    usual = np.array([np.median(city.year.pm25) for city in cities])
    assert 3 <= usual.min() < 4
    assert 80 < usual.max() < 110
    assert 0.3 <= np.mean(usual < 10) < 0.45


def test_cities_are_dry_wet_and_cold(cities):
    rainy = [np.mean(city.year.weather["precip_mm"] > 0.1) for city in cities]
    snowy_days = [sum(c.year.snow(24 * day).cover > 0.5 for day in range(365)) for c in cities]
    assert min(rainy) < 0.03
    assert 0.15 < max(rainy) < 0.4
    assert min(snowy_days) == 0
    assert max(snowy_days) > 30


def test_rain_is_humid_and_clean_and_yet_fades_the_view(cities):
    for year in (city.year for city in cities if city.climate.median_pm25 < 10):
        rain = year.weather["precip_mm"] > 0.5
        assert np.median(year.weather["humidity_pct"][rain]) > 85
        assert np.median(year.pm25[rain]) < np.median(year.pm25)
        wet, dry = (
            np.median([year.air(h, year.pm25[h]).extinction_per_km()[1] for h in hours[::10]])
            for hours in (np.flatnonzero(rain), np.flatnonzero(~rain))
        )
        assert wet > 3 * dry


def test_smog_is_humid_in_some_cities_and_dry_in_others():
    """About one city in fifty has a link above a half."""
    links = []
    for year in (City(seed).year for seed in range(1, 101)):
        fair = (year.weather["precip_mm"] == 0) & (year.smoke.pm25 == 0)
        links.append(np.corrcoef(np.log(year.pm25[fair]), year.weather["humidity_pct"][fair])[0, 1])
    assert min(links) < -0.1
    assert max(links) > 0.5


def test_smoke_comes_to_clean_cities_for_days_in_dry_and_in_humid_weather(cities):
    smoky = [c for c in cities if c.climate.smoke_episodes and c.climate.median_pm25 < 10]
    assert len(smoky) >= 5
    humidities, rainy = [], []
    for city in smoky:
        year = city.year
        smoke = year.smoke.pm25 > 3 * city.climate.median_pm25
        assert 2 < smoke.sum() / 24 < 60
        assert 4 < np.median(year.pm25[smoke]) / city.climate.median_pm25 < 60
        rainy.append([np.mean(year.weather["precip_mm"][when] > 0) for when in (smoke, ~smoke)])
        humidities.extend(year.weather["humidity_pct"][smoke])
    # Or a model would learn that haze in humid air is never smoke.
    dry, humid = np.quantile(humidities, [0.1, 0.9])
    assert dry < 50 < 75 < humid
    in_smoke, otherwise = np.mean(rainy, axis=0)
    assert 0 < in_smoke < otherwise


def test_snow_lies_in_frost_and_melts_by_degree_days():
    # 20 mm at 4 mm a degree-day lasts one day at 5 °C.
    snowfall_mm = np.r_[20.0, np.zeros(71)]
    frost, thaw = (snow_cover(snowfall_mm, np.full(72, celsius)) for celsius in (-5.0, 5.0))
    assert frost.min() > 0.95
    assert thaw[12] > 0.9
    assert thaw[24:].max() == 0
