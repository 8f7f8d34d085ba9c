"""From the user's files to a city's surroundings."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_city.interpolation.model import MAX_DISTANCE_KM
from visionair_city.stations.columns import PLACE, has, places_in, with_rows
from visionair_city.stations.geometry import Projection
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.uair.surroundings import Layer, LayerKind, Surroundings
from visionair_city.uair.surroundings.layers import PrecomputedLayer
from visionair_city.uair.surroundings.places import places_layer, read_places
from visionair_city.uair.surroundings.roads import read_roads, roads_layer
from visionair_city.uair.surroundings.tracks import read_tracks, track_layers
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.readings.reader import ReadOptions
from visionair_data.readings.sheet import find_column
from visionair_data.tables.table import Table, key, read_tables
from visionair_model.errors import InputError

_STATION = {"station": OWN_SHEET.columns["station"]}
_PREFIXES = {LayerKind.PLACES: ("poi", "place"), LayerKind.ROADS: ("road",)}
_MAX_LISTED = 50


@dataclass(frozen=True)
class SurroundingsFiles:
    places: Path | None = None
    earlier_places: Path | None = None
    roads: Path | None = None
    tracks: Path | None = None
    listed: Path | None = None


def read_surroundings(
    files: SurroundingsFiles, hourly: HourlyReadings, options: ReadOptions
) -> Surroundings:
    def in_city(path: Path, rows: pd.DataFrame, what: str) -> pd.DataFrame:
        projection = Projection.around(hourly.lat, hourly.lon)
        reach_km = np.abs(projection.km(hourly.lat, hourly.lon)).max(axis=0) + MAX_DISTANCE_KM
        km = projection.km(rows["lat"].to_numpy(float), rows["lon"].to_numpy(float))
        if not (near := (np.abs(km) <= reach_km).all(axis=1)).any():
            raise InputError(
                f"{path}: has no {what} near the stations; check its area, and that latitude and "
                "longitude are in degrees and not swapped"
            )
        return rows.iloc[np.flatnonzero(near)]

    def places(path: Path) -> pd.DataFrame:
        return in_city(path, read_places(path), "place with a category")

    layers: list[tuple[LayerKind, Layer]] = []
    if files.places:
        earlier = places(files.earlier_places) if files.earlier_places else None
        layers.append((LayerKind.PLACES, places_layer(places(files.places), earlier)))
    elif files.earlier_places:
        raise InputError("--earlier-places is compared with --places; give both")
    if files.roads:
        vertices = in_city(files.roads, read_roads(files.roads), "road with a highway class")
        vertices = vertices[vertices["road"].duplicated(keep=False)]
        vertices = in_city(files.roads, vertices, "road with two points")
        layers.append((LayerKind.ROADS, roads_layer(vertices)))
    if files.tracks:
        fixes = in_city(files.tracks, read_tracks(files.tracks, options), "GPS fix")
        layers += zip(
            (LayerKind.TRAFFIC, LayerKind.MOBILITY), track_layers(fixes, hourly), strict=True
        )
    if files.listed:
        rows = in_city(files.listed, _read_listed(files.listed, hourly), "known station or place")
        for kind, prefixes in _PREFIXES.items():
            if names := [name for name in rows.columns if name.startswith(prefixes)]:
                lat, lon = rows["lat"].to_numpy(), rows["lon"].to_numpy()
                layers.append((kind, PrecomputedLayer(lat, lon, rows[names])))
    return Surroundings(tuple(layers))


def _is_feature(heading_key: str) -> bool:
    return any(heading_key.startswith(prefixes) for prefixes in _PREFIXES.values())


def _read_listed(path: Path, hourly: HourlyReadings) -> pd.DataFrame:
    def is_header(keys: set[str]) -> bool:
        return (has(keys, PLACE) or has(keys, _STATION)) and any(map(_is_feature, keys))

    needs = "station, or lat and lon, and columns named poi_... or roads_...; name them so"
    return pd.concat(
        _listed(t, hourly) for t in with_rows(path, read_tables(path, is_header, needs))
    )


def _listed(table: Table, hourly: HourlyReadings) -> pd.DataFrame:
    if has(set(table.keys), PLACE):
        rows = places_in(table)
    else:
        known = pd.DataFrame({"lat": hourly.lat, "lon": hourly.lon}, [*map(key, hourly.names)])
        names = table.text(find_column(table, OWN_SHEET, "station") or 0).map(key)
        rows = known.groupby(level=0).last().reindex(names).set_axis(table.cells.index)
    features = [column for column, name in enumerate(table.keys) if _is_feature(name)]
    if len(features) > _MAX_LISTED:
        raise InputError(f"{table.name}: has over {_MAX_LISTED} features; add similar ones up")
    for column in features:
        numbers = table.numbers(column)
        if numbers.unreadable.any():
            raise table.error(numbers.unreadable, column, "is not a number; correct or empty it")
        rows[table.keys[column]] = numbers.values
    return rows
