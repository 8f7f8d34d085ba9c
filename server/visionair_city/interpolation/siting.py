"""Where one more station or camera would reduce the map's kriging variance most."""

import numpy as np

from visionair_city.interpolation.kriging import kriging_system
from visionair_city.interpolation.model import MAX_DISTANCE_KM, CityMap
from visionair_city.results import Site
from visionair_city.stations.geometry import MapGrid
from visionair_city.stations.neighbours import WEEK_H

_CANDIDATES_PER_SIDE = 30


def best_sites(city: CityMap, grid: MapGrid, hour: int, count: int = 3) -> list[Site]:
    """Choose sites one at a time. Every part of the map counts the same, whoever lives there."""
    fit, last_week = city.fit_for(hour), slice(max(0, hour - WEEK_H), hour + 1)
    kernel, screening = fit.kernel, city.screening
    is_sound = np.isfinite(screening.series.sqrt_pm25[last_week]) & ~screening.set_aside[last_week]
    working = is_sound.any(axis=0)
    stations = fit.projection.km(city.hourly.lat, city.hourly.lon)[working]
    step = max(1, round(max(grid.rows, grid.columns) / _CANDIDATES_PER_SIDE))
    lat, lon = (
        degrees.reshape(grid.rows, grid.columns)[::step, ::step].ravel()
        for degrees in grid.centres()
    )
    km = fit.projection.km(lat, lon)
    near = (np.linalg.norm(km[:, None] - stations, axis=2) <= MAX_DISTANCE_KM).any(axis=1)
    if not near.any():
        return []
    lat, lon, km = lat[near], lon[near], km[near]

    nuggets = kernel.nuggets(len(city.hourly.names))[working]
    system = kriging_system(kernel.between(stations, stations) + np.diag(nuggets))
    to_stations = np.c_[kernel.between(km, stations), np.ones(len(km))]
    # This is the candidates' covariance, given the stations and then each site that is chosen.
    covariance = kernel.between(km, km) - to_stations @ np.linalg.solve(system, to_stations.T)
    total, sites = np.trace(covariance), []
    for _ in range(min(count, len(km))):
        variance = np.diag(covariance) + kernel.nugget
        gains = (covariance**2).sum(axis=0) / variance
        best = gains.argmax()
        place = round(float(lat[best]), 4), round(float(lon[best]), 4)
        sites.append(Site(*place, gain=round(float(gains[best] / total), 3)))
        covariance = covariance - np.outer(covariance[best], covariance[best]) / variance[best]
    return sites
