"""What the public endpoint turns away, and what a device refuses of a server."""

import ssl
import threading
from contextlib import closing
from dataclasses import replace
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from visionair_client.federation import fleet
from visionair_client.federation.connection import Connection, UnreachableError
from visionair_client.federation.enrolment import Enrolment, enrol
from visionair_client.membership import Membership
from visionair_model.errors import InputError
from visionair_model.protocol import wire
from visionair_model.protocol.flower import Message, RecordDict
from visionair_model.protocol.keys import KeyPair
from visionair_model.protocol.wire import Invitation
from visionair_server.deployment.certificates import create_certificates
from visionair_server.deployment.gateway import MAX_FAILED_ENROLMENTS
from visionair_sim.engines.grid import InProcessGrid


@pytest.fixture(scope="module")
def server(shared_network):
    shared_network.create()
    shared_network.serve()
    return shared_network.operator


@pytest.fixture
def authority(server):
    return (server.path / "authority.crt").read_text()


def browser(server, source="127.0.0.1"):
    trusting = ssl.create_default_context(cafile=server.path / "authority.crt")
    transport = httpx.HTTPTransport(verify=trusting, local_address=source)
    return httpx.Client(
        base_url=f"https://{server.address}", transport=transport, timeout=120, trust_env=False
    )


@pytest.fixture
def membership(tmp_path):
    with Membership(tmp_path / "device") as membership:
        yield membership


@pytest.fixture
def member(server, membership):
    enrol(Invitation.parse(server.invite()[1]), membership)
    with Enrolment.stored(membership).connect(membership) as connection:
        fleet.activate(connection)
        yield connection


def status_of(call, *arguments):
    with pytest.raises(UnreachableError) as refusal:
        call(*arguments)
    return refusal.value.status


def test_an_unknown_key(server, authority, membership):
    with closing(Connection(server.address, membership, authority, KeyPair())) as stranger:
        assert status_of(fleet.activate, stranger) == status_of(fleet.pull, stranger) == 403
        assert status_of(stranger.request, "GET", wire.CHECKPOINT, "it") == 403


def test_a_known_key_without_its_signature(server, member, membership):
    headers, _ = membership.content_sent(membership.sent(1)[0].id)
    signed = {name: value for name, value in headers.items() if name.startswith("flwr")}
    later = {name: value.replace("+00:00", ".5+00:00") for name, value in signed.items()}
    with browser(server) as client:
        assert client.get(wire.CHECKPOINT, headers=signed).status_code == 200
        assert client.get(wire.CHECKPOINT, headers=later).status_code == 401
        assert client.get(wire.BULLETIN).status_code == client.post(wire.PULL).status_code == 401


def test_a_revoked_key(server, member, membership):
    assert member.request("GET", wire.CHECKPOINT, "it") == server.checkpoint().to_bytes()
    server.revoke(membership.standing().name)
    assert status_of(member.request, "GET", wire.CHECKPOINT, "it") == 403
    assert status_of(fleet.activate, member) == 403


@pytest.mark.parametrize("fate", ["used", "expired", "withdrawn"])
def test_a_spent_invitation(server, member, membership, tmp_path, fate):
    name, text = server.invite(hours=1e-9 if fate == "expired" else 1)
    if fate == "used":
        with Membership(tmp_path / "first") as first:
            enrol(Invitation.parse(text), first)
            first.keep_note("enrolment", None)  # as if the server's answer had been lost
            enrol(Invitation.parse(text), first)
    elif fate == "withdrawn":
        server.revoke(name)
    with pytest.raises(InputError, match="used, has expired or was withdrawn"):
        enrol(Invitation.parse(text), membership)
    with Enrolment.stored(membership).connect(membership) as as_before:
        fleet.activate(as_before)


def test_a_new_invitation_after_a_silence_costs_budget_and_a_failed_one_nothing(
    server, member, membership
):
    membership.keep_note("counted_on_day", membership.note("counted_on_day") - 30)
    with pytest.raises(InputError, match="has expired"):
        enrol(Invitation.parse(server.invite(hours=1e-9)[1]), membership)
    assert membership.rho_spent == 0
    enrol(Invitation.parse(server.invite()[1]), membership)
    assert membership.rho_spent > 0.5


def test_a_wrong_certificate(server, member, membership, tmp_path):
    create_certificates(tmp_path, "127.0.0.1")
    other = (tmp_path / "authority.crt").read_bytes()
    name, text = server.invite()
    with pytest.raises(InputError, match="certificate is not the invitation's"):
        enrol(replace(Invitation.parse(text), authority_digest=wire.digest(other)), membership)
    assert {m.name: m.standing for m in server.members()}[name] == "invited"

    pinned_elsewhere = replace(Enrolment.stored(membership), authority=other.decode())
    with (
        pinned_elsewhere.connect(membership) as connection,
        pytest.raises(UnreachableError, match="certificate is not the one that was pinned"),
    ):
        fleet.activate(connection)


def test_an_oversized_body(server, member, membership):
    headers, _ = membership.content_sent(membership.sent(1)[0].id)
    signed = {name: value for name, value in headers.items() if name.startswith("flwr")}
    with browser(server) as client:
        assert client.post(wire.ENROL, content=bytes(500)).status_code == 413
        unannounced = iter([bytes(800)] * 2)
        assert client.post(wire.PULL, content=unannounced, headers=signed).status_code == 413
    # Refused from the header alone, before any of the body is sent.
    trusting = ssl.create_default_context(cafile=server.path / "authority.crt")
    with closing(HTTPSConnection(server.address, context=trusting, timeout=120)) as raw:
        raw.request("POST", wire.PUSH, headers=signed | {"Content-Length": str(10**10)})
        assert raw.getresponse().status == 413


def test_a_flood_of_enrolments(server, membership):
    with browser(server, source="127.0.0.2") as client:
        # The count starts again each minute, which may fall in the middle.
        answers = [client.post(wire.ENROL, content=b"guess").status_code for _ in range(60)]
    assert answers.count(429) >= 60 - 2 * MAX_FAILED_ENROLMENTS
    assert set(answers) == {401, 429}
    enrol(Invitation.parse(server.invite()[1]), membership)  # other addresses are not affected


@pytest.mark.parametrize(
    "route",
    [
        "/v1/control/start-run",
        "/v1/control/register-node",
        "/v1/runtime/push-messages",
        "/v1/fleet/get-fab",
        "/v1/fleet/get-run",
        "/v1/fleet/register-node",
        "/v1/fleet/%2e%2e/control/start-run",
        "/v1/download/..%2fserver.key",
        "/docs",
        "/openapi.json",
    ],
)
def test_the_control_api_and_every_other_route(server, member, membership, route):
    headers, _ = membership.content_sent(membership.sent(1)[0].id)
    signed = {name: value for name, value in headers.items() if name.startswith("flwr")}
    with browser(server) as client:
        assert client.post(route, headers=signed).status_code == 404
        assert client.get(route, headers=signed).status_code == 404


def test_a_message_that_answers_nothing(member):
    InProcessGrid(None, 0)  # gives messages the server's identity
    assert status_of(fleet.push, member, Message(RecordDict(), 12345, "train"), "An order") == 410


@pytest.mark.parametrize(
    ("status", "headers", "size", "cause"),
    [(200, {}, 5_000_000, "too large"), (307, {"Location": "/elsewhere"}, 0, "status 307")],
)
def test_a_device_bounds_what_a_server_sends(tmp_path, membership, status, headers, size, cause):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(bytes(size))

        def log_message(self, *_):
            pass

    create_certificates(tmp_path, "127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.socket = tls.wrap_socket(mock.socket, server_side=True)
        mock.handle_error = lambda *_: None
        threading.Thread(target=mock.handle_request, daemon=True).start()
        address, pinned = f"127.0.0.1:{mock.server_port}", (tmp_path / "authority.crt").read_text()
        with (
            closing(Connection(address, membership, pinned)) as connection,
            pytest.raises(UnreachableError, match=cause),
        ):
            fleet.pull(connection)
