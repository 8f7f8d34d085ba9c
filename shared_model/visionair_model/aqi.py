"""Air quality indices from PM2.5 in µg/m³.

The arithmetic is exact, because each scale's rounding rule turns a binary error into a whole point.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from visionair_model.errors import InputError


@dataclass(frozen=True)
class Aqi:
    """A concentration, as one scale expresses it."""

    scale: str
    """The scale's title, which names its edition."""
    index: int
    category: str


@dataclass(frozen=True)
class Scale:
    """One authority's index for PM2.5."""

    title: str
    categories: tuple[str, ...]
    """From the cleanest to the worst."""
    averaging: str
    """The period that the scale is defined on. A photo shows one moment."""
    top_indices: tuple[int, ...]
    """The highest index of each category but the last."""
    index_of: Callable[[Fraction], int]
    first_unhealthy: int
    """The first category that is unhealthy for anyone, counted from 0."""


def _along(pm25: Fraction, knots: Sequence[tuple[int, int]]) -> Fraction:
    """Interpolate between (concentration, index) knots; the last line continues past the end."""
    upper = 1 + sum(pm25 > concentration for concentration, _ in knots[1:-1])
    (low, low_index), (high, high_index) = knots[upper - 1], knots[upper]
    return low_index + (pm25 - low) * (high_index - low_index) / (high - low)


def _round_half_up(value: Fraction) -> int:
    return math.floor(value + Fraction(1, 2))


# Both ends of each row, in tenths of a µg/m³.
_US_KNOTS = (
    *((0, 0), (90, 50)),
    *((91, 51), (354, 100)),
    *((355, 101), (554, 150)),
    *((555, 151), (1254, 200)),
    *((1255, 201), (2254, 300)),
    *((2255, 301), (3254, 500)),
)
# The last row is open-ended; it keeps the slope of the one before, and so reaches 500 at 380.
_INDIA_KNOTS = (
    *((0, 0), (30, 50)),
    *((31, 51), (60, 100)),
    *((61, 101), (90, 200)),
    *((91, 201), (120, 300)),
    *((121, 301), (250, 400)),
    *((251, 401), (380, 500)),
)
_CHINA_KNOTS = (
    *((0, 0), (35, 50), (60, 100), (115, 150)),
    *((150, 200), (250, 300), (350, 400), (500, 500)),
)
_EUROPE_LIMITS = (5, 15, 50, 90, 140)


def _us(pm25: Fraction) -> int:
    """Truncate to a tenth, interpolate and round, with no cap (EPA-454/B-24-002, section IV)."""
    return _round_half_up(_along(Fraction(math.floor(pm25 * 10)), _US_KNOTS))


def _india(pm25: Fraction) -> int:
    """Round, as CPCB's bands are in whole µg/m³ (0-30, 31-60, ...), then interpolate."""
    return min(500, _round_half_up(_along(Fraction(_round_half_up(pm25)), _INDIA_KNOTS)))


def _china(pm25: Fraction) -> int:
    """Round half to even, interpolate, and round the index up (HJ 633-2026, 4.2 and table 3)."""
    return min(500, math.ceil(_along(Fraction(round(pm25)), _CHINA_KNOTS)))


def _europe(pm25: Fraction) -> int:
    """Return the band, from 1 to 6, as the EEA defines no finer number."""
    return bisect_left(_EUROPE_LIMITS, pm25) + 1


SCALES: dict[str, Scale] = {
    "us": Scale(
        title="US EPA 2024",
        categories=(
            "Good",
            "Moderate",
            "Unhealthy for Sensitive Groups",
            "Unhealthy",
            "Very Unhealthy",
            "Hazardous",
        ),
        averaging="24-hour mean",
        top_indices=(50, 100, 150, 200, 300),
        index_of=_us,
        first_unhealthy=2,  # EPA-454/B-24-002 names it so.
    ),
    "india": Scale(
        title="India NAQI 2014",
        categories=("Good", "Satisfactory", "Moderate", "Poor", "Very Poor", "Severe"),
        averaging="24-hour mean",
        top_indices=(50, 100, 200, 300, 400),
        index_of=_india,
        first_unhealthy=2,  # CPCB's health impacts: discomfort with lung or heart disease.
    ),
    "china": Scale(
        title="China HJ 633-2026",
        categories=(
            "Excellent",
            "Good",
            "Lightly Polluted",
            "Moderately Polluted",
            "Heavily Polluted",
            "Severely Polluted",
        ),
        averaging="1-hour or 24-hour mean",
        top_indices=(50, 100, 150, 200, 300),
        index_of=_china,
        first_unhealthy=2,  # HJ 633: the first that is called polluted.
    ),
    "europe": Scale(
        title="European EAQI 2024",
        categories=("Good", "Fair", "Moderate", "Poor", "Very Poor", "Extremely Poor"),
        averaging="1-hour mean",
        top_indices=(1, 2, 3, 4, 5),
        index_of=_europe,
        first_unhealthy=3,  # The EEA's messages: sensitive people ease off even without symptoms.
    ),
}


def check_scale(scale: str) -> None:
    if scale not in SCALES:
        raise InputError(f"there is no AQI scale {scale!r}; choose from {', '.join(SCALES)}")


def aqi(pm25: float, scale: str = "us") -> Aqi:
    """Return the PM2.5 sub-index and its category. A slightly negative reading counts as 0.

    >>> aqi(35.9)
    Aqi(scale='US EPA 2024', index=102, category='Unhealthy for Sensitive Groups')
    """
    check_scale(scale)
    chosen = SCALES[scale]
    # Further below zero lie missing-value codes such as -999, which must not read as clean air.
    if not -10 <= pm25 < math.inf:
        raise InputError(f"pm25 is {pm25:g}, which is not a concentration; give it in µg/m³")
    # Four decimals undo binary error: 9.1 is stored as 9.0999..., which would truncate to 9.0.
    index = chosen.index_of(Fraction(f"{max(0.0, pm25):.4f}"))
    return Aqi(chosen.title, index, chosen.categories[bisect_left(chosen.top_indices, index)])


def band_of(pm25: float, scale: str) -> int:
    """Return the category's number, counted from 0 for the cleanest."""
    return SCALES[scale].categories.index(aqi(pm25, scale).category)


@cache
def band_start_pm25(band: int, scale: str) -> float:
    """Return the least concentration in a category, to a tenth of a µg/m³."""
    return bisect_left(range(10_000), band, key=lambda tenths: band_of(tenths / 10, scale)) / 10


def unhealthy_from_pm25(scale: str) -> float:
    """Return the scale's first limit that is unhealthy for anyone."""
    return band_start_pm25(SCALES[scale].first_unhealthy, scale)


@dataclass(frozen=True)
class EpisodeLimits:
    """Limits in µg/m³, with gaps between them that keep a near miss from counting either way."""

    episode_pm25: int
    """A label above this is an episode."""
    clean_pm25: int
    """A label up to this is clean air."""
    alarm_pm25: int
    """An estimate above this is an alarm."""


def episode_limits(aqi_scale: str) -> EpisodeLimits:
    """Return the limits 60%, 10% and 40% of the way through the last category before unhealthy.

    >>> episode_limits("us")
    EpisodeLimits(episode_pm25=25, clean_pm25=12, alarm_pm25=20)
    """
    unhealthy = SCALES[aqi_scale].first_unhealthy
    start, end = (band_start_pm25(band, aqi_scale) for band in (unhealthy - 1, unhealthy))
    return EpisodeLimits(
        *(math.floor(start + share * (end - start) + 0.5) for share in (0.6, 0.1, 0.4))
    )
