import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_client.estimating.verdict import verdict_of as verdict_on
from visionair_model.aqi import SCALES
from visionair_model.estimator.distribution import Distribution

intervals = st.lists(st.integers(0, 9000), min_size=3, max_size=3).map(
    lambda tenths: [value / 10 for value in sorted(tenths)]
)


def verdict_of(pm25, low, high, *about, **options):
    return verdict_on(Distribution.through(low, pm25, high), *about, **options)


@pytest.mark.parametrize(
    ("low", "pm25", "high", "anchor", "times", "lead", "headline"),
    [
        (5, 12, 30, "labels", 1, "number", "PM2.5 12 µg/m³ (90% interval 5 to 30)"),
        (40, 50, 70, "past", None, "number", "PM2.5 50 µg/m³ (90% interval 40 to 70)"),
        (5, 12, 30, None, None, "range", "PM2.5 between 5 and 30 µg/m³ (90% interval)"),
        (5, 37, 150, None, 3.2, "comparison", "About three times this view's usual haze"),
        (9, 20, 35.5, "typical", 3, "range", "PM2.5 between 9 and 36 µg/m³ (90% interval)"),
        (35.4, 70, 140, "labels", 3, "range", "PM2.5 between 35 and 140 µg/m³ (90% interval)"),
        (35.5, 70, 140, "labels", 3, "unhealthy", "The air is unhealthy, at least for sensitive"),
        (60, 130, 300, None, 8, "unhealthy", "The air is unhealthy"),
    ],
)
def test_what_comes_first(low, pm25, high, anchor, times, lead, headline):
    verdict = verdict_of(pm25, low, high, anchor, times, "us")
    assert (verdict.lead, verdict.headline.removesuffix(" people")) == (lead, headline)
    said = " ".join([verdict.headline, *verdict.details])
    assert said.count("90% interval") == said.count("Chance of unhealthy air (35.5") == 1
    assert said.count("usual haze") == (times is not None)
    assert (f"{pm25} µg/m³" in said) == (lead == "number")


def test_an_unanchored_answer_goes_on_to_the_range_its_categories_and_the_chance():
    assert verdict_of(35.5, 5, 150, None, 0.5, "us").details == [
        "PM2.5 between 5 and 150 µg/m³ (90% interval).",
        "On the US EPA 2024 scale, that is anywhere from Good to Very Unhealthy.",
        "Chance of unhealthy air (35.5 µg/m³ or more): 50%.",
    ]


def test_no_number_is_rounded_into_another_category():
    headline = verdict_of(9.3, 4.4, 20.6, "labels", None, "us").headline
    assert headline == "PM2.5 9.3 µg/m³ (90% interval 4 to 21)"


def test_the_same_interval_may_be_conclusive_on_a_coarser_scale():
    leads = [verdict_of(20, 8, 45, "typical", None, scale).lead for scale in ("us", "india")]
    assert leads == ["range", "number"]


@pytest.mark.parametrize(
    ("times", "words"),
    [(0, "Less than a quarter"), (0.48, "half"), (1.1, "Close to"), (2.2, "twice"), (40, "More")],
)
def test_haze_is_compared_in_round_words(times, words):
    assert words in verdict_of(20, 2, 90, None, times, "us").headline


def test_a_hidden_view_says_so_first():
    verdict = verdict_of(5, 1, 20, "labels", None, "us", view_hidden=True)
    assert (verdict.lead, verdict.headline[:29]) == ("range", "The camera cannot see the air")


def test_a_saturated_view_gives_no_upper_end():
    verdict = verdict_of(400, 150, 2000, "labels", 30, "us")
    assert (verdict.lead, verdict.headline[:24]) == ("at_least", "PM2.5 at least 150 µg/m³")
    assert "2000" not in " ".join(verdict.details)


@given(intervals, st.sampled_from(list(SCALES)))
def test_nothing_is_ever_certain(interval, scale):
    low, pm25, high = interval
    verdict = verdict_of(pm25, low, high, "labels", None, scale)
    assert 0 < verdict.chance_unhealthy < 1
    assert not any(line.endswith((" 0%.", " 100%.")) for line in verdict.details)
    chances = [
        Distribution.through(low, pm25, high).chance_from(limit) for limit in range(0, 1000, 25)
    ]
    assert chances == sorted(chances, reverse=True)
