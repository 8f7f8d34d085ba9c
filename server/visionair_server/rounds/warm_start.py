"""Keeping exact rounds near the first model and the private steps, which act as their prior.

The prior weighs as much as the photos behind it. With none, it leaves a round's step unchanged.
"""

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.recipe import Recipe
from visionair_server.rounds.aggregation import State

_PRIOR_PHOTOS = 200


def shrunk_towards_prior(
    step: Floats, state: State, recipe: Recipe, in_round: float, in_all: float
) -> Floats:
    """Shrink a step that came from `in_round` photos, of `in_all` in the whole federation.

    Shrinking only slows the drift of many rounds on the same few photos. `pull` bounds that drift,
    as the gradient of an L2 penalty on the distance from the prior.
    """
    prior = min(_PRIOR_PHOTOS, state.start.seen_inputs.photos + state.private_contributions)
    drift = state.checkpoint.weights - state.start.weights - state.private_step
    pull = min(recipe.epochs * recipe.learning_rate, 1) * prior / max(in_all, in_round)
    return np.asarray(in_round / (in_round + prior) * (step - pull * drift))
