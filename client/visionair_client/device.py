"""One device: its library, its models, and the estimates that it gives."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from visionair_client.estimating.estimate import Estimate, estimate_of
from visionair_client.estimating.predictor import Predictor
from visionair_client.library.entry import Entry
from visionair_client.library.examples import kept_examples, typical_pm25_by_view
from visionair_client.library.intake import find_sources, observe_all
from visionair_client.library.library import Library
from visionair_client.training.personal import personalised
from visionair_data.home import device_home
from visionair_data.photos.source import Source
from visionair_model.aqi import SCALES
from visionair_model.conditions import Conditions, check_range
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.spec import CURRENT
from visionair_model.progress import OnProgress, no_progress

LIBRARY_FILE = "library.sqlite"
BULLETIN_FILE = "bulletin.json"
_SHARED, _PERSONAL = "shared", "personal"


@dataclass(frozen=True)
class Added:
    photo: str
    refused: str | None = None
    undated: bool = False
    """It counts as taken on the day that it was first added."""


class Device:
    """Use as a context manager. Nothing is written to `home` until a photo or a model is added."""

    def __init__(self, home: Path | None = None, progress: OnProgress = no_progress) -> None:
        """`progress` is that of measuring the library again, on the first use after an upgrade."""
        self._file = (home or device_home()) / LIBRARY_FILE
        self._on_disk = self._file.exists()
        self._library = Library(self._file if self._on_disk else None, progress)
        if self._library.was_migrated:
            self.personalise()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._library.close()

    def estimate(
        self,
        sources: Sequence[Source],
        model: Checkpoint | None = None,
        aqi_scale: str = "us",
        *,
        explained: bool = False,
        progress: OnProgress = no_progress,
    ) -> Iterator[Estimate]:
        """In order, one for each source. `model` defaults to this device's shared model."""
        if aqi_scale not in SCALES:
            raise InputError(f"no AQI scale is called {aqi_scale}; choose from {', '.join(SCALES)}")
        if (bulletin := self._file.with_name(BULLETIN_FILE)).exists():
            from visionair_client.library.bulletin_lookup import informed

            sources = informed(sources, bulletin)
        model = model or self.shared_model()
        checkpoint = self.personal_model(model) or model

        @cache
        def known_at(view_id: int | None) -> tuple[Predictor, float | None]:
            """Only a view's own photos anchor it."""
            records = () if view_id is None else self._library.records(view_id)
            kept, typical_pm25 = _parsed(records, checkpoint.spec.inputs)
            return Predictor(checkpoint, kept.labelled(), kept), typical_pm25.get(view_id)

        for source, seen in zip(sources, observe_all(sources, progress), strict=True):
            if isinstance(seen, InputError):
                yield Estimate(source.name, refused=_cause(source, seen))
            else:
                measured = self._library.read(seen)
                predictor, typical_pm25 = known_at(measured.view_id)
                yield estimate_of(
                    source.name,
                    seen,
                    measured,
                    predictor,
                    aqi_scale,
                    explained=explained,
                    remembered_typical_pm25=typical_pm25,
                )

    def add(self, sources: Sequence[Source], progress: OnProgress = no_progress) -> list[Added]:
        for source in sources:
            if source.pm25 is not None:
                check_range("pm25", source.pm25)
        library = self._writable()
        held = {entry.id: entry.own_conditions for entry in library.entries()}
        ids = [source.id() or "" for source in sources]
        # What the owner said of a photo before outranks its tags, and what they say now, both.
        sources = [
            replace(source, conditions=source.conditions.filled_from(held.get(id_, Conditions())))
            for source, id_ in zip(sources, ids, strict=True)
        ]
        results = []
        for source, id_, seen in zip(sources, ids, observe_all(sources, progress), strict=True):
            if isinstance(seen, InputError):
                results.append(Added(source.name, _cause(source, seen)))
            elif not (refusal := library.add(id_, source.name, seen, source.pm25)):
                results.append(Added(source.name, undated=seen.day is None))
            elif id_ in held:
                library.forget([id_])
                results.append(Added(source.name, f"{refusal}. It was taken out of the library"))
            else:
                results.append(Added(source.name, str(refusal)))
        self._learn(progress)
        return results

    def forget(self, photo_ids: Sequence[str], progress: OnProgress = no_progress) -> None:
        """Remove photos, their share in their views, and the personal model that they trained."""
        self._library.forget(photo_ids)
        self._learn(progress)

    def label(self, photo_id: str, pm25: float | None) -> None:
        """Set, correct or remove the label of a photo in the library."""
        self._library.label(photo_id, None if pm25 is None else check_range("pm25", pm25))
        self.personalise()

    def complete(self, entries: Sequence[Entry]) -> None:
        """Store the labels and conditions that were found for photos in the library."""
        if entries:
            self._library.complete(entries)
            self.personalise()

    def picture(self, photo_id: str) -> bytes | None:
        """The small JPEG that the library keeps of a photo."""
        return self._library.picture(photo_id)

    def ids_of(self, named: Sequence[Path]) -> list[str]:
        """The library's photos among files, folders and manifests, or with these names or ids.

        A file is known by its content. Only one that is gone is looked up by name, and only if no
        other photo has that name: cameras reuse theirs.
        """
        by_name = defaultdict[str, list[str]](list)
        for entry in self.entries():
            by_name[entry.name].append(entry.id)
            by_name[entry.id].append(entry.id)
        ids: set[str] = set()
        for path in named:
            found = []
            for source in (
                find_sources([path], Conditions()) if path.exists() else [Source(path, str(path))]
            ):
                matches = by_name[source.id() or source.name]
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

    def entries(self) -> list[Entry]:
        return self._library.entries()

    def examples(self, inputs: Inputs = CURRENT.inputs) -> Examples:
        return kept_examples([e for e in self.entries() if e.pm25 is not None], inputs)

    def receive(self, checkpoint: Checkpoint) -> None:
        """Make `checkpoint` the shared model, and see whether tuning still improves on it."""
        self._writable().keep_model(_SHARED, checkpoint.to_bytes())
        self.personalise()

    def shared_model(self) -> Checkpoint:
        """The latest checkpoint received, or else the starter model."""
        stored = self._library.model(_SHARED)
        return Checkpoint.from_bytes(stored, str(self._file)) if stored else Checkpoint.load()

    def personal_model(self, shared: Checkpoint) -> Checkpoint | None:
        stored = self._library.model(_PERSONAL, parent=shared.id)
        return Checkpoint.from_bytes(stored, str(self._file)) if stored else None

    def _learn(self, progress: OnProgress) -> None:
        self._library.learn(progress)
        self.personalise()

    def personalise(self) -> None:
        """Tune the shared model on this device's labels, and keep the result if it is better."""
        shared = self.shared_model()
        own = self.examples(shared.spec.inputs)
        tuned = personalised(shared, own)
        # Another process may have changed a label meanwhile.
        if np.array_equal(own.pm25, self.examples().pm25):
            content = tuned.to_bytes() if tuned else None
            self._library.keep_model(_PERSONAL, content, parent=shared.id)

    def _writable(self) -> Library:
        if not self._on_disk:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.touch(mode=0o600)
            self._library.close()
            self._library, self._on_disk = Library(self._file), True
        return self._library


@lru_cache(maxsize=4)
def _parsed(
    records: tuple[sqlite3.Row, ...], inputs: Inputs
) -> tuple[Examples, dict[int | None, float]]:
    """Hundreds of photos take long to parse, and little time to recognise as unchanged."""
    entries = [Entry.from_record(record) for record in records]
    return kept_examples(entries, inputs), typical_pm25_by_view(entries)


def _cause(source: Source, error: InputError) -> str:
    """Without the file's name, which is printed beside it."""
    return str(error).removeprefix(
        f"{source.photo if isinstance(source.photo, Path) else 'the photo'}: "
    )
