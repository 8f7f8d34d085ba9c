"""Learning a view from its photos."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple, cast

import cv2
import numpy as np

from visionair_client.features.airlight import LowSky
from visionair_client.features.frame import Frame, frame_of
from visionair_client.features.haze_zones import HazeZones
from visionair_client.features.patches import AlignedPhoto
from visionair_client.features.photo_features import photo_features
from visionair_client.features.sky import find_sky
from visionair_client.views.alignment import (
    Landmarks,
    find_corners,
    find_landmarks,
    lay_over,
    relief,
)
from visionair_client.views.clouds import read_clouds
from visionair_client.views.resemblance import ground_shapes
from visionair_client.views.ridges import without_ridges
from visionair_client.views.view import View
from visionair_model.arrays import Mask, Pixels
from visionair_model.estimator.assumptions import EPISODE_TIMES
from visionair_model.model.inputs import SCENE

# A view is learned from at most this many photos, spread over its days.
_EXEMPLARS = 24
# From this many photos on, those that rain or an episode hides are left out.
_PHOTOS_TO_SORT = 8


class LearnedView(NamedTuple):
    view: View
    measures: list[dict[str, float] | None]
    """What `view.measure` gives for each of the photos, which comes almost free with learning."""


class _UsualLook(NamedTuple):
    """The median of some aligned photos, and how to read haze against it."""

    frame: Frame
    covered: Mask
    sky_with_ridges: Mask
    sky: Mask
    low_sky: LowSky | None
    gauge: HazeZones | None


def new_scene(pixels: Pixels, landmarks: Landmarks) -> View:
    """Return the view of a single photo, which gathers more photos and measures nothing."""
    pixels, covered = lay_over(pixels, np.eye(3), pixels.shape)
    return _recognisable(pixels, covered, find_sky(frame_of(pixels)), [landmarks])


def learn_view(photos: Sequence[AlignedPhoto], *, ready: bool, days: int = 1) -> LearnedView:
    """Learn a view from its photos of so many `days`, in order of time.

    Until it is `ready` it only gathers photos, and measures nothing.
    """
    if not ready:
        usual, covered = _median([(photo.pixels, photo.covered) for photo in photos])
        view = _recognisable(usual, covered, find_sky(frame_of(usual)), _keys(usual, photos))
        return LearnedView(view, [None] * len(photos))

    look = _usual_look(photos, days)
    is_clear = _in_clear_air(photos, look)
    clear = list(compress(photos, is_clear))
    if len(clear) < len(photos):
        look = _usual_look(clear, days)

    usual, features = look.frame.original, photo_features(look.frame, look.sky_with_ridges)
    clouds = [read_clouds(photo.pixels, look.sky & photo.covered) for photo in photos]
    textures = [one["cloud_texture"] for one in compress(clouds, is_clear) if one]
    view = replace(
        _recognisable(usual, look.covered, look.sky, _keys(usual, clear)),
        usual_features=np.array([features[item.name] for item in SCENE]),
        smoothest_sky=np.quantile(textures, [0.1]) if textures else np.empty(0),
        low_sky=look.low_sky,
        gauge=look.gauge,
    )
    return LearnedView(view, list(map(view.measure_aligned, photos, clouds)))


def _usual_look(photos: Sequence[AlignedPhoto], days: int) -> _UsualLook:
    usual, covered = _median([(photo.pixels, photo.covered) for photo in photos])
    frame = frame_of(usual)
    sky_with_ridges = find_sky(frame)
    sky = without_ridges(sky_with_ridges, photos)
    low_sky = LowSky.learn(usual, sky, covered)
    patches = [one for photo in photos if low_sky and (one := photo.patches(low_sky))]
    gauge = HazeZones.learn(patches, sky, covered, days) if patches else None
    return _UsualLook(frame, covered, sky_with_ridges, sky, low_sky, gauge)


def _in_clear_air(photos: Sequence[AlignedPhoto], look: _UsualLook) -> Mask:
    """Return which photos to learn from. Rain in the usual look would hide the far scenery."""
    if not (look.low_sky and look.gauge) or len(photos) < _PHOTOS_TO_SORT:
        return np.ones(len(photos), bool)
    patches = (photo.patches(look.low_sky) for photo in photos)
    hazes = np.nan_to_num([look.gauge.distant_haze(one) if one else 0 for one in patches])
    return np.asarray(hazes <= np.quantile(hazes, 0.25) + np.log(EPISODE_TIMES))


def _keys(usual: Pixels, photos: Sequence[AlignedPhoto]) -> list[Landmarks]:
    first_and_latest = (photos[0].pixels, photos[-1].pixels) if len(photos) > 2 else ()
    return [find_landmarks(pixels) for pixels in (usual, *first_and_latest)]


def _recognisable(usual: Pixels, covered: Mask, sky: Mask, keys: Sequence[Landmarks]) -> View:
    """Return a view in which photos can be placed, but not yet measured."""
    reference, ground = relief(usual), covered & ~sky
    return View(
        reference=reference,
        corners=find_corners(reference, ground),
        sky=sky,
        usual_features=np.empty(0),
        shapes=ground_shapes(usual, ground),
        keys=tuple(keys),
        smoothest_sky=np.empty(0),
        low_sky=None,
        gauge=None,
    )


def _median(photos: Sequence[tuple[Pixels, Mask]]) -> tuple[Pixels, Mask]:
    """Return each pixel's median over the photos that cover it, and where at least half do."""
    count = np.sum([covered for _, covered in photos], axis=0, dtype=np.uint8)
    # What a photo does not cover sorts last; where none does, their stretched edges stand in.
    planes = [
        pixels | _in_colour((~covered & (count > 0)) * np.uint8(255)) for pixels, covered in photos
    ]
    # Bubbling whole pictures past each other is several times quicker than a sort for each pixel.
    for rank in range(len(planes) // 2 + 1):
        for other in range(rank + 1, len(planes)):
            least = np.minimum(planes[rank], planes[other])
            np.maximum(planes[rank], planes[other], out=planes[other])
            planes[rank] = least
    counted = np.where(count, count, np.uint8(len(photos)))
    lower, upper = planes[0].copy(), planes[0].copy()
    for rank in range(1, len(planes) // 2 + 1):
        cv2.copyTo(planes[rank], (counted > 2 * rank).view(np.uint8), lower)
        cv2.copyTo(planes[rank], (counted >= 2 * rank).view(np.uint8), upper)
    return upper - (upper - lower) // 2, np.asarray(count >= len(photos) / 2)


def _in_colour(plane: Pixels) -> Pixels:
    return cast(Pixels, cv2.cvtColor(plane, cv2.COLOR_GRAY2RGB))


def spread_over_days(days: list[int]) -> list[int]:
    """Choose the photos to learn from, so that a busy day or season does not outvote the others."""
    if len(days) <= _EXEMPLARS:
        return list(range(len(days)))
    _, which, photos_that_day = np.unique(days, return_inverse=True, return_counts=True)
    ends = np.cumsum(1 / photos_that_day[which])
    marks = (np.arange(_EXEMPLARS) + 0.5) * ends[-1] / _EXEMPLARS
    return sorted(set(np.searchsorted(ends, marks).tolist()))
