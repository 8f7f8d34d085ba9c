"""Putting a batch of photos into a library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from visionair_client.features.observation import Observation
from visionair_client.health.frozen import frozen_refusal
from visionair_client.library.details import Details
from visionair_client.library.intake import cause_of, observe_all
from visionair_client.library.library import Library
from visionair_data.photos.source import Source
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress


@dataclass(frozen=True)
class Added:
    photo: str
    refused: str | None = None
    undated: bool = False
    """It counts as taken on the day that it was first added."""


def add_photos(
    library: Library,
    sources: Sequence[Source],
    progress: OnProgress,
    *,
    afresh: bool,
    watched: bool,
) -> list[Added]:
    """Keep the photos as `Device.add` describes, and return a result for each."""
    ids = [source.id() or "" for source in sources]
    details = []
    for source, id_ in zip(sources, ids, strict=True):
        held = None if afresh else library.photos.details(id_)
        details.append(held.updated_by(Details.of(source)) if held else Details.of(source))
    settled = [replace(s, conditions=d.conditions) for s, d in zip(sources, details, strict=True)]
    results, first_with = [], dict[str, Source]()
    for row, seen in enumerate(observe_all(settled, progress)):
        source = sources[row]
        if isinstance(seen, InputError):
            results.append(Added(source.name, cause_of(source, seen)))
        elif (first := first_with.get(ids[row])) and first.photo != source.photo:
            results.append(Added(source.name, str(frozen_refusal(first.name))))
        else:
            is_new = library.photos.row(ids[row]) is None
            results.append(_added(library, ids[row], source, seen, details[row]))
            if not results[-1].refused:
                first_with[ids[row]] = source
                if watched and is_new:
                    library.mark_as_watched(ids[row])
    return results


def _added(
    library: Library, photo_id: str, source: Source, seen: Observation, details: Details
) -> Added:
    if frozen := library.frozen(photo_id, source.name, seen):
        return Added(source.name, str(frozen))
    if not (refusal := library.add(photo_id, source.name, seen, source.pm25, None, details)):
        return Added(source.name, undated=seen.day is None)
    if library.photos.row(photo_id) is None:
        return Added(source.name, str(refusal))
    library.forget([photo_id])
    return Added(source.name, f"{refusal}. It was taken out of the library")
