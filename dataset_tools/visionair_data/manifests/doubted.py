"""Keeping stuck and absurd readings out of a manifest."""

import numpy as np
import pandas as pd

from visionair_data.readings.doubts import Doubt, doubts
from visionair_data.readings.matching import MAX_PERIOD_MINUTES


def split_doubted(readings: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the readings without doubted PM2.5, and the rows that held it with their `doubt`."""
    found = np.full(len(readings), None, object)
    if "pm25" in readings:
        time_s = readings["time"].dt.as_unit("s").astype("int64").to_numpy(float)
        pm25 = readings["pm25"].to_numpy(float)
        is_long = readings["minutes"] > MAX_PERIOD_MINUTES  # Daily means are another series.
        for rows in readings.groupby(["station", is_long]).indices.values():
            found[rows] = doubts(time_s[rows], pm25[rows])
    is_doubted = pd.notna(found)
    doubted = readings.assign(doubt=found)[is_doubted]
    if is_doubted.any():
        readings = readings.assign(pm25=readings["pm25"].mask(is_doubted))
    return readings, doubted


def describe_doubts(doubted: pd.DataFrame) -> list[str]:
    """Return one line for each station and kind of doubt."""
    return [
        f"{station}: left out {len(rows):,} reading{'s' * (len(rows) > 1)}, such as "
        f"{rows['pm25'].mode().iloc[0]:g}, from {rows['time'].min():%Y-%m-%d %H:%M} to "
        f"{rows['time'].max():%Y-%m-%d %H:%M} UTC: {Doubt(str(doubt)).reason}; "
        "--trust-readings keeps them"
        for (station, doubt), rows in doubted.groupby(["station", "doubt"])
    ]
