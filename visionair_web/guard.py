"""The checks that every request passes first, and the headers that every answer carries."""

import re
import secrets
from html import escape

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from visionair_web.access import Access

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")
# These are the same on every computer, and hold nothing of the user's.
_WITHOUT_TOKEN = re.compile(r"/(docs|openapi\.json|health|static/.*)?")
# Parsed, JSON takes many times its size in memory.
_MAX_JSON_BYTES = 1_000_000
# It has its own style, since a visitor who is refused gets no other file.
_NOTICE = """<!doctype html><html lang="en"><title>VisionAir</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<body style="max-width: 30rem; margin: 20vh auto; padding: 1rem; font: 1.1rem/1.5 system-ui">
<h1>VisionAir</h1><p>{}</p>"""
_NEEDS_TOKEN = "Open the link that VisionAir printed when it last started."
_HEADERS = {
    # Plotly and Swagger UI write their own style elements. Scripts come from this server alone.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data: blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Middleware that refuses other web pages, visitors without the token, and huge bodies."""

    def __init__(self, app: ASGIApp, access: Access, max_body_bytes: int) -> None:
        self._app = app
        self._access = access
        self._max_body_bytes = max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # Photos and results stay out of the browser's cache; scripts may be revalidated.
                static = scope["path"].startswith("/static/")
                headers["Cache-Control"] = "no-cache" if static else "no-store"
            await send(message)

        request = Request(scope)
        refusal = self._bad_origin(request) or self._bad_token(request) or self._bad_size(request)
        return await (refusal or self._app)(scope, receive, send_with_headers)

    def _bad_origin(self, request: Request) -> Response | None:
        # Behind a reverse proxy, neither the Host nor the Origin is the page's own.
        if self._access.public and request.method in ("GET", "HEAD"):
            return None
        host = request.headers.get("host", "").lower()
        named = _HOST.fullmatch(host)
        if not named or not self._access.answers_to(named[1] or named[2]):
            return _refused(request, 403, "This page does not answer to that host name.")
        own_origin = f"{request.scope['scheme']}://{host}"
        # Browsers leave Origin off images and scripts, but say where those are loaded from.
        foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if request.headers.get("origin", own_origin) != own_origin or (
            foreign and not _opens_the_page(request)
        ):
            return _refused(request, 403, "Requests from other web pages are refused.")
        return None

    def _bad_token(self, request: Request) -> Response | None:
        """Ask for a bearer token, also of browsers: a cookie would go to every port of a host."""
        token = self._access.token
        if token is None or _WITHOUT_TOKEN.fullmatch(request.scope["path"]):
            return None
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if secrets.compare_digest(bearer.encode(), token.encode()):
            return None
        refusal = _refused(request, 401, _NEEDS_TOKEN)
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal

    def _bad_size(self, request: Request) -> Response | None:
        if "transfer-encoding" in request.headers:
            return _refused(request, 411, "Send the body with a Content-Length.")
        is_json = "json" in request.headers.get("content-type", "").lower()
        most = min(self._max_body_bytes, _MAX_JSON_BYTES) if is_json else self._max_body_bytes
        if int(request.headers.get("content-length", 0)) > most:
            what, remedy = (
                ("JSON is", "less at a time") if is_json else ("Uploads are", "a smaller copy")
            )
            return _refused(request, 413, f"{what} limited to {most / 1e6:g} MB; send {remedy}.")
        return None


def _opens_the_page(request: Request) -> bool:
    """Return whether a link to the front page was followed, which the linking page cannot read."""
    wanted = request.method, request.scope["path"], request.headers.get("sec-fetch-dest")
    return wanted == ("GET", "/", "document")


def _refused(request: Request, status: int, reason: str) -> Response:
    if request.scope["path"] == "/":
        return HTMLResponse(_NOTICE.format(escape(reason)), status)
    return JSONResponse({"detail": reason}, status)
