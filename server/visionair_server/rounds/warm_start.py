"""What a federation keeps of the model that it started from, which counts as some photos.

An untrained start counts as none, and then nothing here changes a round.
"""

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.recipe import Recipe

_PRIOR_PHOTOS = 200


def tempered(
    step: Floats, weights: Floats, start: Checkpoint, recipe: Recipe, heard: float, in_all: float
) -> Floats:
    """The step from `weights`, of a round that had `heard` of the federation's photos `in_all`.

    Shortening it only slows the drift of many rounds on the same few photos. The pull ends it: it
    is the gradient of a penalty on the distance from the start, against all photos' summed loss.
    """
    prior = min(_PRIOR_PHOTOS, start.experience.photos)
    pull = min(recipe.epochs * recipe.learning_rate, 1) * prior / max(in_all, heard)
    return np.asarray(heard / (heard + prior) * (step - pull * (weights - start.weights)))
