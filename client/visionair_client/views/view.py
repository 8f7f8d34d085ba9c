"""One view: how to recognise it, and its gauge. Its size does not grow with its photos."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any, Self, cast

import cv2
import numpy as np
from safetensors.numpy import load, save

from visionair_client.features.frame import frame_of
from visionair_client.features.photo_features import photo_features
from visionair_client.features.sky import find_sky
from visionair_client.views.alignment import (
    Landmarks,
    Relief,
    exact_placement,
    find_corners,
    find_landmarks,
    lay_over,
    relief,
    rough_placement,
)
from visionair_client.views.clouds import read_clouds
from visionair_client.views.fading import Edges, learn_edges, read_fading
from visionair_client.views.haze_zones import HazeZones, learn_haze_zones, read_haze_zones
from visionair_client.views.resemblance import CERTAIN, POSSIBLE, ground_shapes, resemblance
from visionair_client.views.ridges import without_ridges
from visionair_model.arrays import Floats, Mask, Pixels
from visionair_model.model.dry_haze import dry_haze_features
from visionair_model.model.inputs import SCENE

# A view is learned from at most this many photos, spread over its days.
_EXEMPLARS = 24
_KEY_PHOTOS = 2
# From this many photos on, those to which water adds more log haze than this are left out.
_PHOTOS_TO_SORT = 8
_MAX_WET_HAZE = 0.2


@dataclass(frozen=True, eq=False)
class View:
    reference: Relief
    corners: Floats
    sky: Mask
    usual_features: Floats
    shapes: Floats
    keys: tuple[Landmarks, ...]
    """Of the usual look, then of its first and latest photos: leaves and snow change a scene."""
    gauge: HazeZones | None
    edges: Edges | None

    def place(self, pixels: Pixels, landmarks: Landmarks, shapes: Floats) -> Floats | None:
        """The homography that lays the photo over this view; None if it shows another scene."""
        for key in self.keys:
            if (rough := rough_placement(landmarks, key)) is not None:
                exact = exact_placement(pixels, rough, self.reference, self.corners)
                if exact is not None:
                    return exact
        score, shift = resemblance(shapes, self.shapes)
        if score < POSSIBLE:
            return None
        return exact_placement(pixels, shift, self.reference, self.corners, likely=score > CERTAIN)

    def measure(self, pixels: Pixels, placement: Floats) -> dict[str, float] | None:
        """The view features of a placed photo; None if it shows too little of the sky or ground."""
        return self.measure_laid(*lay_over(pixels, placement, self.sky.shape))

    def measure_laid(self, laid: Pixels, covered: Mask) -> dict[str, float] | None:
        if self.gauge is None:
            return None
        if (features := read_haze_zones(self.gauge, laid, covered)) is None:
            return None
        if self.edges:
            features |= read_fading(self.edges, self.gauge, laid, covered)
        features |= read_clouds(laid, self.sky & covered)
        usual = zip(SCENE, self.usual_features.tolist(), strict=True)
        return features | {f"usual_{item.name}": value for item, value in usual}

    def to_bytes(self) -> bytes:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        parts: dict[str, Any] = {f"key{index}": key for index, key in enumerate(self.keys)}
        for prefix, part in (parts | {"gauge": self.gauge, "edges": self.edges}).items():
            if part is not None:
                arrays |= {f"{prefix}.{name}": array for name, array in vars(part).items()}
        return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = load(content)

        def part(kind: Any, prefix: str) -> Any:
            names = {field.name: f"{prefix}.{field.name}" for field in fields(kind)}
            if not arrays.keys() >= set(names.values()):
                return None
            return kind(**{field: arrays[name] for field, name in names.items()})

        keys = (part(Landmarks, f"key{index}") for index in range(1 + _KEY_PHOTOS))
        plain = {name: arrays[name] for name in _ARRAYS}
        gauge, edges = part(HazeZones, "gauge"), part(Edges, "edges")
        return cls(**plain, keys=tuple(filter(None, keys)), gauge=gauge, edges=edges)


_ARRAYS = ("reference", "corners", "sky", "usual_features", "shapes")


def learn_view(laid: Sequence[tuple[Pixels, Mask]], *, ready: bool) -> View:
    """A view, from what `lay_over` made of its photos, in order of time.

    Until it is `ready` it only gathers photos, and measures nothing.
    """
    view = _learned_from(laid, ready=ready)
    if not ready or len(laid) < _PHOTOS_TO_SORT:
        return view
    # In a wet climate rain would be part of the usual look, and every dry day would seem clean.
    wet_haze = np.array([_wet_haze(view.measure_laid(*photo)) for photo in laid])
    dry = wet_haze <= max(_MAX_WET_HAZE, np.median(wet_haze))
    return view if dry.all() else _learned_from(list(compress(laid, dry)), ready=True)


def _wet_haze(features: dict[str, float] | None) -> float:
    found = dry_haze_features(features or {}, None, None)
    return found.get("wet_haze", 0)


def _learned_from(laid: Sequence[tuple[Pixels, Mask]], *, ready: bool) -> View:
    usual, covered = _median(laid)
    frame = frame_of(usual)
    sky = find_sky(frame)
    reference = relief(usual)
    looks = [usual, *(laid[index][0] for index in (0, -1) if len(laid) > 2)]
    features = photo_features(frame, sky) if ready else {}
    sky = without_ridges(sky, laid) if ready else sky
    gauge = learn_haze_zones(usual, sky, covered) if ready else None
    return View(
        reference=reference,
        corners=find_corners(reference, covered & ~sky),
        sky=sky,
        usual_features=np.array([features[item.name] for item in SCENE if ready]),
        shapes=ground_shapes(usual, covered & ~sky),
        keys=tuple(map(find_landmarks, looks)),
        gauge=gauge,
        edges=learn_edges(gauge, (usual, covered), sky, laid) if gauge else None,
    )


def _median(laid: Sequence[tuple[Pixels, Mask]]) -> tuple[Pixels, Mask]:
    """Each pixel's median over the photos that cover it, and where at least half of them do."""
    if len(laid) == 1:
        return laid[0]
    count = np.sum([covered for _, covered in laid], axis=0, dtype=np.uint8)
    # What a photo does not cover sorts last; where none does, their stretched edges stand in.
    planes = [
        pixels | _in_colour((~covered & (count > 0)) * np.uint8(255)) for pixels, covered in laid
    ]
    # Bubbling whole pictures past each other is several times quicker than a sort for each pixel.
    for rank in range(len(planes) // 2 + 1):
        for other in range(rank + 1, len(planes)):
            least = np.minimum(planes[rank], planes[other])
            np.maximum(planes[rank], planes[other], out=planes[other])
            planes[rank] = least
    counted = np.where(count, count, np.uint8(len(laid)))
    lower, upper = planes[0].copy(), planes[0].copy()
    for rank in range(1, len(planes) // 2 + 1):
        cv2.copyTo(planes[rank], (counted > 2 * rank).view(np.uint8), lower)
        cv2.copyTo(planes[rank], (counted >= 2 * rank).view(np.uint8), upper)
    return upper - (upper - lower) // 2, np.asarray(count >= len(laid) / 2)


def _in_colour(plane: Pixels) -> Pixels:
    return cast(Pixels, cv2.cvtColor(plane, cv2.COLOR_GRAY2RGB))


def spread_over_days(days: list[int]) -> list[int]:
    """Which photos to learn from, so that a busy day or season does not outvote the others."""
    if len(days) <= _EXEMPLARS:
        return list(range(len(days)))
    _, which, photos_that_day = np.unique(days, return_inverse=True, return_counts=True)
    ends = np.cumsum(1 / photos_that_day[which])
    marks = (np.arange(_EXEMPLARS) + 0.5) * ends[-1] / _EXEMPLARS
    return sorted(set(np.searchsorted(ends, marks).tolist()))
