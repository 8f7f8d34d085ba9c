"""Opening this device for a command."""

from typing import TYPE_CHECKING

from visionair.cli import console

if TYPE_CHECKING:
    from visionair_client.device import Device


def open_device() -> "Device":
    """Open it, and show progress if its library has to be measured again after an upgrade."""
    from visionair_client.device import Device

    with console.progress() as progress:
        return Device(progress=progress)
