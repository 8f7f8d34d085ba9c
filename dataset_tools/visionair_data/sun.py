"""Where the sun is."""

from datetime import UTC, datetime
from functools import lru_cache

from astral import Observer
from astral.sun import elevation

DAYLIGHT_ELEVATION_DEG = 5.0
"""Below this the sky is lit too unevenly for haze to be read from it."""
# Rounding the place changes the sun's elevation by up to 0.71°, and interpolating by under 0.2°.
_MARGIN_DEG = 1.0


def sun_elevation_deg(when: datetime, lat: float, lon: float) -> float:
    """Return the sun's elevation, with refraction (NOAA's equations, through astral)."""
    return elevation(Observer(lat, lon), when.astimezone(UTC))


def is_daylight_in_region(time_s: float, lat: float, lon: float) -> bool:
    """Return whether the sun is high enough everywhere within the same whole degrees.

    A camera's first and last frames show when its day starts and ends. If that followed the exact
    place, a few days would locate the camera to some kilometres.
    """
    hour, part = divmod(time_s / 3600, 1)
    before, after = (_elevation_deg(round(lat), round(lon), at) for at in (hour, hour + 1))
    return before + part * (after - before) >= DAYLIGHT_ELEVATION_DEG + _MARGIN_DEG


@lru_cache(maxsize=1024)
def _elevation_deg(lat: int, lon: int, unix_hour: float) -> float:
    return sun_elevation_deg(datetime.fromtimestamp(3600 * unix_hour, UTC), lat, lon)
