"""Results kept on disk under a hash of all that they depend on, the code included.

It only saves time: whatever cannot be read or written is worked out again. It lives in this
package so that a device, which cannot import it, leaves no trace of its photos here.
"""

import hashlib
import os
import platform
import shutil
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import astral
import cv2
import numpy as np
import PIL
import pillow_heif

import visionair_client
import visionair_data
import visionair_model
from visionair_data.home import device_home
from visionair_data.research_cache import OUR_FILE, research_cache

FORMAT_VERSION = 1
MAX_BYTES = 1_000_000_000
MAX_UNUSED_DAYS = 30
# The command's own output needs the disk more.
_LEAST_FREE_BYTES = 200_000_000
_DIGEST_BYTES = 32


def _digest(*parts: bytes | str) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        content = part.encode() if isinstance(part, str) else part
        digest.update(len(content).to_bytes(8))
        digest.update(content)
    return digest.digest()


def _code() -> bytes:
    packages = (visionair_client, visionair_data, visionair_model)
    # The rest of this package only trains on the tables, and scores.
    ours = (Path(__file__).parents[1] / name for name in ("datasets", "world"))
    folders = [*(Path(package.__path__[0]) for package in packages), *ours]
    files = (path for folder in folders for path in sorted(folder.rglob("[!.]*.py")))
    versions = (library.__version__ for library in (astral, cv2, np, PIL, pillow_heif))
    return _digest(sys.version, platform.machine(), *versions, *map(Path.read_bytes, files))


# At import, so that it describes the code that runs even if the files are changed later.
_CODE = _code()


def key_of(*inputs: bytes | str) -> str:
    return f"{_digest(_CODE, *inputs).hex()}.v{FORMAT_VERSION}"


def folder() -> Path:
    return research_cache(device_home())


def fetch(key: str) -> bytes | None:
    path = folder() / key
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    if checksum != _digest(key, content):
        return None
    with suppress(OSError):
        os.utime(path)
    return content


def keep(key: str, content: bytes) -> None:
    with suppress(OSError):
        for private in (device_home(), folder()):
            private.mkdir(mode=0o700, parents=True, exist_ok=True)
        if shutil.disk_usage(folder()).free > _LEAST_FREE_BYTES:
            # The checksum exposes a file that is half written, so nothing waits for the disk.
            with open(folder() / key, "wb", opener=partial(os.open, mode=0o600)) as file:
                file.write(_digest(key, content) + content)


def trim() -> None:
    """Remove what has long been unused, and the least recently used beyond `MAX_BYTES`."""
    files = []
    with suppress(OSError):
        for path in folder().iterdir():
            if OUR_FILE.fullmatch(path.name):
                with suppress(OSError):  # another run may be trimming too
                    files.append((path.stat(), path))
    total_bytes, oldest_s = 0, time.time() - MAX_UNUSED_DAYS * 86_400
    for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
        total_bytes += stat.st_size
        if total_bytes > MAX_BYTES or stat.st_mtime < oldest_s:
            with suppress(OSError):
                path.unlink()
