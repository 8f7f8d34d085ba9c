"""Opening this device for a command."""

from typing import TYPE_CHECKING

from visionair.cli import console

if TYPE_CHECKING:
    from visionair_client.device import Device


def open_device() -> "Device":
    """Shows progress if the library has to be measured again, as after some upgrades."""
    from visionair_client.device import Device

    with console.progress() as progress:
        return Device(progress=progress)
