"""A folder as one ZIP file, and back: what the backups of a device and of a server share."""

import io
import zlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from visionair_model.errors import InputError
from visionair_model.storage.database import snapshot
from visionair_model.storage.private_files import write_privately

_MAX_FILES = 1000


def files_in(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def packed(folder: Path, patterns: Sequence[str]) -> bytes:
    """Return a ZIP file of the matching files. Each SQLite store is copied as of one moment."""
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for path in files_in(folder, patterns):
            copy = snapshot(path) if path.suffix == ".sqlite" else path.read_bytes()
            archive.writestr(path.name, copy)
    return content.getvalue()


def save_backup(content: bytes, file: Path) -> None:
    """Write a new file that only its owner may read."""
    if file.exists():
        raise InputError(f"{file}: already exists; choose a new name for the backup")
    write_privately(file, content)


def unpack(
    file: BinaryIO, folder: Path, patterns: Sequence[str], max_bytes: int, refusal: str
) -> list[str]:
    """Write the matching files into `folder`, privately, and return their names.

    Nothing is written outside it. A file that is no sound ZIP file is refused with `refusal`.
    """
    try:
        with ZipFile(file) as archive:
            entries = [
                entry
                for entry in archive.infolist()
                if Path(entry.filename).name == entry.filename
                and any(fnmatchcase(entry.filename, pattern) for pattern in patterns)
            ]
            if sum(entry.file_size for entry in entries) > max_bytes:
                raise InputError(f"a backup may hold up to {max_bytes // 10**6} MB")
            # Python does not bound the memory that other methods of compression take.
            methods = {entry.compress_type for entry in entries}
            if len(entries) > _MAX_FILES or methods - {ZIP_STORED, ZIP_DEFLATED}:
                raise InputError(refusal)
            for entry in entries:
                with archive.open(entry) as stream:
                    write_privately(folder / entry.filename, stream.read(entry.file_size))
    except (BadZipFile, EOFError, RuntimeError, ValueError, zlib.error):
        raise InputError(refusal) from None
    return [entry.filename for entry in entries]
