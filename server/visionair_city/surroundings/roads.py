"""U-Air's features of roads: the length of highways and of other roads, and intersections."""

from pathlib import Path

import numpy as np
import pandas as pd

from visionair_city.stations.columns import PLACE, coordinates_in, names_in, tables_with
from visionair_city.surroundings.layers import NeighbourhoodSums
from visionair_city.surroundings.shapes import shape_reader
from visionair_data.readings.series import distance_km

_HIGHWAYS = ("motorway", "trunk", "motorway_link", "trunk_link")
_NO_CARS = (
    *("footway", "path", "cycleway", "steps", "pedestrian", "bridleway", "corridor", "platform"),
    *("proposed", "construction"),
)
_ROAD = ("road", "road id", "way", "id")
_PIECE_KM = 0.25
_LONGEST_SEGMENT_KM = 50


def read_roads(path: Path) -> pd.DataFrame:
    """Read vertices in order: `lat`, `lon`, `road` (a number) and `highway` (the road's class)."""
    if reader := shape_reader(path):
        lines = [(str(tags["highway"]), line) for tags, line in reader(path, ["highway"])]
        vertices = np.vstack([np.empty((0, 2)), *(line for _, line in lines)])
        road = np.repeat(np.arange(len(lines)), [len(line) for _, line in lines])
        kinds = np.array([kind for kind, _ in lines], object)
        rows = pd.DataFrame(vertices, columns=["lon", "lat"]).assign(road=road, highway=kinds[road])
    else:
        rows = pd.concat(
            coordinates_in(t).assign(road=names_in(t, _ROAD), highway=names_in(t, ["highway"]))
            for t in tables_with(path, PLACE | {"road": _ROAD, "highway": ["highway"]})
        )
        rows = rows.assign(road=pd.factorize(rows["road"])[0]).sort_values("road", kind="stable")
    rows["highway"] = rows["highway"].astype(str).str.casefold()
    return rows[~rows["highway"].isin(_NO_CARS)]


def roads_layer(vertices: pd.DataFrame) -> NeighbourhoodSums:
    places = vertices[["lat", "lon"]].to_numpy()
    start = np.flatnonzero(np.diff(vertices["road"].to_numpy()) == 0)
    km = distance_km(*places[start].T, *places[start + 1].T)
    real = (km > 0) & (km < _LONGEST_SEGMENT_KM)
    start, km = start[real], km[real]
    # A long segment is cut into pieces, so that each cell gets its share.
    pieces = np.ceil(km / _PIECE_KM).astype(int)
    segment = np.repeat(np.arange(len(km)), pieces)
    along = (np.arange(len(segment)) - (pieces.cumsum() - pieces)[segment] + 0.5) / pieces[segment]
    first, last = places[start][segment], places[start + 1][segment]
    middles, piece_km = first + along[:, None] * (last - first), (km / pieces)[segment]
    is_highway = vertices["highway"].isin(_HIGHWAYS).to_numpy()[start][segment]
    lengths = pd.DataFrame({"highway km": piece_km * is_highway, "road km": piece_km * ~is_highway})

    # An intersection is a point at which three or more segments end.
    ends = np.bincount(np.r_[start, start + 1], minlength=len(places))
    arms = pd.Series(ends).groupby(list(places.round(6).T)).sum()
    crossings = pd.DataFrame({"intersections": (arms.to_numpy() >= 3).astype(float)})
    lat, lon = np.vstack([middles, arms.index.to_frame().to_numpy()]).T
    return NeighbourhoodSums(lat, lon, pd.concat([lengths, crossings], ignore_index=True))
