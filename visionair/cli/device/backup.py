"""`visionair backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from visionair.cli import console
from visionair_model.errors import InputError

_MAX_BYTES = 2_000_000_000


def backup(file: Annotated[Path, typer.Argument(help="A new ZIP file.")]) -> None:
    """Copy this device's library, monitor and membership into one file. It may be running."""
    from visionair_client.backup import backup_of
    from visionair_data.home import device_home
    from visionair_model.storage.archive import save_backup

    if not any((home := device_home()).glob("*.sqlite")):
        raise InputError(f"{home}: holds no device; check VISIONAIR_HOME")
    save_backup(backup_of(home), file)
    console.out.print(
        f"Wrote {file}. It holds the photos, the place and passwords: keep it private."
    )


def restore(
    file: Annotated[Path, typer.Argument(help="From `backup`, or exported by the phone app.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the library and history that are here.")
    ] = False,
) -> None:
    """Bring a device back from a backup. Its privacy budget stays spent."""
    from visionair_client import backup
    from visionair_client.device import LIBRARY_FILE
    from visionair_client.monitor_files import HISTORY_FILE
    from visionair_data.home import device_home
    from visionair_model.storage.private_files import is_held

    home = device_home()
    if any(map(is_held, home.glob("*.lock"))):
        raise InputError(f"{home}: `monitor`, `join` or `add` is running here; stop that first")
    if not replace and any((home / name).exists() for name in (LIBRARY_FILE, HISTORY_FILE)):
        raise InputError(f"{home}: already holds a device; back it up, and then give --replace")
    if file.stat().st_size > _MAX_BYTES:
        raise InputError(f"{file}: a backup may hold up to {_MAX_BYTES // 10**6} MB")
    try:
        photos = backup.restore(file.read_bytes(), home, _MAX_BYTES)
    except InputError as error:
        is_about_home = str(error).startswith(f"{home}")
        raise InputError(str(error) if is_about_home else f"{file}: {error}") from None
    console.out.print(f"Restored {home}. Photos in its library: {photos}.")
