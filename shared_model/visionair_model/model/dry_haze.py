"""How much of a view's haze is particles, and how much may be water or the lens.

Rain, fog and low cloud hide a view just as smoke does, but they leave other signs. Each sign rises
from 0 to 1 between two round values, and any one of them is enough. They cannot prove that the air
is clean: where `water` is high, the photo says little about particles either way.
"""

import math
from collections.abc import Mapping

# Below this humidity particles hardly swell. Above it they scatter in proportion to a power of
# 1 / (1 - RH) (Kasten 1969), which is small for smoke and soot and larger for salts.
_DRY_PCT = 60
_WETTEST_PCT = 95
_GROWTH_POWER = 0.25
# Beyond this dry haze, about 1.6 times the usual, the network has a slope of its own for episodes.
_EPISODE_FROM = 0.5


def dry_haze_features(
    features: Mapping[str, float], humidity_pct: float | None, precip_mm: float | None
) -> dict[str, float]:
    """What the features of a known view say with the weather; else nothing.

    Each haze is a log of extinction over the view's usual. `view_haze` is all of it, `wet_haze` the
    part put down to water, and `dry_haze` that of dry particles.
    """
    if "far_haze" not in features:
        return {}
    # The veil is the steadier in thin haze, and the fading still moves in thick haze.
    veil = (features["far_haze"] + features["distant_haze"]) / 2
    # Edges that were learned in smoke look different in sunlight, and seem to have faded. But haze
    # cannot fade them while it lifts the veil.
    fading = min(features.get("fading", veil), max(veil, 1.5 + 4 * veil))
    haze = (veil + fading) / 2
    water = 1 - math.prod(1 - sign for sign in _signs_of_water(features, humidity_pct, precip_mm))
    dried = haze - _log_growth(humidity_pct)
    # Water can only add haze, so a view that is clearer than usual is believed in any weather.
    dry_haze = dried - water * max(dried, 0)
    return {
        "view_haze": haze,
        "water": water,
        "wet_haze": water * max(haze, 0),
        "dry_haze": dry_haze,
        "episode_haze": max(dry_haze - _EPISODE_FROM, 0),
    }


def _signs_of_water(
    features: Mapping[str, float], humidity_pct: float | None, precip_mm: float | None
) -> list[float]:
    clouds = _ramp(features.get("cloud_texture"), math.log(0.008), math.log(0.016))
    # Under fog or a sheet of rain cloud the sky is one white all over and the near ground is dull.
    # Thick smog can look the same, so without the humidity this is only half a sign.
    sunless = (
        _ramp(features.get("sky_colour_spread"), math.log(0.08), math.log(0.04))
        * _ramp(features.get("near_fading"), 0, 0.5)
        * _ramp(features.get("sky_warmth"), 0.2, 0.1)
    )
    if humidity_pct is None:
        in_the_air = [clouds, sunless / 2]
    else:
        in_the_air = [
            clouds * _ramp(humidity_pct, 50, 70),
            sunless * _ramp(humidity_pct, 75, 90),
            _ramp(humidity_pct, 90, 98),
        ]
    on_the_lens = _ramp(features.get("near_blur"), 0.2, 0.4)
    # The sun in the frame veils it as water does.
    return [*in_the_air, _ramp(precip_mm, 0, 0.5), on_the_lens, _ramp(features.get("glare"), 1, 2)]


def _log_growth(humidity_pct: float | None) -> float:
    if humidity_pct is None or humidity_pct <= _DRY_PCT:
        return 0
    return _GROWTH_POWER * math.log((100 - _DRY_PCT) / (100 - min(humidity_pct, _WETTEST_PCT)))


def _ramp(value: float | None, at_zero: float, at_one: float) -> float:
    return 0 if value is None else min(max((value - at_zero) / (at_one - at_zero), 0), 1)
