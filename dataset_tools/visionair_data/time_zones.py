"""The time zone of a place."""

from zoneinfo import ZoneInfo


def zone_at(lat: float, lon: float) -> ZoneInfo:
    """Return the zone of the place's clocks, or its nautical zone where the map has a gap."""
    from tzfpy import get_tz  # Slow to load, and most times come with their offset.

    # The sign of an Etc zone is the reverse of its offset.
    return ZoneInfo(get_tz(lon, lat) or f"Etc/GMT{-round(lon / 15):+d}")
