"""Tagged points and lines from an OpenStreetMap extract or from GeoJSON."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from visionair_data.tables.files import read_text
from visionair_model.arrays import Floats
from visionair_model.errors import InputError, missing_extra

Shape = tuple[Mapping[str, Any], Floats]
"""A shape is its tags, and its vertices × (lon, lat)."""

# This is how deeply each GeoJSON geometry nests its lists of vertices.
_DEPTHS = {"Point": 0, "LineString": 1, "Polygon": 2}
_DEPTHS |= {f"Multi{name}": depth + 1 for name, depth in _DEPTHS.items()}


def shape_reader(path: Path) -> Callable[[Path, Collection[str]], Iterator[Shape]] | None:
    """Return the function that reads this file's tagged shapes, or None if it is a table."""
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & {".osm", ".pbf"}:
        return _osm
    return _geojson if suffixes & {".geojson", ".json"} else None


def _osm(path: Path, keys: Collection[str]) -> Iterator[Shape]:
    try:
        import osmium
    except ModuleNotFoundError as error:
        raise missing_extra("Reading OpenStreetMap", error.name, "city") from None

    try:
        objects = osmium.FileProcessor(path, osmium.osm.NODE | osmium.osm.WAY).with_locations()
        for found in objects.with_filter(osmium.filter.KeyFilter(*keys)):
            nodes: Any = found.nodes if isinstance(found, osmium.osm.Way) else [found]
            # An extract cuts ways at its edge, and leaves the nodes beyond without a place.
            if vertices := [(node.lon, node.lat) for node in nodes if node.location.valid()]:
                yield dict(found.tags), np.array(vertices)
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(f"{path}: not an OpenStreetMap extract ({error}); check it") from None


def _geojson(path: Path, keys: Collection[str]) -> Iterator[Shape]:
    try:
        document = json.loads(read_text(path))
        for feature in document.get("features", [document]):
            tags = {name.lower(): value for name, value in (feature["properties"] or {}).items()}
            geometry = feature["geometry"] or {"type": None}
            if geometry["type"] in _DEPTHS and any(tags.get(name) for name in keys):
                for line in _lines(geometry["coordinates"], _DEPTHS[geometry["type"]]):
                    yield tags, np.asarray_chkfinite([(lon, lat) for lon, lat, *_ in line], float)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg}); mend it") from None
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise InputError(f"{path}: not GeoJSON features; export it again as GeoJSON") from None


def _lines(coordinates: Any, depth: int) -> list[Any]:
    if depth <= 1:
        return [coordinates if depth else [coordinates]] * bool(coordinates)
    return [line for part in coordinates for line in _lines(part, depth - 1)]
