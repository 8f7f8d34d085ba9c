"""The places and hours to estimate, and the stations as seen from each of them."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from visionair_city.interpolation.kriging import Kernel, krige
from visionair_city.stations.geometry import Projection
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.screening import Screening
from visionair_model.arrays import Floats, Ints, Mask

# Each hour of a station's silence adds this multiple of `Kernel.local_variance` to its noise.
_NOISE_PER_SILENT_HOUR = 0.7


class Targets:
    """Places and hours to estimate. A single value stands for all targets.

    `weather` is that at the targets themselves, where it is known. `without` is the station that
    each target must not use, or -1.
    """

    def __init__(
        self,
        hour: ArrayLike,
        lat: ArrayLike,
        lon: ArrayLike,
        weather: dict[str, Floats] | None = None,
        without: ArrayLike = -1,
    ) -> None:
        columns = np.broadcast_arrays(np.atleast_1d(hour), lat, lon, without)
        self.hour, self.lat, self.lon, self.without = columns
        self.weather = weather or {}

    @classmethod
    def left_out(cls, hourly: HourlyReadings, hour: Ints, station: Ints) -> Self:
        """Return a target at each of these stations, which must not use that station."""
        weather = {name: series[hour, station] for name, series in hourly.weather.items()}
        return cls(hour, hourly.lat[station], hourly.lon[station], weather, without=station)

    def __len__(self) -> int:
        return len(self.hour)

    def __getitem__(self, rows: Ints | Mask) -> "Targets":
        weather = {name: values[rows] for name, values in self.weather.items()}
        return Targets(self.hour[rows], self.lat[rows], self.lon[rows], weather, self.without[rows])


class Kriged(NamedTuple):
    weights: Floats
    variance: Floats
    estimate: Floats
    deviations: Floats
    """Each station's value minus the target's estimate."""


class StationContext:
    """The stations as seen from each target, in arrays of targets × stations.

    Values are on the square-root scale. The targets must be sorted by hour, and each must have at
    least one usable station.
    """

    def __init__(
        self, screening: Screening, projection: Projection, kernel: Kernel, targets: Targets
    ) -> None:
        self.screening, self.series, self.hourly = screening, screening.series, screening.hourly
        self.kernel, self.targets, self.hour = kernel, targets, targets.hour
        self.target_km = projection.km(targets.lat, targets.lon)
        self.station_km = projection.km(self.hourly.lat, self.hourly.lon)
        self.east_km = self.station_km[:, 0] - self.target_km[:, :1]
        self.north_km = self.station_km[:, 1] - self.target_km[:, 1:]
        self.distance_km = np.sqrt(self.east_km**2 + self.north_km**2)
        self.allowed = np.arange(len(self.station_km)) != targets.without[:, None]
        self.usable = self.allowed & np.isfinite(self.series.sqrt_pm25[self.hour])
        self.nearest_km = self.distance_km.min(axis=1, where=self.usable, initial=np.inf)
        self.values = np.where(self.usable, self.series.sqrt_pm25[self.hour], 0)
        self.doubt, self.age_h = screening.doubt[self.hour], self.series.age_h[self.hour]
        self.trust = self.usable / (1 + (self.doubt + self.age_h))

    @cached_property
    def kriged(self) -> Kriged:
        return self.krige(with_doubt=True)

    def krige(self, *, with_doubt: bool) -> Kriged:
        """Krige each target. An old reading counts as noisier, and so may a doubted one."""
        hours, row = np.unique(self.hour, return_inverse=True)
        extra = _NOISE_PER_SILENT_HOUR * self.series.age_h[hours]
        extra += with_doubt * self.screening.doubt[hours]
        noise = self.kernel.nuggets(len(self.station_km)) + self.kernel.local_variance * extra
        noise[np.isnan(self.series.sqrt_pm25[hours])] = np.nan
        weights, variance = krige(
            self.kernel, self.station_km, noise, self.target_km, row, self.targets.without
        )
        estimate = self.clipped(weighted(weights, self.values))
        deviations = np.where(self.usable, self.values - estimate[:, None], 0)
        return Kriged(weights, variance, estimate, deviations)

    def inverse_distance_weights(self, softening_km: float) -> Floats:
        """Return inverse-square weights, which are nearly even within `softening_km`."""
        return normalised(self.trust / (self.distance_km + softening_km) ** 2)

    def clipped(self, estimate: Floats) -> Floats:
        """Clip estimates to just beyond the stations' range, so that no slope is followed far."""
        lowest = self.values.min(axis=1, where=self.usable, initial=np.inf)
        return np.asarray(np.clip(estimate, 0.9 * lowest, 1.1 * self.values.max(axis=1)))


def weighted(weights: Floats, values: Floats) -> Floats:
    """Return each target's weighted sum over the stations."""
    return np.asarray(np.einsum("ts,ts->t", weights, values))


def normalised(weights: Floats) -> Floats:
    """Scale each target's weights to a sum of one."""
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))
