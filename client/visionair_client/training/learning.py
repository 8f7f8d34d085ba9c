"""What a device does with its labels: count, train for the federation, train for itself."""

from dataclasses import replace
from itertools import product

import numpy as np

from visionair_client.estimating.predictor import Predictor
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.counts import ERROR_EDGES, PM25_EDGES, Counts, ViewCase, bin_of
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import NAMES, SCALES, ZONES, in_blocks, unscaled, without
from visionair_model.model.intervals import lacks_past, lacks_weather, may_be_fog
from visionair_model.model.network import MEMBERS
from visionair_model.model.recipe import Recipe
from visionair_model.model.trainer import train_locally, train_to_best
from visionair_model.protocol.update import Update

DAYS_TO_PERSONALISE = 10
# Pressure that varies more than this tells altitude, and would be misread as weather.
_WEATHER_PRESSURE_SD_HPA = 15
# Tuning is held near the checkpoint as if by this many photos.
_TRUST_IN_CHECKPOINT = 40
# The view's case, no weather and no past, in the order of `Counts.errors`; and what each hides.
_CASES = np.array(list(product(ViewCase, (0, 1), (0, 1))))
_IS_CALIBRATED = _CASES[:, 0] == ViewCase.CALIBRATED
_HIDDEN_IN_CASE = (_CASES == (ViewCase.UNKNOWN, 1, 1)) @ np.array(
    [in_blocks("view", "usual"), in_blocks("weather"), in_blocks("past")]
)


def federated_update(checkpoint: Checkpoint, own: Examples, recipe: Recipe, seed: int) -> Update:
    # An input that is hidden from training is still counted, which is how it comes to be seen.
    step = train_locally(checkpoint, own, recipe, seed) - checkpoint.weights
    return Update.of(step, float(own.weight.sum()), count(checkpoint, own), recipe.clip_norm)


def train_centrally(examples: Examples, recipe: Recipe, provenance: Provenance) -> Checkpoint:
    """A model from scratch, by someone who holds all of `examples`."""
    start = Checkpoint.untrained(provenance)
    pressure_hpa = unscaled(examples.inputs, "pressure_hpa")
    known = pressure_hpa[~np.isnan(pressure_hpa)]
    if known.size and known.std() > _WEATHER_PRESSURE_SD_HPA:
        examples = replace(
            examples, inputs=without(examples.inputs, np.equal(NAMES, "pressure_hpa"))
        )
    trained = replace(
        start, weights=train_to_best(start.weights, examples, recipe, provenance.seed)
    )
    # The first counts say which inputs the model knows; the second are of its errors as it is used.
    for _ in range(2):
        trained = replace(trained, counts=count(trained, examples))
    return trained


def personalised(checkpoint: Checkpoint, own: Examples) -> Checkpoint | None:
    """The checkpoint tuned to this device, if that clearly beats it on its held-out days."""
    days, day_of_row = np.unique(own.day, return_inverse=True)
    if len(days) < DAYS_TO_PERSONALISE or len(np.unique(own.fold)) < MEMBERS - 1:
        return None
    shared, personal = Predictor(checkpoint, own), Predictor(tuned(checkpoint, own), own)
    before, after = ((p.held_out() - own.log_pm25) ** 2 for p in (shared, personal))
    daily_gain = np.bincount(day_of_row, before - after) / np.bincount(day_of_row)
    is_better = daily_gain.mean() > 2 * daily_gain.std(ddof=1) / np.sqrt(len(days))
    # A calm season can teach a device that haze hardly matters, and its own days cannot show that.
    still_sees_smog = _rise_in_smog(personal) >= _rise_in_smog(shared) - 0.05
    return personal.checkpoint if is_better and still_sees_smog else None


def tuned(checkpoint: Checkpoint, own: Examples) -> Checkpoint:
    pull = _TRUST_IN_CHECKPOINT / float(own.weight.sum())
    tuning = Recipe(epochs=40, batch_size=32, learning_rate=0.08, proximal_mu=pull)
    return replace(checkpoint, weights=train_locally(checkpoint, own, tuning, seed=0))


def _rise_in_smog(predictor: Predictor) -> float:
    """How far log PM2.5 would rise on the device's own days with e times the optical depth."""
    inputs = predictor.own.inputs
    smoggy = inputs + np.isin(NAMES, [f"{zone}_haze" for zone in ZONES]) / SCALES
    return float(np.mean(predictor.outputs(smoggy) - predictor.outputs(inputs)))


def count(checkpoint: Checkpoint, own: Examples) -> Counts:
    """This device's inputs, and the checkpoint's errors on days that it did not train on."""
    counts, predictor = Counts.empty(), Predictor(checkpoint, own)
    counts.inputs[:], held_out = own.input_counts, predictor.held_out()
    as_used = predictor.with_interval(held_out, own.inputs, predictor.held_out_scale)
    pair = bin_of(own.pm25, PM25_EDGES), bin_of(as_used.pm25, PM25_EDGES)
    np.add.at(counts.pairs, pair, own.weight)
    covered = (as_used.low <= own.pm25) & (own.pm25 <= as_used.high)
    np.add.at(counts.covered, covered.astype(int), own.weight)
    fog = may_be_fog(own.inputs)
    fog_errors = np.abs(held_out - own.log_pm25)[fog]
    np.add.at(counts.fog_errors, bin_of(fog_errors, ERROR_EDGES), own.weight[fog])
    _count_errors_by_case(counts, predictor)
    return counts


def _count_errors_by_case(counts: Counts, predictor: Predictor) -> None:
    """Each photo in every case that hiding inputs can make of it, in one pass of the network."""
    own, scale = predictor.own, predictor.held_out_scale
    knows = [scale.case(own.inputs), lacks_weather(own.inputs), lacks_past(own.inputs)]
    case, row = np.nonzero((np.transpose(knows) <= _CASES[:, None]).all(axis=2))
    outputs = predictor.outputs(own.inputs[row], _HIDDEN_IN_CASE[case])
    errors = outputs[own.fold[row], np.arange(len(row))] - own.log_pm25[row]
    calibrated = (errors + scale.offset[row]) / scale.inflation[row]
    errors = np.abs(np.where(_IS_CALIBRATED[case], calibrated, errors))
    by_case = counts.errors.reshape(len(_CASES), -1)
    np.add.at(by_case, (case, bin_of(errors, ERROR_EDGES)), own.weight[row])
