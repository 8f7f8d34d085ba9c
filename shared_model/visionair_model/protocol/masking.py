"""Secure aggregation in one upload, with some always-on devices as its helpers.

A sender splits its numbers into a share for each helper (Shamir 1979), and hides each share under a
mask that only the two of them can work out (Bonawitz et al. 2017). The server adds the uploads up.
Each helper then releases the sum of its masks, once, and enough of those open the sum.
"""

import hashlib
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from visionair_model.arrays import Ints
from visionair_model.protocol.keys import KEY_BYTES, KeyPair, checked_key
from visionair_model.protocol.noise import NOISE_SD

PRIME = 2**31 - 1
MIN_HELPERS, MAX_HELPERS = 2, 9
MAX_SENDERS = 20_000
"""A masked sum has at most this many: their keys fit one message, and their sum cannot wrap."""
_MAX_SIZE = 100_000


@dataclass(frozen=True)
class MaskingTerms:
    """The parameters of one sum. Every mask depends on them, so other terms cannot open it."""

    helpers: tuple[bytes, ...]
    """The helpers' public keys, each of which serves for one sum."""
    size: int
    """How many numbers each sender's vector has."""
    is_noisy: bool = True
    """Whether a sum must hold the helpers' noise. Only a simulation's may lack it."""

    def __post_init__(self) -> None:
        keys = set(map(checked_key, self.helpers))
        if not MIN_HELPERS <= len(keys) == len(self.helpers) <= MAX_HELPERS:
            raise ValueError("too few or too many helpers")
        if not 0 < self.size <= _MAX_SIZE:
            raise ValueError("no such size")

    def to_bytes(self) -> bytes:
        return bytes([self.is_noisy]) + self.size.to_bytes(4, "little") + b"".join(self.helpers)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(keys_in(content[5:]), int.from_bytes(content[1:5], "little"), bool(content[0]))

    @property
    def threshold(self) -> int:
        """How many helpers it takes to open a sum, and how many add noise to it.

        Any two such groups share two helpers, so one that conspires cannot open two sums. A
        simulation's exact sum needs only a majority.
        """
        return (len(self.helpers) + self.is_noisy) // 2 + 1

    @property
    def helper_variance(self) -> int:
        """The variance of one helper's noise: enough even if another helper subtracts its own."""
        return math.ceil(NOISE_SD**2 / (self.threshold - 1))

    @property
    def upload_bytes(self) -> int:
        return KEY_BYTES + 4 * len(self.helpers) * self.size

    def masked(self, numbers: Ints, sender: KeyPair) -> bytes:
        """Return the upload of masked shares. `sender` must mask nothing else on these terms."""
        points = np.arange(1, len(self.helpers) + 1)[:, None]
        shares = np.zeros((len(self.helpers), self.size), np.int64)
        for _ in range(self.threshold - 1):
            shares = (shares + _uniform(os.urandom(8 * self.size))) * points % PRIME
        masks = [self._mask(sender.agreed_with(key), sender.public, key) for key in self.helpers]
        return sender.public + packed((shares + numbers + masks) % PRIME)

    def released(self, helper: KeyPair, senders: Iterable[bytes]) -> Ints:
        """Return the sum of the masks that one helper shares with `senders`."""
        masks = (self._mask(helper.agreed_with(key), key, helper.public) for key in senders)
        return sum(masks, np.zeros(self.size, np.int64)) % PRIME

    def shares_in(self, upload: bytes) -> Ints:
        """Return an upload's masked shares, as helpers x numbers, or raise ValueError."""
        return unpacked(upload[KEY_BYTES:], len(self.helpers), self.size)

    def opened(self, summed_shares: Ints, released: Mapping[bytes, Ints]) -> Ints:
        """Recover the sum by Lagrange interpolation, from enough helpers' released masks."""
        points = {self.helpers.index(key) + 1: masks for key, masks in released.items()}
        total = np.zeros(self.size, np.int64)
        for point, masks in points.items():
            others = (other * pow(other - point, -1, PRIME) for other in points if other != point)
            share = (summed_shares[point - 1] - masks) % PRIME
            total += share * (math.prod(others) % PRIME) % PRIME
        return (total + PRIME // 2) % PRIME - PRIME // 2

    @cached_property
    def _prefix(self) -> bytes:
        return b"visionair mask" + self.to_bytes()

    def _mask(self, agreed: bytes, sender: bytes, helper: bytes) -> Ints:
        stream = hashlib.shake_256(self._prefix + sender + helper + agreed)
        return _uniform(stream.digest(8 * self.size))


def keys_in(content: bytes) -> tuple[bytes, ...]:
    return tuple(content[at : at + KEY_BYTES] for at in range(0, len(content), KEY_BYTES))


def packed(numbers: Ints) -> bytes:
    return numbers.astype("<i4").tobytes()


def unpacked(content: bytes, *shape: int) -> Ints:
    """Undo `packed`. Raise ValueError unless the numbers have that shape."""
    return np.frombuffer(content, "<i4").reshape(shape).astype(np.int64)


def _uniform(random_bytes: bytes) -> Ints:
    return np.asarray(np.frombuffer(random_bytes, "<u8") % np.uint64(PRIME), np.int64)
