"""P-256 keys. The phone app replaces this module with its own.

As bytes, they are a secret number, and a public point in compressed form (SEC 1).
"""

from typing import Self, cast

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

KEY_BYTES = 33
_CURVE = ec.SECP256R1()


class KeyPair:
    def __init__(self, secret: bytes | None = None) -> None:
        """Make a new key pair, unless `secret` gives an existing one."""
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

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        """Read a private key. Raises ValueError if it is damaged."""
        key = cast(ec.EllipticCurvePrivateKey, serialization.load_pem_private_key(pem, None))
        return cls(key.private_numbers().private_value.to_bytes(32))

    def to_pem(self) -> bytes:
        unencrypted = serialization.NoEncryption()
        return self._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, unencrypted)

    @property
    def public_pem(self) -> bytes:
        return self._key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)

    def signature(self, text: bytes) -> bytes:
        """Sign `text` by ECDSA with SHA-256, and return the signature as DER."""
        return self._key.sign(text, ec.ECDSA(hashes.SHA256()))

    def agreed_with(self, public: bytes) -> bytes:
        """Return the secret shared with the owner of `public`, by Diffie-Hellman."""
        return self._key.exchange(ec.ECDH(), _point(public))


def checked_key(public: bytes) -> bytes:
    """Return the public key, or raise ValueError unless it is a point of the curve."""
    _point(public)
    return public


def _point(public: bytes) -> ec.EllipticCurvePublicKey:
    if len(public) != KEY_BYTES:
        raise ValueError("not a compressed point")
    return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, public)
