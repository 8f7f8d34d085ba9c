"""What exact rounds keep of the first model and of the private queries, which count as photos.

An untrained start without queries counts as none, and then nothing here changes a round.
"""

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.recipe import Recipe
from visionair_server.rounds.aggregation import State

_PRIOR_PHOTOS = 200


def tempered(step: Floats, state: State, recipe: Recipe, heard: float, in_all: float) -> Floats:
    """Shrinks the step of a round that had `heard` of the federation's photos `in_all`.

    Shortening it only slows the drift of many rounds on the same few photos. The pull ends it: it
    is the gradient of a penalty on the distance from the start, against all photos' summed loss.
    """
    prior = min(_PRIOR_PHOTOS, state.start.seen_inputs.photos + state.private_contributions)
    drift = state.checkpoint.weights - state.start.weights - state.private_step
    pull = min(recipe.epochs * recipe.learning_rate, 1) * prior / max(in_all, heard)
    return np.asarray(heard / (heard + prior) * (step - pull * drift))
