"""One device: its library, its models, and the estimates that it gives."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from visionair_client.estimating.estimate import Estimate
from visionair_client.estimating.kept_photos import kept_estimates
from visionair_client.estimating.library_estimator import LibraryEstimator
from visionair_client.estimating.view_calibration import DAYS_TO_CALIBRATE
from visionair_client.features.refusals import night_by_the_clock
from visionair_client.health.framing import (
    SILENT,
    SILENT_AFTER_S,
)
from visionair_client.health.state import Health
from visionair_client.library.adding import Added, add_photos
from visionair_client.library.details import Details, Origin, with_derived
from visionair_client.library.entry import Entry
from visionair_client.library.examples import kept_examples
from visionair_client.library.history_file import erase_published_picture
from visionair_client.library.intake import ids_of, observed
from visionair_client.library.library import Library
from visionair_client.library.summary import DoubtedLabels, Summary
from visionair_client.membership import erase_traces
from visionair_client.training.personal import personalised
from visionair_client.views.view import View
from visionair_data.home import device_home
from visionair_data.photos.source import Source
from visionair_data.research_cache import clear_research_cache
from visionair_model.aqi import SCALES
from visionair_model.conditions import Conditions, check_range
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.spec import CURRENT
from visionair_model.progress import OnProgress, no_progress
from visionair_model.storage.database import create_if_missing, is_stored
from visionair_model.storage.private_files import held, is_held

__all__ = ["BULLETIN_FILE", "LIBRARY_FILE", "Added", "Device"]

LIBRARY_FILE = "library.sqlite"
BULLETIN_FILE = "bulletin.json"
_SHARED, _PERSONAL = "shared", "personal"
_MOST_PHOTOS_IN_ONE_TRANSACTION = 32
_SAVE_EVERY_S = 3.0


class Device:
    """Use as a context manager. Nothing is written to `home` until a photo or a model is added.

    Each call that changes the library is one transaction, with all that follows from the change.
    Only a long `add` is stored in parts, so that stopping it loses little and others need not wait.
    """

    def __init__(self, home: Path | None = None, progress: OnProgress = no_progress) -> None:
        """`progress` is that of measuring the library again, on the first use after an upgrade."""
        self._file = (home or device_home()) / LIBRARY_FILE
        self._on_disk = is_stored(self._file)
        self._use(Library(self._file if self._on_disk else None, progress))
        self._adding_lock, self._is_adding = self._file.with_name("adding.lock"), False
        # As after an upgrade, or an `add` that was stopped.
        if self._library.needs_review() and not self._another_is_adding():
            self.personalise(progress)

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
        _check_scale(aqi_scale)
        checkpoint = self._checkpoint(model)
        yield from self._estimator.estimate(sources, checkpoint, aqi_scale, explained, progress)

    def add(
        self,
        sources: Sequence[Source],
        progress: OnProgress = no_progress,
        *,
        afresh: bool = False,
        watched: bool = False,
    ) -> list[Added]:
        """`afresh` drops the time, place and weather that a photo was kept with before.

        `watched` photos came by themselves, and a fixed camera's among them are thinned as frames.
        """
        for source in sources:
            _checked(source.pm25)
        is_long = len(sources) > _MOST_PHOTOS_IN_ONE_TRANSACTION
        with (
            self._saving_on_the_way(progress) if is_long else nullcontext(progress) as progress,
            self._changing(progress) as library,
        ):
            library.tuning_is_due = True
            return add_photos(library, sources, progress, afresh=afresh, watched=watched)

    def take_frame(self, source: Source, aqi_scale: str = "us") -> Estimate:
        """Estimate a fixed camera's next frame, and keep it. One without a time is of this moment.

        Its measurements stay for good, and its picture only while it is needed.
        """
        _check_scale(aqi_scale)
        _checked(source.pm25)
        if Details.of(source).conditions.taken_at is None:
            source = with_derived(source, "shutter", Conditions(datetime.now().astimezone()))
        seen = observed(source)
        with self._changing():
            return self._estimator.take_frame(source, seen, self._checkpoint(), aqi_scale)

    def camera_health(self) -> Health | None:
        """As of the last frame. None if there never was one."""
        if (last := self._library.frames.health()) is None:
            return None
        return SILENT if time.time() - last[0] > SILENT_AFTER_S else last[1]

    def forget(self, photo_ids: Sequence[str], progress: OnProgress = no_progress) -> None:
        """Remove photos, their share in their views, and the personal model that they trained."""
        clear_research_cache(self._file.parent)
        erase_published_picture(self._file.parent)
        if not self._on_disk:  # An estimate alone can leave a look-up behind.
            erase_traces(self._file.parent, of_every_photo=True)
            return
        with self._changing(progress) as library:
            library.forget(photo_ids)
            erase_traces(self._file.parent, of_every_photo=not library.photos.newest_row())

    def label(self, photo_id: str, pm25: float | None) -> None:
        """Set, correct or remove the label of a photo in the library."""
        with self._changing() as library:
            library.label(photo_id, _checked(pm25))
            library.tuning_is_due = True

    def label_frames(self, periods: Iterable[tuple[datetime, datetime, float | None]]) -> int:
        """Label the frames from each start to its end, both included. Returns how many changed.

        None takes a reading back. A label that the owner gave or removed stays as it is.
        """
        checked = [(start, end, _checked(pm25)) for start, end, pm25 in periods]
        with self._changing() as library:
            return library.label_frames(checked)

    def correct(
        self,
        photo_id: str,
        changes: Mapping[str, Any],
        without: Sequence[Origin] = (),
        derived: Mapping[Origin, Conditions] | None = None,
    ) -> None:
        """Change what the owner says of a kept photo: its `pm25`, or any of its conditions.

        None takes a typed value back. What was derived from the origins in `without` is dropped,
        and `derived` is what has been fetched or assumed for the corrected photo.
        """
        with self._changing() as library:
            if (before := self.details(photo_id)) is None:
                raise InputError(f"{photo_id}: not in this device's library")
            details = before.corrected({k: v for k, v in changes.items() if k != "pm25"}, without)
            details = replace(details, derived={**details.derived, **(derived or {})})
            if night := night_by_the_clock(details.conditions):
                raise InputError(f"{night.reason}; check the time and place")
            library.describe(photo_id, details)
            if "pm25" in changes:
                library.label(photo_id, _checked(changes["pm25"]))
            library.tuning_is_due = True

    def trust(self, photo_ids: Sequence[str]) -> int:
        """Believe these photos' labels after all. Returns how many had been doubted."""
        with self._changing() as library:
            return library.trust(photo_ids)

    def complete(self, entries: Sequence[Entry]) -> None:
        """Store the labels and conditions that were found for photos in the library."""
        if entries:
            with self._changing() as library:
                library.complete(entries)
                library.tuning_is_due = True

    def picture(self, photo_id: str) -> bytes | None:
        """The small JPEG that the library keeps of a photo. Most older frames have none."""
        return self._library.picture(photo_id)

    def has_picture(self, photo_id: str) -> bool:
        return self._library.photos.has_picture(photo_id)

    def ids_of(self, named: Sequence[Path]) -> list[str]:
        return ids_of(named, self._library.photos)

    def ids(self) -> list[str]:
        return self._library.photos.ids()

    def ids_at(self, view_id: int | None) -> list[str]:
        """None stands for the photos of no known view."""
        return self._library.photos.ids("known_view IS ?", view_id)

    def view_ids(self) -> list[int]:
        """The one that was photographed last comes first."""
        return [one.view for one in self._library.views() if one.view is not None]

    def view(self, view_id: int) -> View:
        return self._library.view(view_id)

    def is_calibrated(self, view_id: int | None) -> bool:
        sample = [] if view_id is None else self._library.photos.sample(view_id)
        days = {entry.day for entry in sample if entry.believed_pm25 is not None}
        return len(days) >= DAYS_TO_CALIBRATE

    def entry(self, photo_id: str) -> Entry | None:
        """A photo's id follows from its content: see `Source.id`."""
        return self._library.photos.get(photo_id)

    def details(self, photo_id: str) -> Details | None:
        return self._library.photos.details(photo_id)

    def entries(self, since: datetime | None = None, until: datetime | None = None) -> list[Entry]:
        """In order of days. Without `since`, this takes as long as the library is large."""
        return self._library.photos.between(since, until)

    def history(
        self,
        view_id: int | None,
        aqi_scale: str = "us",
        before: str | None = None,
        limit: int = 500,
    ) -> list[tuple[Entry, Estimate]]:
        """A view's latest photos, or those `before` one of them. The newest comes first."""
        _check_scale(aqi_scale)
        photos = self._library.photos
        page = photos.page(view_id, before, limit)
        found = kept_estimates(page, photos.sample(view_id), self._checkpoint(), aqi_scale)
        return list(zip(page, found, strict=True))

    def doubted(self) -> list[DoubtedLabels]:
        return self._library.doubted()

    def doubted_entries(self) -> list[Entry]:
        return self._library.photos.doubted()

    def summary(self) -> Summary:
        shared = self.shared_model()
        checkpoint = self._checkpoint(shared)
        return Summary(
            views=[
                replace(one, sight=self._estimator.known_at(one.view, checkpoint)[0].sight)
                for one in self._library.views()
            ],
            doubted=self.doubted(),
            camera=self.camera_health(),
            model=shared.id,
            model_origin="the starter"
            if shared.id == Checkpoint.load().id
            else shared.provenance.method,
            model_tuned=self._library.model(_PERSONAL, parent=shared.id) is not None,
        )

    def examples(self, inputs: Inputs = CURRENT.inputs) -> Examples:
        """Sound photos with labels that are believed; of very many, an even sample."""
        return kept_examples(self._library.photos.believed(), inputs)

    def receive(self, checkpoint: Checkpoint) -> None:
        """Make `checkpoint` the shared model, and see whether tuning still improves on it."""
        with self._changing() as library:
            library.keep_model(_SHARED, checkpoint.to_bytes())
            library.tuning_is_due = True

    def shared_model(self) -> Checkpoint:
        """The latest checkpoint received, or else the starter model."""
        stored = self._library.model(_SHARED)
        return Checkpoint.from_bytes(stored, str(self._file)) if stored else Checkpoint.load()

    def personal_model(self, shared: Checkpoint) -> Checkpoint | None:
        stored = self._library.model(_PERSONAL, parent=shared.id)
        return Checkpoint.from_bytes(stored, str(self._file)) if stored else None

    def personalise(self, progress: OnProgress = no_progress) -> None:
        """Tune the shared model on this device's labels, and keep the result if it is better."""
        with self._changing(progress) as library:
            library.tuning_is_due = True

    @contextmanager
    def _saving_on_the_way(self, progress: OnProgress) -> Iterator[OnProgress]:
        """Progress is reported between two photos, where the library is whole and can be stored.

        What a stopped `add` has left undone is finished when the device is next opened.
        """
        saved_s = time.monotonic()

        def report(stage: str, done: int, total: int) -> None:
            nonlocal saved_s
            if time.monotonic() - saved_s >= _SAVE_EVERY_S:
                self._library.save_and_give_way()
                saved_s = time.monotonic()
            progress(stage, done, total)

        create_if_missing(self._file)
        with held(self._adding_lock, "another `add` is running for this device; let that finish"):
            self._is_adding = True
            try:
                yield report
            finally:
                self._is_adding = False

    def _another_is_adding(self) -> bool:
        """Learning from its photos is then left to that process, so that this one stays quick."""
        return not self._is_adding and is_held(self._adding_lock)

    @contextmanager
    def _changing(self, progress: OnProgress = no_progress) -> Iterator[Library]:
        """Views, verdicts and the personal model follow the change, in the same transaction."""
        if not self._on_disk:
            create_if_missing(self._file)
            in_memory = self._library
            self._use(Library(self._file))
            self._on_disk = True
            in_memory.close()
        with (library := self._library).change():
            library.tuning_is_due = False
            yield library
            if self._another_is_adding():
                return
            library.learn(progress)
            library.review(self.shared_model)
            if library.tuning_is_due:
                shared = self.shared_model()
                tuned = personalised(shared, self.examples(shared.spec.inputs))
                library.keep_model(_PERSONAL, tuned.to_bytes() if tuned else None, shared.id)

    def _checkpoint(self, model: Checkpoint | None = None) -> Checkpoint:
        model = model or self.shared_model()
        return self.personal_model(model) or model

    def _use(self, library: Library) -> None:
        self._library = library
        self._estimator = LibraryEstimator(library, self._file.with_name(BULLETIN_FILE))


def _check_scale(aqi_scale: str) -> None:
    if aqi_scale not in SCALES:
        raise InputError(f"no AQI scale is called {aqi_scale}; choose from {', '.join(SCALES)}")


def _checked(pm25: float | None) -> float | None:
    return None if pm25 is None else check_range("pm25", pm25)
