"""One device: its library, its models, and the estimates that it gives."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from visionair_client.estimating.estimate import Estimate
from visionair_client.estimating.library_estimator import LibraryEstimator
from visionair_client.features.refusals import night_by_the_clock
from visionair_client.health.framing import SILENT, SILENT_AFTER_S
from visionair_client.health.state import Health
from visionair_client.library.adding import Added, add_photos
from visionair_client.library.details import Details, Origin, with_derived
from visionair_client.library.entry import Entry
from visionair_client.library.examples import kept_examples
from visionair_client.library.intake import ids_of, observed
from visionair_client.library.library import Library
from visionair_client.library.summary import DoubtedLabels, Summary
from visionair_client.membership import erase_traces
from visionair_client.monitor_files import SITE_PICTURE, erase_from_static_site
from visionair_client.training.personal import personalised
from visionair_client.views.view import View
from visionair_data.home import device_home
from visionair_data.photos.source import Source
from visionair_data.research_cache import clear_research_cache
from visionair_model.aqi import check_scale
from visionair_model.conditions import Conditions, check_range
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.spec import CURRENT
from visionair_model.progress import OnProgress, no_progress
from visionair_model.storage.database import create_if_missing, is_stored
from visionair_model.storage.private_files import held, is_held

LIBRARY_FILE = "library.sqlite"
BULLETIN_FILE = "bulletin.json"
PLACE_FILE = "place.json"
_SHARED, _PERSONAL = "shared", "personal"
_MOST_PHOTOS_IN_ONE_TRANSACTION = 32
_SAVE_EVERY_S = 3.0


class Device:
    """A context manager, which writes nothing to `home` until a photo or a model is added.

    Each call that changes the library is one transaction, with all that follows from the change.
    Only a long `add` is stored in parts, so that stopping it loses little and others need not wait.
    """

    def __init__(self, home: Path | None = None, progress: OnProgress = no_progress) -> None:
        """Open the device. After an upgrade, `progress` hears of measuring the library again."""
        self._file = (home or device_home()) / LIBRARY_FILE
        self._on_disk = is_stored(self._file)
        self._use(Library(self._file if self._on_disk else None, progress))
        self._adding_lock, self._is_adding = self._file.with_name("adding.lock"), False
        # As after an upgrade, or an `add` that was stopped.
        if self._library.needs_review() and not self._another_is_adding():
            with self._changing(progress, tune=True):
                pass  # Its end does all that is left undone.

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
    ) -> Iterator[Estimate]:
        """Yield an estimate for each source, in order. `model` defaults to the shared model."""
        check_scale(aqi_scale)
        checkpoint = self._checkpoint(model)
        yield from self._estimator.estimate(sources, checkpoint, aqi_scale, explained)

    def add(
        self,
        sources: Sequence[Source],
        progress: OnProgress = no_progress,
        *,
        afresh: bool = False,
        watched: bool = False,
    ) -> list[Added]:
        """Keep the photos, and return a result for each, in order.

        `afresh` drops the time, place and weather that a photo was kept with before. `watched`
        photos came from a watched folder, so a fixed camera's may later lose their pictures.
        """
        for source in sources:
            _checked(source.pm25)
        is_long = len(sources) > _MOST_PHOTOS_IN_ONE_TRANSACTION
        with (
            self._saving_on_the_way(progress) if is_long else nullcontext(progress) as progress,
            self._changing(progress, tune=True) as library,
        ):
            return add_photos(library, sources, progress, afresh=afresh, watched=watched)

    def take_frame(self, source: Source, aqi_scale: str = "us") -> Estimate:
        """Estimate a fixed camera's next frame, and keep it. One without a time is of this moment.

        Its measurements stay for good, and its picture only while it is needed.
        """
        check_scale(aqi_scale)
        _checked(source.pm25)
        if Details.of(source).conditions.taken_at is None:
            source = with_derived(source, "shutter", Conditions(datetime.now().astimezone()))
        seen = observed(source)
        with self._changing():
            return self._estimator.take_frame(source, seen, self._checkpoint(), aqi_scale)

    def camera_health(self) -> Health | None:
        """Return the camera's health as of its last frame, or None if there never was one."""
        if (last := self._library.frames.health()) is None:
            return None
        return SILENT if time.time() - last[0] > SILENT_AFTER_S else last[1]

    def forget(self, photo_ids: Sequence[str], progress: OnProgress = no_progress) -> None:
        """Remove photos, their share in their views, and the personal model that they trained."""
        clear_research_cache(self._file.parent)
        erase_from_static_site(self._file.parent, SITE_PICTURE)
        if not self._on_disk:  # An estimate alone can leave a look-up behind.
            erase_traces(self._file.parent, of_every_photo=True)
            return
        with self._changing(progress) as library:
            library.forget(photo_ids)
            erase_traces(self._file.parent, of_every_photo=not library.photos.newest_row())

    def label(self, photo_id: str, pm25: float | None) -> None:
        """Set, correct or remove the label of a photo in the library."""
        with self._changing(tune=True) as library:
            library.label(photo_id, _checked(pm25))

    def label_frames(self, periods: Iterable[tuple[datetime, datetime, float | None]]) -> int:
        """Label the frames from each start to its end, both included, and count the changes.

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
        with self._changing(tune=True) as library:
            if (before := self.details(photo_id)) is None:
                raise InputError(f"{photo_id}: not in this device's library")
            details = before.corrected({k: v for k, v in changes.items() if k != "pm25"}, without)
            details = replace(details, derived={**details.derived, **(derived or {})})
            if night := night_by_the_clock(details.conditions):
                raise InputError(f"{night.reason}; check the time and place")
            library.describe(photo_id, details)
            if "pm25" in changes:
                library.label(photo_id, _checked(changes["pm25"]))

    def trust(self, photo_ids: Sequence[str]) -> int:
        """Believe these photos' labels after all, and return how many had been doubted."""
        with self._changing() as library:
            return library.trust(photo_ids)

    def complete(self, entries: Sequence[Entry]) -> None:
        """Store the labels and conditions that were found for photos in the library."""
        if entries:
            with self._changing(tune=True) as library:
                library.complete(entries)

    def picture(self, photo_id: str) -> bytes | None:
        """Return the small JPEG that the library keeps of a photo. Most older frames have none."""
        return self._library.picture(photo_id)

    def has_picture(self, photo_id: str) -> bool:
        return self._library.photos.has_picture(photo_id)

    def ids_of(self, named: Sequence[Path]) -> list[str]:
        return ids_of(named, self._library.photos)

    def ids(self) -> list[str]:
        return self._library.photos.ids()

    def ids_at(self, view_id: int | None) -> list[str]:
        """Return the ids of a view's photos, or for None those of no known view."""
        return self._library.photos.ids("known_view IS ?", view_id)

    def view_ids(self) -> list[int]:
        """Return the known views, with the one that was photographed last first."""
        return [one.view for one in self._library.views() if one.view is not None]

    def view(self, view_id: int) -> View:
        return self._library.view(view_id)

    def entry(self, photo_id: str) -> Entry | None:
        """Return the kept photo with this `Source.id`, if there is one."""
        return self._library.photos.get(photo_id)

    def details(self, photo_id: str) -> Details | None:
        return self._library.photos.details(photo_id)

    def entries(self, since: datetime | None = None) -> list[Entry]:
        """Return the photos in order of days. Without `since`, a large library takes long."""
        return self._library.photos.since(since)

    def history(
        self,
        view_id: int | None,
        aqi_scale: str = "us",
        before: str | None = None,
        limit: int = 500,
    ) -> list[tuple[Entry, Estimate]]:
        """Return a view's latest photos, or those `before` one of them, with the newest first."""
        check_scale(aqi_scale)
        page = self._library.photos.page(view_id, before, limit)
        found = self._estimator.estimate_kept(page, self._checkpoint(), aqi_scale)
        return list(zip(page, found, strict=True))

    def doubted(self) -> list[DoubtedLabels]:
        return self._library.doubted()

    def doubted_entries(self) -> list[Entry]:
        return self._library.photos.doubted()

    def summary(self) -> Summary:
        shared = self.shared_model()
        checkpoint, is_starter = self._checkpoint(shared), shared.id == Checkpoint.load().id
        return Summary(
            views=[self._estimator.graded(one, checkpoint) for one in self._library.views()],
            doubted=self.doubted(),
            camera=self.camera_health(),
            model=shared.id,
            model_origin="the starter" if is_starter else shared.provenance.method,
            model_tuned=checkpoint is not shared,
        )

    def examples(self, inputs: Inputs = CURRENT.inputs) -> Examples:
        """Return the photos to train on: those with believed labels, or a sample of very many."""
        return kept_examples(self._library.photos.believed(), inputs)

    def receive(self, checkpoint: Checkpoint) -> None:
        """Make `checkpoint` the shared model, and see whether tuning still improves on it."""
        with self._changing(tune=True) as library:
            library.keep_model(_SHARED, checkpoint.to_bytes())

    def shared_model(self) -> Checkpoint:
        """Return the latest checkpoint received, or else the starter model."""
        stored = self._library.model(_SHARED)
        return Checkpoint.from_bytes(stored, str(self._file)) if stored else Checkpoint.load()

    def personal_model(self, shared: Checkpoint) -> Checkpoint | None:
        stored = self._library.model(_PERSONAL, parent=shared.id)
        return Checkpoint.from_bytes(stored, str(self._file)) if stored else None

    @contextmanager
    def _saving_on_the_way(self, progress: OnProgress) -> Iterator[OnProgress]:
        """Give a progress function that also stores the library every few seconds.

        Progress is reported between two photos, where the library is whole. What a stopped `add`
        has left undone is finished when the device is next opened.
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
        """Return whether another process is adding. Learning is then left to that one."""
        return not self._is_adding and is_held(self._adding_lock)

    @contextmanager
    def _changing(
        self, progress: OnProgress = no_progress, *, tune: bool = False
    ) -> Iterator[Library]:
        """Open a transaction, at whose end the views, doubts and personal model are updated."""
        if not self._on_disk:
            create_if_missing(self._file)
            in_memory = self._library
            self._use(Library(self._file))
            self._on_disk = True
            in_memory.close()
        with (library := self._library).change():
            library.tuning_is_due = tune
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


def _checked(pm25: float | None) -> float | None:
    return None if pm25 is None else check_range("pm25", pm25)
