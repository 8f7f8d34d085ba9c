"""A photo that has been named but not yet decoded, and what is known about it."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from visionair_data.photos.exif import Metadata, located
from visionair_data.photos.file_names import time_in_name
from visionair_data.photos.photo import read_metadata
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError


@dataclass(frozen=True)
class Source:
    """A photo, as a file or its content, and what its owner says about it."""

    photo: Path | bytes
    name: str
    conditions: Conditions = field(default_factory=Conditions)
    pm25: float | None = None
    site: str | None = None
    group: str | None = None
    problem: str | None = None
    """Why this folder or manifest gave no photos."""

    def id(self) -> str | None:
        """Return a hash of the photo's content, or None if it cannot be read."""
        if isinstance(self.photo, bytes):
            return hashlib.sha256(self.photo).hexdigest()[:16]
        if not (self.photo.is_file() and os.access(self.photo, os.R_OK)):
            return None
        with self.photo.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def metadata(self) -> Metadata:
        """Return what the file and its name say of its time and place, without decoding it."""
        try:
            return dated(read_metadata(self.photo), self.name, self.photo)
        except InputError:
            return Metadata()  # reported when the photo is read


def dated(recorded: Metadata, name: str, photo: Path | bytes = b"") -> Metadata:
    """Fill in a missing time from the file's name, where webcams leave it.

    Where the photo is a file, its folders may hold the date, and its neighbours expose a counter.
    """
    if recorded.clock:
        return recorded
    file = photo.absolute() if isinstance(photo, Path) and photo.name == Path(name).name else None
    if not (named := time_in_name(file.as_posix() if file else Path(name).name, file)):
        return recorded
    known = replace(recorded.conditions, taken_at=named if named.tzinfo else None)
    return replace(recorded, conditions=known, clock=named.replace(tzinfo=None))


def with_recorded_conditions(source: Source) -> Source:
    return replace(source, conditions=located(source.metadata(), source.conditions))
