"""The camera's place, and the hours in which the monitor works there."""

from dataclasses import dataclass
from datetime import tzinfo

from visionair_data.sun import is_daylight_in_region
from visionair_data.time_zones import zone_at


@dataclass(frozen=True)
class Place:
    lat: float
    lon: float

    @property
    def zone(self) -> tzinfo:
        return zone_at(self.lat, self.lon)

    def is_daylight(self, time_s: float) -> bool:
        return is_daylight_in_region(time_s, self.lat, self.lon)
