"""Keeping exact rounds near the first model and the private steps, which act as their prior.

The prior weighs as much as the photos behind it. With none, it leaves a round's step unchanged.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import OF_A_KNOWN_VIEW
from visionair_model.model.network import design, forward, gate_layer, numpy_relu
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import BOUND_ONLY, GATES, ModelSpec
from visionair_model.protocol.query import direct_size
from visionair_server.rounds.aggregation import State
from visionair_server.rounds.public_photos import public_photos

_PRIOR_PHOTOS = 200
# The haziest photos weigh as much as the usual ones if so many photos trained the first model.
_PHOTOS_FOR_EQUAL_WEIGHT = 1300
_RIDGE = 0.02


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


def keeping_thick_haze(step: Floats, state: State, scored_city: int | None) -> Floats:
    """Return `step`, corrected where it would unlearn what the first model knows of thick haze.

    A calm year has little of it, and would teach that fog is smoke and that a hazy single photo is
    clean. So in the haziest public photos the chance of fog stays the first model's, and a single
    photo's level and noise may only rise. A known view has its calibration and made-up episodes.
    """
    if not state.start.seen_inputs.photos:
        return step
    spec, bounds = state.start.spec, _haze_bounds(state.start.to_bytes(), scored_city)
    layers = spec.split((state.checkpoint.weights + step).astype(np.float32))
    outputs = forward(spec, layers, bounds.columns, numpy_relu).outputs
    correction = (outputs.clip(bounds.lowest, bounds.highest) - outputs) @ bounds.to_direct_weights
    corrected = step.copy()
    corrected[:, -direct_size(spec) :] += correction
    return corrected


class _HazeBounds(NamedTuple):
    columns: Floats
    """The design matrix of the haziest photos, each with and without its view and its weather."""
    lowest: Floats
    highest: Floats
    """The bounds of the outputs, as towers x rows."""
    to_direct_weights: Floats
    """A ridge regression that fits a change in those rows, and leaves the usual photos alone."""


@lru_cache(1)
def _haze_bounds(first_model: bytes, scored_city: int | None) -> _HazeBounds:
    first = Checkpoint.from_bytes(first_model)
    spec, inputs = first.spec, first.spec.inputs
    view, weather = inputs.in_blocks(*OF_A_KNOWN_VIEW), inputs.in_blocks("weather")
    each_hidden = [
        first.seen_inputs.unlearned | one for one in (False, view, weather, view | weather)
    ]
    hazy, usual = (
        np.vstack([design(inputs, rows, hidden) for hidden in each_hidden])
        for rows in public_photos(inputs, scored_city).haziest_and_usual()
    )
    in_haze, in_usual = (_direct_features(spec, columns) for columns in (hazy, usual))
    weighted = in_haze.T * first.seen_inputs.photos / _PHOTOS_FOR_EQUAL_WEIGHT / len(hazy)
    curvature = weighted @ in_haze + in_usual.T @ in_usual / len(usual)
    fit = np.linalg.solve(curvature + _RIDGE * np.eye(len(curvature)), weighted)
    *_, gates, outputs = forward(spec, spec.split(first.weights), hazy, numpy_relu)
    is_single = gates[:, GATES.index("unknown view")] > 0
    is_chance_of_fog = np.arange(spec.towers)[:, None] == BOUND_ONLY
    return _HazeBounds(
        hazy,
        np.where(is_single | is_chance_of_fog, outputs, -np.inf),
        np.where(is_chance_of_fog, outputs, np.inf),
        fit.T.astype(np.float32),
    )


def _direct_features(spec: ModelSpec, columns: Floats) -> Floats:
    """Return what multiplies each of a tower's direct weights, which are its last, in each row."""
    kernel, bias = gate_layer(spec)
    with_bias = np.column_stack([columns, np.ones(len(columns))])
    gated = with_bias[:, :, None] * (columns @ kernel + bias)[:, None]
    return gated.reshape(len(columns), -1)
