"""One view: how to recognise it and measure its haze. Its size does not grow with its photos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any, Self, cast

import cv2
import numpy as np
from safetensors.numpy import load, save

from visionair_client.features.airlight import LowSky
from visionair_client.features.frame import frame_of
from visionair_client.features.haze_zones import HazeZones
from visionair_client.features.patches import read_patches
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
from visionair_client.views.resemblance import CERTAIN, POSSIBLE, ground_shapes, resemblance
from visionair_client.views.ridges import without_ridges
from visionair_model.arrays import Floats, Mask, Pixels
from visionair_model.estimator.assumptions import EPISODE_TIMES
from visionair_model.model.inputs import SCENE

# A view is learned from at most this many photos, spread over its days.
_EXEMPLARS = 24
_KEY_PHOTOS = 2
# From this many photos on, those that rain or an episode hides are left out.
_PHOTOS_TO_SORT = 8


@dataclass(frozen=True, eq=False)
class View:
    reference: Relief
    corners: Floats
    sky: Mask
    usual_features: Floats
    shapes: Floats
    keys: tuple[Landmarks, ...]
    """Landmarks of the usual look and of the first and latest photos: seasons change a scene."""
    smoothest_sky: Floats
    """The `cloud_texture` of its smoothest days, which is the lens's own. Empty if unknown."""
    low_sky: LowSky | None
    gauge: HazeZones | None

    def place(
        self, pixels: Pixels, landmarks: Landmarks, shapes: Callable[[], Floats]
    ) -> Floats | None:
        """Return the homography that aligns the photo with this view, or None for another scene."""
        for key in self.keys:
            if (rough := rough_placement(landmarks, key)) is not None:
                exact = exact_placement(pixels, rough, self.reference, self.corners)
                if exact is not None:
                    return exact
        score, shift = resemblance(shapes(), self.shapes)
        if score < POSSIBLE:
            return None
        return exact_placement(pixels, shift, self.reference, self.corners, likely=score > CERTAIN)

    def measure(self, pixels: Pixels, placement: Floats) -> dict[str, float] | None:
        """Return a placed photo's view features, or None if too little sky or ground shows."""
        return self.measure_laid(*lay_over(pixels, placement, self.sky.shape))

    def measure_laid(self, laid: Pixels, covered: Mask) -> dict[str, float] | None:
        if self.low_sky is None or self.gauge is None:
            return None
        patches = read_patches(self.low_sky, laid, covered)
        if patches is None or (features := self.gauge.read(patches)) is None:
            return None
        features |= read_clouds(laid, self.sky & covered)
        features["burnt_out_sky"] = self.low_sky.burnt_out_share(laid)
        if "cloud_texture" in features and len(self.smoothest_sky):
            features["cloudiness"] = features["cloud_texture"] - float(self.smoothest_sky[0])
        usual = zip(SCENE, self.usual_features.tolist(), strict=True)
        return features | {f"usual_{item.name}": value for item, value in usual}

    def to_bytes(self) -> bytes:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        parts: dict[str, Any] = {f"key{index}": key for index, key in enumerate(self.keys)}
        for prefix, part in (parts | {"gauge": self.gauge, "low_sky": self.low_sky}).items():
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
        low_sky, gauge = part(LowSky, "low_sky"), part(HazeZones, "gauge")
        return cls(**plain, keys=tuple(filter(None, keys)), low_sky=low_sky, gauge=gauge)


_ARRAYS = ("reference", "corners", "sky", "usual_features", "shapes", "smoothest_sky")


def learn_view(laid: Sequence[tuple[Pixels, Mask]], *, ready: bool, days: int = 1) -> View:
    """Learn a view from what `lay_over` made of its photos of so many `days`, in order of time.

    Until it is `ready` it only gathers photos, and measures nothing.
    """
    view = _learned_from(laid, days, ready=ready)
    if not view.gauge or len(laid) < _PHOTOS_TO_SORT:
        return view
    # In a wet climate rain would be part of the usual look, and hide the far scenery from it.
    hazes = np.array([(view.measure_laid(*one) or {}).get("distant_haze", 0) for one in laid])
    clear = hazes <= np.quantile(hazes, 0.25) + np.log(EPISODE_TIMES)
    return view if clear.all() else _learned_from(list(compress(laid, clear)), days, ready=True)


def _learned_from(laid: Sequence[tuple[Pixels, Mask]], days: int, *, ready: bool) -> View:
    usual, covered = _median(laid)
    frame = frame_of(usual)
    sky = find_sky(frame)
    reference = relief(usual)
    looks = [usual, *(laid[index][0] for index in (0, -1) if len(laid) > 2)]
    features = photo_features(frame, sky) if ready else {}
    sky = without_ridges(sky, laid) if ready else sky
    low_sky = LowSky.learn(usual, sky, covered) if ready else None
    patches = [one for photo in laid if low_sky and (one := read_patches(low_sky, *photo))]
    clouds = (read_clouds(pixels, sky & shown) for pixels, shown in laid if patches)
    textures = [one["cloud_texture"] for one in clouds if one]
    return View(
        reference=reference,
        corners=find_corners(reference, covered & ~sky),
        sky=sky,
        usual_features=np.array([features[item.name] for item in SCENE if ready]),
        shapes=ground_shapes(usual, covered & ~sky),
        keys=tuple(map(find_landmarks, looks)),
        smoothest_sky=np.quantile(textures, [0.1]) if textures else np.empty(0),
        low_sky=low_sky,
        gauge=HazeZones.learn(patches, sky, covered, days) if patches else None,
    )


def _median(laid: Sequence[tuple[Pixels, Mask]]) -> tuple[Pixels, Mask]:
    """Return each pixel's median over the photos that cover it, and where at least half do."""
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
    """Choose the photos to learn from, so that a busy day or season does not outvote the others."""
    if len(days) <= _EXEMPLARS:
        return list(range(len(days)))
    _, which, photos_that_day = np.unique(days, return_inverse=True, return_counts=True)
    ends = np.cumsum(1 / photos_that_day[which])
    marks = (np.arange(_EXEMPLARS) + 0.5) * ends[-1] / _EXEMPLARS
    return sorted(set(np.searchsorted(ends, marks).tolist()))
