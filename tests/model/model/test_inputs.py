import math
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_model.conditions import PAST, RANGES, WEATHER, Conditions
from visionair_model.errors import InputError
from visionair_model.estimator.scale import from_log, to_log
from visionair_model.model.inputs import LIMIT, input_values
from visionair_model.model.spec import CURRENT


@given(st.fixed_dictionaries({n: st.none() | st.floats(*RANGES[n]) for n in (*WEATHER, *PAST)}))
def test_any_possible_conditions_give_bounded_inputs(known):
    values = input_values({}, Conditions(**known))
    row = CURRENT.inputs.scaled([values])[0]
    assert np.isfinite(row).sum() == len(values)
    assert not (np.abs(row) > LIMIT).any()


@pytest.mark.parametrize(
    ("name", "value"),
    [("humidity_pct", 101), ("temperature_c", 293), ("pressure_hpa", 29.9), ("lat", math.nan)],
)
def test_a_value_in_another_unit_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        Conditions(**{name: value})


def test_the_hour_is_solar_whatever_zone_the_time_is_written_in():
    noon_at_75_east = datetime(2025, 3, 1, 7, tzinfo=UTC)
    for zone in (UTC, timezone(timedelta(hours=5.5)), timezone(timedelta(hours=-8))):
        known = Conditions(noon_at_75_east.astimezone(zone), lat=28, lon=75)
        assert input_values({}, known)["solar_hour"] == pytest.approx(12)


def test_a_past_reading_counts_less_when_old_or_far_and_at_last_next_to_nothing():
    def trust(age_h, km):
        known = Conditions(past_pm25=50, past_age_h=age_h, past_km=km)
        return input_values({}, known).get("past_trust")

    assert trust(1, 2) > trust(12, 2) > trust(12, 30)
    assert trust(24 * 7, 2) < 0.001
    assert trust(1, 500) < 0.001


@given(st.floats(0, 1999))
def test_the_log_scale_round_trips(pm25):
    assert from_log(to_log(np.array([pm25])))[0] == pytest.approx(pm25, abs=1e-9)
