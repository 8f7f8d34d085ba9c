"""The public routes: enrolment, downloads, call-ins and the fleet, as protocol.md describes."""

import asyncio
import sqlite3
import time
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

from fastapi import FastAPI, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from visionair_model.progress import Say
from visionair_model.protocol import wire
from visionair_server.deployment.certificates import AUTHORITY_FILE
from visionair_server.deployment.fleet import Fleet, Node
from visionair_server.deployment.folder import ServerFolder
from visionair_server.deployment.roster import Kind
from visionair_server.rounds.private.inbox import RejectionReason

# isort: split
from flwr.proto.fleet_pb2 import ActivateNodeRequest
from flwr.superlink.routers.fleet.node_auth import authenticate_node

MAX_FAILED_ENROLMENTS = 10
"""The limit for one address in a minute."""
_MAX_ADDRESSES = 100_000
_MAX_TOKEN_BYTES = 100
_MAX_REQUEST_BYTES = 1000
_BODY_TIMEOUT_S = 60
_NOTE_PRESENCE_EVERY_S = 15
_BYTES = "application/octet-stream"
_FOR_A_PROXY = {"Cache-Control": "public, max-age=2592000, immutable"}
_STATUS_OF = {
    RejectionReason.MALFORMED: 400,
    RejectionReason.REPLAYED: 409,
    RejectionReason.CLOSED: 410,
}
_OTHER_VERSION = {
    "older": "it runs an older version of VisionAir; ask its owner to upgrade",
    "newer": "it runs a newer version of VisionAir; upgrade this server",
}


class Gateway:
    """Answers devices. Use it in the event loop's thread, and call `tick` a few times a second."""

    def __init__(
        self, folder: ServerFolder, fleet: Fleet, bulletin: Callable[[], bytes], say: Say
    ) -> None:
        self._folder, self._roster, self._inbox = folder, folder.roster, folder.store.inbox
        self._fleet, self._latest_bulletin, self._say = fleet, bulletin, say
        self._authority = (folder.path / AUTHORITY_FILE).read_bytes()
        self._files: dict[str, bytes] = {}
        self._digests: dict[str, str] = {}
        """These two are by the file's route."""
        self._published_round = -1
        self._failures, self._minute = Counter[str](), 0
        self._noted_presence: object = None
        self._called_in: set[bytes] = set()
        """The keys since the last tick. One write for them all is far quicker than one each."""
        self._is_closing = False
        self._inbox.expect_many()

    def app(self, *, for_phones: bool = False) -> FastAPI:
        app = FastAPI(openapi_url=None, redirect_slashes=False)
        for route in (wire.CHECKPOINT, wire.BULLETIN, wire.QUERY):
            app.get(route + "/{digest}")(self._download_by_digest)
        app.post(wire.ENROL)(self._enrol)
        app.post(wire.CALL_IN)(self._call_in)
        app.post(wire.CONTRIBUTE)(self._contribute)
        if not for_phones:
            app.get(wire.AUTHORITY)(self._download_authority)
            app.get(wire.CHECKPOINT)(self._download_latest)
            app.get(wire.BULLETIN)(self._download_latest)
            app.post(wire.ACTIVATE)(self._activate)
            app.post(wire.HEARTBEAT)(self._heartbeat)
            app.post(wire.PULL)(self._pull)
            app.post(wire.PUSH)(self._push)
        return app

    def tick(self) -> None:
        """Take up what the rounds, the bulletin and the operator's other commands have changed."""
        revoked, edition = self._roster.revoked_keys(), self._edition
        if (published := self._folder.store.published_round()) != self._published_round:
            self._offer(wire.CHECKPOINT, self._folder.checkpoint(published).to_bytes())
            self._published_round = published
        self._offer(wire.BULLETIN, self._latest_bulletin())
        has_news = self._edition != edition
        for node in self._fleet.online():
            if node.key in revoked:
                self._fleet.deactivate(node)
            elif node.is_open and not self._roster.may_be_open(node.key):
                node.is_open = False
                node.wake()
            elif has_news:
                node.wake()
        self._note_presence()
        self._folder.note_heartbeat()

    def close(self) -> None:
        """End the requests that are held open, so that the server can stop."""
        self._is_closing = True
        for node in self._fleet.online():
            node.wake()

    @property
    def _edition(self) -> str:
        return f"{self._digests.get(wire.CHECKPOINT)},{self._digests.get(wire.BULLETIN)}"

    def _offer(self, route: str, content: bytes) -> None:
        if content is not self._files.get(route):
            self._files[route] = content
            self._digests[route] = wire.digest(content) if content else wire.NO_BULLETIN

    def _note_presence(self) -> None:
        if self._called_in:
            self._roster.note_call_ins(self._called_in)
            self._called_in.clear()
        presence = {
            node.key: (node.is_ready, Kind.OPEN if node.is_open else Kind.ALWAYS_ON)
            for node in self._fleet.online()
        }
        period = time.monotonic() // _NOTE_PRESENCE_EVERY_S
        if (presence, period) != self._noted_presence:
            self._roster.note_presence(presence)
            self._noted_presence = presence, period

    async def _download_authority(self) -> Response:
        return Response(self._authority, media_type="application/x-pem-file")

    async def _download_latest(self, request: Request) -> Response:
        self._member(request)
        return self._reply(request, self._files[request.url.path])

    async def _download_by_digest(self, request: Request, digest: str) -> Response:
        """Serve unsigned requests, which a proxy can cache. Only members are told the digest."""
        route = request.url.path.rpartition("/")[0]
        if digest != self._digests.get(route):
            raise HTTPException(404, "this file has been replaced", {"Cache-Control": "no-store"})
        return Response(self._files[route], headers=_FOR_A_PROXY, media_type=_BYTES)

    async def _enrol(self, request: Request) -> Response:
        """Enrol the key that signed the request. The body is an invitation's token."""
        address = request.client.host if request.client else ""
        minute = int(time.monotonic() / 60)
        if minute != self._minute or len(self._failures) > _MAX_ADDRESSES:
            self._failures, self._minute = Counter(), minute
        failures = self._failures
        if failures[address] >= MAX_FAILED_ENROLMENTS:
            raise HTTPException(429, "too many enrolments", {"Retry-After": "60"})
        failures[address] += 1  # first, so that requests side by side cannot pass the limit
        token = (await _body(request, _MAX_TOKEN_BYTES)).decode("ascii", "replace")
        if not (name := self._roster.enrol(token, _signer(request))):
            raise HTTPException(403, "this invitation is unknown, used, expired or withdrawn")
        failures[address] -= 1
        self._say(f"{name} enrolled.")
        return self._reply(request, name.encode())

    async def _call_in(self, request: Request) -> Response:
        key = self._member(request)
        await _body(request)
        self._called_in.add(key)
        headers, query = self._serial_header(key), self._inbox.query()
        if query and not (self._inbox.is_sealed or self._inbox.has_answered(wire.digest(key))):
            self._offer(wire.QUERY, query.content)
            headers[wire.QUERY_HEADER] = self._digests[wire.QUERY]
        return self._reply(request, b"", headers)

    async def _contribute(self, request: Request) -> Response:
        device = wire.digest(self._member(request))
        if refusal := self._inbox.accept(device, await _body(request, wire.MAX_CONTRIBUTION_BYTES)):
            raise HTTPException(_STATUS_OF[refusal], refusal.value)
        return self._reply(request, b"")

    async def _activate(self, request: Request) -> Response:
        key = self._member(request)
        await _body(request)
        activated, node = self._fleet.activate(key), self._fleet.by_key[key]
        difference = wire.version_difference(request.headers)
        if difference and difference != node.version_difference:  # not at each new connection
            name = self._roster.name_of(key)
            self._say(f"warning: {name} is not counted as ready: {_OTHER_VERSION[difference]}")
        node.version_difference = difference
        return self._reply(request, activated, self._serial_header(key) | self._open_header(node))

    async def _heartbeat(self, request: Request) -> Response:
        node, headers = self._node(request), request.headers
        await _body(request)
        self._fleet.heartbeat(node)
        is_compatible = not wire.version_difference(headers)
        node.is_open = headers.get(wire.OPEN_HEADER) == "1" and self._roster.may_be_open(node.key)
        node.is_ready = headers.get(wire.READY_HEADER) == "1" and is_compatible
        return self._reply(request, b"", self._open_header(node))

    async def _pull(self, request: Request) -> Response:
        """Hold the request until there is news. A device that hangs up goes offline."""
        node, woken = self._node(request), asyncio.Event()
        await _body(request)
        self._fleet.heartbeat(node)
        node.wake()  # A node has only one request open.
        node.wake = wake = partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
        found = self._fleet.pull(node)
        has_news = found or request.headers.get(wire.EDITION_HEADER) != self._edition
        if not (has_news or self._is_closing):
            has_hung_up = await _hangs_up_before(request, woken, self._fleet.heartbeat_s)
            if node.wake is wake:  # Otherwise a newer connection has taken this one's place.
                if has_hung_up:
                    self._fleet.deactivate(node)
                found = self._fleet.pull(node)
        return self._reply(request, found, self._open_header(node))

    async def _push(self, request: Request) -> Response:
        node = self._node(request)
        if not self._fleet.push(node, await _body(request, wire.MAX_REPLY_BYTES)):
            raise HTTPException(410, "no round is waiting for this reply")
        return self._reply(request, b"")

    def _member(self, request: Request) -> bytes:
        """Return the key that signed the request, and refuse any but a member's."""
        key = _signer(request)
        try:
            name = self._roster.name_of(key)
        except sqlite3.OperationalError:
            raise HTTPException(503, "the roster cannot be read") from None
        if not name:
            raise HTTPException(403, "this key is unknown or revoked")
        return key

    def _node(self, request: Request) -> Node:
        """Return the node of the key that signed the request, whatever its body claims."""
        if not (node := self._fleet.by_key.get(self._member(request))):
            raise HTTPException(409, "activate this node first")
        return node

    def _open_header(self, node: Node) -> dict[str, str]:
        return {wire.OPEN_HEADER: str(int(self._roster.may_be_open(node.key)))}

    def _serial_header(self, key: bytes) -> dict[str, str]:
        return {wire.SERIAL_HEADER: str(self._inbox.serial_of(wire.digest(key)))}

    def _reply(self, request: Request, content: bytes, more: Mapping[str, str] = {}) -> Response:
        headers = {wire.EDITION_HEADER: self._edition, wire.VERSION_HEADER: wire.VERSION, **more}
        headers["Cache-Control"] = "no-store"
        if not wire.version_difference(request.headers):  # other devices are offered no rounds
            headers[wire.PRIVACY_HEADER] = self._folder.settings.privacy
            headers[wire.MASKED_HEADER] = str(int(self._folder.settings.secure))
        return Response(content, headers=headers, media_type=_BYTES)


def _signer(request: Request) -> bytes:
    """Return the public key that signed a request. Flower checks the signature and its age."""
    try:
        key = b64decode(request.headers[wire.KEY_HEADER])
        request.state.protobuf_request = ActivateNodeRequest(public_key=key)
        authenticate_node(request)
    except (HTTPException, KeyError, ValueError):
        raise HTTPException(401, "the signature is wrong or out of date") from None
    return key


async def _body(request: Request, most_bytes: int = _MAX_REQUEST_BYTES) -> bytes:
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


async def _hangs_up_before(request: Request, event: asyncio.Event, timeout_s: float) -> bool:
    """Wait for the event or the timeout, and return True if the client disconnects first."""
    hang_up = asyncio.ensure_future(request.receive())
    tasks = hang_up, asyncio.create_task(event.wait())
    done, waiting = await asyncio.wait(tasks, timeout=timeout_s, return_when="FIRST_COMPLETED")
    for task in waiting:
        task.cancel()
    return hang_up in done
