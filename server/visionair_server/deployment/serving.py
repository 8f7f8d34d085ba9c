"""`server run`: the ports, the rounds and the bulletin, each kept going."""

import asyncio
import socket
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.bulletin.staleness import newest_pm25_at
from visionair_model.errors import InputError
from visionair_model.progress import Say
from visionair_model.storage.private_files import held
from visionair_server.bulletin.bulletin_publisher import BulletinInputs, BulletinPublisher
from visionair_server.deployment.certificates import CERTIFICATE_FILE, KEY_FILE
from visionair_server.deployment.fleet import Fleet
from visionair_server.deployment.folder import LOCK_FILE, ServerFolder
from visionair_server.deployment.gateway import Gateway
from visionair_server.deployment.phone_port import PhonePort
from visionair_server.deployment.schedule import Schedule, Timetable
from visionair_server.deployment.validation import Validation, keep_validation
from visionair_server.rounds.loop import server_app
from visionair_server.rounds.run_store import RunStore
from visionair_web.serving import listening

_TICK_S = 0.2
_BULLETIN_EVERY_S = 2
_RESTART_AFTER_S = 10
_HEADERS_TIMEOUT_S = 30
_ROUNDS_FAIL = "the rounds have failed, and will be started again; the log says why"


@dataclass(frozen=True)
class ServeOptions:
    bind: str
    timetable: Timetable
    heartbeat_s: float
    validation: Path | None
    sources: BulletinInputs
    phones: PhonePort | None
    command: str
    """As the operator typed it, for the dashboard to repeat once the server has stopped."""


def serve(path: Path, options: ServeOptions, say: Say) -> None:
    """Serve until Ctrl-C. After training, devices still get the checkpoint and the bulletin."""
    running = f"{path}: this server is already running; stop the other `server run` first"
    with ServerFolder(path) as folder, held(path / LOCK_FILE, running), ExitStack() as ports:
        folder.note_heartbeat()
        validation = Validation.read(options.validation) if options.validation else None
        publisher = BulletinPublisher(options.sources, say, path)
        folder.store.keep_note("activity", None)
        _note_bulletin(folder.store, publisher)
        fleet = Fleet(options.heartbeat_s)
        gateway = Gateway(folder, fleet, lambda: publisher.content, say)
        gateway.tick()

        listener = ports.enter_context(listening(options.bind, folder.port))
        servers = {listener: _server(gateway.app(), path / CERTIFICATE_FILE, path / KEY_FILE)}
        if phones := options.phones:
            bind = options.bind if phones.certificate else "127.0.0.1"
            app = phones.guarding(gateway.app(for_phones=True))
            listener = ports.enter_context(listening(bind, phones.port))
            servers[listener] = _server(app, phones.certificate, phones.key)
            say(f"Phones of {phones.app_url} reach {bind}:{phones.port} as {phones.public_url}.")

        # Only now, so that a start that fails leaves these as the last good one had them.
        keep_validation(folder.store, validation)
        folder.store.keep_note("command", options.command)
        folder.store.keep_note("command_folder", str(Path.cwd()))
        folder.store.keep_note("phones", phones and phones.for_invitations)
        privacy = folder.settings.privacy
        say(f"Serving {folder.address} on {options.bind}, with {privacy}. Ctrl-C stops it.")
        jobs = {
            "the rounds": partial(_run_rounds, path, fleet, options.timetable, validation, say),
            "the bulletin": partial(_refresh_bulletin, path, publisher),
        }
        for name, job in jobs.items():
            threading.Thread(target=_keep_going, args=(name, job, say), daemon=True).start()
        asyncio.run(_answer(servers, path, gateway, say))


def _keep_going(name: str, job: Callable[[], None], say: Say) -> None:
    while True:
        try:
            return job()
        except Exception as error:  # such as a full disk; nobody is there to start it again
            say(f"warning: {name} stopped ({error!r}); starting again in {_RESTART_AFTER_S} s")
            time.sleep(_RESTART_AFTER_S)


def _run_rounds(
    path: Path, fleet: Fleet, timetable: Timetable, validation: Validation | None, say: Say
) -> None:
    with ServerFolder(path) as folder:
        schedule = Schedule(folder, fleet, timetable, validation, say)
        try:
            fleet.serve(server_app(folder.store, schedule, validation.rmse if validation else None))
        except Exception:
            folder.store.keep_note("activity", {"doing": _ROUNDS_FAIL, "next": None})
            raise


def _refresh_bulletin(path: Path, publisher: BulletinPublisher) -> None:
    with ServerFolder(path) as folder:
        while True:
            publisher.refresh()
            if publisher.summary != folder.store.note("bulletin"):
                _note_bulletin(folder.store, publisher)
            time.sleep(_BULLETIN_EVERY_S)


def _note_bulletin(store: RunStore, publisher: BulletinPublisher) -> None:
    """Store what `server status` says of the bulletin."""
    content = publisher.content
    newest_at = newest_pm25_at(Bulletin.from_bytes(content)) if content else None
    store.keep_note("newest_pm25_at", newest_at)
    store.keep_note("bulletin", publisher.summary)


class _WithHeadersTimeout(H11Protocol):
    """Closes a connection that never finishes a request's headers, which Uvicorn would keep."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._check = self.loop.call_later(_HEADERS_TIMEOUT_S, self._close_if_idle, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()  # or it would hold the connection's buffers until it is due
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """Drop an idle connection at once. Closing it by TLS would wait for the device."""
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()
        else:
            super().shutdown()

    def _close_if_idle(self, answered_before: object) -> None:
        if self.cycle is answered_before:
            self.transport.abort()
        elif not self.transport.is_closing():
            answered = self.cycle if self.cycle.response_complete else None
            self._check = self.loop.call_later(_HEADERS_TIMEOUT_S, self._close_if_idle, answered)


def _server(app: ASGIApp, certificate: Path | None, key: Path | None) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        http=_WithHeadersTimeout,
        ws="none",
        lifespan="off",
        # Behind a proxy, one phone's failed enrolments would otherwise lock all others out.
        proxy_headers=not certificate,
        server_header=False,
        log_config=None,
        log_level="error",
        access_log=False,
        timeout_keep_alive=_HEADERS_TIMEOUT_S,
        timeout_graceful_shutdown=2,
    )
    config.load()
    if config.ssl:
        config.ssl.num_tickets = 0  # No device resumes a session, and making them takes time.
    return uvicorn.Server(config)


async def _answer(
    servers: dict[socket.socket, uvicorn.Server], path: Path, gateway: Gateway, say: Say
) -> None:
    async def tick() -> None:
        while not any(server.should_exit for server in servers.values()):
            try:
                gateway.tick()
            except (sqlite3.Error, OSError, InputError) as error:
                say(f"warning: {path}: cannot be used just now ({error})")
                await asyncio.sleep(_RESTART_AFTER_S)
            await asyncio.sleep(_TICK_S)
        gateway.close()

    await asyncio.gather(*(server.serve([port]) for port, server in servers.items()), tick())
