"""A round in the form that Flower's strategies and mods expect: weights by layer, and a config.

Only simulated devices are sent this. A server also uses it to show a sum to its strategy.
"""

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import ModelSpec
from visionair_model.protocol.flower import (
    Array,
    ArrayRecord,
    ConfigRecord,
    MetricRecord,
    RecordDict,
)
from visionair_model.protocol.messages import TrainingTask
from visionair_model.protocol.update import Update

_INPUT_COUNTS = "input-counts"


def arrays_of(spec: ModelSpec, weights: Floats) -> ArrayRecord:
    """Return the weights by layer. Each layer's array has a first axis for the towers."""
    return ArrayRecord({name: Array(layer) for name, layer in spec.split(weights).items()})


def weights_of(spec: ModelSpec, arrays: ArrayRecord) -> Floats:
    """Undo `arrays_of`. Raises ValueError unless the arrays are this network's."""
    shapes = {name: (spec.towers, *shape) for name, shape in spec.layers.items()}
    if {name: tuple(array.shape) for name, array in arrays.items()} != shapes:
        raise ValueError(f"arrays called {', '.join(arrays)} are not the network's")
    return np.hstack([arrays[name].numpy().reshape(spec.towers, -1) for name in shapes])


def config_of(task: TrainingTask) -> ConfigRecord:
    """Return the task's settings under Flower's spelling, as in `proximal-mu`."""
    recipe = {_key(name): value for name, value in asdict(task.recipe).items()}
    counts = task.checkpoint.input_counts.astype("<f4").tobytes()
    return ConfigRecord(recipe | {"seed": task.seed, _INPUT_COUNTS: counts})


def recipe_of(config: Any, usual: Recipe) -> Recipe:
    """Return `usual` with the settings that `config` overrides."""
    said = (item.name for item in fields(Recipe) if _key(item.name) in config)
    return replace(usual, **{name: config[_key(name)] for name in said})


def checkpoint_of(arrays: ArrayRecord, config: Any, usual: Checkpoint) -> Checkpoint:
    """Return `usual` with these weights, and with the inputs' counts if `config` has them."""
    counts = usual.input_counts
    if _INPUT_COUNTS in config:
        counts = np.frombuffer(config[_INPUT_COUNTS], "<f4").reshape(counts.shape)
    weights = weights_of(usual.spec, arrays).astype(np.float32)
    return replace(usual, weights=weights, input_counts=counts)


def reply_of(start: Floats, update: Update, **metrics: float) -> RecordDict:
    """Return the weights that `update` leads to, with its weight in the mean as `num-examples`."""
    counted = {"num-examples": update.weight, "photos": update.photos}
    arrays = arrays_of(update.spec, start + update.step)
    return RecordDict({"arrays": arrays, "metrics": MetricRecord({**counted, **metrics})})


def _key(name: str) -> str:
    return name.replace("_", "-")
