"""Sums over the 3 × 3 km around a place, kept sparsely on a worldwide lattice of 1 km cells."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from visionair_city.stations.geometry import KM_PER_DEGREE, Projection
from visionair_model.arrays import Floats, Ints

_STEP_DEG = 1 / KM_PER_DEGREE
_LISTED_WITHIN_KM = 1.0


def cell_of(lat: Floats, lon: Floats, per_km: int = 1) -> Ints:
    """Return the number of each place's cell. Each row of cells has its own width in degrees."""
    step = _STEP_DEG / per_km
    row = np.floor((lat + 90) / step)
    column = np.floor((lon + 180) * np.cos(np.radians((row + 0.5) * step - 90)) / step)
    return np.asarray(row * 41_000 * per_km + column, np.int64)


def _in_hour(cell: Ints, end_s: Ints) -> Ints:
    return np.asarray(cell + end_s // 60 * 10**9)


@dataclass(frozen=True, eq=False)
class Sums:
    table: pd.DataFrame
    """The sums by cell, or by cell and hour."""
    box: Floats
    """(lowest, highest) × (lat, lon): outside it the source says nothing."""
    hours_end_s: Ints | None

    @classmethod
    def of(cls, lat: Floats, lon: Floats, amounts: pd.DataFrame, end_s: Ints | None = None) -> Self:
        cell = cell_of(lat, lon) if end_s is None else _in_hour(cell_of(lat, lon), end_s)
        box = np.array([[lat.min(), lon.min()], [lat.max(), lon.max()]])
        box += [[-_STEP_DEG], [_STEP_DEG]]
        hours_end_s = None if end_s is None else np.unique(end_s)
        return cls(amounts.groupby(cell).sum().astype(float), box, hours_end_s)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.table.columns)

    def at(self, lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        places = np.c_[lat, lon]
        covered = ((self.box[0] <= places) & (places <= self.box[1])).all(axis=1)
        if self.hours_end_s is not None:
            covered &= np.isin(end_s, self.hours_end_s)
        lat, lon, end_s = lat[covered], lon[covered], end_s[covered]
        # A cell that is not in the table has the index -1: the row of zeros.
        amounts = np.vstack([self.table.to_numpy(), np.zeros(len(self.names))])
        sums = np.zeros((len(lat), len(self.names)))
        for north, east in product((-_STEP_DEG, 0, _STEP_DEG), repeat=2):
            cell = cell_of(lat + north, lon + east / np.cos(np.radians(lat)))
            cell = cell if self.hours_end_s is None else _in_hour(cell, end_s)
            sums += amounts[self.table.index.get_indexer(pd.Index(cell))]
        found = np.full((len(covered), len(self.names)), np.nan)
        found[covered] = sums
        return found


@dataclass(frozen=True, eq=False)
class PrecomputedLayer:
    """Features that someone has already worked out for some places."""

    lat: Floats
    lon: Floats
    table: pd.DataFrame

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.table.columns)

    def at(self, lat: Floats, lon: Floats, end_s: Ints) -> Floats:
        projection = Projection.around(self.lat, self.lon)
        _, nearest = KDTree(projection.km(self.lat, self.lon)).query(
            projection.km(lat, lon), distance_upper_bound=_LISTED_WITHIN_KM
        )
        rows = np.vstack([self.table.to_numpy(float), np.full(len(self.names), np.nan)])
        return np.asarray(rows[nearest])
