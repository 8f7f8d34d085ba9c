"""Reading a city's surroundings from the user's files."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from visionair_city.interpolation.model import MAX_DISTANCE_KM
from visionair_city.stations.columns import PLACE, coordinates_in, has_columns, non_empty
from visionair_city.stations.geometry import Projection
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.surroundings.layers import Layer, LayerKind, Surroundings
from visionair_city.surroundings.places import places_layer, read_places
from visionair_city.surroundings.roads import read_roads, roads_layer
from visionair_city.surroundings.tracks import read_tracks, traffic_layer, trips_layer
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.readings.reader import ReadOptions
from visionair_data.readings.sheet import find_column
from visionair_data.tables.table import Table, key, read_tables
from visionair_model.errors import InputError

_STATION = {"station": OWN_SHEET.columns["station"]}
_PREFIXES = {LayerKind.PLACES: ("poi", "place"), LayerKind.ROADS: ("road",)}
_ANY_PREFIX = sum(_PREFIXES.values(), ())
_MAX_READY_MADE_FEATURES = 50
_READY_MADE_WITHIN_KM = 1.0


def read_surroundings(
    hourly: HourlyReadings,
    options: ReadOptions,
    places: Path | None = None,
    earlier_places: Path | None = None,
    roads: Path | None = None,
    tracks: Path | None = None,
    ready_made: Path | None = None,
) -> Surroundings:
    def in_city(path: Path, rows: pd.DataFrame, what: str) -> pd.DataFrame:
        km = Projection.around(hourly.lat, hourly.lon).km(*rows[["lat", "lon"]].to_numpy(float).T)
        near = (np.abs(km) <= np.abs(hourly.xy_km).max(axis=0) + MAX_DISTANCE_KM).all(axis=1)
        if not near.any():
            raise InputError(
                f"{path}: has no {what} near the stations; check its area, and that latitude and "
                "longitude are in degrees and not swapped"
            )
        return rows.iloc[np.flatnonzero(near)]

    layers: list[tuple[LayerKind, Layer]] = []
    if places:
        paths = filter(None, (places, earlier_places))
        venues = (in_city(path, read_places(path), "place with a category") for path in paths)
        layers.append((LayerKind.PLACES, places_layer(*venues)))
    elif earlier_places:
        raise InputError("--earlier-places is compared with --places; give both")
    if roads:
        vertices = in_city(roads, read_roads(roads), "road with a highway class")
        vertices = vertices[vertices["road"].duplicated(keep=False)]
        vertices = in_city(roads, vertices, "road with two points")
        layers.append((LayerKind.ROADS, roads_layer(vertices)))
    if tracks:
        fixes = in_city(tracks, read_tracks(tracks, options), "GPS fix")
        layers.append((LayerKind.TRAFFIC, traffic_layer(fixes, hourly)))
        layers.append((LayerKind.MOBILITY, trips_layer(fixes, hourly)))
    if ready_made:
        needs = "station, or lat and lon, and columns named poi_... or roads_...; name them so"
        tables = non_empty(ready_made, read_tables(ready_made, _is_ready_made_header, needs))
        rows = pd.concat(_ready_made_rows(table, hourly) for table in tables)
        rows = in_city(ready_made, rows, "known station or place")
        for kind, prefixes in _PREFIXES.items():
            if names := [name for name in rows.columns if name.startswith(prefixes)]:
                layers.append((kind, _nearest_row_layer(rows, names)))
    return Surroundings(tuple(layers))


def _is_ready_made_header(keys: set[str]) -> bool:
    has_place = has_columns(keys, PLACE) or has_columns(keys, _STATION)
    return has_place and any(name.startswith(_ANY_PREFIX) for name in keys)


def _ready_made_rows(table: Table, hourly: HourlyReadings) -> pd.DataFrame:
    if has_columns(set(table.keys), PLACE):
        rows = coordinates_in(table)
    else:
        known = pd.DataFrame({"lat": hourly.lat, "lon": hourly.lon}, [*map(key, hourly.names)])
        names = table.text(find_column(table, OWN_SHEET, "station") or 0).map(key)
        rows = known.groupby(level=0).last().reindex(names).set_axis(table.cells.index)
    features = [column for column, name in enumerate(table.keys) if name.startswith(_ANY_PREFIX)]
    if len(features) > _MAX_READY_MADE_FEATURES:
        raise InputError(
            f"{table.name}: has over {_MAX_READY_MADE_FEATURES} features; add similar ones up"
        )
    for column in features:
        numbers = table.numbers(column)
        if numbers.unreadable.any():
            raise table.error(numbers.unreadable, column, "is not a number; correct or empty it")
        rows[table.keys[column]] = numbers.values
    return rows


def _nearest_row_layer(rows: pd.DataFrame, names: list[str]) -> Layer:
    lat, lon = rows[["lat", "lon"]].to_numpy().T
    projection = Projection.around(lat, lon)
    tree = KDTree(projection.km(lat, lon))
    # Where no row is near enough, the tree answers with the position after the last row.
    values = np.vstack([rows[names].to_numpy(float), np.full(len(names), np.nan)])
    return lambda lat, lon, _: values[
        tree.query(projection.km(lat, lon), distance_upper_bound=_READY_MADE_WITHIN_KM)[1]
    ]
