"""Places and hours to be estimated, and how each sees the stations."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from visionair_city.interpolation.kriging import Kernel, krige
from visionair_city.stations.geometry import Projection
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.signals import Signals
from visionair_model.arrays import Floats, Ints, Mask

# An hour of silence adds about this much of the variance between near neighbours.
_NOISE_PER_SILENT_HOUR = 0.7


@dataclass(frozen=True, eq=False)
class Targets:
    hour: Ints
    lat: Floats
    lon: Floats
    without: Ints
    """The station that each target must not see, or -1. Leaving one out gives a training row."""
    weather: dict[str, Floats] = field(default_factory=dict)
    """The weather at each target itself, where it is known."""

    @classmethod
    def at(
        cls, hour: Ints | int, lat: Floats, lon: Floats, weather: dict[str, Floats] | None = None
    ) -> Self:
        return cls(np.broadcast_to(hour, lat.shape), lat, lon, np.full(len(lat), -1), weather or {})

    @classmethod
    def stations(cls, hourly: HourlyReadings, hour: Ints, station: Ints) -> Self:
        """Return targets at these stations, each of which is hidden from its own target."""
        weather = {name: series[hour, station] for name, series in hourly.values.items()}
        del weather["pm25"]
        return cls(hour, hourly.lat[station], hourly.lon[station], station, weather)

    def __len__(self) -> int:
        return len(self.hour)

    def __getitem__(self, rows: Ints | Mask | slice) -> Self:
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in ("hour", "lat", "lon", "without")},
            weather={name: values[rows] for name, values in self.weather.items()},
        )


@dataclass(frozen=True, eq=False)
class StationContext:
    """The stations as targets see them. Arrays are targets × stations unless they say otherwise.

    Targets are sorted by hour. Kriging needs each to see at least one station.
    """

    hourly: HourlyReadings
    signals: Signals
    projection: Projection
    kernel: Kernel
    targets: Targets

    @cached_property
    def km(self) -> Floats:
        return self.projection.km(self.targets.lat, self.targets.lon)

    @cached_property
    def station_km(self) -> Floats:
        return self.projection.km(self.hourly.lat, self.hourly.lon)

    @cached_property
    def offset_km(self) -> tuple[Floats, Floats]:
        """How far east and how far north of each target each station lies."""
        return self.station_km[:, 0] - self.km[:, :1], self.station_km[:, 1] - self.km[:, 1:]

    @cached_property
    def distance_km(self) -> Floats:
        east, north = self.offset_km
        return np.sqrt(east**2 + north**2)

    @cached_property
    def others(self) -> Mask:
        return np.asarray(np.arange(len(self.station_km)) != self.targets.without[:, None])

    @cached_property
    def visible(self) -> Mask:
        return np.asarray(np.isfinite(self.now(self.signals.level)) & self.others)

    @cached_property
    def nearest_km(self) -> Floats:
        """Each target's distance to its nearest visible station."""
        return np.asarray(self.distance_km.min(axis=1, where=self.visible, initial=np.inf))

    @cached_property
    def trust(self) -> Floats:
        lapses = self.now(self.signals.doubt) + self.now(self.signals.age_h)
        return np.asarray(self.visible / (1 + lapses))

    @cached_property
    def levels(self) -> Floats:
        return np.where(self.visible, self.now(self.signals.level), 0)

    @cached_property
    def _kriging(self) -> tuple[Floats, Floats]:
        return self.kriging(self.signals.doubt)

    @property
    def weights(self) -> Floats:
        return self._kriging[0]

    @property
    def variance(self) -> Floats:
        """Each target's kriging variance, in the kernel's units."""
        return self._kriging[1]

    @cached_property
    def kriged(self) -> Floats:
        """Each target's level."""
        return self.bounded(weighted(self.weights, self.levels))

    @cached_property
    def contrasts(self) -> Floats:
        """Each station's level less the target's kriged one."""
        return np.where(self.visible, self.levels - self.kriged[:, None], 0)

    def now(self, series: Floats) -> Floats:
        return series[self.targets.hour]

    def nearby(self, softening_km: float) -> Floats:
        """Return inverse-square weights that are nearly even within `softening_km`."""
        return normalised(self.trust / (self.distance_km + softening_km) ** 2)

    def bounded(self, level: Floats) -> Floats:
        """Clip each level to just beyond the stations' range, so that no slope is followed far."""
        lowest = self.levels.min(axis=1, where=self.visible, initial=np.inf)
        return np.asarray(np.clip(level, 0.9 * lowest, 1.1 * self.levels.max(axis=1)))

    def kriging(self, doubt: Floats) -> tuple[Floats, Floats]:
        hours, row = np.unique(self.targets.hour, return_inverse=True)
        extra = _NOISE_PER_SILENT_HOUR * self.signals.age_h[hours] + doubt[hours]
        noise = self.kernel.nuggets(len(self.station_km)) + self.kernel.local_variance * extra
        noise[np.isnan(self.signals.level[hours])] = np.nan
        return krige(self.kernel, self.station_km, noise, self.km, row, self.targets.without)


def weighted(weights: Floats, values: Floats) -> Floats:
    return np.asarray(np.einsum("ts,ts->t", weights, values))


def normalised(weights: Floats) -> Floats:
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))
