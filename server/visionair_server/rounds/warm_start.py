"""Keeping exact rounds near the first model and the private steps, which act as their prior.

The prior weighs as much as the photos behind it. With none, it leaves a round's step unchanged.
It holds all weights a little, and far more firmly what a calm year cannot teach: how far thick haze
can be trusted, and how much smoke a single photo of it shows.
"""

from functools import lru_cache

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.network import evidence_of_design
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import GATES, MEMBERS
from visionair_server.rounds.aggregation import State
from visionair_server.rounds.public_photos import as_single_photos, public_photos

# For the members, the prior counts as no more than this many photos.
_MOST_PRIOR_PHOTOS = 200
# The haziest public photos weigh as much as the usual ones if this many trained the first model.
_PHOTOS_FOR_EQUAL_WEIGHT = 1300
# This keeps a correction short along inputs in which the public photos hardly differ.
_RIDGE = 0.02
_UNKNOWN_VIEW = GATES.index("unknown view")


def shrunk_towards_prior(
    step: Floats, state: State, recipe: Recipe, in_round: float, in_all: float
) -> Floats:
    """Shrink a step that came from `in_round` photos, of `in_all` in the whole federation.

    Shrinking only slows the drift of many rounds on the same few photos. `pull` bounds that drift,
    as the gradient of an L2 penalty on the distance from the prior.
    """
    first_photos = state.start.seen_inputs.photos
    for_members = min(_MOST_PRIOR_PHOTOS, first_photos + state.private_contributions)
    # In a calm year the towers of noise and fog drift until they doubt real smoke, or believe fog.
    is_member = np.arange(len(step))[:, None] < MEMBERS
    prior_photos = np.where(is_member, for_members, max(for_members, first_photos))
    drift = state.checkpoint.weights - state.start.weights - state.private_step
    pull = min(recipe.epochs * recipe.learning_rate, 1) * prior_photos / max(in_all, in_round)
    return np.asarray(in_round / (in_round + prior_photos) * (step - pull * drift))


def keeping_haze_at_unknown_views(step: Floats, state: State, scored_city: int | None) -> Floats:
    """Return `step`, partly raised where the haziest photos would read lower than by the prior.

    A clean city lowers the level of all photos. A known view's calibration undoes that, so only the
    members' direct weights for unknown views are corrected.
    """
    if not state.start.seen_inputs.photos:
        return step
    spec = state.start.spec
    columns, to_weights = _haze_regression(state.start.to_bytes(), scored_city)
    by_prior, stepped = (
        evidence_of_design(spec, weights.astype(np.float32), columns).log_pm25
        for weights in (state.start.weights + state.private_step, state.checkpoint.weights + step)
    )
    correction, step = np.maximum(by_prior - stepped, 0) @ to_weights, step.copy()
    layers = spec.split(step)
    layers["direct_kernel"][:MEMBERS, :, _UNKNOWN_VIEW] += correction[:, :-1]
    layers["direct_bias"][:MEMBERS, 0, _UNKNOWN_VIEW] += correction[:, -1]
    return step


@lru_cache(1)
def _haze_regression(first_model: bytes, scored_city: int | None) -> tuple[Floats, Floats]:
    """Return the haziest photos' design matrix, and what turns a change in each into weights.

    That is a ridge regression, with a bias as its last weight, which also asks for no change in the
    usual photos.
    """
    first = Checkpoint.from_bytes(first_model)
    photos = public_photos(first.spec.inputs, scored_city).haziest_and_usual()
    columns = [as_single_photos(first, rows) for rows in photos]
    hazy, usual = (np.column_stack([one, np.ones(len(one))]) for one in columns)
    weighted = hazy.T * first.seen_inputs.photos / _PHOTOS_FOR_EQUAL_WEIGHT / len(hazy)
    curvature = weighted @ hazy + usual.T @ usual / len(usual) + _RIDGE * np.eye(len(weighted))
    return columns[0], np.linalg.solve(curvature, weighted).T
