"""For work with Flower itself: our strategies, two helpers for mods, and the task of a run."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.flower import (
    Array,
    ArrayRecord,
    ConfigRecord,
    MetricRecord,
    RecordDict,
)
from visionair_model.protocol.named_arrays import arrays_of, checkpoint_of
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.strategies.fedadam import FedAdam
from visionair_server.rounds.strategies.fedprox import FedProx
from visionair_server.rounds.strategies.median import Median
from visionair_sim.engines.federation import held_out_scorer
from visionair_sim.engines.layer_app import trained
from visionair_sim.engines.phones import Phones
from visionair_sim.runs.preparation import load_tables
from visionair_sim.runs.simulate import stored_plan

__all__ = ["FedAdam", "FedProx", "Median", "Task", "flatten", "unflatten"]


def flatten(arrays: ArrayRecord) -> Floats:
    """Return all their numbers in one new vector."""
    return np.concatenate(arrays.to_numpy_ndarrays(), axis=None)


def unflatten(vector: Floats, like: ArrayRecord) -> ArrayRecord:
    """Undo `flatten`, with the names and shapes of `like`."""
    parts = np.split(vector, np.cumsum([np.prod(array.shape) for array in like.values()])[:-1])
    pairs = zip(like.items(), parts, strict=True)
    return ArrayRecord({name: Array(part.reshape(array.shape)) for (name, array), part in pairs})


class Task:
    """The devices, photos and network of a simulation's folder, for a Flower app of your own."""

    def __init__(self, run: str | PathLike[str]) -> None:
        self._plan = plan = stored_plan(folder := Path(run))
        if (tables := load_tables(plan, folder)) is None:
            raise InputError(f"{folder}: stopped before it had measured its photos; resume it")
        with RunStore.open(folder, only_to_read=True) as store:
            start = store.checkpoint(0)
        self._phones = Phones(tables.after, start.spec.inputs, plan.network, plan.seed)
        self._start = replace(
            start,
            input_counts=start.input_counts + self._phones.input_counts,
            provenance=replace(start.provenance, method="simulated federation, a Flower app"),
        )
        self._rmse = held_out_scorer(tables.after, start.spec.inputs)

    @property
    def devices(self) -> int:
        return len(self._phones)

    def initial_arrays(self) -> ArrayRecord:
        """Return the weights that the run itself started from."""
        return arrays_of(self._start.spec, self._start.weights)

    def train(self, device: int, arrays: ArrayRecord, config: ConfigRecord) -> RecordDict:
        """Train a device, and return the content of its reply: `arrays` and `metrics`."""
        if not 0 <= device < self.devices:
            raise InputError(f"the run has devices 0 to {self.devices - 1}; start that many nodes")
        return trained(self._phones[device], arrays, config, self._start, self._plan.settings)

    def score(self, arrays: ArrayRecord) -> MetricRecord:
        """Return `rmse` in µg/m³ on the held-out photos, as in the run's own learning curve."""
        return MetricRecord({"rmse": self._rmse(self._checkpoint(arrays))})

    def save(self, arrays: ArrayRecord, path: str | PathLike[str]) -> None:
        """Write a model for `estimate --model`."""
        self._checkpoint(arrays).save(Path(path))

    def _checkpoint(self, arrays: ArrayRecord) -> Checkpoint:
        return checkpoint_of(arrays, {}, self._start)
