"""Taking in the photos that appear in a folder."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from visionair_client.device import Device
from visionair_client.membership import Membership
from visionair_data.manifests.survey import survey
from visionair_data.photos.photo import find_photos
from visionair_data.photos.source import Source
from visionair_data.time_zones import parse_zone
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_model.progress import Say, no_progress
from visionair_model.protocol.wire import digest

_LOOK_EVERY_S = 1.0
_PHOTOS_AT_ONCE = 24


@dataclass(frozen=True)
class Watch:
    folder: str
    lat: float | None = None
    lon: float | None = None
    timezone: str | None = None
    """These three are for photos that do not say it themselves."""

    def check(self) -> None:
        """Raise InputError if the folder or the time zone cannot be used."""
        find_photos(Path(self.folder))
        if self.timezone:
            parse_zone(self.timezone)


class Watcher:
    """Adds a folder's new photos to the library. It never writes to the folder."""

    def __init__(self, watch: Watch, membership: Membership, say: Say) -> None:
        self._watch, self._membership, self._say = watch, membership, say
        self._folder = Path(watch.folder)
        self._done = membership.watched()
        self._last_seen: dict[str, Path] = {}
        self._look_at = 0.0

    def take_in(self) -> bool:
        """Add a few of the new photos, and return whether more are waiting."""
        if (started := time.monotonic()) < self._look_at:
            return False
        new = {stamp: path for stamp, path in self._files() if stamp not in self._done}
        # A file counts once it has stopped growing. A very large folder is looked at less often.
        whole = [stamp for stamp in new if stamp in self._last_seen]
        more = len(whole) > _PHOTOS_AT_ONCE
        if not more:
            self._last_seen = new
            self._look_at = started + max(_LOOK_EVERY_S, 20 * (time.monotonic() - started))
        if batch := whole[:_PHOTOS_AT_ONCE]:
            self._add([new[stamp] for stamp in batch])
            self._membership.note_watched(batch)
            self._done.update(batch)
        return more

    def _files(self) -> list[tuple[str, Path]]:
        try:
            stats = [(path, path.stat()) for path in find_photos(self._folder) if path.exists()]
        except (InputError, FileNotFoundError):  # an unplugged card, or a file that just went
            return []
        return [
            (digest(os.fsencode(f"{path} {stat.st_size} {stat.st_mtime_ns}")), path)
            for path, stat in stats
        ]

    def _add(self, paths: list[Path]) -> None:
        watch = self._watch
        zone = parse_zone(watch.timezone) if watch.timezone else None
        place = Conditions(lat=watch.lat, lon=watch.lon)
        shots, problems = survey(self._folder, paths, None, place, zone, no_progress)
        with Device(self._membership.home) as device:
            sources = [Source(s.path, str(s.path), s.conditions) for s in shots]
            results = device.add(sources, watched=True)
        problems += [f"{result.photo}: {result.refused}" for result in results if result.refused]
        for problem in problems:
            self._say(f"refused: {problem}")
        self._say(f"Took in {len(paths) - len(problems)} of {len(paths)} new photos.")
        if lost := sum(not (s.conditions.taken_at and s.conditions.lat is not None) for s in shots):
            self._say(
                f"warning: {lost} of them have no time or no place, so no station can label them; "
                "give --lat and --lon, and put the time in their EXIF or their names"
            )
