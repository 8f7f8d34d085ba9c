"""Starting a private Ray cluster, or joining one, without Ray contacting anyone else."""

import logging
import os
import secrets
import site
import socket
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from visionair_model.errors import InputError

_CONNECT_S = 5
# One for the process, since Ray keeps the first that it reads.
_TOKEN = secrets.token_hex(32)
# Ray reads these when it is imported, and its processes inherit them.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # or a plain kill prints a stack
}


def failure(reason: str) -> InputError:
    last_line = reason.strip("'> \n").rpartition("\n")[2]
    return InputError(
        f"Ray failed ({textwrap.shorten(last_line, 150)}); every node needs its CPUs free, and "
        "this release of VisionAir. Carry on with --resume"
    )


def check_reachable(address: str) -> None:
    """Raise InputError if nothing answers there. Ray itself would try for many minutes."""
    try:
        place = urlsplit(f"//{address}")
        socket.create_connection((place.hostname, place.port or 0), _CONNECT_S).close()
    except (OSError, ValueError):
        raise InputError(
            f"{address}: no Ray cluster answers there; give its head node's HOST:PORT"
        ) from None


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """Give the `ray` module, connected to `address` or else to a new cluster on loopback."""
    os.environ.update(_QUIET)
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        quiet: Any = {"logging_level": logging.CRITICAL, "log_to_driver": False}
        with mock.patch.dict(os.environ, {} if address else _private(Path(folder))):
            import ray

            try:
                if address:
                    ray.init(address, **quiet)
                else:
                    own: Any = {"_node_ip_address": "127.0.0.1", "_temp_dir": folder}
                    ray.init("local", include_dashboard=False, **own, **quiet)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise failure(str(error)) from None
        try:
            yield ray
        finally:
            with suppress(ConnectionError):
                ray.shutdown()


def _private(home: Path) -> dict[str, str]:
    """Return the environment of a cluster that only we can use, and that contacts nobody."""
    # Unless this file is in its home, Ray asks the clouds' metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback alone, on Linux too
        # Whoever reaches a cluster can run code on it, and other users share loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
    }
