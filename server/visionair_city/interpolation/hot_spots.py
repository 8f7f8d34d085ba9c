"""The map close to a station that reads above all its neighbours.

Kriging takes such a station's lead for noise, and screening may set it aside. Yet unless it is
shown to be broken it may stand in a hot spot, where too low a value is the worse mistake. So beside
it the estimate follows it. That fades quickly, so that a monitor which over-reads cannot raise the
whole city.
"""

import numpy as np

from visionair_city.interpolation.targets import StationContext, normalised, weighted
from visionair_city.stations.signals import SET_ASIDE
from visionair_model.arrays import Floats

REACH_KM = 5.0
"""Beyond this, under a fifteenth of a station's lead is left."""
# While kriging still counts a station, it needs making up for only very close by.
_FADING_KM_IF_COUNTED, _FADING_KM_IF_SET_ASIDE = 1.5, 3.0


def lifted(context: StationContext, level: Floats) -> Floats:
    """Return each target's `level`, drawn up towards the prominent stations near it."""
    # By inverse distance, so that the lift also ends wherever another station is nearer.
    sound = context.visible & ~context.signals.broken[context.targets.hour]
    share = normalised(sound / (context.distance_km + 0.01) ** 2)
    share *= context.now(context.signals.prominence)
    fading_km = np.interp(
        context.now(context.signals.doubt),
        (0, SET_ASIDE),
        (_FADING_KM_IF_COUNTED, _FADING_KM_IF_SET_ASIDE),
    )
    share *= np.exp(-((context.distance_km / fading_km) ** 2))
    return level + weighted(share, np.maximum(context.levels - level[:, None], 0))
