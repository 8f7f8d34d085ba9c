"""The whole grid at one hour."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np

from visionair_city.interpolation.model import CityMap, MapEstimates
from visionair_city.interpolation.parts import Part
from visionair_city.interpolation.siting import Site, best_sites
from visionair_city.interpolation.targets import Targets
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.geometry import MapGrid
from visionair_city.stations.signals import SET_ASIDE
from visionair_model.arrays import Floats
from visionair_model.errors import InputError


@dataclass(frozen=True)
class StationReading:
    station: str
    lat: float
    lon: float
    pm25: float | None
    doubted: bool
    """It disagrees with its neighbours so much, or for so long, that it hardly counts."""
    possible_hot_spot: bool
    """Doubted, but it reads high and nothing shows a fault, so the map follows it close by."""


def readings_at(city: CityMap, hour: int) -> list[StationReading]:
    hourly, signals = city.hourly, city.signals
    silent = np.full(len(hourly.names), np.nan)
    pm25 = hourly.pm25[hour] if hour < hourly.hours else silent
    return [
        StationReading(
            station=name,
            lat=float(hourly.lat[at]),
            lon=float(hourly.lon[at]),
            pm25=None if np.isnan(pm25[at]) else round(float(pm25[at]), 1),
            doubted=bool(signals.doubt[hour, at] >= SET_ASIDE),
            possible_hot_spot=bool(signals.possible_hot_spot[hour, at]),
        )
        for at, name in enumerate(hourly.names)
    ]


@dataclass(frozen=True, eq=False)
class Snapshot:
    time: datetime
    grid: MapGrid
    cells: MapEstimates
    classes: AqiClasses
    readings: list[StationReading]
    sites: list[Site]
    uair: Floats | None
    """Cells × classes, if U-Air was fitted."""

    @classmethod
    def of(cls, city: CityMap, grid: MapGrid, hour: int) -> Self:
        targets, time = Targets.at(hour, *grid.centres()), city.hourly.time_of(hour)
        cells = city.estimate(targets)
        if np.isnan(cells.pm25).all():
            raise InputError(
                f"no map for {time.isoformat(timespec='minutes')}: {next(iter(cells.refusals()))}; "
                f"check --time ({city.hourly.period()}) and --bounds"
            )
        uair = None
        if Part.UAIR in city.settings.parts:
            uair = city.uair_probabilities(targets).get("co-trained")
        readings, sites = readings_at(city, hour), best_sites(city, grid, hour)
        return cls(time, grid, cells, city.settings.classes, readings, sites, uair)

    def geojson(self, *, synthetic: bool) -> bytes:
        """Return a square for each cell with an answer, and a point for each station and site."""
        features = self._squares()
        for kind, places in (("station", self.readings), ("suggested site", self.sites)):
            for place in map(dict, map(vars, places)):
                where = [place.pop("lon"), place.pop("lat")]
                features.append(_feature("Point", where, {"kind": kind} | place))
        about = {"time": self.time.isoformat(), "scale": self.classes.title, "synthetic": synthetic}
        collection = {"type": "FeatureCollection", **about, "features": features}
        return json.dumps(collection, separators=(",", ":"), allow_nan=False).encode()

    def _squares(self) -> list[dict[str, Any]]:
        # Anticlockwise, as RFC 7946 asks.
        ring = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2
        centres = np.column_stack(self.grid.centres()[::-1])[:, None]
        rings = (centres + ring * [self.grid.lon_step, self.grid.lat_step]).round(5)
        categories, squares = self.classes.of(self.cells.pm25), []
        for cell in np.flatnonzero(np.isfinite(self.cells.pm25)):
            facts: dict[str, Any] = {"kind": "cell"}
            facts |= {name: getattr(self.cells, name)[cell] for name in ("pm25", "low", "high")}
            facts["category"] = self.classes.names[categories[cell]]
            facts["nearest_station_km"] = round(self.cells.nearest_km[cell], 1)
            if self.uair is not None:
                facts["uair_category"] = self.classes.names[self.uair[cell].argmax()]
            squares.append(_feature("Polygon", [rings[cell].tolist()], facts))
        return squares


def _feature(kind: str, coordinates: list[Any], properties: dict[str, Any]) -> dict[str, Any]:
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
