"""Estimating photos and a camera's frames with all that a library knows of their views."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from visionair_client.estimating.estimate import (
    Estimate,
    estimate_of,
    kept_estimates,
    refused_estimate,
)
from visionair_client.estimating.view_estimator import ViewEstimator
from visionair_client.features.observation import Observation
from visionair_client.features.refusals import NO_DISTANCE
from visionair_client.health.framing import framing_health, framing_of, unlit_health
from visionair_client.health.state import HEALTHY, CameraState, Health
from visionair_client.library.bulletin_lookup import informed
from visionair_client.library.details import Details
from visionair_client.library.entry import Entry
from visionair_client.library.intake import cause_of, observe_all
from visionair_client.library.library import Library
from visionair_client.library.summary import DoubtedLabels, ViewSummary, recent_doubts
from visionair_client.views.search import Search
from visionair_data.photos.source import Source
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint


class LibraryEstimator:
    def __init__(self, library: Library, bulletin: Path) -> None:
        self._library, self._bulletin = library, bulletin
        self._latest_view: tuple[object, ViewEstimator] | None = None

    def estimate(
        self, sources: Sequence[Source], checkpoint: Checkpoint, aqi_scale: str, explained: bool
    ) -> Iterator[Estimate]:
        sources = informed(sources, self._bulletin)
        known_at = cache(lambda view_id: self._known_at(view_id, checkpoint))
        for source, seen in zip(sources, observe_all(sources), strict=True):
            if isinstance(seen, InputError):
                yield _unreadable(source, seen)
            elif frozen := self._library.frozen(source.id() or "", source.name, seen):
                yield refused_estimate(source.name, frozen, seen.conditions.taken_at)
            else:
                measured = self._library.read(seen)
                view, doubted = known_at(measured.view_id)
                yield estimate_of(source, seen, measured, view, doubted, aqi_scale, explained)

    def take_frame(
        self, source: Source, seen: Observation | InputError, checkpoint: Checkpoint, aqi_scale: str
    ) -> Estimate:
        """Estimate a frame, and keep it and the camera's health in the caller's transaction."""
        library, details = self._library, Details.of(source)
        taken_at = details.conditions.taken_at
        assert taken_at
        if isinstance(seen, InputError):
            found = replace(_unreadable(source, seen), taken_at=taken_at)
        else:
            found = self._kept_frame(source, seen, details, checkpoint, aqi_scale)
        if found.refused and found.health == HEALTHY:
            _, before = library.frames.health() or (0, HEALTHY)
            blind_for_s = library.frames.since_last_kept_s(taken_at.timestamp())
            health = unlit_health(found.refused, details.conditions, blind_for_s, before)
            found = replace(found, health=health)
        library.frames.keep_health(taken_at.timestamp(), found.health)
        return found

    def estimate_kept(
        self, photos: Sequence[Entry], checkpoint: Checkpoint, aqi_scale: str
    ) -> list[Estimate]:
        """Estimate some of the library's photos, which are all of one view."""
        if not photos:
            return []
        view_id = photos[0].view
        kept = {entry.id: entry for entry in (*self._library.photos.sample(view_id), *photos)}
        in_order = sorted(kept.values(), key=lambda entry: (entry.day, entry.id))
        return kept_estimates(photos, ViewEstimator(checkpoint, view_id, in_order), aqi_scale)

    def graded(self, counts: ViewSummary, checkpoint: Checkpoint) -> ViewSummary:
        """Add to a view's counts how well it shows the air, and whether it is calibrated."""
        view, _ = self._known_at(counts.view, checkpoint)
        return replace(counts, sight=view.sight, is_calibrated=view.is_calibrated)

    def _known_at(
        self, view_id: int | None, checkpoint: Checkpoint
    ) -> tuple[ViewEstimator, list[DoubtedLabels]]:
        sample = [] if view_id is None else self._library.photos.sample(view_id)
        # From one frame to the next, a large view's sample seldom changes.
        key = checkpoint.to_bytes(), sample
        if self._latest_view is None or self._latest_view[0] != key:
            self._latest_view = key, ViewEstimator(checkpoint, view_id, sample)
        return self._latest_view[1], recent_doubts(self._library.doubted(), sample)

    def _kept_frame(
        self,
        source: Source,
        seen: Observation,
        details: Details,
        checkpoint: Checkpoint,
        aqi_scale: str,
    ) -> Estimate:
        library, photo_id, taken_at = self._library, source.id() or "", seen.conditions.taken_at
        assert taken_at
        if frozen := library.frozen(photo_id, None, seen):
            return refused_estimate(source.name, frozen, taken_at)
        search = Search(seen.pixels)
        measured = library.read(seen, search)
        size = "{1}×{0}".format(*search.pixels.shape)
        framing = framing_of(measured.view_id, size, measured.placement)
        health = framing_health(framing, library.frames.framings(taken_at.timestamp()))
        if health == HEALTHY and measured.view_id:
            library.frames.accept_view(measured.view_id)
        anchoring = library.frames.anchoring_framings(measured.view_id) if measured.view_id else []
        view, doubted = self._known_at(measured.view_id, checkpoint)
        (known,) = informed([replace(source, conditions=seen.conditions)], self._bulletin)
        found = estimate_of(
            source,
            replace(seen, conditions=known.conditions),
            measured,
            view,
            doubted,
            aqi_scale,
            health=health,
            has_old_level=framing_health(framing, anchoring) != HEALTHY,
        )
        # Other frames may yet show that a scene has some distance in it.
        if found.refusal_kind not in (None, NO_DISTANCE.kind) or library.photos.row(photo_id):
            return found
        if not library.add(photo_id, source.name, seen, source.pm25, search, details):
            library.mark_as_frame(photo_id, framing.size, found.health.state, measured)
        return found


def _unreadable(source: Source, error: InputError) -> Estimate:
    cause = cause_of(source, error)
    down = Health(CameraState.DOWN, f"The picture cannot be read: {cause}.")
    return Estimate(source.name, refused=cause, refusal_kind="unreadable", health=down)
