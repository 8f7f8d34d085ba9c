"""Layers of features that can be looked up at any place, and a city's set of them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from visionair_city.stations.geometry import KM_PER_DEGREE
from visionair_model.arrays import Floats, Ints

_CELL_DEG = 1 / KM_PER_DEGREE

Layer = Callable[[Floats, Floats, Ints], Floats]
"""It takes lat, lon and the end of an hour, and gives places × features, NaN beyond its source."""


class LayerKind(StrEnum):
    PLACES = "places"
    ROADS = "roads"
    TRAFFIC = "traffic"
    MOBILITY = "mobility"


@dataclass(frozen=True)
class Surroundings:
    layers: tuple[tuple[LayerKind, Layer], ...] = ()

    @property
    def kinds(self) -> list[LayerKind]:
        return [kind for kind in LayerKind if kind in dict(self.layers)]

    def without(self, kind: LayerKind) -> Self:
        return type(self)(tuple(layer for layer in self.layers if layer[0] is not kind))

    def features(self, kind: LayerKind, lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        """Return places × the features of one kind, on a scale where no large count dominates."""
        found = [layer(lat, lon, end_s) for own, layer in self.layers if own is kind]
        return np.arcsinh(np.column_stack([np.empty((len(lat), 0)), *found]))

    def summary(self, lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        """Return all features, with the venues' averaged into one, as stations are few."""
        columns = [self.features(kind, lat, lon, end_s) for kind in self.kinds]
        if LayerKind.PLACES in self.kinds:
            columns[0] = columns[0].mean(axis=1)
        return np.column_stack(columns)


class NeighbourhoodSums:
    """A layer of sums over the 3 × 3 km around a place. With `end_s`, each hour has its own."""

    def __init__(
        self, lat: Floats, lon: Floats, amounts: pd.DataFrame, end_s: Ints | None = None
    ) -> None:
        self._hours_end_s = None if end_s is None else np.unique(end_s)
        self.by_cell = amounts.groupby(self._key(lat, lon, end_s)).sum().astype(float)
        self._south_west = np.array([lat.min(), lon.min()]) - _CELL_DEG
        self._north_east = np.array([lat.max(), lon.max()]) + _CELL_DEG

    def __call__(self, lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        places = np.c_[lat, lon]
        covered = ((self._south_west <= places) & (places <= self._north_east)).all(axis=1)
        if self._hours_end_s is not None:
            covered &= np.isin(end_s, self._hours_end_s)
        lat, lon, end_s = lat[covered], lon[covered], end_s[covered]
        sums = np.full((len(covered), self.by_cell.shape[1]), np.nan)
        sums[covered] = 0
        for north, east in product((-_CELL_DEG, 0, _CELL_DEG), repeat=2):
            keys = self._key(lat + north, lon + east / np.cos(np.radians(lat)), end_s)
            sums[covered] += self.by_cell.reindex(keys, fill_value=0).to_numpy()
        return sums

    def _key(self, lat: Floats, lon: Floats, end_s: Ints | None) -> Ints:
        if end_s is None or self._hours_end_s is None:
            return cell_of(lat, lon)
        return np.asarray(cell_of(lat, lon) + end_s // 60 * 10**9)  # There are under 10⁹ cells.


def cell_of(lat: Floats, lon: Floats, per_km: int = 1) -> Ints:
    """Return the number of each place's square in a worldwide lattice."""
    step = _CELL_DEG / per_km
    row = np.floor((lat + 90) / step)
    column = np.floor((lon + 180) * np.cos(np.radians((row + 0.5) * step - 90)) / step)
    return np.asarray(row * 41_000 * per_km + column, np.int64)
