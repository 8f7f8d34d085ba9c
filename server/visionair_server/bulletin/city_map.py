"""Screening the bulletin's readings, and making its city map from those that pass."""

import numpy as np
import pandas as pd

from visionair_city.interpolation.model import CityMap
from visionair_city.interpolation.targets import Targets
from visionair_city.stations.geometry import MapGrid
from visionair_city.stations.hourly_readings import HourlyReadings, period_ends_s
from visionair_city.stations.screening import Screening
from visionair_data.bulletin.city_map import BulletinMap
from visionair_model.arrays import Floats, Mask
from visionair_model.errors import InputError
from visionair_model.protocol.wire import LABEL_KM

_STATION_HOURS = 7 * 24
_GRID_HOURS = 24
# Each station needs a map of its own, so the time grows with the square of their number.
_MAX_STATIONS = 100


class ScreenedCity:
    """Devices get no interval, so they get only what other stations support."""

    def __init__(self, readings: pd.DataFrame) -> None:
        self._all = HourlyReadings.of(readings)
        self._screening = Screening(self._all)
        self._passed = self._screening.only_corroborated()

    def cautions(self) -> list[str]:
        return self._screening.cautions(self._all.last_hour - np.arange(_GRID_HOURS))

    def withheld(self, readings: pd.DataFrame) -> Mask:
        """Mark the rows whose PM2.5 did not pass."""
        hour, station = np.nonzero(np.isfinite(self._all.pm25) & np.isnan(self._passed.pm25))
        failed = list(zip(self._all.names[station], hour, strict=True))
        rows = [readings["station"].to_numpy(), self._all.hour_of(period_ends_s(readings) - 1)]
        return np.asarray(pd.MultiIndex.from_arrays(rows).isin(failed))

    def bulletin_map(self) -> BulletinMap:
        """Return the map, with no value wherever a withheld reading puts it in question."""
        hourly, city = self._passed, CityMap(self._passed)
        stations = np.c_[hourly.lat, hourly.lon][np.isfinite(hourly.pm25).any(axis=0)]
        if not len(stations):
            raise InputError("no reading is borne out by another; check the stations")
        if len(stations) > _MAX_STATIONS:
            raise InputError(f"over {_MAX_STATIONS} stations; devices will use the nearest one")
        grid = MapGrid.compact(stations[:, 0], stations[:, 1])
        hours = hourly.reported_hours[hourly.reported_hours > hourly.last_hour - _STATION_HOURS]

        def estimate(city: CityMap, targets: Targets) -> tuple[Floats, Floats]:
            found = city.estimate(targets)
            undecided = self._screening.is_undecided(targets.hour, targets.lat, targets.lon)
            return np.where(undecided, np.nan, found.pm25), found.nearest_km

        cells = [estimate(city, Targets(hour, *grid.centres()))[0] for hour in hours[-_GRID_HOURS:]]
        # Any station that could label the same photo as another is left out with it.
        left_out = hourly.distances_km(stations[:, 0], stations[:, 1]) <= 2 * LABEL_KM
        at_stations = [
            estimate(city.silencing(silent), Targets(hours, lat, lon))
            for (lat, lon), silent in zip(stations, left_out, strict=True)
        ]
        without, without_km = np.stack(at_stations, axis=-1)
        return BulletinMap(
            box=np.array([grid.south, grid.west, grid.north, grid.east]),
            end_s=hourly.end_s(hours).astype(float),
            stations=stations,
            cells=np.reshape(cells, (-1, grid.rows, grid.columns)),
            without=without,
            without_km=without_km,
        )
