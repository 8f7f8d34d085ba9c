"""P-256 keys, as bytes: a secret number, and a public point in compressed form (SEC 1)."""

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

KEY_BYTES = 33
_CURVE = ec.SECP256R1()


class KeyPair:
    def __init__(self, secret: bytes | None = None) -> None:
        """A new one, unless `secret` is given."""
        self._key = (
            ec.derive_private_key(int.from_bytes(secret), _CURVE)
            if secret
            else ec.generate_private_key(_CURVE)
        )
        self.public = self._key.public_key().public_bytes(
            Encoding.X962, PublicFormat.CompressedPoint
        )

    @property
    def secret(self) -> bytes:
        return self._key.private_numbers().private_value.to_bytes(32)

    def agreed_with(self, public: bytes) -> bytes:
        """By elliptic-curve Diffie-Hellman."""
        return self._key.exchange(ec.ECDH(), _point(public))


def checked_key(public: bytes) -> bytes:
    """Raises ValueError unless it is a point of the curve."""
    _point(public)
    return public


def _point(public: bytes) -> ec.EllipticCurvePublicKey:
    if len(public) != KEY_BYTES:
        raise ValueError("not a compressed point")
    return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, public)
