"""A model in one safetensors file: its spec, weights, counts of inputs and provenance."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from operator import index
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from visionair_model.arrays import Floats, Mask
from visionair_model.errors import InputError
from visionair_model.estimator.evidence import Evidence
from visionair_model.model.conversion import (
    EarlierSpec,
    converted_counts,
    converted_weights,
    successor,
)
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, Input, Inputs
from visionair_model.model.network import evidence_of, initial_weights
from visionair_model.model.seen_inputs import SeenInputs, no_counts
from visionair_model.model.spec import CURRENT, FLAGGED, MEMBERS, ModelSpec
from visionair_model.storage.files import refuse_newer, write_atomically

FORMAT_VERSION = 3
_COUNTS = "counts.inputs"
MAX_BYTES = 10_000_000
STARTER = Path(__file__).with_name("starter.safetensors")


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
    spec: ModelSpec
    weights: Floats
    input_counts: Floats
    """A histogram of each input in training, as inputs x bins: see `SeenInputs`."""
    provenance: Provenance

    @classmethod
    def untrained(cls, provenance: Provenance, spec: ModelSpec = CURRENT) -> Self:
        return cls(spec, initial_weights(spec, provenance.seed), no_counts(spec.inputs), provenance)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.weights.tobytes()).hexdigest()[:12]

    @cached_property
    def seen_inputs(self) -> SeenInputs:
        return SeenInputs(self.spec.inputs, self.input_counts)

    def evidence(self, rows: Floats, hidden: Mask | bool = False) -> Evidence:
        """Run the network on `rows`, without its unlearned inputs or the `hidden` ones."""
        return evidence_of(self.spec, self.weights, rows, self.seen_inputs.unlearned | hidden)

    @property
    def outdated(self) -> bool:
        return self.spec.feature_version < CURRENT.feature_version

    def up_to_date(self) -> Self:
        """Return the model converted to the features that this release measures."""
        if not self.outdated:
            return self
        old, new = self.spec, successor(self.spec, CURRENT)
        weights = converted_weights(self.weights, old, new)
        counts = converted_counts(self.input_counts, old, new)
        converted = type(self)(new, weights, counts, self.provenance)
        return converted._with_starters_trust(old.inputs) if old.towers < new.towers else converted

    def _with_starters_trust(self, had: Inputs) -> Self:
        """Give an old model, which `had` these inputs and only members, the starter's last towers.

        Those two give the noise and `bound_only`, and are shown the new inputs that they know.
        """
        starter, inputs = self.load(), self.spec.inputs
        theirs = converted_weights(starter.weights, starter.spec, self.spec)
        weights = np.vstack([self.weights[:MEMBERS], theirs[MEMBERS:]])
        counts = converted_counts(starter.input_counts, starter.spec, self.spec)
        counts *= self.seen_inputs.photos / starter.seen_inputs.photos
        # A flagged input that the members never met must stay missing, or their answers change.
        as_before = np.array([item in had for item in inputs]) | inputs.named(*FLAGGED)
        if self.seen_inputs.unlearned[inputs.named("far_haze")].all():
            as_before |= inputs.in_blocks(*OF_A_KNOWN_VIEW)
        counts[as_before] = self.input_counts[as_before]
        return replace(self, weights=weights, input_counts=counts)

    def to_bytes(self) -> bytes:
        about = {
            "format": FORMAT_VERSION,
            "inputs": [[item.name, item.centre, item.scale] for item in self.spec.inputs],
            "widths": self.spec.widths,
            "slopes_by_look": self.spec.slopes_by_look,
            "feature_version": self.spec.feature_version,
            "provenance": asdict(self.provenance),
        }
        tensors = {
            name: np.ascontiguousarray(array, np.float32)
            for name, array in _tensors(self.spec, self.weights, self.input_counts).items()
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
        return cls.as_stored(content, name).up_to_date()

    @classmethod
    def as_stored(cls, content: bytes, name: str) -> Self:
        """Read a model without converting it to this release's spec, for a store's migration."""
        try:
            tensors = safetensors.numpy.load(content)
            about = _about(content)
            spec = _spec(about, name)
            provenance = Provenance(**about["provenance"])
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{name}: not a VisionAir model, or a damaged one; "
                "use a model.safetensors from `simulate` or `train`"
            ) from None
        blank = _tensors(spec, np.zeros(spec.shape), no_counts(spec.inputs))
        for part, expected in blank.items():
            found = tensors.get(part)
            if found is None or found.shape != expected.shape or found.dtype != np.float32:
                raise InputError(f"{name}: {part} does not fit this network; train the model again")
            if not np.isfinite(found).all() or (part == _COUNTS and found.min() < 0):
                raise InputError(f"{name}: {part} holds impossible values; copy the model again")
        layers = [tensors[part].reshape(spec.towers, -1) for part in spec.layers]
        return cls(spec, np.hstack(layers), tensors[_COUNTS], provenance)


def _tensors(spec: ModelSpec, weights: Floats, input_counts: Floats) -> dict[str, Floats]:
    return spec.split(weights) | {_COUNTS: input_counts}


def _about(content: bytes) -> Any:
    """Return our metadata, which the safetensors library reads from files but not from bytes."""
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    return json.loads(json.loads(header)["__metadata__"]["visionair"])


def _spec(about: Any, name: str) -> ModelSpec:
    refuse_newer(name, "a model", about["format"], FORMAT_VERSION)
    if about["format"] == 1:
        about = about | {"widths": (15, 25), "feature_version": 1}
    version, widths = about["feature_version"], tuple(map(index, about["widths"]))
    refuse_newer(name, "a model for features", index(version), CURRENT.feature_version)
    ours = {(item.name, item.centre, item.scale): item for item in CURRENT.inputs}
    listed = [(str(key), centre, scale) for key, centre, scale in about["inputs"]]
    foreign = sorted(item[0] for item in listed if item not in ours)
    if foreign and version == CURRENT.feature_version:
        raise InputError(
            f"{name}: made for other inputs ({', '.join(foreign)}); train the model again"
        )
    if not 0 < len(listed) == len(set(listed)):
        raise ValueError("inputs are repeated")
    inputs = Inputs(
        tuple(ours.get(item) or Input(item[0], "retired", *item[1:]) for item in listed)
    )
    by_look = about.get("slopes_by_look") is True
    try:
        kind = ModelSpec if about["format"] == FORMAT_VERSION else EarlierSpec
        spec = kind(inputs, cast("tuple[int, int]", widths), version, by_look)
    except InputError as error:
        raise InputError(f"{name}: {error}; train the model again") from None
    return CURRENT if spec == CURRENT else spec  # which has worked out its sizes already
