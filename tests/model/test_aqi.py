import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_model.aqi import SCALES, Aqi, aqi, unhealthy_from_pm25
from visionair_model.errors import InputError


@pytest.mark.parametrize(
    ("scale", "pm25", "index", "category"),
    [
        ("us", 0, 0, "Good"),
        ("us", 9.0, 50, "Good"),
        ("us", 9.05, 50, "Good"),
        ("us", 9.1, 51, "Moderate"),
        ("us", 12.0, 56, "Moderate"),
        ("us", 35.45, 100, "Moderate"),
        ("us", 35.9, 102, "Unhealthy for Sensitive Groups"),  # EPA's worked example
        ("us", 55.45, 150, "Unhealthy for Sensitive Groups"),
        ("us", 55.5, 151, "Unhealthy"),
        ("us", 125.5, 201, "Very Unhealthy"),
        ("us", 225.5, 301, "Hazardous"),
        ("us", 325.4, 500, "Hazardous"),
        ("us", 600, 1047, "Hazardous"),
        ("india", 30.4, 50, "Good"),
        ("india", 31, 51, "Satisfactory"),  # These three are CPCB's examples.
        ("india", 45, 75, "Satisfactory"),
        ("india", 60, 100, "Satisfactory"),
        ("india", 90, 200, "Moderate"),
        ("india", 120, 300, "Poor"),
        ("india", 250, 400, "Very Poor"),
        ("india", 251, 401, "Severe"),
        ("india", 600, 500, "Severe"),
        ("china", 1, 2, "Excellent"),  # 1.43, rounded up
        ("china", 35, 50, "Excellent"),
        ("china", 35.5, 52, "Good"),
        ("china", 60.5, 100, "Good"),  # Half rounds to even.
        ("china", 75, 114, "Lightly Polluted"),  # 100 on the 2012 scale
        ("china", 150, 200, "Moderately Polluted"),
        ("china", 250, 300, "Heavily Polluted"),
        ("china", 600, 500, "Severely Polluted"),
        ("europe", 5, 1, "Good"),
        ("europe", 5.1, 2, "Fair"),
        ("europe", 50, 3, "Moderate"),
        ("europe", 90, 4, "Poor"),
        ("europe", 140, 5, "Very Poor"),
        ("europe", 600, 6, "Extremely Poor"),
    ],
)
def test_published_tables(scale, pm25, index, category):
    assert aqi(pm25, scale) == Aqi(SCALES[scale].title, index, category)


def test_the_default_scale_names_its_edition():
    assert aqi(10).scale == "US EPA 2024"


def test_binary_error_does_not_cross_a_breakpoint():
    assert aqi(math.nextafter(35.5, 0)).index == 101


@pytest.mark.parametrize("scale", SCALES)
def test_a_sweep_never_falls_and_meets_every_category_in_order(scale):
    results = [aqi(step / 20, scale) for step in range(6000)]
    indices = [result.index for result in results]
    assert indices == sorted(indices)
    assert tuple(dict.fromkeys(result.category for result in results)) == SCALES[scale].categories


@given(st.sampled_from(list(SCALES)), st.floats(-10, 1e6), st.floats(0, 1e3))
def test_more_pollution_never_lowers_the_index(scale, pm25, more):
    assert 0 <= aqi(pm25, scale).index <= aqi(pm25 + more, scale).index


@pytest.mark.parametrize("scale", SCALES)
def test_a_slightly_negative_reading_is_zero(scale):
    assert aqi(-1, scale) == aqi(0, scale)


@pytest.mark.parametrize("pm25", [math.nan, math.inf, -999])
def test_what_is_no_concentration_is_refused(pm25):
    with pytest.raises(InputError, match="not a concentration"):
        aqi(pm25)


def test_an_unknown_scale_lists_the_known_ones():
    with pytest.raises(InputError, match="us, india, china, europe"):
        aqi(10, "uk")


@pytest.mark.parametrize(
    ("scale", "limit", "category"),
    [
        ("us", 35.5, "Unhealthy for Sensitive Groups"),
        ("india", 60.5, "Moderate"),
        ("china", 60.6, "Lightly Polluted"),
        ("europe", 50.1, "Poor"),
    ],
)
def test_the_first_unhealthy_limit_starts_its_category(scale, limit, category):
    assert unhealthy_from_pm25(scale) == limit
    assert aqi(limit - 0.1, scale).category != aqi(limit, scale).category == category
