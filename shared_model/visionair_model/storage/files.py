"""What every stored file needs: a safe write, a check of its version, a sign of change."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from visionair_model.errors import NewerFormatError


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write a file so that a crash leaves the old content or the new, never a mix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def change_stamps(paths: Iterable[Path]) -> list[tuple[int, int] | None]:
    """Return each file's time and size, to notice a change. None stands for a missing file."""
    stats = (path.stat() if path.exists() else None for path in paths)
    return [None if stat is None else (stat.st_mtime_ns, stat.st_size) for stat in stats]


def refuse_newer(name: object, kind: str, found: int, version: int) -> None:
    """Refuse the file `name` if its format is newer. `kind` is what it holds, as in `a run`."""
    if found > version:
        raise NewerFormatError(
            f"{name}: {kind} of format {found}, newer than this release's {version}; "
            "upgrade VisionAir"
        )
