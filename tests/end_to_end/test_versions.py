import pytest

from visionair_client.device import Device
from visionair_client.federation import fleet
from visionair_client.federation.enrolment import Enrolment, enrol
from visionair_client.membership import Membership
from visionair_data.manifests.manifest import manifest_sources
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol import wire


@pytest.mark.parametrize(
    ("version", "device_says", "server_says"),
    [
        ("2.2", "a newer version of VisionAir; upgrade this device", "an older version"),
        ("99.1", "an older version of VisionAir; ask its operator", "a newer version"),
    ],
)
def test_a_device_of_another_version_is_told_and_is_not_ready(
    network, album, private_home, version, device_says, server_says
):
    with Device() as device:
        device.add(manifest_sources(album)[:4])
    network.create()
    network.serve()
    device = network.join("odd", private_home, version=version)
    network.until(lambda: device_says in device.activity() and network.operator.status().online)

    assert network.operator.status().ready == 0
    assert device.checkpoint().id == Checkpoint.load().id
    assert device.log.count(device_says) == 1
    assert network.server.log.count(f"odd is not counted as ready: it runs {server_says}") == 1

    device.kill()
    network.until(lambda: not device.alive)
    device.start("join")
    network.until(lambda: network.operator.status().ready == 1)


def test_the_server_does_not_take_such_a_devices_word(network, monkeypatch):
    """The first release sends no version, and says that it is ready."""
    network.create()
    network.serve()
    with Membership() as membership:
        enrol(wire.Invitation.parse(network.operator.invite("old")[1]), membership)
        with Enrolment.stored(membership).connect(membership) as connection:
            fleet.activate(connection)
            fleet.offer(connection, is_ready=True, is_open=False)
            network.until(lambda: network.operator.status().ready == 1)
            monkeypatch.setattr(wire, "VERSION_HEADER", "visionair-unheard-of")
            fleet.offer(connection, is_ready=True, is_open=False)
            network.until(lambda: network.operator.status().ready == 0)
            assert network.operator.status().online == 1
