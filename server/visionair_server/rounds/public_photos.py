"""The measures of rendered photos, which are public. They guide queries and guard steps."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from visionair_model.arrays import Floats, Ints
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import LIMIT, OF_A_KNOWN_VIEW, Inputs
from visionair_model.model.network import design, evidence_of, physical_weights
from visionair_model.model.spec import CURRENT
from visionair_model.storage.files import write_atomically

FILE = Path(__file__).with_name("public_photos.safetensors")
# An input is stored in one byte.
_STEP, _UNKNOWN = LIMIT / 127, -128
_HAZIEST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class PublicPhotos:
    examples: Examples
    city: Ints
    camera: Ints
    haze: Floats
    """This ranks the photos by haze, whichever inputs `examples` has."""

    def haziest_and_usual(self) -> tuple[Floats, Floats]:
        """Return the inputs of the photos with the thickest haze, and of as many of all kinds."""
        rows, every = self.examples.inputs, round(1 / _HAZIEST_SHARE)
        return rows[np.argsort(-self.haze, kind="stable")[: len(rows) // every]], rows[::every]

    def save(self, inputs: Inputs, path: Path = FILE) -> None:
        photos = self.examples
        whole = {"day": photos.day, "fold": photos.fold, "view": photos.view}
        whole |= {"city": self.city, "camera": self.camera}
        tensors = {name: values.astype(np.int32) for name, values in whole.items()} | {
            "inputs": np.nan_to_num(photos.inputs / _STEP, nan=_UNKNOWN).round().astype(np.int8),
            "pm25": photos.pm25.astype(np.float16),
            "names": np.frombuffer(json.dumps(inputs.names).encode(), np.uint8),
        }
        in_order = {name: np.ascontiguousarray(values) for name, values in tensors.items()}
        write_atomically(path, safetensors.numpy.save(in_order))


@lru_cache(1)
def public_photos(inputs: Inputs, without_city: int | None = None) -> PublicPhotos:
    """Return the photos with these inputs, without the city that a simulation is scored on."""
    stored = safetensors.numpy.load_file(FILE)
    names = json.loads(stored.pop("names").tobytes())
    rows = {name: values[stored["city"] != without_city] for name, values in stored.items()}
    scaled = np.where(rows["inputs"] == _UNKNOWN, np.nan, rows["inputs"] * _STEP)
    padded = np.pad(scaled, ((0, 0), (0, 1)), constant_values=np.nan).astype(np.float32)
    own, current = (
        padded[:, [names.index(name) if name in names else -1 for name in wanted.names]]
        for wanted in (inputs, CURRENT.inputs)
    )
    about = rows["pm25"].astype(float), rows["day"], rows["fold"], rows["view"]
    return PublicPhotos(Examples(own, *about), rows["city"], rows["camera"], haze_of(current))


def as_single_photos(model: Checkpoint, rows: Floats) -> Floats:
    """Stack four design matrices of `rows` at an unknown view, with and without weather or time."""
    inputs, unlearned = model.spec.inputs, model.seen_inputs.unlearned
    lacking = (), ("weather",), ("time",), ("weather", "time")
    hidden = (unlearned | inputs.in_blocks(*OF_A_KNOWN_VIEW, *blocks) for blocks in lacking)
    return np.vstack([design(inputs, rows, one) for one in hidden])


def haze_of(rows: Floats) -> Floats:
    """Return the log PM2.5 that physics alone reads from rows of the current inputs."""
    return np.asarray(evidence_of(CURRENT, physical_weights(CURRENT), rows).averaged().log_pm25)
