"""What an operator sees of a running server, and does to it."""

import os
import signal
import socket
from contextlib import contextmanager

from visionair_client.federation import fleet
from visionair_client.federation.enrolment import Enrolment, enrol
from visionair_client.membership import Membership
from visionair_model.protocol import wire
from visionair_server.deployment.backup import back_up, restore
from visionair_server.deployment.folder import HEARTBEAT_FILE, ServerFolder


@contextmanager
def connected(network, membership, name):
    enrol(wire.Invitation.parse(network.operator.invite(name)[1]), membership)
    with Enrolment.stored(membership).connect(membership) as connection:
        fleet.activate(connection)
        yield connection


def test_a_device_is_an_open_camera_only_while_the_operator_allows_it(network):
    network.create()
    network.serve()
    operator = network.operator
    with Membership() as membership, connected(network, membership, "roof") as connection:
        fleet.offer(connection, is_ready=True, is_open=True)
        network.until(lambda: operator.status().ready == 1)
        assert not connection.announced.allows_open_camera
        assert operator.members()[0].kind == "always on"

        operator.roster.allow_open("roof", is_allowed=True)
        fleet.offer(connection, is_ready=False, is_open=True)
        assert connection.announced.allows_open_camera
        network.until(lambda: operator.members()[0].kind == "open camera")

        operator.roster.allow_open("roof", is_allowed=False)
        seen_at = operator.members()[0].last_seen_at
        network.until(lambda: operator.members()[0].last_seen_at > seen_at)
        assert operator.members()[0].kind == "always on"


def test_a_frozen_server_is_not_running_and_has_nobody_online(network):
    network.create()
    network.serve()
    operator = network.operator
    with Membership() as membership, connected(network, membership, "roof"):
        network.until(lambda: operator.status().online == 1)
        network.until(operator.store.inbox.query)  # or it could be frozen with a store locked
        network.server.kill(signal.SIGSTOP)

        def is_silent():
            os.utime(network.path / HEARTBEAT_FILE, (0, 0))  # in place of the wait
            return operator.state() == "not answering"

        network.until(is_silent)
        status = operator.status()
        assert (status.running, status.online, status.activity) == (False, 0, "not answering")
        network.server.kill(signal.SIGCONT)
        network.until(lambda: operator.status().online == 1)


def test_a_start_that_fails_leaves_the_remembered_command(network):
    network.create()
    network.operator.store.keep_note("command", "the one that worked")
    with socket.create_server(("127.0.0.1", network.port)):
        network.server.start("server", "run", "--dir", network.path, "--dashboard-port", 0)
        network.until(lambda: not network.server.alive)
    assert "in use" in network.server.log
    assert network.operator.store.note("command") == "the one that worked"


def test_a_server_that_was_backed_up_while_running_serves_its_devices_again(network, tmp_path):
    network.create()
    network.serve()
    device = network.machine("phone")
    network.until(network.operator.store.inbox.query)

    network.run(device, "join", network.operator.invite("phone")[1], "--once")
    assert len(network.operator.store.inbox) == 1
    back_up(network.path, tmp_path / "backup.zip")
    network.path = tmp_path / "moved"
    restore(tmp_path / "backup.zip", network.path, None)
    network.serve()
    with ServerFolder(network.path) as moved:
        network.until(moved.store.inbox.query)
        assert len(moved.store.inbox) == 0
        network.run(device, "join", "--once")
        assert len(moved.store.inbox) == 1
    with Membership(device.home) as membership:
        assert membership.note("contributions") == 2
