"""Finding each photo's landmarks once, for all the folds that will search views for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from safetensors.numpy import load, save

from visionair_client.features.observation import Observation, decoded
from visionair_client.views.alignment import Landmarks, find_landmarks
from visionair_data.workers import in_parallel
from visionair_model.progress import OnProgress
from visionair_sim.datasets import cache

_PHOTOS_WORTH_WORKERS = 500
_BATCH = 32


@dataclass(frozen=True, eq=False)
class WithLandmarks(Observation):
    landmarks: Landmarks


def with_landmarks(photos: Sequence[Observation], progress: OnProgress) -> list[Observation]:
    """Return the photos, with the landmarks of each that a view could be searched for."""
    pictures = [seen.picture for seen in photos if not seen.refusal_at_known_view]
    stage = "Finding landmarks"
    found = in_parallel(
        _landmarks, pictures, stage, progress, worthwhile_from=_PHOTOS_WORTH_WORKERS, batch=_BATCH
    )
    of = dict(zip(pictures, found, strict=True))
    return [
        WithLandmarks(**vars(seen), landmarks=of[seen.picture]) if seen.picture in of else seen
        for seen in photos
    ]


def _landmarks(picture: bytes) -> Landmarks:
    key = cache.key_of("landmarks", picture)
    if (stored := cache.fetch(key)) is None:
        cache.keep(key, stored := save(vars(find_landmarks(decoded(picture)))))
    return Landmarks(**load(stored))
