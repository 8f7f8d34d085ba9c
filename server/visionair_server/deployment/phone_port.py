"""The second port, for phones: a browser cannot pin a certificate, and needs CORS headers."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from visionair_model.errors import InputError
from visionair_model.protocol import wire

_SENT = (wire.KEY_HEADER, wire.TIME_HEADER, wire.SIGNATURE_HEADER, wire.VERSION_HEADER)
_READ = (
    *(wire.EDITION_HEADER, wire.VERSION_HEADER, wire.PRIVACY_HEADER, wire.MASKED_HEADER),
    *(wire.QUERY_HEADER, wire.SERIAL_HEADER, "date"),
)


@dataclass(frozen=True)
class PhonePort:
    app_url: str
    """Where the phone app is hosted. No other web page may call this port."""
    public_url: str
    """Where phones reach this port."""
    port: int
    certificate: Path | None = None
    key: Path | None = None
    """Without these two it speaks plain HTTP on loopback, to a reverse proxy."""

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"https://{wire.PUBLIC_ADDRESS}/?", self.public_url, re.A):
            raise InputError("--public-url: give an address such as https://air.example.org")
        secure = r"(https://|http://(?=(localhost|127\.0\.0\.1)([:/]|$)))"
        if not re.fullmatch(rf"{secure}{wire.PUBLIC_ADDRESS}/?", self.app_url, re.A):
            raise InputError("--app-url: give an address such as https://app.example.org/air/")
        if self.certificate or self.key:
            try:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.certificate or "", self.key)
            except OSError:
                raise InputError(
                    "--certificate and --key: not a PEM certificate and its key; check both"
                ) from None

    @property
    def for_invitations(self) -> dict[str, str]:
        address = self.public_url.removeprefix("https://").rstrip("/")
        return {"address": address, "app_url": self.app_url}

    @property
    def origin(self) -> str:
        """Return the app's origin, as a browser spells it."""
        parts = urlsplit(self.app_url.lower())
        usual_port = ":443" if parts.scheme == "https" else ":80"
        return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"

    def guarding(self, routes: ASGIApp) -> ASGIApp:
        """Wrap the routes, so that they answer the app's own page and refuse any other."""
        allowing = CORSMiddleware(
            routes, [self.origin], ["GET", "POST"], _SENT, expose_headers=_READ, max_age=7200
        )

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            # Every answer names the origin, or a proxy could keep one that browsers must refuse.
            is_ours = MutableHeaders(scope=scope).setdefault("origin", self.origin) == self.origin
            refusal = JSONResponse({"detail": "only the phone app's own page may ask"}, 403)
            await (allowing if is_ours else refusal)(scope, receive, send)

        return guarded
