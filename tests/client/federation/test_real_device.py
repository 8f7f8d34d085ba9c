"""What a real device holds a server to."""

import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest

from visionair_client.device import Device
from visionair_client.federation.news import receive
from visionair_client.federation.real_device import Allowance, RealDevice
from visionair_client.membership import Membership
from visionair_data.manifests.manifest import manifest_sources
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.keys import KeyPair
from visionair_model.protocol.messages import DeclineReason
from visionair_model.protocol.query import Contribution, Query
from visionair_server.rounds.private.directions import candidates
from visionair_server.rounds.public_photos import public_photos

STARTER = Checkpoint.load()


@pytest.fixture(scope="module")
def query():
    directions, _ = candidates(STARTER, public_photos(STARTER.spec.inputs), 0).chosen(9, 4, 1)
    return Query(STARTER, directions, 1, 10, (KeyPair().public, KeyPair().public), 1)


@pytest.fixture(autouse=True)
def slept(monkeypatch):
    """The seconds that a device waits, on a clock by which each answer takes a quarter of one."""
    seconds = []
    clock = SimpleNamespace(monotonic=count(100, 0.25).__next__, sleep=seconds.append)
    monkeypatch.setattr("visionair_client.federation.visit.time", clock)
    return seconds


@pytest.fixture
def membership(private_home):
    with Membership(private_home) as membership:
        yield membership


@pytest.fixture
def device(membership):
    return RealDevice(membership, Allowance(600))


@pytest.fixture(scope="module")
def labelled_home(album, tmp_path_factory):
    with Device(home := tmp_path_factory.mktemp("labelled")) as opened:
        opened.add(manifest_sources(album))
    return home


@pytest.fixture
def labelled(device, labelled_home, private_home):
    shutil.copytree(labelled_home, private_home, dirs_exist_ok=True)
    return device


def test_only_its_owner_can_make_it_send_exact_updates(device, membership):
    assert device.decline_reason(private=False) == DeclineReason.UNMASKED
    membership.keep_note("is_open_camera", True)
    assert device.decline_reason(private=False) is None


def test_a_greedy_server_gets_its_news_once_and_a_repeated_query_nothing(
    labelled, query, membership
):
    first = labelled.contribution(query)
    spent = membership.rho_spent
    assert (labelled.contribution(query), membership.rho_spent) == (first, spent)
    for number in range(2, 20):
        labelled.contribution(replace(query, round=number))
    with Membership(membership.home) as reopened:
        assert 0 < spent < reopened.rho_spent
        assert reopened.standing().epsilon_spent < 6


def test_its_owner_may_have_it_add_its_own_noise_where_there_are_helpers(device, query, membership):
    assert Contribution.from_bytes(device.contribution(query)).sender(query)
    membership.keep_note("adds_own_noise", True)
    query = replace(query, round=2)
    assert Contribution.from_bytes(device.contribution(query)).sender(query) is None


def test_it_holds_its_answer_so_that_its_speed_tells_nothing(device, query, slept):
    device.contribution(query)
    assert slept == [4 - 0.25]


def test_it_keeps_its_model_if_a_new_one_is_clearly_worse_on_its_days(labelled, private_home):
    weights = STARTER.weights.copy()
    STARTER.spec.split(weights)["direct_kernel"][:, STARTER.spec.inputs.column["far_haze"]] -= 1
    with pytest.raises(InputError, match="clearly worse"):
        receive(replace(STARTER, weights=weights), private_home)
    receive(near := replace(STARTER, weights=STARTER.weights * 1.001), private_home)
    with Device(private_home) as opened:
        assert opened.shared_model().id == near.id


def test_calling_in_needs_neither_flower_nor_grpc():
    code = "import sys, visionair_client.federation.joining; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "visionair_client.federation.visit" in loaded
    assert not {"flwr", "grpc"} & set(loaded)
