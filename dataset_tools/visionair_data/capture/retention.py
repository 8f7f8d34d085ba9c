"""Deleting old frames, and nothing but frames that `capture` wrote for this camera."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from visionair_data.capture.frame_files import HDR_ENDING, STEM_FORMAT, written_at

_FRAME_NAME = re.compile(rf"(\d{{8}}-\d{{6}})({HDR_ENDING})?(-\d+)?\.jpg")


@dataclass
class Retention:
    folder: Path
    place: tuple[float, float]
    mark: str
    _foreign: set[str] = field(default_factory=set)

    def delete_before(self, cutoff: datetime) -> None:
        """`cutoff` is in the zone of the frames' names. Subfolders and links are left alone."""
        last_stem = cutoff.strftime(STEM_FORMAT)
        for file in self.folder.iterdir():
            named = _FRAME_NAME.fullmatch(file.name)
            if not named or named[1] >= last_stem or file.name in self._foreign:
                continue
            when = None if file.is_symlink() else written_at(file, self.place, self.mark)
            if when is None or when.strftime(STEM_FORMAT) != named[1]:
                self._foreign.add(file.name)
            elif when < cutoff:
                file.unlink(missing_ok=True)
