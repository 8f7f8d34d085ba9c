"""One view: how to recognise it and measure its haze. Its size does not grow with its photos."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from safetensors.numpy import load, save

from visionair_client.features.airlight import LowSky
from visionair_client.features.haze_zones import HazeZones
from visionair_client.features.patches import AlignedPhoto
from visionair_client.views.alignment import (
    Landmarks,
    Relief,
    exact_placement,
    lay_over,
    rough_placement,
)
from visionair_client.views.clouds import read_clouds
from visionair_client.views.resemblance import CERTAIN, POSSIBLE, resemblance
from visionair_model.arrays import Floats, Mask, Pixels
from visionair_model.model.inputs import SCENE

_MOST_KEYS = 3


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
        photo = AlignedPhoto.of(*lay_over(pixels, placement, self.sky.shape))
        return self.measure_aligned(photo, read_clouds(photo.pixels, self.sky & photo.covered))

    def measure_aligned(
        self, photo: AlignedPhoto, clouds: dict[str, float]
    ) -> dict[str, float] | None:
        """Return the same for a photo that is aligned, and whose clouds are read."""
        if self.low_sky is None or self.gauge is None:
            return None
        patches = photo.patches(self.low_sky)
        if patches is None or (features := self.gauge.read(patches)) is None:
            return None
        features |= clouds | {"burnt_out_sky": self.low_sky.burnt_out_share(photo.pixels)}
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

        keys = (part(Landmarks, f"key{index}") for index in range(_MOST_KEYS))
        plain = {name: arrays[name] for name in _ARRAYS}
        low_sky, gauge = part(LowSky, "low_sky"), part(HazeZones, "gauge")
        return cls(**plain, keys=tuple(filter(None, keys)), low_sky=low_sky, gauge=gauge)


_ARRAYS = ("reference", "corners", "sky", "usual_features", "shapes", "smoothest_sky")
