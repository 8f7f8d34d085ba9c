"""A model in one safetensors file: weights, summed counts, input list and provenance."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from visionair_model.arrays import Floats
from visionair_model.errors import InputError
from visionair_model.model.counts import Counts
from visionair_model.model.inputs import INPUTS
from visionair_model.model.intervals import Experience
from visionair_model.model.network import MEMBERS, SHAPE, initial_weights, split_layers
from visionair_model.storage.files import refuse_newer, write_atomically

FORMAT_VERSION = 1
MAX_BYTES = 10_000_000
STARTER = Path(__file__).with_name("starter.safetensors")
_INPUT_LIST = [[item.name, item.centre, item.scale] for item in INPUTS]


@dataclass(frozen=True)
class Provenance:
    method: str = "untrained"
    real_data: list[str] = field(default_factory=list)
    """Each set of real photos that these weights, or those they started from, were trained on."""
    rendered_data: list[str] = field(default_factory=list)
    seed: int = 0
    round: int = 0

    @property
    def synthetic(self) -> bool:
        return bool(self.rendered_data) and not self.real_data


@dataclass(frozen=True, eq=False)
class Checkpoint:
    weights: Floats
    counts: Counts
    provenance: Provenance

    @classmethod
    def untrained(cls, provenance: Provenance) -> Self:
        return cls(initial_weights(provenance.seed), Counts.empty(), provenance)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.weights.tobytes()).hexdigest()[:12]

    @cached_property
    def experience(self) -> Experience:
        return Experience(self.counts)

    def without_scores(self) -> Self:
        """Less the counts of labels against estimates, which no estimate needs."""
        blank = Counts.empty()
        return replace(self, counts=replace(self.counts, pairs=blank.pairs, covered=blank.covered))

    def to_bytes(self) -> bytes:
        about = {
            "format": FORMAT_VERSION,
            "inputs": _INPUT_LIST,
            "provenance": asdict(self.provenance),
        }
        tensors = {
            name: np.ascontiguousarray(array, np.float32)
            for name, array in _tensors(self.weights, self.counts).items()
        }
        return safetensors.numpy.save(tensors, {"visionair": json.dumps(about)})

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        """Read a model file or a run folder's model; with no path, the starter model."""
        path = STARTER if path is None else path / "model.safetensors" if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"{path}: no such model file; check the path")
        with path.open("rb") as file:
            return cls.from_bytes(file.read(MAX_BYTES), str(path))

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "the checkpoint") -> Self:
        try:
            tensors = safetensors.numpy.load(content)
            about = _about(content)
            _check_fit(about, name)
            provenance = Provenance(**about["provenance"])
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{name}: not a VisionAir model, or a damaged one; "
                "use a model.safetensors from `simulate` or `train`"
            ) from None
        blank = _tensors(np.zeros(SHAPE), Counts.empty())
        for part, expected in blank.items():
            found = tensors.get(part)
            if found is None or found.shape != expected.shape or found.dtype != np.float32:
                raise InputError(f"{name}: {part} does not fit this network; train the model again")
            if not np.isfinite(found).all() or (part.startswith("counts.") and found.min() < 0):
                raise InputError(f"{name}: {part} holds impossible values; copy the model again")
        layers = [tensors[part].reshape(MEMBERS, -1) for part in blank if "." not in part]
        counts = {part.removeprefix("counts."): tensors[part] for part in blank if "." in part}
        return cls(np.hstack(layers), Counts(**counts), provenance)


def _tensors(weights: Floats, counts: Counts) -> dict[str, Floats]:
    return split_layers(weights) | {f"counts.{name}": part for name, part in vars(counts).items()}


def _about(content: bytes) -> Any:
    """Our metadata. The safetensors library reads it from files only, not from bytes."""
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    return json.loads(json.loads(header)["__metadata__"]["visionair"])


def _check_fit(about: Any, name: str) -> None:
    refuse_newer(name, "a model", about["format"], FORMAT_VERSION)
    if about["inputs"] != _INPUT_LIST:
        theirs, ours = (set(map(tuple, listed)) for listed in (about["inputs"], _INPUT_LIST))
        differing = sorted({str(item[0]) for item in theirs ^ ours})
        raise InputError(
            f"{name}: made for other inputs ({', '.join(differing) or 'in another order'}); "
            "train the model again"
        )
