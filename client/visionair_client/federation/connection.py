"""The one way out of this device: TLS, signed requests, bounded answers, and a log."""

import re
import ssl
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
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
    """A request failed, and trying again later may help. The text says what happened."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


@dataclass(frozen=True)
class Announcement:
    """What the server said in the headers of its last answer. `wire` describes them."""

    edition: str = ""
    privacy: str = ""
    masked: bool = False
    version_difference: str | None = None
    query: str = ""
    serial: int = 0
    allows_open_camera: bool = False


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
        self.announced = Announcement()

    def close(self) -> None:
        self._client.close()

    def download(self, route: str, digest: str, what: str, most_bytes: int) -> bytes:
        """Fetch a file by an unsigned request. Raises InputError if its digest does not match."""
        if re.fullmatch(r"[\w-]{43}", digest, re.A):
            asked = f"{route}/{digest}", f"Asked for {what}"
            content = self.request("GET", *asked, most_bytes=most_bytes, is_signed=False)
            if wire.digest(content) == digest:
                return content
        raise InputError(f"{what} does not match its digest")

    def request(
        self,
        method: str,
        route: str,
        what: str,
        body: bytes = b"",
        headers: Mapping[str, str] = {},
        *,
        most_bytes: int = wire.MAX_MESSAGE_BYTES,
        round_number: int | None = None,
        is_signed: bool = True,
    ) -> bytes:
        """Send `body`, and return the answer's. `what` describes the request in the owner's log."""
        # A signature by a wrong clock is refused. The refusal gives the server's time to try again.
        for _ in range(2):
            signature = self._signature() if is_signed else {}
            request = self._client.build_request(
                method, route, content=body, headers={**headers, **signature}
            )
            self._log.record(self._address, route, what, request.headers, body, round_number)
            response, answer = self._send(request, most_bytes)
            if signature:  # An unsigned request may have been answered from a proxy's cache.
                self._take_in_headers(response)
            if response.status_code == httpx.codes.OK:
                return answer
            if response.status_code != httpx.codes.UNAUTHORIZED:
                break
        status = response.status_code
        raise UnreachableError(f"it answered with status {status}", status)

    def _send(self, request: httpx.Request, most_bytes: int) -> tuple[httpx.Response, bytes]:
        answer, deadline = bytearray(), time.monotonic() + _LONGEST_ANSWER_S
        try:
            with closing(self._client.send(request, stream=True)) as response:
                for chunk in response.iter_raw():  # raw, so that nothing is ever decompressed
                    answer += chunk
                    if len(answer) > most_bytes or time.monotonic() > deadline:
                        raise UnreachableError("its answer is too large or too slow")
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UnreachableError("its certificate is not the one that was pinned") from None
            cause = re.sub(r"^\[.*?\] |\.$", "", printable(str(error))).lower()
            raise UnreachableError(cause or "no answer") from None
        return response, bytes(answer)

    def _take_in_headers(self, response: httpx.Response) -> None:
        headers = response.headers
        with suppress(KeyError, ValueError):
            self._clock_offset_s = parsedate_to_datetime(headers["date"]).timestamp() - time.time()
        if response.is_success:
            serial = headers.get(wire.SERIAL_HEADER, "")
            self.announced = Announcement(
                edition=printable(headers.get(wire.EDITION_HEADER, ""), ascii_only=True),
                privacy=printable(headers.get(wire.PRIVACY_HEADER, "")),
                masked=headers.get(wire.MASKED_HEADER) == "1",
                version_difference=wire.version_difference(headers),
                query=headers.get(wire.QUERY_HEADER, ""),
                serial=int(serial) if re.fullmatch(r"\d{1,9}", serial, re.A) else 0,
                allows_open_camera=headers.get(wire.OPEN_HEADER) == "1",
            )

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
