"""The rendered city's stations as a table of readings. All of it is synthetic."""

import pandas as pd

from visionair_sim.world.city import City
from visionair_sim.world.climate import HOURS


def station_readings(seed: int = 0) -> pd.DataFrame:
    """Return a year of hourly readings, with the city's weather at every station."""
    city = City(seed)
    time = pd.date_range(city.climate.start, periods=HOURS, freq="h", unit="us").tz_convert("UTC")
    weather = {name: series.round(1) for name, series in city.year.weather.items()}
    tables = (
        pd.DataFrame(
            {"station": s.name, "lat": s.lat, "lon": s.lon, "time": time, "minutes": 60.0}
        ).assign(pm25=s.pm25, **weather)
        for s in city.stations
    )
    return pd.concat(tables).dropna(subset="pm25", ignore_index=True)
