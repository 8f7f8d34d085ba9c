"""Telling a server's operator, and a device's owner, that the readings have stopped coming."""

import time

import numpy as np

from visionair_data.bulletin.bulletin import Bulletin

# Agencies publish a day or two late.
_STALE_DAYS = 3


def newest_pm25_at(bulletin: Bulletin) -> float | None:
    """Return the Unix time of the newest PM2.5 reading, if there is one."""
    times = bulletin.columns["time"][~np.isnan(bulletin.columns["pm25"])]
    return float(times.max()) if len(times) else None


def stale_in_words(newest_at: float | None) -> str | None:
    if newest_at is None or (days := (time.time() - newest_at) / 86_400) < _STALE_DAYS:
        return None
    return (
        f"the bulletin's newest PM2.5 reading is {days:.0f} days old, so later photos get no label"
    )
