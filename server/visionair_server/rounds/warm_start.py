"""What a federation keeps of the model that it started from, which counts as some photos.

An untrained start counts as none, and then nothing here changes a round.
"""

from dataclasses import replace

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.counts import ERROR_EDGES, Counts, quantile
from visionair_model.model.intervals import LEVEL
from visionair_model.model.recipe import Recipe

_PRIOR_PHOTOS = 200
# A day's errors stray together, and the server is not told of days. At most 12 photos of a view
# and day count, so this is more than a week of them.
_PHOTOS_A_DEVICE_TO_NARROW = 100


def tempered(
    step: Floats, weights: Floats, start: Checkpoint, recipe: Recipe, heard: float, in_all: float
) -> Floats:
    """The step from `weights`, of a round that had `heard` of the federation's photos `in_all`.

    Shortening it only slows the drift of many rounds on the same few photos. The pull ends it: it
    is the gradient of a penalty on the distance from the start, against all photos' summed loss.
    """
    prior = min(_PRIOR_PHOTOS, start.counts.photos())
    pull = min(recipe.epochs * recipe.learning_rate, 1) * prior / max(in_all, heard)
    return np.asarray(heard / (heard + prior) * (step - pull * (weights - start.weights)))


def with_inherited(own: Counts, inherited: Counts, devices: int) -> Counts:
    """The counts to publish, from the `own` counts of so many devices."""
    may_narrow = own.photos() / devices >= _PHOTOS_A_DEVICE_TO_NARROW

    def errors(new: Floats, old: Floats) -> Floats:
        rows = old.sum(axis=-1, keepdims=True)
        mixed = new + old * (_PRIOR_PHOTOS / np.maximum(rows, _PRIOR_PHOTOS))
        narrower = quantile(mixed, ERROR_EDGES, LEVEL) < quantile(old, ERROR_EDGES, LEVEL)
        return np.where(np.expand_dims(narrower & (not may_narrow), -1), old, mixed)

    return replace(
        own,
        errors=errors(own.errors, inherited.errors),
        fog_errors=errors(own.fog_errors, inherited.fog_errors),
        inputs=np.maximum(own.inputs, inherited.inputs),
    )
