"""In place of `visionair_model.protocol.keys`, by noble-curves: WebCrypto is asynchronous."""

import base64
import textwrap
from typing import Self

from host import p256
from js import Object
from pyodide.ffi import JsException, to_js

KEY_BYTES = 33
# The DER of a P-256 key up to its numbers (RFC 5480, and RFC 5915 inside PKCS #8).
_CURVE = "301306072a8648ce3d020106082a8648ce3d030107"
_BEFORE_PUBLIC = bytes.fromhex(f"3059{_CURVE}034200")
_BEFORE_SECRET = bytes.fromhex(f"3041020100{_CURVE}042730250201010420")
_SECRET_MARK = _BEFORE_SECRET[-5:]


class KeyPair:
    def __init__(self, secret: bytes | None = None) -> None:
        self.secret: bytes = secret or p256.utils.randomSecretKey().to_bytes()
        self.public: bytes = p256.getPublicKey(to_js(self.secret), True).to_bytes()

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        der = base64.b64decode(b"".join(pem.splitlines()[1:-1]))
        return cls(der[der.index(_SECRET_MARK) + len(_SECRET_MARK) :][:32])

    def to_pem(self) -> bytes:
        return _pem("PRIVATE", _BEFORE_SECRET + self.secret)

    @property
    def public_pem(self) -> bytes:
        point = p256.getPublicKey(to_js(self.secret), False).to_bytes()
        return _pem("PUBLIC", _BEFORE_PUBLIC + point)

    def signature(self, text: bytes) -> bytes:
        as_der = to_js({"format": "der"}, dict_converter=Object.fromEntries)
        return bytes(p256.sign(to_js(text), to_js(self.secret), as_der).to_bytes())

    def agreed_with(self, public: bytes) -> bytes:
        return bytes(p256.getSharedSecret(to_js(self.secret), to_js(public)).to_bytes()[1:])


def checked_key(public: bytes) -> bytes:
    try:
        if len(public) == KEY_BYTES and p256.Point.fromBytes(to_js(public)):
            return public
    except JsException:
        pass
    raise ValueError("not a compressed point")


def _pem(kind: str, der: bytes) -> bytes:
    lines = textwrap.fill(base64.b64encode(der).decode(), 64)
    return f"-----BEGIN {kind} KEY-----\n{lines}\n-----END {kind} KEY-----\n".encode()
