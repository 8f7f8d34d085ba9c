"""Reading what phones save into upright sRGB pixels, with the time and place of capture."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from visionair_data.photos.decoding import content_of, decode, metadata_of
from visionair_data.photos.exif import Metadata
from visionair_model.arrays import Pixels
from visionair_model.errors import InputError

WORKING_SIDE_PX = 640
"""Haze is a broad effect: nothing that measures it needs a longer side than this."""

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".heic", ".heif", ".hif", ".png", ".webp", ".avif"}
)
# Network drives and file managers keep thumbnails, snapshots and deleted files in these.
_SYSTEM_FOLDERS = frozenset(
    {"@eadir", "@tmp", "@sharesnap", "#recycle", "#snapshot"}  # Synology
    | {"@recycle", "@recently-snapshot", "@__thumb", "@transcode"}  # QNAP
    | {"$recycle.bin", "recycler", "system volume information", "~snapshot"}  # Windows shares
    | {"__macosx", "network trash folder", "temporary items", "lost+found"}  # macOS and Linux
)


@dataclass(frozen=True, eq=False)
class Photo:
    pixels: Pixels
    metadata: Metadata = field(default_factory=Metadata)


def read_photo(source: Path | bytes, *, max_side_px: int | None = WORKING_SIDE_PX) -> Photo:
    """Read a JPEG, HEIC, PNG, WebP or AVIF file, or its content, whatever its name.

    The photo is averaged down until its longer side is at most `max_side_px`; None keeps its size.
    Transparent parts become black, which the features take for outside the frame.
    """
    content = source if isinstance(source, bytes) else content_of(source)
    return Photo(*decode(content, _name(source), max_side_px))


def read_metadata(source: Path | bytes) -> Metadata:
    """Return the time, place and exposure of a photo, without decoding it."""
    return metadata_of(source, _name(source))


def find_photos(folder: Path) -> list[Path]:
    """Return the photos at any depth, sorted, without hidden files, thumbnails or deleted ones."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder; check the path")
    photos, seen, waiting = list[Path](), set[Path](), [folder]
    while waiting:
        # Linked folders come last, so that one that is reached twice is read under its own name.
        if (top := waiting.pop(0)).resolve() in seen:
            continue
        for parent, folders, files in os.walk(top):
            seen.add(Path(parent).resolve())
            below = [
                Path(parent, name) for name in sorted(folders) if _is_not_hidden_or_system(name)
            ]
            waiting += filter(Path.is_symlink, below)
            folders[:] = [path.name for path in below if path.resolve() not in seen]
            shown = (Path(parent, name) for name in files if _is_not_hidden_or_system(name))
            photos += (path for path in shown if path.suffix.lower() in PHOTO_SUFFIXES)
    return sorted(photos)


def _is_not_hidden_or_system(name: str) -> bool:
    return not name.startswith(".") and name.casefold() not in _SYSTEM_FOLDERS


def _name(source: Path | bytes) -> str:
    return "the photo" if isinstance(source, bytes) else str(source)
