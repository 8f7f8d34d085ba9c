"""Made-up episodes, so that training on ordinary days cannot unlearn smoke or fog.

Where the air never changes, a flat answer fits best, and would miss the first fire. Where no
blizzard was photographed, the first one would pass for smoke. So a share of the training rows is
shown again as it would look through thicker air. In dry air that is smoke, and the label rises. In
wet air it is fog or snow, and the label stays.
"""

from functools import cache

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator.prior import Prior
from visionair_model.model.inputs import LIMIT, Inputs, humidity_growth

_SMOKE_SHARE, _FOG_SHARE = 0.15, 0.25
_FOG_SHARE_WITHOUT_HUMIDITY = 0.05
# A made-up episode looks like a rise in log PM2.5 within these bounds.
_LEAST_RISE, _MOST_IN_SMOKE, _MOST_IN_FOG = 1.0, 2.5, 4.5
# No smoke is needed where a view's labels spread more, or this share of all rows is of episodes.
_CALM_SPREAD, _ENOUGH_EPISODES = 0.42, 0.02
# Each input changes so much per unit of that rise: the median at far views of rendered cities.
_CHANGES = {
    "far_haze": 0.41,
    "distant_haze": 0.49,
    "middle_haze": 0.49,
    "near_haze": 0.3,
    "upper_haze": 0.54,
    "far_fading": 0.35,
    "distant_fading": 0.29,
    "middle_fading": 0.26,
    "near_fading": 0.11,
    "upper_fading": 0.41,
    "distant_veil": 0.14,
    "ground_light": 0.19,
    "cloud_texture": -0.23,
    "cloudiness": -0.23,
}
_VARIETY = 0.5
_WET_FROM = humidity_growth(85)
# A far view has about this optical depth of air. A nearer one changes by the root of its share.
_FAR_AIR_DEPTH = 0.2


def with_episodes(
    inputs: Inputs,
    rows: Floats,
    log_pm25: Floats,
    prior: Prior,
    may_change: Mask,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Ints]:
    """Return the rows and labels with some made into episodes, and the indices of those.

    `prior` is that of each row's view, and only the rows of `may_change` are changed.
    """
    is_known = prior.weeks > 0
    lacks_smoke = np.mean(is_known & (log_pm25 - prior.level > _LEAST_RISE)) < _ENOUGH_EPISODES
    growth, draws = inputs.unscaled(rows, "humidity_growth"), rng.random(len(rows))
    # Rows without the humidity get some fog too, or thick haze would always pass for smoke there.
    is_wet = np.where(np.isnan(growth), draws < _FOG_SHARE_WITHOUT_HUMIDITY, growth >= _WET_FROM)
    is_calm = lacks_smoke & (prior.spread < _CALM_SPREAD)
    share = (is_known & may_change) * np.where(is_wet, _FOG_SHARE, is_calm * _SMOKE_SHARE)
    chosen = np.flatnonzero(draws < share)
    if not len(chosen):
        return rows, log_pm25, chosen
    rise = rng.uniform(_LEAST_RISE, np.where(is_wet[chosen], _MOST_IN_FOG, _MOST_IN_SMOKE))
    air_depth = np.exp(inputs.unscaled(rows[chosen], "view_log_air_depth"))
    response = rise * np.sqrt(np.fmin(air_depth / _FAR_AIR_DEPTH, 1))
    changes = _in_order_of(inputs.names) / inputs.scales
    # Views differ, and one fixed pattern would be all that the network learned to recognise.
    changes = changes * rng.normal(1, _VARIETY, (len(chosen), len(inputs)))
    rows, log_pm25 = rows.copy(), log_pm25.copy()
    rows[chosen] = np.clip(rows[chosen] + response[:, None] * changes, -LIMIT, LIMIT)
    log_pm25[chosen] += rise * ~is_wet[chosen]
    return rows, log_pm25, chosen


@cache
def _in_order_of(names: tuple[str, ...]) -> Floats:
    return np.array([_CHANGES.get(name, 0) for name in names])
