"""The estimator, against cases that have a closed form, and what must hold for any evidence."""

import ast
import inspect
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from visionair_model.conditions import Conditions
from visionair_model.estimator import assumptions
from visionair_model.estimator.distribution import PROBABILITIES, Distribution
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.posterior import PastReading, posterior
from visionair_model.estimator.prior import Prior, student
from visionair_model.estimator.scale import GRID, MAX_PM25, from_log, to_log
from visionair_model.model.inputs import input_values


def answer(
    seen=30,
    noise=0.3,
    bound_only=0,
    usual=30,
    spread=0.4,
    weeks=4,
    doubt=0,
    past=np.nan,
    trust=np.nan,
    limit=0,
    saturated=False,
):
    """For one photo. Levels are in µg/m³."""

    def rows(*values):
        return np.array(values, float)[:, None]

    photo = Evidence(*rows(to_log(seen), noise, bound_only))
    prior, reading = (
        Prior(*rows(to_log(usual), spread, weeks)),
        PastReading(*rows(to_log(past), trust)),
    )
    found = posterior(photo, prior, *rows(doubt), reading, *rows(limit), np.array([saturated]))
    return found.of_photo(0)


cases = st.fixed_dictionaries(
    {
        "seen": st.floats(0, 3000),
        "noise": st.floats(0.15, 2),
        "bound_only": st.floats(1e-4, 0.999),
        "usual": st.floats(1, 300),
        "spread": st.floats(0.15, 1),
        "weeks": st.floats(0, 50),
        "limit": st.floats(0, 220),
    }
)


def test_a_normal_prior_and_likelihood_give_the_conjugate_posterior(monkeypatch):
    monkeypatch.setattr(assumptions, "MOST_WEEKS", 1e6)
    found = answer(seen=90, noise=0.3, usual=30, spread=0.4, weeks=1e6, doubt=0.1)
    mean = np.average(to_log(np.array([90, 30])), weights=[0.3**-2, 0.4**-2])
    expected = stats.norm(mean, np.hypot((0.3**-2 + 0.4**-2) ** -0.5, 0.1))
    assert found.quantiles == pytest.approx(from_log(expected.ppf(PROBABILITIES)), rel=0.01)
    central = from_log(expected.ppf(np.linspace(0.05, 0.95, 2001)))
    assert found.pm25 == pytest.approx(central.mean(), rel=0.01)


def test_the_tails_are_students():
    assert student(GRID - 3, 0.9) == pytest.approx(stats.t(3, 3, 0.9).pdf(GRID), rel=1e-4)


@given(cases, st.booleans())
def test_any_evidence_gives_an_ordered_answer(case, saturated):
    found = answer(**case, saturated=saturated)
    assert (np.diff(found.quantiles) >= 0).all()
    assert 0 <= found.low <= found.pm25 <= found.high <= MAX_PM25
    assert found.high >= min(found.pm25 + case["limit"], MAX_PM25) - 1e-3
    assert found.high == MAX_PM25 or not saturated


@pytest.mark.parametrize("bound_only", [0, 0.5, 0.999])
@pytest.mark.parametrize("seen", [10, 100, 1000])
def test_more_doubt_never_narrows_the_interval(seen, bound_only):
    found = [answer(seen, 0.3, bound_only, usual=10, doubt=one) for one in np.linspace(0, 1.5, 76)]
    for less, more in pairwise(found):
        assert to_log(more.high) - to_log(more.low) > to_log(less.high) - to_log(less.low) - 1e-3


def test_a_past_reading_fades_without_a_cliff():
    def after(hours):
        known = Conditions(past_pm25=20, past_km=10, past_age_h=hours)
        return answer(noise=1, weeks=0, past=20, trust=input_values({}, known)["past_trust"])

    ends = np.array([to_log(after(hours).quantiles) for hours in np.arange(0, 72, 0.2)])
    assert np.abs(np.diff(ends, axis=0)).max() < 0.02
    assert np.ptp(ends[0]) < 0.8 * np.ptp(ends[-1])


@pytest.mark.parametrize("trust", [1, 0.8, 0.3])
@pytest.mark.parametrize("seen", [3, 10, 60])
def test_a_higher_reading_never_gives_cleaner_air(seen, trust):
    readings = np.geomspace(seen, 800, 30)
    found = [answer(seen, usual=10, doubt=0.2, past=one, trust=trust) for one in readings]
    highs = to_log(np.array([one.high for one in found]))
    assert (highs > np.maximum.accumulate(highs) - 0.05).all()
    assert found[-1].high > 35.5 or trust < 0.5


@pytest.mark.parametrize("weeks", [1, 4, 500])
def test_however_long_the_air_was_clean_a_photo_of_smoke_is_believed(weeks):
    found = answer(seen=300, bound_only=0.002, usual=5, spread=0.25, weeks=weeks)
    assert found.chance_from(100) > 0.9


def test_haze_that_may_be_water_leaves_the_estimate_and_raises_the_intervals_end():
    clear, fog = (answer(seen, bound_only=0.99, usual=5, limit=10) for seen in (5, 300))
    assert fog.pm25 < 12
    assert fog.high > 2 * clear.high


def test_the_chance_agrees_with_the_interval_and_with_scipy():
    air = Distribution.through(12, 20, 90)
    assert [air.chance_from(limit) for limit in (12, 20, 90)] == pytest.approx([0.95, 0.5, 0.05])
    for limit, end, quantile in (15, 12, 0.05), (35.5, 90, 0.95):
        scale = np.log((end + 5) / 25) / stats.logistic.ppf(quantile)
        expected = stats.logistic.sf(np.log(limit + 5), np.log(25), scale)
        assert air.chance_from(limit) == pytest.approx(expected, abs=0.0005)


def test_at_most_twenty_numbers_are_set_by_hand_and_each_says_why():
    statements = ast.parse(inspect.getsource(assumptions)).body
    set_by_hand = [
        following
        for statement, following in pairwise([*statements, None])
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)
    ]
    assert 0 < len(set_by_hand) <= 20
    assert all(isinstance(following, ast.Expr) for following in set_by_hand)
