"""Serving a site from a thread, so that its caller is free to wait or to do other work."""

import errno
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

import uvicorn
from starlette.types import ASGIApp

from visionair_web.access import Access


@contextmanager
def serving(app: ASGIApp, access: Access) -> Iterator[str]:
    """Serve `app` while the block runs, and yield the link to open, with its token if any."""
    tls = access.tls
    config = uvicorn.Config(
        app,
        log_config=None,
        # An access log would hold the token and photos' places.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        loop="asyncio",
        ws="none",
        timeout_keep_alive=30,
        timeout_graceful_shutdown=3,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    config.load()
    server = uvicorn.Server(config)
    with listening(access.host, access.port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise OSError("the web server did not start")
                time.sleep(0.01)
            yield _link(access, listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


def listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=1024)
    except OSError as error:
        cause = (
            "it is in use; stop what uses it, or choose another port"
            if error.errno == errno.EADDRINUSE
            else "check that the address is this computer's, and that the port is 1024 or more"
        )
        raise OSError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Without this, each answer's body waits some 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _link(access: Access, port: int) -> str:
    host = socket.gethostname() if access.host in ("0.0.0.0", "::") else access.host
    place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    query = f"?token={quote(access.token)}" if access.token else ""
    return f"{'https' if access.tls else 'http'}://{place}/{query}"
