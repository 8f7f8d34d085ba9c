"""Cameras that sign their own HTTPS certificate, and pinning it by its fingerprint."""

import hashlib
import re
import ssl

import httpx

from visionair_model.errors import InputError


def parse_fingerprint(text: str) -> str:
    """Return the bare hex digits of a SHA-256, as a browser or OpenSSL shows one."""
    digits = re.sub(r"^sha-?256( fingerprint)?[:=]|[:\s]", "", text.strip().lower())
    if not re.fullmatch(r"[\da-f]{64}", digits):
        raise InputError("--fingerprint: give the certificate's SHA-256, which is 64 hex digits")
    return digits


def pinned_context(fingerprint: str) -> ssl.SSLContext:
    """Return a context that accepts only that certificate, and checks it before sending."""

    class PinnedSocket(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            if (shown := _fingerprint(self.getpeercert(binary_form=True) or b"")) != fingerprint:
                self.close()
                raise InputError(
                    f"its certificate is not the pinned one, but {shown}; if you replaced or "
                    "reset the camera, give that as --fingerprint"
                )

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.sslsocket_class = PinnedSocket
    return context


def tls_problem(error: httpx.HTTPError, timeout_s: float) -> str | None:
    """Return what went wrong with HTTPS, if that is why the connection failed."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if not isinstance(cause, ssl.SSLError):
        return None
    if not isinstance(cause, ssl.SSLCertVerificationError):
        return f"HTTPS failed ({cause.reason}); check the scheme and the port"
    url = error.request.url
    try:
        pem = ssl.get_server_certificate((url.host, url.port or 443), timeout=timeout_s)
        shown = _fingerprint(ssl.PEM_cert_to_DER_cert(pem))
    except OSError:
        shown = "SHA256"
    return (
        f"its certificate is not trusted ({cause.verify_message}); if it is the one that the "
        f"camera's own settings show, add --fingerprint {shown}"
    )


def _fingerprint(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest()
