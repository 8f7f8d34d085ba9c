"""Services' answers on disk, so that a repeated command asks nothing again."""

import hashlib
import shutil
import time
from contextlib import suppress
from enum import Enum
from pathlib import Path

from visionair_data.home import device_home
from visionair_model.storage.private_files import write_privately

_FORMAT = "v1"


class Cache(Enum):
    """For how many seconds an answer is kept. The cache only saves time: its faults are ignored."""

    RECENT = 15 * 60
    SETTLED = 30 * 86_400

    def get(self, url: str) -> bytes | None:
        with suppress(OSError):
            if self._is_fresh(path := self._path(url)):
                return path.read_bytes()
        return None

    def put(self, url: str, body: bytes) -> None:
        with suppress(OSError):
            write_privately(self._path(url), body)

    def sweep(self) -> None:
        with suppress(OSError):
            for path in self._folder().glob("*.json"):
                if not self._is_fresh(path):
                    path.unlink(missing_ok=True)

    def _is_fresh(self, path: Path) -> bool:
        return abs(time.time() - path.stat().st_mtime) < self.value

    def _folder(self) -> Path:
        return _folder() / self.name.lower()

    def _path(self, url: str) -> Path:
        return self._folder() / f"{hashlib.sha256(url.encode()).hexdigest()}.json"


def cached_answers() -> int:
    return sum(1 for _ in _folder().glob("*/*.json"))


def clear_cache() -> None:
    """Delete the answers, which name places and dates. A failure to do so is not ignored."""
    if _folder().exists():
        shutil.rmtree(_folder())


def _folder() -> Path:
    return device_home() / "cache" / _FORMAT
