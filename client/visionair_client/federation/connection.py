"""The one way out of this device: TLS, signed requests, bounded answers, and a log."""

import re
import ssl
import time
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from visionair_client.membership import Membership
from visionair_data.live.http_client import Client
from visionair_model.errors import InputError
from visionair_model.protocol import wire
from visionair_model.protocol.keys import KeyPair

_TIMEOUT_S = wire.MAX_HEARTBEAT_S + 15
_LONGEST_ANSWER_S = 600
_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME


class UnreachableError(Exception):
    """Trying again later may help. The text says what happened."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Connection:
    """A connection for one thread. Without a `key` it trusts any server, to fetch its authority.

    Without an `authority` to pin, the server needs a certificate that browsers trust.
    """

    def __init__(
        self,
        address: str,
        log: Membership,
        authority: str | None = None,
        key: KeyPair | None = None,
    ) -> None:
        self._address, self._log, self._key = address, log, key
        self._client = Client(
            base_url=f"https://{address}",
            verify=_trusting(authority) if authority else key is not None,
            timeout=httpx.Timeout(_TIMEOUT_S, connect=20),
            trust_env=False,
        )
        self._client.headers.clear()
        self._clock_offset_s = 0.0
        self.announced = wire.Announcement()

    def close(self) -> None:
        self._client.close()

    def download(self, route: str, what: str, most_bytes: int) -> bytes:
        return self._request("GET", route, f"Asked for {what}", b"", most_bytes=most_bytes)

    def download_by_digest(self, route: str, digest: str, what: str, most_bytes: int) -> bytes:
        """Download by an unsigned request. Raises InputError if the digest does not match."""
        if re.fullmatch(r"[\w-]{43}", digest, re.A):
            asked = f"{route}/{digest}", f"Asked for {what}"
            content = self._request("GET", *asked, b"", most_bytes=most_bytes, is_signed=False)
            if wire.digest(content) == digest:
                return content
        raise InputError(f"{what} does not match its digest")

    def enrol(self, token: str) -> str:
        """Enrol this device's key, and return the device's name on the server."""
        what = "The invitation's token and this device's public key"
        return printable(self.post(wire.ENROL, what, token.encode()).decode("utf-8", "replace"))

    def post(
        self,
        route: str,
        what: str,
        body: bytes = b"",
        headers: dict[str, str] | None = None,
        round_number: int | None = None,
    ) -> bytes:
        """Send `body`, and return the answer. `what` describes it in the owner's log."""
        return self._request("POST", route, what, body, headers, round_number=round_number)

    def _request(
        self,
        method: str,
        route: str,
        what: str,
        body: bytes,
        headers: dict[str, str] | None = None,
        *,
        most_bytes: int = wire.MAX_MESSAGE_BYTES,
        round_number: int | None = None,
        is_signed: bool = True,
    ) -> bytes:
        # Flower refuses a signature from a clock 5 s ahead. The refusal tells the server's time.
        for _ in range(2):
            signed = (headers or {}) | (self._signature() if is_signed else {})
            request = self._client.build_request(method, route, content=body, headers=signed)
            self._log.record(self._address, route, what, request.headers, body, round_number)
            status, answer = self._send(request, most_bytes)
            if status != httpx.codes.UNAUTHORIZED:
                break
        if status != httpx.codes.OK:
            raise UnreachableError(f"it answered with status {status}", status)
        return answer

    def _send(self, request: httpx.Request, most_bytes: int) -> tuple[int, bytes]:
        answer, deadline = bytearray(), time.monotonic() + _LONGEST_ANSWER_S
        try:
            response = self._client.send(request, stream=True)
            try:
                for chunk in response.iter_raw():  # raw, so that nothing is ever decompressed
                    answer += chunk
                    if len(answer) > most_bytes or time.monotonic() > deadline:
                        raise UnreachableError("its answer is too large or too slow")
            finally:
                response.close()
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UnreachableError("its certificate is not the one that was pinned") from None
            cause = re.sub(r"^\[.*?\] |\.$", "", printable(str(error))).lower()
            raise UnreachableError(cause or "no answer") from None
        if wire.SIGNATURE_HEADER not in request.headers:  # the answer may be a proxy's old copy
            return response.status_code, bytes(answer)
        with suppress(KeyError, ValueError):
            server_time = parsedate_to_datetime(response.headers["date"])
            self._clock_offset_s = server_time.timestamp() - time.time()
        if response.is_success:
            serial = response.headers.get(wire.SERIAL_HEADER, "")
            self.announced = wire.Announcement(
                printable(response.headers.get(wire.EDITION_HEADER, ""), ascii_only=True),
                printable(response.headers.get(wire.PRIVACY_HEADER, "")),
                response.headers.get(wire.MASKED_HEADER) == "1",
                wire.version_difference(response.headers),
                response.headers.get(wire.QUERY_HEADER, ""),
                int(serial) if re.fullmatch(r"\d{1,9}", serial, re.A) else 0,
                response.headers.get(wire.OPEN_HEADER) == "1",
            )
        return response.status_code, bytes(answer)

    def _signature(self) -> dict[str, str]:
        if self._key is None:
            return {}
        now = datetime.fromtimestamp(int(time.time() + self._clock_offset_s), UTC).isoformat()
        return {
            wire.VERSION_HEADER: wire.VERSION,
            wire.KEY_HEADER: b64encode(self._key.public_pem).decode(),
            wire.TIME_HEADER: now,
            wire.SIGNATURE_HEADER: b64encode(self._key.signature(now.encode())).decode(),
        }


def _trusting(authority: str) -> ssl.SSLContext:
    """Trust only this authority, at any date: a computer with no battery may not know the year."""
    context = ssl.create_default_context(cadata=authority)
    context.verify_flags |= _NO_CHECK_TIME
    return context


def printable(text: str, *, ascii_only: bool = False) -> str:
    """Return a server's words without what could harm a terminal."""
    kept = (c for c in text[:200] if c.isprintable() and (c.isascii() or not ascii_only))
    return "".join(kept)
