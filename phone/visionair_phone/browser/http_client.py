"""In place of `visionair_data.live.http_client`: httpx, over the browser's own requests."""

from typing import Any

import httpx
from js import XMLHttpRequest
from pyodide.ffi import JsException, to_js

# Nothing else is answered meanwhile.
_TIMEOUTS_MS = {"GET": 30_000, "POST": 8000}
# The browser sets these itself, and has already undone an encoding.
_NOT_OURS = {"accept-encoding", "connection", "content-encoding", "content-length", "host"}
_NOT_OURS |= {"user-agent"}


class _Transport(httpx.BaseTransport):
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        exchange = XMLHttpRequest.new()
        try:
            exchange.open(request.method, str(request.url), False)
            exchange.responseType, exchange.timeout = "arraybuffer", _TIMEOUTS_MS[request.method]
            for name, value in request.headers.items():
                if name not in _NOT_OURS:
                    exchange.setRequestHeader(name, value)
            exchange.send(to_js(request.read()) if request.method == "POST" else None)
        except JsException:
            # A browser does not tell a page why.
            raise httpx.ConnectError("no connection, or it does not serve this app") from None
        lines = (line.partition(": ") for line in exchange.getAllResponseHeaders().splitlines())
        headers = [(name, value) for name, _, value in lines if name not in _NOT_OURS]
        body = httpx.ByteStream(exchange.response.to_bytes())
        return httpx.Response(exchange.status, headers=headers, stream=body)


class Client(httpx.Client):
    def __init__(self, **options: Any) -> None:
        """Leave it to the browser to check certificates and to choose proxies."""
        options.update(verify=False, trust_env=False, transport=_Transport())
        super().__init__(**options)
