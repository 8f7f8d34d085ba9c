"""From what a user names (photos, folders, manifests) to observed photos."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from visionair_client.features.observation import Observation, observe
from visionair_data.photos.exif import Metadata
from visionair_data.photos.file_names import time_in_name
from visionair_data.photos.photo import (
    PHOTO_SUFFIXES,
    Photo,
    find_photos,
    located,
    read_metadata,
    read_photo,
)
from visionair_data.workers import in_parallel
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress, no_progress

Recorded = TypeVar("Recorded", Photo, Metadata)

# Starting workers takes as long as reading this many photos; a megabyte counts as one more.
_PHOTOS_WORTH_WORKERS = 48
_BATCH = 4
_ONE_READING = timedelta(hours=2)
# A time that someone noted may be rounded.
_SAME_CLOCK = timedelta(minutes=15)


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
        """The same for the same content, wherever the file has moved; None if it cannot be read."""
        if isinstance(self.photo, bytes):
            return hashlib.sha256(self.photo).hexdigest()[:16]
        if not (self.photo.is_file() and os.access(self.photo, os.R_OK)):
            return None
        with self.photo.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def find_sources(paths: Sequence[Path], given: Conditions) -> list[Source]:
    """`given` fills in what a manifest leaves unsaid. One bad path does not stop the others."""
    sources = []
    for path in paths:
        try:
            sources += _sources_in(path, given)
        except InputError as error:
            if len(paths) == 1:
                raise
            sources.append(Source(path, str(path), problem=str(error)))
    return [
        replace(
            source, name=_printable(source.name), conditions=source.conditions.filled_from(given)
        )
        for source in sources
    ]


def _sources_in(path: Path, given: Conditions) -> list[Source]:
    if not path.is_dir():
        return manifest_sources(path, given) if _is_manifest(path) else [Source(path, str(path))]
    if not (photos := find_photos(path)):
        raise InputError(f"{path}: no photos in this folder; check the path")
    return [Source(photo, str(photo)) for photo in photos]


def _printable(name: str) -> str:
    """A file's name need not be valid text."""
    return name.encode(errors="replace").decode()


def manifest_sources(path: Path, given: Conditions | None = None) -> list[Source]:
    """A time without a zone is read at the `given` place, or else at the photo's own."""
    from visionair_data.manifests.manifest import read_manifest

    sources = []
    for row in read_manifest(path):
        source = Source(row.photo, row.name, row.conditions, row.pm25, row.site, row.group)
        try:
            taken_at = row.clock and _moment(row.clock, _recorded(source), given or Conditions())
        except InputError as error:
            raise InputError(f"{path}: {row.name}: {error}") from None
        sources.append(replace(source, conditions=row.conditions.filled_from(Conditions(taken_at))))
    return sources


def _moment(clock: datetime, recorded: Metadata, given: Conditions) -> datetime | None:
    """When a manifest's `clock` was; None if nothing tells its zone."""
    from visionair_data.manifests.times import EXAMPLE_TIME, in_zone
    from visionair_data.tables.times import zone_at

    own = located(recorded, replace(given, taken_at=None))
    # Copied from the camera, so in the camera's zone.
    agrees = recorded.clock is not None and abs(recorded.clock - clock) <= _SAME_CLOCK
    if agrees and own.taken_at:
        return clock.replace(tzinfo=own.taken_at.tzinfo)
    if own.lat is not None and own.lon is not None:
        return in_zone(clock, zone_at(own.lat, own.lon))
    if recorded.clock and not agrees:
        raise InputError(
            f"the time {clock} has no offset, and the photo's own is {recorded.clock}; "
            f"write it like {EXAMPLE_TIME}, or give lat and lon"
        )
    return None


def _is_manifest(path: Path) -> bool:
    if path.suffix.lower() in PHOTO_SUFFIXES:  # spares a single photo the import of pandas
        return False
    from visionair_data.manifests.manifest import MANIFEST_SUFFIXES

    return path.suffix.lower() in MANIFEST_SUFFIXES


def observed(source: Source) -> Observation | InputError:
    if source.problem:
        return InputError(source.problem)
    try:
        return observe(dated(read_photo(source.photo), source.name), source.conditions)
    except InputError as error:
        return error


def observe_all(
    sources: Sequence[Source],
    progress: OnProgress = no_progress,
    work: Callable[[Source], Observation | InputError] = observed,
) -> Iterator[Observation | InputError]:
    """In order. A file that cannot be read gives its error, and the rest go on."""
    megabytes = sum(map(_megabytes, sources[:_PHOTOS_WORTH_WORKERS]))
    fewest = max(_PHOTOS_WORTH_WORKERS - megabytes, 2 * _BATCH)
    return in_parallel(
        work, sources, "Reading photos", progress, worthwhile_from=fewest, batch=_BATCH
    )


def _megabytes(source: Source) -> int:
    try:
        return source.photo.stat().st_size // 10**6 if isinstance(source.photo, Path) else 0
    except (OSError, ValueError):
        return 0  # reported when the photo is read


def dated(recorded: Recorded, name: str) -> Recorded:
    """A webcam leaves its time in the file's name instead of its tags."""
    if recorded.clock or not (named := time_in_name(Path(name).name)):
        return recorded
    known = replace(recorded.conditions, taken_at=named if named.tzinfo else None)
    return replace(recorded, conditions=known, clock=named.replace(tzinfo=None))


def _recorded(source: Source) -> Metadata:
    """What the file says of its time and place, read without decoding it."""
    try:
        return dated(read_metadata(source.photo), source.name)
    except InputError:
        return Metadata()  # reported when the photo is read


def with_recorded_conditions(source: Source) -> Source:
    return replace(source, conditions=located(_recorded(source), source.conditions))


def with_fetched_weather(sources: Sequence[Source]) -> tuple[list[Source], list[str]]:
    """Asks Open-Meteo for the weather that is missing. Also returns what went wrong."""
    from visionair_data.live.weather import fetch_weather

    filled, problems = fetch_weather([with_recorded_conditions(s).conditions for s in sources])
    return [
        replace(s, conditions=known) for s, known in zip(sources, filled, strict=True)
    ], problems


def labelled(sources: Sequence[Source], pm25: float) -> list[Source]:
    """Gives one reading to every photo that has none, if they are of one moment."""
    clocks = [s.conditions.taken_at or _recorded(s).clock for s in sources if s.pm25 is None]
    times = [clock.replace(tzinfo=None) for clock in clocks if clock]
    remedy = "add them apart, or list them in a manifest"
    if times and max(times) - min(times) > _ONE_READING:
        raise InputError(
            f"one PM2.5 reading cannot label photos from {min(times):%Y-%m-%d %H:%M} to "
            f"{max(times):%Y-%m-%d %H:%M}; {remedy}"
        )
    if len(clocks) > 1 and len(times) < len(clocks):
        raise InputError(
            "one PM2.5 reading cannot label several photos of unknown time; "
            f"give --taken-at if they are of one moment, {remedy}"
        )
    return [replace(source, pm25=pm25) if source.pm25 is None else source for source in sources]
