"""From what a user names (photos, folders, manifests) to observed photos."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from visionair_client.features.observation import Observation, observe
from visionair_client.library.details import with_derived
from visionair_client.library.entry_store import EntryStore
from visionair_data.photos.photo import (
    PHOTO_SUFFIXES,
    find_photos,
    read_photo,
)
from visionair_data.photos.source import Source, dated, with_recorded_conditions
from visionair_data.workers import in_parallel
from visionair_model.conditions import WEATHER, Conditions
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress, no_progress

# Starting workers takes as long as reading this many photos; a megabyte counts as one more.
_PHOTOS_WORTH_WORKERS = 48
_BATCH = 4
_ONE_READING = timedelta(hours=2)


def find_sources(paths: Sequence[Path], given: Conditions) -> list[Source]:
    """Return the photos at these paths, with `given` wherever a manifest says nothing.

    One bad path does not stop the others.
    """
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
    if path.is_dir():
        if not (photos := find_photos(path)):
            raise InputError(f"{path}: no photos in this folder; check the path")
        return [Source(photo, str(photo)) for photo in photos]
    if path.suffix.lower() not in PHOTO_SUFFIXES:  # spares a single photo the import of pandas
        from visionair_data.manifests.manifest import MANIFEST_SUFFIXES, manifest_sources

        if path.suffix.lower() in MANIFEST_SUFFIXES:
            return manifest_sources(path, given)
    return [Source(path, str(path))]


def ids_of(named: Sequence[Path], photos: EntryStore) -> list[str]:
    """Return the ids of the library's photos that these files, folders, manifests or names mean.

    A file is known by its content. Only one that is gone is looked up by name, and only if no
    other photo has that name: cameras reuse theirs.
    """
    ids: set[str] = set()
    for path in named:
        found = []
        for source in (
            find_sources([path], Conditions()) if path.exists() else [Source(path, str(path))]
        ):
            matches = photos.called(source.id() or source.name)
            if len(matches) > 1:
                raise InputError(
                    f"{source.name}: {len(matches)} photos have this name; "
                    "give their ids from `library --photos`"
                )
            found += matches
        if not found:
            raise InputError(f"{path}: not in this device's library; see `library --photos`")
        ids.update(found)
    return sorted(ids)


def _printable(name: str) -> str:
    """Return a file's name with any bytes that are not valid text replaced."""
    return name.encode(errors="replace").decode()


def observed(source: Source) -> Observation | InputError:
    if source.problem:
        return InputError(source.problem)
    try:
        photo = read_photo(source.photo)
        return observe(
            replace(photo, metadata=dated(photo.metadata, source.name, source.photo)),
            source.conditions,
        )
    except InputError as error:
        return error


def observe_all(
    sources: Sequence[Source],
    progress: OnProgress = no_progress,
    work: Callable[[Source], Observation | InputError] = observed,
) -> Iterator[Observation | InputError]:
    """Yield each photo's observation in order, or the error that kept it from being read."""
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


def with_fetched_weather(sources: Sequence[Source]) -> tuple[list[Source], list[str]]:
    """Return the photos with missing weather from Open-Meteo, and what went wrong."""
    from visionair_data.live.open_meteo import fetch_weather

    filled, problems = fetch_weather([with_recorded_conditions(s).conditions for s in sources])
    return _with_fetched(sources, filled, WEATHER), problems


def with_fetched_typical_pm25(sources: Sequence[Source]) -> tuple[list[Source], list[str]]:
    """Return the photos with missing usual levels from Open-Meteo, and what went wrong."""
    from visionair_data.live.open_meteo import fetch_typical_pm25

    filled, problems = fetch_typical_pm25([with_recorded_conditions(s).conditions for s in sources])
    return _with_fetched(sources, filled, ["typical_pm25"]), problems


def _with_fetched(
    sources: Sequence[Source], filled: Sequence[Conditions], names: Sequence[str]
) -> list[Source]:
    fetched = (Conditions(**{name: getattr(known, name) for name in names}) for known in filled)
    return [with_derived(s, "fetched", new) for s, new in zip(sources, fetched, strict=True)]


def labelled(sources: Sequence[Source], pm25: float) -> list[Source]:
    """Give one reading to every photo that has none, if they are of one moment."""
    clocks = [s.conditions.taken_at or s.metadata().clock for s in sources if s.pm25 is None]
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


def cause_of(source: Source, error: InputError) -> str:
    """Return the error's text without the file's name, which is printed beside it."""
    return str(error).removeprefix(
        f"{source.photo if isinstance(source.photo, Path) else 'the photo'}: "
    )
