"""Devices that are never online together, and open cameras, with a real server."""

import shutil
import ssl

import httpx
import pytest

from visionair_client.federation.enrolment import Enrolment
from visionair_client.federation.visit import steps_of_a_visit
from visionair_client.membership import Membership
from visionair_model.protocol import wire
from visionair_server.deployment.certificates import AUTHORITY_FILE

HOURLY = "--every", "1h"


def call_in(network, device, *arguments):
    network.run(device, "join", *arguments, "--once")


def phone(network, name, home):
    call_in(network, device := network.machine(name, home), network.operator.invite(name)[1])
    return device


def spent(device):
    with Membership(device.home) as membership:
        return membership.rho_spent


def until_a_query_is_open(network, helpers=0):
    inbox = network.operator.store.inbox
    return network.until(lambda: (one := inbox.query()) and len(one.helpers) == helpers and one)


def test_phones_alone_train_the_model_though_the_server_is_killed_between_them(network, homes):
    network.create()
    phones = []
    for number in range(3):
        network.serve(*HOURLY)
        until_a_query_is_open(network)
        assert len(network.operator.store.inbox) == number
        phones.append(phone(network, f"phone-{number}", homes[number]))
        assert "numbers, under its own noise" in phones[-1].log
    (record,) = network.until(network.published)
    assert record.answered == 3
    assert [member.kind for member in network.operator.members()] == ["calls in"] * 3
    assert network.operator.status().online == 0

    def has_taken_it(device):
        call_in(network, device)
        return device.checkpoint().id == network.operator.checkpoint().id

    assert all(network.until(lambda one=one: has_taken_it(one)) for one in phones)


def test_a_visit_goes_on_when_a_round_replaces_the_checkpoint_that_it_was_told_of(
    network, homes, monkeypatch
):
    network.create()
    network.serve(*HOURLY)
    until_a_query_is_open(network)
    device, _ = (phone(network, f"phone-{number}", homes[number]) for number in range(2))
    first_id = device.checkpoint().id
    with (
        Membership(device.home) as membership,
        Enrolment.stored(membership).connect(membership) as line,
    ):

        def is_replaced(edition):
            line.request("POST", wire.CALL_IN, "Called in")
            return line.announced.edition != edition

        def download_after_a_round(*arguments):
            monkeypatch.setattr(line, "download", download)
            edition = line.announced.edition
            phone(network, "phone-2", homes[2])
            network.until(lambda: is_replaced(edition))
            return download(*arguments)

        download = line.download
        monkeypatch.setattr(line, "download", download_after_a_round)
        list(steps_of_a_visit(membership, line, print))
    assert first_id != device.checkpoint().id == network.operator.checkpoint().id


def test_a_visit_hangs_up_before_the_work_whose_length_tells_of_its_labels(network, homes):
    network.create()
    network.serve(*HOURLY)
    device, refusals = phone(network, "phone", homes[0]), []
    with (
        Membership(device.home) as membership,
        Enrolment.stored(membership).connect(membership) as line,
    ):

        def say(words):
            if words.startswith("Now using the checkpoint"):
                with pytest.raises(RuntimeError, match="closed") as refusal:
                    line.request("POST", wire.CALL_IN, "Called in")
                refusals.append(refusal)

        list(steps_of_a_visit(membership, line, say))
    assert len(refusals) == 1


def test_cameras_mask_a_phone_and_an_open_one_trains_every_weight(network, homes):
    network.create()
    network.serve(*HOURLY)
    cameras = [network.join(f"camera-{n}", homes[n]) for n in range(2)]
    until_a_query_is_open(network, helpers=2)
    assert "numbers, masked" in phone(network, "phone", homes[2]).log
    assert network.until(network.published)[0].answered == 3

    cameras[0].kill()
    network.until(lambda: not cameras[0].alive)
    cameras[0].start("join", "--open-camera")
    network.until(lambda: "must run `visionair server allow-open camera-0`" in cameras[0].log)
    assert network.operator.status().outlook.open_cameras == 0
    network.operator.roster.allow_open("camera-0", is_allowed=True)
    network.serve(*HOURLY)  # or it would hear of that only with its next heartbeat
    network.until(lambda: network.operator.status().outlook.open_cameras == 1)
    network.serve("--every", 0, "--rounds", 3)
    network.until(lambda: "unmasked update" in cameras[0].log)
    assert "unmasked" not in cameras[1].log


def test_a_restored_copy_of_a_device_is_charged_for_what_it_forgot(network, homes, tmp_path):
    network.create()
    network.serve(*HOURLY)
    until_a_query_is_open(network)
    device = network.machine("phone", homes[4])
    with Membership(device.home) as membership:
        membership.set_paused(True)
        call_in(network, device, network.operator.invite()[1])
        membership.set_paused(False)
    copy = shutil.copytree(device.home, tmp_path / "copy")
    call_in(network, device)
    truly = spent(device)

    shutil.copytree(copy, device.home, dirs_exist_ok=True)
    assert spent(device) == 0 < truly
    call_in(network, device)

    assert "does not remember" in device.log
    assert spent(device) >= truly
    assert len(network.operator.store.inbox) == 1


def test_a_proxy_may_keep_the_files_and_nothing_else(network):
    network.create()
    network.serve(*HOURLY)
    trusted = ssl.create_default_context(cafile=network.path / AUTHORITY_FILE)
    content = network.operator.checkpoint().to_bytes()
    with httpx.Client(base_url=f"https://127.0.0.1:{network.port}", verify=trusted) as anyone:
        found = anyone.get(f"{wire.CHECKPOINT}/{wire.digest(content)}")
        assert (found.content, found.headers["cache-control"][:6]) == (content, "public")
        assert anyone.get(f"{wire.CHECKPOINT}/{wire.digest(b'')}").status_code == 404
        for route in (wire.CALL_IN, wire.CONTRIBUTE):
            assert anyone.post(route).status_code == 401


@pytest.mark.parametrize("option", ["--open-camera", "--watch=."])
def test_what_needs_a_device_that_stays_online_is_refused(command, option):
    assert "stays online" in command("join", "--once", option, status=2).stderr
