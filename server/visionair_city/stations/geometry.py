"""A city as a flat plane in kilometres, and a grid of square cells on it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.errors import InputError

KM_PER_DEGREE = 111.195
MAX_CELLS = 250_000
_MARGIN_KM = 5.0
_MAX_COMPACT_CELLS = 20_000


def _wrapped(degrees: Floats) -> Floats:
    return (degrees + 180) % 360 - 180


@dataclass(frozen=True)
class Projection:
    """The equirectangular projection about a place. At 50° N it is within 2% over 100 km."""

    lat: float
    lon: float

    @classmethod
    def around(cls, lat: Floats, lon: Floats) -> Self:
        return cls(float(lat.mean()), float(_wrapped(lon[0] + _wrapped(lon - lon[0]).mean())))

    def km(self, lat: Floats, lon: Floats) -> Floats:
        """Return the kilometres east and north of the origin, along a last axis."""
        east = _wrapped(lon - self.lon) * math.cos(math.radians(self.lat))
        return np.stack([east, lat - self.lat], axis=-1) * KM_PER_DEGREE


@dataclass(frozen=True)
class MapGrid:
    """A grid whose cells are numbered row by row from the south-west corner."""

    south: float
    west: float
    lat_step: float
    lon_step: float
    rows: int
    columns: int

    @classmethod
    def covering(
        cls, lat: Floats, lon: Floats, cell_km: float = 1.0, margin_km: float = _MARGIN_KM
    ) -> Self:
        projection = Projection.around(lat, lon)
        km = projection.km(lat, lon)
        low, high = km.min(axis=0) - margin_km, km.max(axis=0) + margin_km
        columns, rows = np.maximum(np.ceil((high - low) / cell_km - 1e-6), 1)
        if not rows * columns <= MAX_CELLS:
            raise InputError(
                f"a grid of {rows:,.0f} × {columns:,.0f} cells is over the limit of {MAX_CELLS:,}; "
                "choose a larger --cell-km or smaller --bounds"
            )
        lat_step = cell_km / KM_PER_DEGREE
        lon_step = lat_step / math.cos(math.radians(projection.lat))
        corner = low[::-1] / cell_km * [lat_step, lon_step]
        south, west = np.array([projection.lat, projection.lon]) + corner
        return cls(float(south), float(west), lat_step, lon_step, int(rows), int(columns))

    @classmethod
    def compact(cls, lat: Floats, lon: Floats) -> Self:
        """Return a grid that is small enough to send, with cells of 1 km where that is possible."""
        extent_km = np.ptp(Projection.around(lat, lon).km(lat, lon), axis=0) + 2 * _MARGIN_KM
        return cls.covering(lat, lon, math.ceil(math.sqrt(extent_km.prod() / _MAX_COMPACT_CELLS)))

    @property
    def north(self) -> float:
        return self.south + self.rows * self.lat_step

    @property
    def east(self) -> float:
        return self.west + self.columns * self.lon_step

    def centres(self) -> tuple[Floats, Floats]:
        row, column = np.divmod(np.arange(self.rows * self.columns), self.columns)
        lon = _wrapped(self.west + (column + 0.5) * self.lon_step)
        return self.south + (row + 0.5) * self.lat_step, lon
