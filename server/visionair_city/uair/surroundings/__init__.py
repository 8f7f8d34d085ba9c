"""What lies around a place: venues, roads, traffic and trips. Every source is optional."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, Self

import numpy as np

from visionair_model.arrays import Floats, Ints


class LayerKind(StrEnum):
    PLACES = "places"
    ROADS = "roads"
    TRAFFIC = "traffic"
    MOBILITY = "mobility"


class Layer(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    def at(self, lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        """Return places × names for the hour that ends at `end_s`, with NaN beyond the source."""


@dataclass(frozen=True)
class Surroundings:
    layers: tuple[tuple[LayerKind, Layer], ...] = ()

    @property
    def kinds(self) -> list[LayerKind]:
        return [kind for kind in LayerKind if any(kind is own for own, _ in self.layers)]

    def without(self, kind: LayerKind) -> Self:
        return type(self)(tuple(layer for layer in self.layers if layer[0] is not kind))

    def logs(self, kind: LayerKind, lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        """Return places × the features of one kind, on a scale where no large count dominates."""
        found = [layer.at(lat, lon, end_s) for own, layer in self.layers if own is kind]
        return np.arcsinh(np.column_stack([np.empty((len(lat), 0)), *found]))

    def summary(self, lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        """Return few columns, as there are few stations to learn from: all venues make one."""
        columns = [self.logs(kind, lat, lon, end_s) for kind in self.kinds]
        if LayerKind.PLACES in self.kinds:
            columns[0] = columns[0].mean(axis=1)
        return np.column_stack(columns)
