"""What the City map tab's API answers. Concentrations are in µg/m³."""

from datetime import datetime

from pydantic import BaseModel, Field

from visionair_city.results import Site, StationReading
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.geometry import MapGrid


class CityOverview(BaseModel):
    edition: str = Field(description="It changes whenever the readings do.")
    cautions: list[str]
    synthetic: bool
    start: datetime
    zone: str
    last_hour: int
    readings: int = Field(description="How many station-hours were measured.")
    usual_peak: float = Field(description="The 99th percentile of the readings.")
    max_distance_km: float
    grid: MapGrid
    scales: dict[str, AqiClasses]
    sites: list[Site] = Field(description="Where a new station or camera would help most.")


class CityHour(BaseModel):
    time: datetime
    pm25: list[float | None]
    low: list[float | None]
    high: list[float | None] = Field(description="With `low`, it makes a 90% interval.")
    stations: list[StationReading]
    cautions: list[str] = Field(description="What `visionair city map` warns of.")


class CityPlace(BaseModel):
    lat: float
    lon: float
    refusal: str | None = Field(default=None, description="Why there is no answer.")
    pm25: float | None = None
    low: float | None = None
    high: float | None = None
    nearest_station_km: float | None = None
    disputed: bool = Field(default=False, description="Only the interval can be trusted here.")
