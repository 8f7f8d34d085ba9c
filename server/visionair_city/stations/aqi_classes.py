"""AQI categories as limits in µg/m³, for whole arrays at once."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from visionair_model.aqi import SCALES, band_start_pm25
from visionair_model.arrays import Floats, Ints
from visionair_model.errors import InputError


@dataclass(frozen=True)
class AqiClasses:
    """A scale's classes. `limits` holds the highest µg/m³ of each class but the last."""

    title: str
    names: tuple[str, ...]
    limits: tuple[float, ...]

    @classmethod
    def of_scale(cls, name: str = "us") -> Self:
        scale = SCALES[name]
        starts = (band_start_pm25(band, name) for band in range(1, len(scale.categories)))
        return cls(scale.title, scale.categories, tuple(round(one - 0.1, 1) for one in starts))

    @classmethod
    def of_limits(cls, text: str) -> Self:
        """Read the classes from a list of limits, such as `35,75,115`."""
        try:
            limits = tuple(map(float, text.split(",")))
        except ValueError:
            limits = ()
        if not 0 < len(limits) < 20 or not all(a < b for a, b in pairwise((0, *limits, 5000))):
            raise InputError(f"--limits {text}: give rising concentrations, such as 35,75,115")
        names = (*(f"up to {limit:g}" for limit in limits), f"over {limits[-1]:g}")
        return cls("your limits", names, limits)

    def __len__(self) -> int:
        return len(self.names)

    def classify(self, pm25: Floats) -> Ints:
        return np.searchsorted(self.limits, np.round(pm25, 1))
