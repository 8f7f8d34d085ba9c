"""What may be said of an estimate, and what is said first, by the command and the page alike."""

import math
from dataclasses import dataclass
from typing import Literal

from visionair_client.estimating.predictor import Anchor
from visionair_model.aqi import SCALES, aqi, band_of, unhealthy_from_pm25
from visionair_model.estimator.distribution import Distribution
from visionair_model.estimator.scale import MAX_PM25

Lead = Literal["number", "at_least", "unhealthy", "comparison", "range"]

_CANNOT_SEE = "The camera cannot see the air: rain, fog, glare or thick smoke hides the view"
_SO_A_GUESS = "What follows is judged by the weather and the usual air, and would miss smoke"
# The nearest of these is said: haze is not measured more finely.
_TIMES_IN_WORDS = {
    1 / 6: "Less than a quarter of",
    1 / 4: "About a quarter of",
    1 / 3: "About a third of",
    1 / 2: "About half",
    2 / 3: "About two thirds of",
    1: "Close to",
    1.5: "About one and a half times",
    2: "About twice",
    3: "About three times",
    4: "About four times",
    5: "About five times",
    7: "About seven times",
    10: "About ten times",
    15: "More than ten times",
}


@dataclass(frozen=True)
class Verdict:
    """An estimate on one AQI scale. Bands count its categories from 0, the cleanest."""

    lead: Lead
    """What comes first. Only `number` may show the estimate's own value, category or colour."""
    headline: str
    details: list[str]
    """The sentences that follow the headline."""
    chance_unhealthy: float
    index: int
    band: int
    low_band: int
    high_band: int
    pm25_text: str
    low_text: str
    high_text: str
    """The estimate and the ends of its interval, rounded as in the sentences."""


def verdict_of(
    air: Distribution,
    anchor: Anchor | None,
    times_usual_haze: float | None,
    aqi_scale: str,
    *,
    view_hidden: bool = False,
) -> Verdict:
    scale, limit = SCALES[aqi_scale], unhealthy_from_pm25(aqi_scale)
    pm25, low, high = (round(float(one), 1) for one in (air.pm25, air.low, air.high))
    band, low_band, high_band = (band_of(value, aqi_scale) for value in (pm25, low, high))
    lowest, highest = scale.categories[low_band], scale.categories[high_band]
    chance = round(air.chance_from(limit), 3)

    value, least, most = (_rounded(one, aqi_scale) for one in (pm25, low, high))
    between = f"PM2.5 between {least} and {most} µg/m³ (90% interval)"
    if is_saturated := high >= MAX_PM25:
        between = f"PM2.5 at least {least} µg/m³, and the view can show no more"
    spanned = lowest if lowest == highest else f"anywhere from {lowest} to {highest}"
    categories = f"On the {scale.title} scale, that is {spanned}"
    odds = f"Chance of unhealthy air ({limit:g} µg/m³ or more): {_percent(chance)}"
    comparison = [] if times_usual_haze is None else [_compared(times_usual_haze)]

    lead: Lead
    if view_hidden:
        lead, said = "range", [_CANNOT_SEE, _SO_A_GUESS, between, categories, odds]
    elif is_saturated:
        lead, said = "at_least", [between, categories, odds]
    elif anchor and high_band - low_band <= 1:
        number = f"PM2.5 {value} µg/m³ (90% interval {least} to {most})"
        lead, said = "number", [number, odds, *comparison]
    elif low_band >= scale.first_unhealthy:
        whom = ", at least for sensitive people" * (low_band == scale.first_unhealthy)
        alarm = f"The air is unhealthy{whom}"
        lead, said = "unhealthy", [alarm, between, categories, odds, *comparison]
    elif comparison and not anchor:
        lead, said = "comparison", [*comparison, between, categories, odds]
    else:
        lead, said = "range", [between, categories, odds, *comparison]
    details = [f"{sentence}." for sentence in said[1:]]
    index = aqi(pm25, aqi_scale).index
    bands = band, low_band, high_band
    return Verdict(lead, said[0], details, chance, index, *bands, value, least, most)


def _rounded(pm25: float, aqi_scale: str) -> str:
    """Round to a whole number, or to a tenth where the whole one would lie in another category."""
    is_same = band_of(round(pm25), aqi_scale) == band_of(pm25, aqi_scale)
    return f"{pm25:.0f}" if is_same else f"{pm25:.1f}"


def _percent(chance: float) -> str:
    return "under 1%" if chance <= 0.01 else "over 99%" if chance >= 0.99 else f"{chance:.0%}"


def _compared(times_usual_haze: float) -> str:
    times = max(times_usual_haze, min(_TIMES_IN_WORDS))
    nearest = min(_TIMES_IN_WORDS, key=lambda said: abs(math.log(said / times)))
    return f"{_TIMES_IN_WORDS[nearest]} this view's usual haze"
