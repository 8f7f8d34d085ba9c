"""A private query, and a device's contribution to it.

A private round takes three steps. The server publishes a query: a checkpoint, and a few directions
in which its weights could move. Each device answers with its clipped gradient along them
(`federation/contributing.py`), under masks (`masking.py`) or its own noise. The server opens the
noisy sum, and turns it into a step of the weights (`rounds/private/queries.py`).
"""

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from visionair_model.arrays import Floats, Ints
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.spec import MEMBERS, ModelSpec
from visionair_model.protocol.keys import KEY_BYTES, checked_key
from visionair_model.protocol.masking import MaskingTerms, keys_in, unpacked
from visionair_model.protocol.noise import NOISE_SD
from visionair_model.protocol.update import length

MAX_DIRECTIONS = 96
SHARE_FOR_LENGTH = 0.3
"""A contribution's last number is this share of its allowed length, so a sum shows their total."""
TOWER_GROUPS = np.array([*[0] * MEMBERS, 1, 2])
"""The members' direct paths move together, and each of the last two towers' by itself."""
_DIGEST_BYTES, _SERIAL_BYTES = 32, 4
MAX_LONGEST = 10.0


def direct_size(spec: ModelSpec) -> int:
    """Return how many weights a tower's direct path has. They come last in its row."""
    return (len(spec.design_columns) + 1) * len(spec.gates)


class Directions(NamedTuple):
    """A query's directions, compressed: the hidden layers' part of each mixes a few bases."""

    direct: Floats
    """The direct paths' part, as directions x groups of towers x weights."""
    mixtures: Floats
    """How much of each basis vector a direction has, as directions x bases."""
    bases: Floats
    """Steps of the hidden layers, as bases x members x weights."""

    def in_full(self) -> Floats:
        """Return the directions in full, as directions x all weights."""
        hidden = np.zeros((len(self.direct), len(TOWER_GROUPS), self.bases.shape[2]), np.float32)
        hidden[:, :MEMBERS] = np.tensordot(self.mixtures.astype(np.float32), self.bases, 1)
        rows = np.concatenate([hidden, self.direct[:, TOWER_GROUPS]], axis=2)
        return rows.reshape(len(rows), -1)


@dataclass(frozen=True, eq=False)
class Query:
    checkpoint: Checkpoint
    directions: Directions
    clip_norm: float
    """A device's gradient along the directions is clipped to this length."""
    longest: float
    """The longest contribution, in units of `NOISE_SD`. A device's budget may allow less."""
    helpers: tuple[bytes, ...]
    """The helpers' public keys. With none, each device adds the whole noise itself."""
    round: int
    """The round in which the query was opened."""

    @property
    def size(self) -> int:
        return len(self.directions.direct) + 1

    @cached_property
    def full_directions(self) -> Floats:
        return self.directions.in_full()

    @cached_property
    def projection(self) -> Floats:
        """The matrix that projects a step of the weights onto the directions."""
        return np.linalg.pinv(self.full_directions.astype(float))

    @cached_property
    def terms(self) -> MaskingTerms | None:
        return MaskingTerms(self.helpers, self.size) if self.helpers else None

    @cached_property
    def content(self) -> bytes:
        about = json.dumps(
            {name: getattr(self, name) for name in ("clip_norm", "longest", "round")}
        ).encode()
        texts = {
            "checkpoint": self.checkpoint.to_bytes(),
            "helpers": b"".join(self.helpers),
            "about": about,
        }
        tensors = {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
        parts = self.directions._asdict().items()
        return safetensors.numpy.save(
            tensors | {name: np.ascontiguousarray(part, np.float16) for name, part in parts}
        )

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.content).digest()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            tensors = safetensors.numpy.load(content)
            about = json.loads(tensors["about"].tobytes())
            query = cls(
                Checkpoint.from_bytes(tensors["checkpoint"].tobytes()),
                Directions(*(tensors[name] for name in Directions._fields)),
                float(about["clip_norm"]),
                float(about["longest"]),
                keys_in(tensors["helpers"].tobytes()),
                int(about["round"]),
            )
            query._check()
        except (SafetensorError, KeyError, TypeError, ValueError, OverflowError):
            raise InputError("the private query is damaged; tell the server's operator") from None
        vars(query)["content"] = content
        return query

    def weights_step(self, along: Floats) -> Floats:
        """Return the step of the weights that goes this far along each direction."""
        step = np.einsum("d,dw->w", along, self.full_directions)
        return np.reshape(step, self.checkpoint.spec.shape)

    def is_plausible(self, total: Ints, devices: int, noise_variance: float) -> bool:
        """Return whether honest devices could sum to `total`. It errs once in a billion sums."""
        noise = math.sqrt(noise_variance) * (math.sqrt(self.size) + 6 / math.sqrt(2))
        return length(total / NOISE_SD) <= devices * self.longest + noise

    def _check(self) -> None:
        spec, count, bases = self.checkpoint.spec, self.size - 1, len(self.directions.bases)
        direct, groups = direct_size(spec), TOWER_GROUPS[-1] + 1
        shapes = (count, groups, direct), (count, bases), (bases, MEMBERS, spec.shape[1] - direct)
        if tuple(part.shape for part in self.directions) != shapes:
            raise ValueError("the directions do not fit the network")
        lengths_fit = 0 < self.longest <= MAX_LONGEST and 0 < self.clip_norm < math.inf
        if not (0 < count <= MAX_DIRECTIONS and lengths_fit):
            raise ValueError("out of range")
        _ = self.terms  # which checks the helpers' keys


class Contribution(NamedTuple):
    query_digest: bytes
    serial: int
    """The device's count of its contributions, which exposes a budget restored from a backup."""
    numbers: bytes
    """A masked upload, or the numbers under the device's own noise."""

    def to_bytes(self) -> bytes:
        return self.query_digest + self.serial.to_bytes(_SERIAL_BYTES, "little") + self.numbers

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        at = _DIGEST_BYTES + _SERIAL_BYTES
        serial = int.from_bytes(content[_DIGEST_BYTES:at], "little")
        return cls(content[:_DIGEST_BYTES], serial, content[at:])

    def sender(self, query: Query) -> bytes | None:
        """Return the sender's public key, or None if unmasked. Raise ValueError if malformed."""
        if query.terms and len(self.numbers) == query.terms.upload_bytes:
            if (key := checked_key(self.numbers[:KEY_BYTES])) in query.helpers:
                raise ValueError("a helper's key")
            return key
        if not query.is_plausible(unpacked(self.numbers, query.size), 1, 1):
            raise ValueError("too long")
        return None
