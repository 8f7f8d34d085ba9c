"""The two slow steps from a dataset to its features, each through the cache."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path

from visionair_client.features.observation import Observation, observe
from visionair_client.features.refusals import Refusal
from visionair_client.library.intake import observe_all, observed
from visionair_client.library.library import Library
from visionair_client.library.measured_photo import MeasuredPhoto
from visionair_client.views.search import Search
from visionair_data.photos.decoding import content_of
from visionair_data.photos.exif import located
from visionair_data.photos.photo import read_metadata, read_photo
from visionair_data.photos.source import Source, dated
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress
from visionair_sim.datasets import cache
from visionair_sim.datasets.landmarks import WithLandmarks

Measures = dict[int, MeasuredPhoto]
"""By each photo's position among those learned from, followed by those tested."""


def observe_dataset(
    sources: Sequence[Source], progress: OnProgress
) -> list[Observation | InputError]:
    """Return what `observe_all` gives, through the cache."""
    try:
        return list(observe_all(sources, progress, _observed))
    finally:
        cache.trim()


def _observed(source: Source) -> Observation | InputError:
    if source.problem or not isinstance(source.photo, Path):
        return observed(source)
    try:
        # Read once, so that what is hashed is what is measured.
        content = content_of(source.photo)
        recorded = dated(read_metadata(content), source.name, source.photo)
    except InputError:
        return observed(source)
    conditions = located(recorded, source.conditions)
    described = asdict(conditions)
    del described["typical_pm25"]  # It changes nothing that is measured.
    key = cache.key_of(content, json.dumps([described, recorded.clock], default=str))
    if stored := cache.fetch(key):
        about, _, picture = stored.partition(b"\n")
        day, features, *refusals = json.loads(about)
        doubt, certain = (fields and Refusal(**fields) for fields in refusals)
        day = day and date.fromisoformat(day)
        return Observation(picture, conditions, day, features, doubt, certain)
    try:
        seen = observe(replace(read_photo(content), metadata=recorded), source.conditions)
    except InputError:
        return observed(source)  # whose error names the file
    cache.keep(key, _described(seen))
    return seen


def _described(seen: Observation) -> bytes:
    """Encode a line of JSON, then the picture. The conditions, and so the place, stay out."""
    refusals = (found and asdict(found) for found in (seen.refusal, seen.refusal_at_known_view))
    about = json.dumps([seen.day, seen.features, *refusals], default=str)
    return about.encode() + b"\n" + seen.picture


def measure_sites(
    sites: Sequence[tuple[Sequence[Observation], Sequence[Observation]]],
    progress: OnProgress,
    *,
    cached: bool,
) -> Iterator[Measures]:
    """Measure each site's photos, at views that are learned from its training photos alone."""
    done, total = 0, sum(len(train) for train, _ in sites)

    def advance(photos: int) -> None:
        nonlocal done
        progress("Learning views", done := done + photos, total)

    for train, test in sites:
        yield (_cached_site if cached else _measure_site)(train, test, advance)


def _cached_site(
    train: Sequence[Observation], test: Sequence[Observation], advance: Callable[[int], None]
) -> Measures:
    key = cache.key_of(str(len(train)), *(cache.key_of(_described(s)) for s in (*train, *test)))
    if stored := cache.fetch(key):
        advance(len(train))
        return {
            number: MeasuredPhoto(features, view_id, refusal and Refusal(**refusal))
            for number, features, view_id, refusal in json.loads(stored)
        }
    measures = _measure_site(train, test, advance)
    fields = [(n, m.features, m.view_id, m.refusal) for n, m in measures.items()]
    cache.keep(key, json.dumps(fields, default=asdict).encode())
    return measures


def _measure_site(
    train: Sequence[Observation], test: Sequence[Observation], advance: Callable[[int], None]
) -> Measures:
    refused = {}
    with closing(Library()) as library:
        is_prepared = any(isinstance(seen, WithLandmarks) for seen in train)
        searches = map(_prepared, train) if is_prepared else library.searches(train)
        for number, (seen, search) in enumerate(zip(train, searches, strict=True)):
            # A library would date an undated photo today, and results must not depend on that.
            undated_last = replace(seen, day=seen.day or date.max)
            if refusal := library.add(str(number), "", undated_last, None, search):
                refused[number] = MeasuredPhoto({}, refusal=refusal)
            advance(1)
        library.learn()
        kept = {int(e.id): MeasuredPhoto(e.features, e.view) for e in library.entries()}
        tested = (library.read(seen, _prepared(seen)) for seen in test)
        return kept | refused | dict(enumerate(tested, len(train)))


def _prepared(seen: Observation) -> Search | None:
    return Search(seen.pixels, seen.landmarks) if isinstance(seen, WithLandmarks) else None
