"""A model from scratch, by someone who holds all of the examples."""

from dataclasses import replace

import numpy as np

from visionair_model.arrays import Mask
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import without
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT, ModelSpec
from visionair_model.model.tensorflow_descent import with_tensorflow
from visionair_model.model.trainer import train_to_best

# Pressure that varies more than this tells altitude, and would be misread as weather.
_WEATHER_PRESSURE_SD_HPA = 15


def train_centrally(
    examples: Examples,
    recipe: Recipe,
    provenance: Provenance,
    spec: ModelSpec = CURRENT,
    frozen_at_zero: Mask | bool = False,
    adds_episodes: bool = True,
) -> Checkpoint:
    """Return a new model, trained on `examples` until it stops improving."""
    start = Checkpoint.untrained(provenance, spec)
    pressure_hpa = spec.inputs.unscaled(examples.inputs, "pressure_hpa")
    known = pressure_hpa[~np.isnan(pressure_hpa)]
    if known.size and known.std() > _WEATHER_PRESSURE_SD_HPA:
        examples = replace(
            examples, inputs=without(examples.inputs, spec.inputs.named("pressure_hpa"))
        )
    weights = train_to_best(
        start, examples, recipe, provenance.seed, with_tensorflow, frozen_at_zero, adds_episodes
    )
    return replace(start, weights=weights, input_counts=examples.input_counts)
