"""The camera's place, and the hours in which the monitor works there."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from visionair_data.sun import DAYLIGHT_ELEVATION_DEG, sun_elevation_deg
from visionair_data.time_zones import zone_at

# Rounding the place changes the sun's elevation by up to 0.71°, and interpolating by under 0.2°.
_MARGIN_DEG = 1.0


@dataclass(frozen=True)
class Place:
    lat: float
    lon: float

    @property
    def zone(self) -> tzinfo:
        return zone_at(self.lat, self.lon)

    def is_daylight(self, time_s: float) -> bool:
        """Whether the sun is high enough everywhere within the same whole degrees.

        Anyone can see when a monitor starts and ends its day. If that followed the exact place, a
        few days would locate the camera to some kilometres.
        """
        hour, part = divmod(time_s / 3600, 1)
        region = round(self.lat), round(self.lon)
        before, after = _elevation_deg(*region, hour), _elevation_deg(*region, hour + 1)
        return before + part * (after - before) >= DAYLIGHT_ELEVATION_DEG + _MARGIN_DEG


@lru_cache(maxsize=1024)
def _elevation_deg(lat: int, lon: int, unix_hour: float) -> float:
    return sun_elevation_deg(datetime.fromtimestamp(3600 * unix_hour, UTC), lat, lon)
