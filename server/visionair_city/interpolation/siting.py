"""Where one more station or camera would reduce the map's uncertainty most."""

from dataclasses import dataclass

import numpy as np

from visionair_city.interpolation.kriging import bordered
from visionair_city.interpolation.model import MAX_DISTANCE_KM, CityMap
from visionair_city.stations.geometry import MapGrid
from visionair_city.stations.signals import SET_ASIDE

_CANDIDATES_A_SIDE = 30
_LATELY_H = 7 * 24


@dataclass(frozen=True)
class Site:
    lat: float
    lon: float
    gain: float
    """The share of the map's kriging variance that it removes, after the sites before it."""


def best_sites(city: CityMap, grid: MapGrid, hour: int, count: int = 3) -> list[Site]:
    """Choose sites one at a time. Every part of the map counts the same, whoever lives there."""
    fit, lately = city.fit_for(hour), slice(max(0, hour - _LATELY_H), hour + 1)
    kernel, signals = fit.kernel, city.signals
    is_sound = np.isfinite(signals.level[lately]) & (signals.doubt[lately] < SET_ASIDE)
    working = is_sound.sum(axis=0) > 0
    stations = fit.projection.km(city.hourly.lat, city.hourly.lon)[working]
    every = max(1, round(max(grid.rows, grid.columns) / _CANDIDATES_A_SIDE))
    lat, lon = (
        degrees.reshape(grid.rows, grid.columns)[::every, ::every].ravel()
        for degrees in grid.centres()
    )
    km = fit.projection.km(lat, lon)
    near = (np.linalg.norm(km[:, None] - stations, axis=2) <= MAX_DISTANCE_KM).any(axis=1)
    if not near.any():
        return []
    lat, lon, km = lat[near], lon[near], km[near]

    among = kernel.between(stations, stations) + np.diag(kernel.nuggets(len(working))[working])
    towards = np.c_[kernel.between(km, stations), np.ones(len(km))]
    unknown = kernel.between(km, km) - towards @ np.linalg.solve(bordered(among), towards.T)
    total, sites = np.trace(unknown), []
    for _ in range(min(count, len(km))):
        variance = np.diag(unknown) + kernel.nugget
        gains = (unknown**2).sum(axis=0) / variance
        best = gains.argmax()
        where = round(float(lat[best]), 4), round(float(lon[best]), 4)
        sites.append(Site(*where, round(float(gains[best] / total), 3)))
        unknown = unknown - np.outer(unknown[best], unknown[best]) / variance[best]
    return sites
