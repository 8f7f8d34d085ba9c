"""The maps and patterns of one version of the readings, as the API gives them."""

import math
import secrets
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from visionair_city.interpolation.model import MAX_DISTANCE_KM, CityMap
from visionair_city.interpolation.siting import best_sites
from visionair_city.interpolation.targets import Targets
from visionair_city.patterns.analysis import PatternAnalysis
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.geometry import MapGrid
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_model.aqi import SCALES
from visionair_server.dashboard.city_schema import CityHour, CityOverview, CityPlace

_CACHED_HOURS = 48


class CityMaps:
    def __init__(self, readings: pd.DataFrame, *, synthetic: bool) -> None:
        hourly = HourlyReadings.of(readings)
        self._city, self._grid = CityMap(hourly), MapGrid.compact(hourly.lat, hourly.lon)
        self._screening = self._city.screening
        self.hour = lru_cache(_CACHED_HOURS)(self._hour)
        self.overview = CityOverview(
            edition=secrets.token_hex(4),
            cautions=hourly.cautions(readings),
            synthetic=synthetic,
            start=hourly.time_of(0),
            zone=str(hourly.zone),
            last_hour=hourly.last_hour,
            readings=np.isfinite(hourly.pm25).sum(),
            usual_peak=float(np.nanpercentile(hourly.pm25, 99)),
            max_distance_km=MAX_DISTANCE_KM,
            grid=self._grid,
            scales={name: AqiClasses.of_scale(name) for name in SCALES},
            sites=best_sites(self._city, self._grid, hourly.last_hour),
        )

    @cached_property
    def analysis(self) -> PatternAnalysis:
        return PatternAnalysis(self._screening.without_faults())

    @cached_property
    def pattern_cautions(self) -> list[str]:
        return self._screening.cautions(range(self._city.hourly.hours)) + self.analysis.cautions()

    def place(self, hour: int, lat: float, lon: float) -> CityPlace:
        target = Targets(hour, lat, lon)
        found = self._city.estimate(target)
        if refusals := found.refusals():
            return CityPlace(lat=lat, lon=lon, refusal=next(iter(refusals)))
        return CityPlace(
            lat=lat,
            lon=lon,
            pm25=found.pm25[0],
            low=found.low[0],
            high=found.high[0],
            nearest_station_km=found.nearest_km[0].round(1),
            disputed=self._screening.is_undecided(target.hour, target.lat, target.lon)[0],
        )

    def _hour(self, hour: int) -> CityHour:
        cells = self._city.estimate(Targets(hour, *self._grid.centres()))
        pm25, low, high = ([None if math.isnan(x) else x for x in row] for row in cells[:3])
        return CityHour(
            time=self._city.hourly.time_of(hour),
            pm25=pm25,
            low=low,
            high=high,
            stations=self._screening.readings_at(hour),
            cautions=self._screening.cautions([hour]),
        )
