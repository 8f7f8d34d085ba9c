"""Adjusting estimates and intervals for the chance that a station which disagrees is right."""

import numpy as np

from visionair_city.interpolation.targets import StationContext, normalised, weighted
from visionair_city.stations.screening import SET_ASIDE_DOUBT
from visionair_model.arrays import Floats, Mask

# A hot spot fades over the first distance while kriging counts its station in full, and over the
# second once the station is set aside.
_HOT_SPOT_FADING_KM = (1.5, 3.0)
# The air 10 km from a station usually differs from it by this share of the square root.
_DISPUTE_MARGIN = 0.2


def adjusted(context: StationContext, estimate: Floats, margins: Floats) -> Floats:
    """Return the final estimates, lower ends and upper ends in three rows, as square roots."""
    below, above = margins
    # A doubted station may be right about a fire next door, so the interval allows for that.
    if context.doubt.any():
        shift = context.krige(with_doubt=False).estimate - context.kriged.estimate
        below, above = np.hypot(margins, [np.minimum(shift, 0), np.maximum(shift, 0)])
    unbroken = context.usable & ~context.screening.broken[context.hour]
    raised = estimate + _hot_spot_rise(context, estimate, unbroken)
    low, high = estimate - below, np.maximum(estimate + above, raised + margins[1])
    # In a dispute any station may be the one that is right, so the interval spans them all.
    in_dispute = unbroken & context.screening.unsettled[context.hour, None]
    lowest = context.values.min(axis=1, where=in_dispute, initial=np.inf)
    highest = context.values.max(axis=1, where=in_dispute, initial=0)
    low = np.minimum(low, (1 - _DISPUTE_MARGIN) * lowest)
    high = np.maximum(high, (1 + _DISPUTE_MARGIN) * highest)
    return np.stack([raised, low, high])


def _hot_spot_rise(context: StationContext, estimate: Floats, unbroken: Mask) -> Floats:
    """Return how far to raise each estimate towards the possible hot spots near it.

    Kriging takes a station that reads above all its neighbours for noise, yet in a hot spot too
    low a value is the worse mistake. The rise fades quickly with distance, and wherever another
    station is nearer, so that a monitor which reads too high cannot raise the whole city.
    """
    share = normalised(unbroken / (context.distance_km + 0.01) ** 2)
    share *= context.screening.hot_spot_score[context.hour]
    fading_km = np.interp(context.doubt, (0, SET_ASIDE_DOUBT), _HOT_SPOT_FADING_KM)
    share *= np.exp(-((context.distance_km / fading_km) ** 2))
    return weighted(share, np.maximum(context.values - estimate[:, None], 0))
