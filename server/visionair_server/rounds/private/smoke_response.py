"""Keeping a private step from teaching the network that haze hardly matters.

A wet or calm season does teach that. Exact rounds unlearn it within days of the first smoke, but
the next private sum may be two months away.
"""

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.network import evidence_of, is_known_view, physical_weights
from visionair_model.model.spec import MEMBERS
from visionair_server.rounds.private.public_photos import PublicPhotos

_HAZIEST_PHOTOS, _USUAL_PHOTOS = 500, 500


def keeping_smoke_response(
    step: Floats, current: Checkpoint, first: Checkpoint, public: PublicPhotos
) -> Floats:
    """Return `step`, with steeper slopes on haze if it would weaken the model's response to it.

    The response is how much more the members read in the haziest public photos than in the usual
    ones. A step may lower it to the first model's, and no further.
    """
    spec, physical, rows = current.spec, physical_weights(current.spec), public.examples.inputs
    rows = rows[is_known_view(spec.inputs, rows)]
    if not len(rows):
        return step
    by_haze = np.argsort(evidence_of(spec, physical, rows).averaged().log_pm25)
    haziest, usual = rows[by_haze[-_HAZIEST_PHOTOS:]], rows[:: len(rows) // _USUAL_PHOTOS]

    def response(weights: Floats) -> float:
        hazy, plain = (evidence_of(spec, weights, part).log_pm25 for part in (haziest, usual))
        return float(hazy.mean() - plain.mean())

    least = min(response(first.weights), response(current.weights))
    shortfall = max(least - response(current.weights + step), 0)
    slopes = np.maximum(physical, 0)
    slopes[MEMBERS:] = 0
    return np.asarray(step + shortfall / response(slopes) * slopes)
