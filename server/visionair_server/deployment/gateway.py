"""The public endpoint. It has the routes for enrolment, downloads, call-ins and the fleet."""

import asyncio
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress

from fastapi import FastAPI, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from visionair_model.protocol import wire
from visionair_server.deployment.certificates import AUTHORITY_FILE
from visionair_server.deployment.folder import ServerFolder
from visionair_server.deployment.superlink import SuperLink, signer_of
from visionair_server.rounds.private.inbox import Refusal

MAX_FAILED_ENROLMENTS = 10
"""From one address in a minute."""
_MAX_ADDRESSES = 100_000
_MAX_TOKEN_BYTES = 100
_MAX_REQUEST_BYTES = 1000
_BODY_TIMEOUT_S = 60
_NOTE_PRESENCE_EVERY_S = 15
_HEARTBEAT_EVERY_S = 2
_FOR_A_PROXY = {"Cache-Control": "public, max-age=2592000, immutable"}
_STATUS_OF = {Refusal.MALFORMED: 400, Refusal.REPLAYED: 409, Refusal.CLOSED: 410}
_OTHER_VERSION = {
    "older": "it runs an older version of VisionAir; ask its owner to upgrade",
    "newer": "it runs a newer version of VisionAir; upgrade this server",
}


class Gateway:
    """Use in the event loop's thread, and call `tick` a few times a second."""

    def __init__(
        self,
        folder: ServerFolder,
        link: SuperLink,
        bulletin: Callable[[], bytes],
        say: Callable[[str], None],
    ) -> None:
        self._folder, self._link, self._latest_bulletin, self._say = folder, link, bulletin, say
        self._authority = (folder.path / AUTHORITY_FILE).read_bytes()
        self._published = -1
        self._bulletin = b""
        self._files: dict[str, tuple[str, bytes]] = {}
        """By route: the digest, and the content."""
        self._edition = ""
        self._polls: dict[int, asyncio.Event] = {}
        self._failures, self._minute = Counter[str](), 0
        self._noted: object = None
        self._next_heartbeat_s = 0.0
        self._revoked: set[bytes] = set()
        self._version_differences: dict[bytes, str | None] = {}
        self._called_in: set[bytes] = set()
        """Since the last tick. One write for them all is far quicker than one each."""
        self._closing = False
        folder.store.inbox.expect_many()

        self.app, self.app_for_phones = (
            FastAPI(openapi_url=None, redirect_slashes=False) for _ in range(2)
        )
        for app in (self.app, self.app_for_phones):
            for route in (wire.CHECKPOINT, wire.BULLETIN, wire.QUERY):
                app.get(route + "/{digest}")(self._download_by_digest)
            app.post(wire.ENROL)(self._enrol)
            app.post(wire.CALL_IN)(self._call_in)
            app.post(wire.CONTRIBUTE)(self._contribute)
        self.app.get(wire.AUTHORITY)(self._download_authority)
        for route in (wire.CHECKPOINT, wire.BULLETIN):
            self.app.get(route)(self._download_latest)
        self.app.post(wire.ACTIVATE)(self._activate)
        self.app.post(wire.HEARTBEAT)(self._heartbeat)
        self.app.post(wire.PULL)(self._pull)
        self.app.post(wire.PUSH)(self._push)

    def tick(self) -> None:
        """Take up what the rounds, the bulletin and the operator's other commands have changed."""
        self._link.supervise()
        published, bulletin = self._folder.store.published_round(), self._latest_bulletin()
        if published != self._published or bulletin is not self._bulletin:
            checkpoint = self._folder.checkpoint(published).to_bytes()
            self._published, self._bulletin = published, bulletin
            digests = wire.digest(checkpoint), _digest_or_none(bulletin)
            self._files[wire.CHECKPOINT] = digests[0], checkpoint
            self._files[wire.BULLETIN] = digests[1], bulletin
            self._edition = ",".join(digests)
            self._wake_all()
        for key in self._folder.roster.revoked_keys() - self._revoked:
            self._revoked.add(key)
            if node := self._link.node_of(key):
                self._link.deactivate(node)
                self.wake(node)
        if self._called_in:
            self._folder.roster.note_call_ins(self._called_in)
            self._called_in.clear()
        for node in self._link.open_nodes():
            if not self._may_be_open(node):
                self._link.make_private(node)
                self.wake(node)
        now_s = time.monotonic()
        presence = self._link.presence(), int(now_s / _NOTE_PRESENCE_EVERY_S)
        if presence != self._noted:
            self._folder.roster.note_presence(presence[0])
            self._noted = presence
        if now_s >= self._next_heartbeat_s:
            self._folder.note_heartbeat()
            self._next_heartbeat_s = now_s + _HEARTBEAT_EVERY_S

    def wake(self, node: int) -> None:
        if poll := self._polls.get(node):
            poll.set()

    def close(self) -> None:
        self._closing = True
        self._wake_all()

    async def _download_authority(self) -> Response:
        return Response(self._authority, media_type="application/x-pem-file")

    async def _download_latest(self, request: Request) -> Response:
        self._member(request)
        return self._reply(request, self._files[request.url.path][1])

    async def _download_by_digest(self, request: Request, digest: str) -> Response:
        """Serve a file to unsigned requests, so that a proxy can keep it.

        Only members are told the digest.
        """
        current, content = self._files.get(request.url.path.rpartition("/")[0], (None, b""))
        if digest != current:
            raise HTTPException(404, "this file has been replaced", {"Cache-Control": "no-store"})
        return Response(content, headers=_FOR_A_PROXY, media_type="application/octet-stream")

    async def _call_in(self, request: Request) -> Response:
        """Tells a device what is new. Nothing of it is held in memory afterwards."""
        key, inbox = self._member(request), self._folder.store.inbox
        await _body(request, _MAX_REQUEST_BYTES)
        self._called_in.add(key)
        headers, query = self._serial_header(key), inbox.query()
        if query and not (inbox.is_sealed or inbox.has_answered(wire.digest(key))):
            if self._files.get(wire.QUERY, ("", None))[1] is not query.content:
                self._files[wire.QUERY] = wire.digest(query.content), query.content
            headers[wire.QUERY_HEADER] = self._files[wire.QUERY][0]
        return self._reply(request, b"", headers)

    async def _contribute(self, request: Request) -> Response:
        device = wire.digest(self._member(request))
        content = await _body(request, wire.MAX_CONTRIBUTION_BYTES)
        if refusal := self._folder.store.inbox.accept(device, content):
            raise HTTPException(_STATUS_OF[refusal], refusal.value)
        return self._reply(request, b"")

    async def _enrol(self, request: Request) -> Response:
        """The body is an invitation's token, and the key that signs the request is enrolled."""
        address = request.client.host if request.client else ""
        minute = int(time.monotonic() / 60)
        if minute != self._minute or len(self._failures) > _MAX_ADDRESSES:
            self._failures, self._minute = Counter(), minute
        if self._failures[address] >= MAX_FAILED_ENROLMENTS:
            raise HTTPException(429, "too many enrolments", {"Retry-After": "60"})
        # Counted first, so that requests side by side cannot pass the limit together.
        failures = self._failures
        failures[address] += 1
        token = (await _body(request, _MAX_TOKEN_BYTES)).decode("ascii", "replace")
        if not (name := self._folder.roster.enrol(token, _signer(request))):
            raise HTTPException(403, "this invitation is unknown, used, expired or withdrawn")
        failures[address] -= 1
        self._say(f"{name} enrolled.")
        return self._reply(request, name.encode())

    async def _activate(self, request: Request) -> Response:
        key = self._member(request)
        await _body(request, _MAX_REQUEST_BYTES)
        self._note_version(key, wire.version_difference(request.headers))
        activated = self._link.activate(key)
        if earlier := self._polls.pop(self._link.node_of(key) or 0, None):
            earlier.set()
        node = self._link.node_of(key) or 0
        return self._reply(request, activated, self._serial_header(key) | self._open_header(node))

    async def _heartbeat(self, request: Request) -> Response:
        node = self._node(request)
        await _body(request, _MAX_REQUEST_BYTES)
        ready = request.headers.get(wire.READY_HEADER) == "1"
        self._link.heartbeat(node)
        self._link.note_offer(
            node,
            is_ready=ready and not wire.version_difference(request.headers),
            is_open=request.headers.get(wire.OPEN_HEADER) == "1" and self._may_be_open(node),
        )
        return self._reply(request, b"", self._open_header(node))

    async def _pull(self, request: Request) -> Response:
        """Hold the request until there is news. While it is open, the device is online."""
        node = self._node(request)
        await _body(request, _MAX_REQUEST_BYTES)
        self._link.heartbeat(node)
        self.wake(node)
        poll = self._polls[node] = asyncio.Event()
        found = self._link.pull(node)
        if found or self._closing or request.headers.get(wire.EDITION_HEADER) != self._edition:
            return self._reply(request, found, self._open_header(node))
        hung_up, woken = asyncio.ensure_future(request.receive()), asyncio.create_task(poll.wait())
        done, waiting = await asyncio.wait(
            (hung_up, woken), timeout=self._link.heartbeat_s, return_when=asyncio.FIRST_COMPLETED
        )
        for task in waiting:
            task.cancel()
        if self._polls.get(node) is not poll:  # the device has connected again since
            return self._reply(request, b"", self._open_header(node))
        if hung_up in done:
            self._link.deactivate(node)
        return self._reply(request, self._link.pull(node), self._open_header(node))

    async def _push(self, request: Request) -> Response:
        node = self._node(request)
        if not self._link.push(node, await _body(request, wire.MAX_REPLY_BYTES)):
            raise HTTPException(410, "no round is waiting for this reply")
        return self._reply(request, b"")

    def _note_version(self, key: bytes, difference: str | None) -> None:
        """Warn of another version once, however often the device connects."""
        if difference and difference != self._version_differences.get(key):
            name = self._folder.roster.name_of(key)
            self._say(f"warning: {name} is not counted as ready: {_OTHER_VERSION[difference]}")
        self._version_differences[key] = difference

    def _member(self, request: Request) -> bytes:
        key = _signer(request)
        with suppress(sqlite3.OperationalError):
            if self._folder.roster.name_of(key):
                return key
            raise HTTPException(403, "this key is unknown or revoked")
        raise HTTPException(503, "the roster cannot be read")

    def _node(self, request: Request) -> int:
        """Return the node of the key that signed the request, whatever its body claims."""
        if (node := self._link.node_of(self._member(request))) is None:
            raise HTTPException(409, "activate this node first")
        return node

    def _may_be_open(self, node: int) -> bool:
        return self._folder.roster.may_be_open(self._link.key_of(node))

    def _open_header(self, node: int) -> dict[str, str]:
        return {wire.OPEN_HEADER: str(int(self._may_be_open(node)))}

    def _serial_header(self, key: bytes) -> dict[str, str]:
        return {wire.SERIAL_HEADER: str(self._folder.store.inbox.serial_of(wire.digest(key)))}

    def _reply(self, request: Request, content: bytes, more: Mapping[str, str] = {}) -> Response:
        headers = {wire.EDITION_HEADER: self._edition, wire.VERSION_HEADER: wire.VERSION, **more}
        headers["Cache-Control"] = "no-store"
        if not wire.version_difference(request.headers):  # other devices are offered no rounds
            settings = self._folder.settings
            headers[wire.PRIVACY_HEADER] = settings.privacy
            headers[wire.MASKED_HEADER] = str(int(settings.secure))
        return Response(content, headers=headers, media_type="application/octet-stream")

    def _wake_all(self) -> None:
        for poll in self._polls.values():
            poll.set()


def _digest_or_none(content: bytes) -> str:
    return wire.digest(content) if content else wire.NO_BULLETIN


def _signer(request: Request) -> bytes:
    if (key := signer_of(request)) is None:
        raise HTTPException(401, "the signature is wrong or out of date")
    return key


async def _body(request: Request, most_bytes: int) -> bytes:
    too_large = HTTPException(413, f"the limit is {most_bytes} bytes", {"Connection": "close"})
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the body did not arrive", {"Connection": "close"}) from None
    return bytes(body)
