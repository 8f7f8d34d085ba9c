"""One edition of the readings, and the maps and patterns that follow from it."""

import math
from dataclasses import asdict
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from visionair_city.interpolation.model import MAX_DISTANCE_KM, CityMap
from visionair_city.interpolation.siting import best_sites
from visionair_city.interpolation.targets import Targets
from visionair_city.maps.snapshot import readings_at
from visionair_city.patterns.describe import find_patterns
from visionair_city.stations.aqi_classes import Classes
from visionair_city.stations.geometry import Grid
from visionair_city.stations.hourly_readings import Network
from visionair_model.aqi import SCALES
from visionair_server.dashboard.city_schema import CityHour, CityOverview, CityPattern

_HOURS_KEPT = 48


class Atlas:
    def __init__(self, readings: pd.DataFrame, *, synthetic: bool) -> None:
        network = Network.of(readings)
        self._city, self._grid = CityMap(network), Grid.for_sending(network.lat, network.lon)
        self.hour = lru_cache(_HOURS_KEPT)(self._hour)
        self.overview = CityOverview.model_validate(
            {
                "synthetic": synthetic,
                "start": network.time_of(0),
                "zone": str(network.zone),
                "last_hour": network.last_hour,
                "readings": np.isfinite(network.pm25).sum(),
                "usual_peak": np.nanpercentile(network.pm25, 99),
                "max_distance_km": MAX_DISTANCE_KM,
                "grid": asdict(self._grid),
                "scales": {name: asdict(Classes.of_scale(name)) for name in SCALES},
                "sites": list(map(asdict, best_sites(self._city, self._grid, network.last_hour))),
            }
        )

    @cached_property
    def patterns(self) -> list[CityPattern]:
        return [CityPattern(**asdict(pattern)) for pattern in find_patterns(self._city.screened())]

    def _hour(self, hour: int) -> CityHour:
        cells = self._city.estimate(Targets.at(hour, *self._grid.centres()))
        return CityHour.model_validate(
            {
                "time": self._city.network.time_of(hour),
                "stations": list(map(asdict, readings_at(self._city, hour))),
                **{
                    name: [None if math.isnan(x) else x for x in getattr(cells, name).tolist()]
                    for name in ("pm25", "low", "high")
                },
            }
        )
