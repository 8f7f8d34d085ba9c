"""An always-on device's part as a helper in secure aggregation. It never sees a contribution."""

import hashlib
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

from visionair_client.federation.contributing import Notes
from visionair_model.protocol.keys import KeyPair, checked_key
from visionair_model.protocol.masking import MAX_SENDERS, MaskingTerms, packed
from visionair_model.protocol.noise import discrete_gaussian
from visionair_model.protocol.query import MAX_DIRECTIONS

_NOTE = "helper"
_MOST_TERMS_PER_KEY = 100


class UnsafeError(Exception):
    """What the server asks for could open a sum that lacks its noise, or open one twice."""


@dataclass(frozen=True)
class Helper:
    notes: Notes
    rng: Random

    def key(self) -> bytes:
        """Return a public key for one sum. It stays the same until the masks have been released."""
        if "secret" not in self._kept():
            self.notes.keep_notes({_NOTE: {"secret": KeyPair().secret.hex()}})
        return self._key_pair().public

    def noise(self, terms: MaskingTerms) -> bytes:
        """Return this helper's noise as a masked upload. The same terms get the same noise."""
        key_pair, kept = self._key_pair(terms), self._kept()
        digest, seen_terms = hashlib.sha256(terms.to_bytes()).hexdigest(), kept.get("asked_on", [])
        if terms.size > MAX_DIRECTIONS + 1:
            raise UnsafeError
        if digest not in seen_terms:
            if len(seen_terms) >= _MOST_TERMS_PER_KEY:
                self.notes.keep_notes({_NOTE: None})  # the next sum gets a new key
                raise UnsafeError
            kept = {"noise_seed": self.rng.randbytes(32).hex()} | kept
            kept["asked_on"] = [*seen_terms, digest]
            self.notes.keep_notes({_NOTE: kept})
        rng = _Stream(f"{kept['noise_seed']} {kept['asked_on'].index(digest)}")
        return terms.masked(discrete_gaussian(terms.helper_variance, terms.size, rng), key_pair)

    def release(self, terms: MaskingTerms, senders: tuple[bytes, ...]) -> bytes:
        """Return the sum of its masks with `senders`, and erase its key so it opens no other."""
        digest = hashlib.sha256(terms.to_bytes() + b"".join(senders)).hexdigest()
        if self._kept().get("released") != digest:
            key_pair, distinct = self._key_pair(terms), set(map(checked_key, senders))
            lacks_noise = terms.is_noisy and len(distinct & set(terms.helpers)) < terms.threshold
            if lacks_noise or not len(distinct) == len(senders) <= MAX_SENDERS + terms.threshold:
                raise UnsafeError
            masks = packed(terms.released(key_pair, senders))
            self.notes.keep_notes({_NOTE: {"released": digest, "masks": masks.hex()}})
        return bytes.fromhex(self._kept()["masks"])

    def _kept(self) -> dict[str, Any]:
        return dict(self.notes.note(_NOTE) or {})

    def _key_pair(self, terms: MaskingTerms | None = None) -> KeyPair:
        if not (secret := self._kept().get("secret")):
            raise UnsafeError
        key_pair = KeyPair(bytes.fromhex(secret))
        if terms and key_pair.public not in terms.helpers:
            raise UnsafeError
        return key_pair


class _Stream(Random):
    """Random bits from a secret by SHAKE-256, since Python's generator could be predicted."""

    def __init__(self, secret: str) -> None:
        super().__init__()
        self._secret, self._draws = secret, count()

    def getrandbits(self, bits: int, /) -> int:
        stream = hashlib.shake_256(f"{self._secret} {next(self._draws)}".encode())
        return int.from_bytes(stream.digest(bits // 8 + 1)) % (1 << bits)
