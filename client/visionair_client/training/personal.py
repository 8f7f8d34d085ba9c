"""Tuning the shared model to one device, and deciding whether to keep the result."""

from dataclasses import replace

import numpy as np

from visionair_client.estimating.predictor import Predictor
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.descent import with_numpy
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import ZONES
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import GATES, MEMBERS
from visionair_model.model.trainer import train_locally

DAYS_TO_PERSONALISE = 10
# A proximal term holds tuning near the checkpoint, with the weight of this many photos.
_PRIOR_PHOTOS = 40
_RISE_TOLERANCE = 0.15
_RISE_WITH_HAZE = [
    f"{zone}_{what}" for zone in (*ZONES[:2], "upper") for what in ("haze", "fading")
]
_SMOG_HAZE = np.log(4)


def personalised(checkpoint: Checkpoint, own: Examples) -> Checkpoint | None:
    """Return the checkpoint tuned to this device, or None unless it wins on held-out days."""
    days, day_of_row = np.unique(own.day, return_inverse=True)
    if len(days) < DAYS_TO_PERSONALISE or len(np.unique(own.fold)) < MEMBERS - 1:
        return None
    shared, personal = Predictor(checkpoint, own), Predictor(tuned(checkpoint, own), own)
    before, after = ((to_log(p.held_out().pm25) - own.log_pm25) ** 2 for p in (shared, personal))
    daily_gain = np.bincount(day_of_row, before - after) / np.bincount(day_of_row)
    is_better = daily_gain.mean() > daily_gain.std(ddof=1) / np.sqrt(len(days))
    # A calm season can teach a device that haze hardly matters, and its own days cannot show that.
    still_sees_smog = _rise_in_smog(personal) >= min(_rise_in_smog(shared), 1) - _RISE_TOLERANCE
    return personal.checkpoint if is_better and still_sees_smog else None


def tuned(checkpoint: Checkpoint, own: Examples) -> Checkpoint:
    proximal_mu = _PRIOR_PHOTOS / float(own.weight.sum())
    tuning = Recipe(
        epochs=40, batch_size=32, learning_rate=0.25 / (1 + proximal_mu), proximal_mu=proximal_mu
    )
    # Count the device's own inputs as seen, so that its usual weather is no longer novel.
    input_counts = (
        checkpoint.input_counts + own.input_counts * ~checkpoint.seen_inputs.unlearned[:, None]
    )
    trained = checkpoint.spec.split(train_locally(checkpoint, own, tuning, 0, with_numpy))
    # One camera's ordinary days say nothing of a single photo elsewhere, nor of how far to trust
    # thick smoke. So only the members' direct path for known views changes.
    weights, changed = checkpoint.weights.copy(), np.s_[:MEMBERS, :, GATES.index("known view")]
    for name in ("direct_kernel", "direct_bias"):
        checkpoint.spec.split(weights)[name][changed] = trained[name][changed]
    return replace(checkpoint, weights=weights, input_counts=input_counts)


def _rise_in_smog(predictor: Predictor) -> float:
    """Return how far log PM2.5 would rise on the device's days at four times the optical depth."""
    inputs, own = predictor.inputs, predictor.own
    smoggy = own.inputs + _SMOG_HAZE * inputs.named(*_RISE_WITH_HAZE) / inputs.scales
    before, after = (
        to_log(predictor.predict(rows, own.view).pm25) for rows in (own.inputs, smoggy)
    )
    return float(np.mean(after - before))
