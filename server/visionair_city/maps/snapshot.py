"""The whole grid in one hour, and its GeoJSON."""

import json
from typing import Any

import numpy as np

from visionair_city.interpolation.model import CityMap
from visionair_city.interpolation.parts import Part
from visionair_city.interpolation.siting import best_sites
from visionair_city.interpolation.targets import Targets
from visionair_city.stations.geometry import MapGrid
from visionair_city.uair import CO_TRAINED
from visionair_model.errors import InputError

# A cell's corners run anticlockwise, as RFC 7946 asks.
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2


class Snapshot:
    def __init__(self, city: CityMap, grid: MapGrid, hour: int) -> None:
        self.grid, self.time, self.classes = grid, city.hourly.time_of(hour), city.settings.classes
        targets = Targets(hour, *grid.centres())
        self.cells = city.estimate(targets)
        if np.isnan(self.cells.pm25).all():
            reason = next(iter(self.cells.refusals()))
            raise InputError(
                f"no map for {self.time.isoformat(timespec='minutes')}: {reason}; "
                f"check --time ({city.hourly.period_in_words()}) and --bounds"
            )
        self.readings, self.sites = city.screening.readings_at(hour), best_sites(city, grid, hour)
        self._uair_classes = city.uair_classes(targets) if Part.UAIR in city.settings.parts else {}

    def geojson(self, *, synthetic: bool) -> bytes:
        """Return a square for each cell with an answer, and a point for each station and site."""
        features = self._squares()
        for kind, places in (("station", self.readings), ("suggested site", self.sites)):
            for place in places:
                properties = {"kind": kind} | vars(place)
                point = [properties.pop("lon"), properties.pop("lat")]
                features.append(_feature("Point", point, properties))
        about = {"time": self.time.isoformat(), "scale": self.classes.title, "synthetic": synthetic}
        collection = {"type": "FeatureCollection", **about, "features": features}
        return json.dumps(collection, separators=(",", ":"), allow_nan=False).encode()

    def _squares(self) -> list[dict[str, Any]]:
        (pm25, low, high, nearest_km), names = self.cells, self.classes.names
        centres = np.column_stack(self.grid.centres()[::-1])[:, None]
        rings = (centres + _CORNERS * [self.grid.lon_step, self.grid.lat_step]).round(5)
        categories, squares = self.classes.classify(pm25), []
        for cell in np.flatnonzero(np.isfinite(pm25)):
            properties = {"kind": "cell", "pm25": pm25[cell], "low": low[cell], "high": high[cell]}
            properties["category"] = names[categories[cell]]
            properties["nearest_station_km"] = round(nearest_km[cell], 1)
            if self._uair_classes:
                properties["uair_category"] = names[self._uair_classes[CO_TRAINED][cell]]
            squares.append(_feature("Polygon", [rings[cell].tolist()], properties))
        return squares


def _feature(kind: str, coordinates: list[Any], properties: dict[str, Any]) -> dict[str, Any]:
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
