"""Each AQI scale as the page shows it: colours, limits and health guidance in plain words."""

from dataclasses import dataclass
from functools import cache

from visionair_model.aqi import SCALES, band_start_pm25

_AS_USUAL = "Carry on as usual outdoors."

# For each category: its colour, what it means for most people, and for those more at risk.
_BANDS = {
    # After the EPA's Air Quality Guide for Particle Pollution.
    "us": (
        ("#00e400", _AS_USUAL, _AS_USUAL),
        (
            "#ffff00",
            _AS_USUAL,
            "If smoke or dust easily affects you, ease off long or hard exercise outdoors.",
        ),
        (
            "#ff7e00",
            _AS_USUAL,
            "Keep outdoor exercise short and light. With asthma, carry your reliever.",
        ),
        (
            "#ff0000",
            "Keep outdoor exercise short and light, and rest often.",
            "Skip long or hard exercise outdoors: do it indoors, or another day.",
        ),
        (
            "#8f3f97",
            "Skip long or hard exercise outdoors: do it indoors, or another day.",
            "Do not exercise outdoors at all.",
        ),
        (
            "#7e0023",
            "Do not exercise outdoors at all.",
            "Stay in, rest, and keep the air indoors as clean as you can.",
        ),
    ),
    # After the health impacts in CPCB's National Air Quality Index, which states effects only.
    "india": (
        ("#00b050", "Hardly any effect on health.", "Hardly any effect on health."),
        ("#92d050", "Most people notice nothing.", "Breathing may feel slightly harder."),
        ("#ffff00", "Most people notice little.", "You may feel unwell, or short of breath."),
        (
            "#ff9900",
            "A long time outside can make breathing uncomfortable.",
            "Even a short time outside can make you feel unwell, above all with heart disease.",
        ),
        (
            "#ff0000",
            "A long time outside can make your lungs and airways ill.",
            "Expect stronger effects than others do, above all with heart or lung disease.",
        ),
        (
            "#c00000",
            "This air harms the breathing of healthy people too.",
            "The danger to your health is serious, even during light activity.",
        ),
    ),
    # After the measures that HJ 633 recommends.
    "china": (
        ("#00e400", _AS_USUAL, _AS_USUAL),
        ("#ffff00", _AS_USUAL, "If polluted air easily affects you, spend less time outside."),
        (
            "#ff7e00",
            "You may notice some irritation.",
            "Cut down on long or hard exercise outdoors.",
        ),
        ("#ff0000", "Exercise outdoors a little less.", "Skip long or hard exercise outdoors."),
        ("#99004c", "Cut down on exercise outdoors.", "Stay in, and do not exercise outdoors."),
        ("#7e0023", "Keep from going outside.", "Stay in, and do not exert yourself."),
    ),
    # After the European Environment Agency's health messages.
    "europe": (
        ("#50f0e6", _AS_USUAL, _AS_USUAL),
        ("#50ccaa", _AS_USUAL, _AS_USUAL),
        ("#f0e641", _AS_USUAL, "If you feel symptoms, go easier on hard exercise outdoors."),
        (
            "#ff5050",
            "If your eyes or throat sting, or you cough, go easier on hard exercise outdoors.",
            "Think about exercising less, above all outdoors or if you feel symptoms.",
        ),
        (
            "#960032",
            "If your eyes or throat sting, or you cough, go easier on hard exercise outdoors.",
            "Exercise less, above all outdoors or if you feel symptoms.",
        ),
        ("#7d2181", "Cut down on exercise outdoors.", "Do not exercise outdoors."),
    ),
}


@dataclass(frozen=True)
class Band:
    category: str
    from_pm25: float
    colour: str
    most_people: str
    at_risk: str
    """For children, older people, and anyone with heart or lung disease."""


@dataclass(frozen=True)
class ShownScale:
    title: str
    averaging: str
    bands: list[Band]


@cache
def shown_scale(name: str) -> ShownScale:
    scale = SCALES[name]
    starts = (band_start_pm25(band, name) for band in range(len(scale.categories)))
    described = zip(scale.categories, starts, _BANDS[name], strict=True)
    bands = [Band(category, start, *rest) for category, start, rest in described]
    return ShownScale(scale.title, scale.averaging, bands)
