"""Files that only their owner may read, and work that only one process may do."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from visionair_model.errors import InputError
from visionair_model.storage.files import write_atomically

# A check takes the lock for an instant. Both a new holder and another check must outwait that.
_WAIT_FOR_CHECKS_S = 2
_CHECK_S = 0.05


def write_privately(path: Path, content: bytes) -> None:
    """Write a file atomically, so that it is never for a moment readable by anyone else."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, content, mode=0o600)


@contextmanager
def held(lock: Path, refusal: str) -> Iterator[None]:
    """Hold the system's file lock, which ends with its process however that ends."""
    try:
        acquired = _acquire(lock, _WAIT_FOR_CHECKS_S)
    except TimeoutError:
        raise InputError(refusal) from None
    with acquired:
        yield


def is_held(lock: Path) -> bool:
    if not lock.exists():
        return False
    try:
        with _acquire(lock, _CHECK_S):
            return False
    except TimeoutError:
        return True


def _acquire(lock: Path, wait_s: float) -> AbstractContextManager[object]:
    from filelock import FileLock  # which a phone lacks

    return FileLock(lock, preserve_lock_file=True).acquire(wait_s, poll_interval=0.002)
