"""The page's requests, answered by the same FastAPI routes as on a computer."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import host
from pyodide.ffi import to_js
from starlette.types import Message

from visionair_client.membership import Membership
from visionair_client.page.routes import STATUSES, device_routes
from visionair_phone import routes
from visionair_phone.browser.decoding import decoded_by_the_browser
from visionair_web.api import new_api

# The log is stored only once a request has been answered. These may send something before that.
_MAY_SEND = re.compile(r"network/(join|call-in)|[?&]fetch_\w+=true")
_MARK = "sending"
_CUT_OFF = "The app was closed during a call-in or a look-up, whose requests may be missing here"


def answerer(home: Path) -> Callable[..., Awaitable[Any]]:
    """Return the function that answers a request, for the device in `home`."""
    if (mark := home / _MARK).exists():
        with Membership(home) as membership:
            membership.record("a server", _MARK, _CUT_OFF, {}, b"")
        mark.unlink()
    routers = device_routes(home, on_phone=True) | {"Phone": routes.routes(home, host.store)}
    app = new_api("phone", routers, STATUSES)

    async def answer(method: str, url: str, content_type: str, body: Any) -> Any:
        """Return the response's status, content type and content."""
        path, _, query = url.partition("?")
        content, sent = body.to_bytes(), list[Message]()
        scope = {"type": "http", "method": method, "path": f"/{path}"} | {
            "query_string": query.encode(),
            "headers": [(b"content-type", content_type.encode())],
        }

        async def receive() -> Message:
            return {"type": "http.request", "body": content}

        async def send(message: Message) -> None:
            sent.append(message)

        if _MAY_SEND.search(url):
            mark.touch()
            await host.store()
        async with decoded_by_the_browser(
            content if path in ("api/estimate", "api/photos") else b""
        ):
            await app(scope, receive, send)
        mark.unlink(missing_ok=True)
        kind = dict(sent[0]["headers"]).get(b"content-type", b"").decode()
        return to_js([sent[0]["status"], kind, b"".join(one["body"] for one in sent[1:])])

    return answer
