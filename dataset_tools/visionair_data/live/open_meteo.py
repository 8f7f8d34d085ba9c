"""The hourly values in an answer of Open-Meteo, which was asked for GMT and our units."""

from datetime import UTC, datetime
from typing import Any

from visionair_model.conditions import RANGES

VARIABLES = {
    "temperature_c": "temperature_2m",
    "humidity_pct": "relative_humidity_2m",
    "wind_speed_ms": "wind_speed_10m",
    "wind_dir_deg": "wind_direction_10m",
    "pressure_hpa": "surface_pressure",
    "precip_mm": "precipitation",
    "pm25": "pm2_5",
}
Hourly = dict[str, dict[datetime, float]]


def hourly_values(answer: Any) -> Hourly:
    """By quantity and time, without missing or absurd ones. Rain is that of the hour before."""
    hourly = answer["hourly"]
    times = [datetime.fromisoformat(time).replace(tzinfo=UTC) for time in hourly["time"]]
    return {
        name: {
            time: float(value)
            for time, value in zip(times, hourly.get(variable, [None] * len(times)), strict=True)
            if isinstance(value, int | float) and RANGES[name][0] <= value <= RANGES[name][1]
        }
        for name, variable in VARIABLES.items()
    }
