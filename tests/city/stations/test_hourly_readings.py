import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_model.aqi import SCALES, aqi
from visionair_model.errors import InputError

CLASSES = {name: AqiClasses.of_scale(name) for name in SCALES}


def table(*rows):
    rows = pd.DataFrame(rows, columns=["station", "lat", "lon", "time", "minutes", "pm25"])
    return rows.assign(time=pd.to_datetime(rows["time"], utc=True))


def test_indias_hours_stay_whole_and_short_periods_are_averaged():
    hourly = HourlyReadings.of(
        table(
            ("a", 28.6, 77.2, "2025-01-01T10:00+05:30", 60, 100),
            ("b", 28.7, 77.2, "2025-01-01T10:00+05:30", 15, 40),
            ("b", 28.7, 77.2, "2025-01-01T10:15+05:30", 45, 80),
            ("b", 28.7, 77.2, "2025-01-01T00:00+05:30", 1440, 500),
        )
    )
    assert hourly.pm25.tolist() == [[100, 70]]
    assert hourly.time_of(0).isoformat() == "2025-01-01T10:00:00+05:30"


def test_quarter_hours_alone_follow_the_local_clock():
    rows = (("a", 28.6, 77.2, f"2025-01-01T10:{m}+05:30", 15, 50) for m in ("00", "15", "45"))
    hourly = HourlyReadings.of(table(*rows))
    assert (hourly.hours, hourly.time_of(0).isoformat()) == (1, "2025-01-01T10:00:00+05:30")


def test_a_period_counts_for_the_hour_in_which_it_ends():
    hourly = HourlyReadings.of(
        table(
            ("a", 45, 9, "2025-01-01T10:00Z", 60, 10),
            ("b", 45.1, 9, "2025-01-01T10:30Z", 60, 90),
        )
    )
    np.testing.assert_array_equal(hourly.pm25, [[10, np.nan], [np.nan, 90]])


def test_a_station_that_moves_is_two_places_with_one_name():
    hourly = HourlyReadings.of(
        table(
            ("a", 45.0, 9, "2025-01-01T10:00Z", 60, 10),
            ("a", 45.0001, 9, "2025-01-01T11:00Z", 60, 11),
            ("a", 45.1, 9, "2025-01-01T12:00Z", 60, 12),
        )
    )
    assert hourly.lat.tolist() == [45.0, 45.1]
    assert not len(hourly.without(["a"]).names)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("a", np.nan, np.nan, "2025-01-01T00:00Z", 60, 9)], "no station has coordinates"),
        ([("a", 45, 9, "2025-01-01T00:00Z", 1440, 9)], "more than an hour"),
        ([("a", 45, 9, "2025-01-01T00:00Z", 60, np.nan)], "no measured PM2.5"),
        ([(f"{n}", 45 + n / 1e3, 9, "2025-01-01T00:00Z", 60, 9) for n in range(301)], "301 places"),
        (
            [(f"{n}", 45, 9, f"{1901 + 5 * n}-01-01T00:00Z", 60, 9) for n in range(20)],
            "station-hours",
        ),
        (
            [
                (n, *at, "2025-01-01T00:00Z", 60, 9)
                for n, *at in [("a", 45, 9), ("b", 45, 9.1), ("c", 9, 45)]
            ],
            "'c' is 5,",
        ),
    ],
)
def test_readings_that_cannot_be_mapped_are_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        HourlyReadings.of(table(*rows))


@given(st.sampled_from(list(SCALES)), st.integers(0, 4000))
def test_classes_agree_with_the_index(scale, tenths):
    classes = CLASSES[scale]
    for pm25 in (tenths / 10, *classes.limits, *(limit + 0.1 for limit in classes.limits)):
        assert classes.names[classes.classify(np.array(pm25))] == aqi(pm25, scale).category
