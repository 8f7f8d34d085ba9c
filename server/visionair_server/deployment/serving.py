"""`server run`: SuperLink, the TLS endpoint, the rounds and the bulletin, each kept going."""

import asyncio
import socket
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.bulletin.staleness import newest_pm25_at
from visionair_model.errors import InputError
from visionair_model.storage.private_files import held
from visionair_server.bulletin.bulletin_publisher import BulletinInputs, BulletinPublisher
from visionair_server.deployment.certificates import CERTIFICATE_FILE, KEY_FILE
from visionair_server.deployment.folder import LOCK_FILE, ServerFolder
from visionair_server.deployment.gateway import Gateway
from visionair_server.deployment.phone_port import PhonePort
from visionair_server.deployment.schedule import Schedule, Timetable
from visionair_server.deployment.superlink import SuperLink
from visionair_server.deployment.validation import Validation, keep_validation
from visionair_server.rounds.loop import server_app
from visionair_server.rounds.run_store import RunStore
from visionair_web.serving import listening

_TICK_S = 0.2
_BULLETIN_EVERY_S = 2
_RESTART_AFTER_S = 10
_HEADERS_TIMEOUT_S = 30
_ROUNDS_FAIL = "the rounds have failed, and will be started again; the log says why"

Say = Callable[[str], None]


@dataclass(frozen=True)
class ServeOptions:
    bind: str
    timetable: Timetable
    deadline_s: float
    heartbeat_s: float
    validation: Path | None = None
    sources: BulletinInputs = field(default_factory=BulletinInputs)
    command: str | None = None
    """As the operator typed it, for the dashboard to repeat once the server has stopped."""
    phones: PhonePort | None = None


def serve(path: Path, service: ServeOptions, say: Say) -> None:
    """Serve until Ctrl-C. After training, devices still get the checkpoint and the bulletin."""
    running = f"{path}: this server is already running; stop the other `server run` first"
    with ServerFolder(path) as folder, held(path / LOCK_FILE, running):
        folder.note_heartbeat()
        validation = Validation.read(service.validation) if service.validation else None
        publisher = BulletinPublisher(service.sources, say, path)
        folder.store.keep_note("activity", None)
        _note_bulletin(folder.store, publisher)
        link = SuperLink(service.heartbeat_s)
        gateway = Gateway(folder, link, lambda: publisher.content, say)
        gateway.tick()

        def rounds() -> None:
            with ServerFolder(path) as own:
                settings = replace(own.settings, deadline_s=service.deadline_s)
                schedule = Schedule(own, settings, service.timetable, validation, say, link)
                score = validation.rmse if validation else None
                try:
                    link.serve(server_app(own.store, schedule, score))
                except Exception:
                    own.store.keep_note("activity", {"doing": _ROUNDS_FAIL, "next": None})
                    raise

        def bulletins() -> None:
            with ServerFolder(path) as own:
                noted = own.store.note("bulletin")
                while True:
                    publisher.refresh()
                    if publisher.summary != noted:
                        noted = publisher.summary
                        _note_bulletin(own.store, publisher)
                    time.sleep(_BULLETIN_EVERY_S)

        with ExitStack() as ports:
            listener = ports.enter_context(listening(service.bind, folder.port))
            servers = {listener: _server(gateway.app, path / CERTIFICATE_FILE, path / KEY_FILE)}
            if phones := service.phones:
                bind = service.bind if phones.certificate else "127.0.0.1"
                site = phones.guarding(gateway.app_for_phones)
                listener = ports.enter_context(listening(bind, phones.port))
                servers[listener] = _server(site, phones.certificate, phones.key)
                say(
                    f"Phones of {phones.app_url} reach {bind}:{phones.port} as {phones.public_url}."
                )
            # Only now, so that a start that fails leaves these as the last good one had them.
            keep_validation(folder.store, validation)
            folder.store.keep_note("command", service.command)
            folder.store.keep_note("command_folder", str(Path.cwd()))
            folder.store.keep_note("phones", phones and phones.for_invitations)
            say(
                f"Serving {folder.address} on {service.bind}, with {folder.settings.privacy}. "
                "Ctrl-C stops it."
            )
            for name, job in (("the rounds", rounds), ("the bulletin", bulletins)):
                threading.Thread(target=_keep_going, args=(name, job, say), daemon=True).start()
            asyncio.run(_answer(servers, path, gateway, link, say))


def _note_bulletin(store: RunStore, publisher: BulletinPublisher) -> None:
    content = publisher.content
    newest_at = newest_pm25_at(Bulletin.from_bytes(content)) if content else None
    store.keep_note("newest_pm25_at", newest_at)
    store.keep_note("bulletin", publisher.summary)


def _keep_going(name: str, job: Callable[[], None], say: Say) -> None:
    while True:
        try:
            return job()
        except Exception as error:  # a full disk, say: nobody is there to start it again
            say(f"warning: {name} stopped ({error!r}); starting again in {_RESTART_AFTER_S} s")
            time.sleep(_RESTART_AFTER_S)


class _WithHeadersTimeout(H11Protocol):
    """Uvicorn alone would keep a connection that never finishes a request's headers for ever."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._check = self.loop.call_later(_HEADERS_TIMEOUT_S, self._close_if_idle, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()  # or it would hold the connection's buffers until it is due
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """A polite TLS goodbye would wait for an idle device to notice it."""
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
    servers: dict[socket.socket, uvicorn.Server],
    path: Path,
    gateway: Gateway,
    link: SuperLink,
    say: Say,
) -> None:
    loop = asyncio.get_running_loop()
    link.on_message = lambda node: loop.call_soon_threadsafe(gateway.wake, node)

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
