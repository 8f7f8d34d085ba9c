"""One station's values of one quantity, and the questions asked of them about times and places."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import pandas as pd

Columns = Mapping[str, NDArray[Any]]
"""A table without pandas, which a phone lacks. Its `time` is in Unix seconds."""
Doubles = NDArray[np.float64]
Rows = NDArray[np.intp]

_EARTH_RADIUS_KM = 6371.0088


def distance_km(lat: ArrayLike, lon: ArrayLike, to_lat: ArrayLike, to_lon: ArrayLike) -> Doubles:
    """Return the great-circle distance by the haversine formula, or NaN for an unknown place."""
    lat, lon, to_lat, to_lon = (np.radians(degrees) for degrees in (lat, lon, to_lat, to_lon))
    north, east = np.sin((to_lat - lat) / 2), np.sin((to_lon - lon) / 2)
    haversine = north**2 + np.cos(lat) * np.cos(to_lat) * east**2
    return np.asarray(2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(haversine, 1))))


@dataclass(frozen=True)
class Series:
    """Periods (start, end] in Unix seconds, ordered by their end. Never empty."""

    station: str
    start_s: Doubles
    end_s: Doubles
    values: Doubles
    lat: Doubles
    lon: Doubles

    @classmethod
    def each(cls, readings: Columns, quantity: str) -> Iterator[Self]:
        """Yield the series of every station that has the quantity."""
        if quantity not in readings:
            return
        start_s, minutes, values, lat, lon = (
            readings[name].astype(float) for name in ("time", "minutes", quantity, "lat", "lon")
        )
        end_s, known = start_s + (minutes * 60).round(), np.flatnonzero(~np.isnan(values))
        by_station: dict[str, list[int]] = {}
        in_order = known[np.lexsort((minutes[known], end_s[known]))]
        for row, station in zip(in_order.tolist(), readings["station"][in_order], strict=True):
            by_station.setdefault(str(station), []).append(row)
        for station, rows in sorted(by_station.items()):
            own = np.array(rows)
            yield cls(station, *(column[own] for column in (start_s, end_s, values, lat, lon)))

    def covering(self, time_s: Doubles) -> tuple[Rows, NDArray[np.bool_]]:
        """Return, for each time, a period that holds it, and whether there is one."""
        first = np.minimum(np.searchsorted(self.end_s, time_s), len(self.end_s) - 1)
        # The first period to end may start too late while a longer one that ends later does not.
        earliest_s = np.minimum.accumulate(self.start_s[::-1])[::-1]
        long_ones = np.flatnonzero(self.start_s == earliest_s)
        longer = long_ones[np.searchsorted(long_ones, first)]
        rows = np.where(self.start_s[first] < time_s, first, longer)
        return rows, (self.start_s[rows] < time_s) & (time_s <= self.end_s[rows])

    def before(self, time_s: Doubles) -> tuple[Rows, NDArray[np.bool_]]:
        """Return the last period that was over by each time, and whether there is one."""
        rows = np.maximum(np.searchsorted(self.end_s, time_s) - 1, 0)
        return rows, self.end_s[rows] < time_s

    def mean_over(self, start_s: Doubles, end_s: Doubles, min_coverage: float) -> Doubles:
        """Return the time-weighted mean over each span, or NaN where too little was measured."""
        # Where periods overlap, the later one counts from the end of the earlier.
        begins = np.maximum(self.start_s, np.append(-np.inf, self.end_s[:-1]))
        edges = np.column_stack([begins, self.end_s]).ravel()

        def integral(rate: Doubles | float) -> Doubles:
            areas = rate * (self.end_s - begins)
            totals = np.column_stack([np.cumsum(areas) - areas, np.cumsum(areas)]).ravel()
            return np.asarray(np.interp(end_s, edges, totals) - np.interp(start_s, edges, totals))

        measured_s = integral(1)
        enough = measured_s >= min_coverage * (end_s - start_s)
        return integral(self.values) / np.where(enough, measured_s, np.nan)


def columns_of(table: "pd.DataFrame") -> Columns:
    if "time" in table:
        table = table.assign(time=table["time"].dt.as_unit("s").astype("int64"))
    return {str(name): column.to_numpy() for name, column in table.items()}


def rows_of(table: Columns, chosen: NDArray[Any]) -> Columns:
    return {name: column[chosen] for name, column in table.items()}


def measured(readings: "pd.DataFrame") -> "pd.DataFrame":
    """Return the readings without the rows that were interpolated or modelled."""
    return readings[~readings["filled"].eq(True)] if "filled" in readings else readings
