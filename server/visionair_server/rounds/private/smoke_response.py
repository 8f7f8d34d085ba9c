"""Keeping a private step from teaching the network that haze hardly matters.

A wet or calm season does teach that. Exact rounds unlearn it within days of the first smoke, but
the next private sum may be two months away. Their own guards are in `rounds/warm_start.py`.
"""

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.network import design, evidence_of_design, physical_weights
from visionair_model.model.spec import MEMBERS
from visionair_server.rounds.public_photos import PublicPhotos


def keeping_smoke_response(
    step: Floats, current: Checkpoint, first: Checkpoint, public: PublicPhotos
) -> Floats:
    """Return `step`, with steeper slopes on haze if it would weaken the model's response to it.

    The response is how much more the members read in the haziest public photos than in the usual
    ones. A step may lower it to the first model's, and no further.
    """
    spec = current.spec
    slopes = np.maximum(physical_weights(spec), 0)
    slopes[MEMBERS:] = 0
    if not slopes.any():  # The model has no measure of a known view's haze.
        return step
    designs = [design(spec.inputs, rows) for rows in public.haziest_and_usual()]

    def response(weights: Floats) -> float:
        hazy, usual = (evidence_of_design(spec, weights, one).log_pm25.mean() for one in designs)
        return float(hazy - usual)

    least = min(response(first.weights), response(current.weights))
    shortfall = max(least - response(current.weights + step), 0)
    return np.asarray(step + shortfall / response(slopes) * slopes)
