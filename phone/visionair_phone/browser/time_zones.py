"""In place of tzfpy."""

import host


def get_tz(lon: float, lat: float) -> str:
    return str(host.zoneAt(lat, lon))
