"""What the `city` commands share: the readings, the optional sources, and how to fit."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from visionair.cli import console
from visionair.cli.dataset import file_options as shared
from visionair.cli.options import AqiScale, Scale, gathers, moment
from visionair_city.interpolation.parts import DEFAULT_PARTS, Part
from visionair_model.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from visionair_city.interpolation.model import MapSettings
    from visionair_city.stations.hourly_readings import HourlyReadings
    from visionair_data.readings.reader import ReadOptions

_SOURCES = "Further sources, all optional"
_METHOD = "Method"


def _source(help: str, *names: str) -> Any:
    return typer.Option(*names, metavar="FILE", help=help, rich_help_panel=_SOURCES)


@dataclass(frozen=True)
class CityInput:
    readings: "pd.DataFrame"
    hourly: "HourlyReadings"
    options: "ReadOptions"
    """How to read the other files. A time without an offset is on the city's clock."""
    synthetic: bool

    def titled(self, title: str) -> str:
        return title + " (synthetic: the rendered city)" * self.synthetic

    def hour(self, option: str, text: str) -> int:
        """Return the hour that holds a time given on the command line."""
        from visionair_data.time_zones import parse_zone

        time = moment(option, text, date_will_do=True)
        time = time.replace(tzinfo=time.tzinfo or parse_zone(self.options.timezone or "UTC"))
        return int(self.hourly.hour_of(int(time.timestamp())))


@shared.with_sheet_options
def _city(
    options: "ReadOptions",
    readings: Annotated[
        list[Path] | None,
        typer.Argument(help="Station files. Without any: the rendered city.", show_default=False),
    ] = None,
    stations: shared.Stations = None,
) -> CityInput:
    from visionair_city.stations.hourly_readings import HourlyReadings

    if readings:
        table = shared.read_and_tell(readings, replace(options, stations=stations))
    else:
        from visionair_sim.world.readings import station_readings

        console.say("no readings given: using the rendered city, so every figure is synthetic")
        table = station_readings()
    try:
        hourly = HourlyReadings.of(table)
    except InputError as error:
        raise InputError(f"{', '.join(map(str, (readings or [])[:3]))}: {error}") from None
    for line in hourly.cautions(table):
        console.warn(line)
    options = replace(options, timezone=options.timezone or str(hourly.zone), columns={})
    return CityInput(table, hourly, options, synthetic=not readings)


def _settings(
    city: CityInput,
    places: Annotated[
        Path | None, _source("Venues: OpenStreetMap, GeoJSON, or lat, lon, category.")
    ] = None,
    earlier_places: Annotated[Path | None, _source("The same at an earlier date.")] = None,
    roads: Annotated[
        Path | None, _source("OpenStreetMap, GeoJSON, or road, highway, lat, lon.")
    ] = None,
    tracks: Annotated[Path | None, _source("GPS fixes: id, time, lat, lon.")] = None,
    surroundings: Annotated[
        Path | None, _source("Ready-made poi_... and roads_... columns by station or place.")
    ] = None,
    with_parts: Annotated[
        list[Part] | None,
        typer.Option("--with", help="Also use counts or uair.", rich_help_panel=_METHOD),
    ] = None,
    without_parts: Annotated[
        list[Part] | None,
        typer.Option("--without", help="Leave a part out.", rich_help_panel=_METHOD),
    ] = None,
    scale: Scale = AqiScale.US,
    limits: Annotated[
        str | None, typer.Option(help="Class limits in µg/m³ in place of a scale: 35,75,115.")
    ] = None,
) -> "MapSettings":
    from visionair_city.interpolation.model import MapSettings
    from visionair_city.stations.aqi_classes import AqiClasses
    from visionair_city.surroundings.reader import read_surroundings

    files = places, earlier_places, roads, tracks, surroundings
    return MapSettings(
        DEFAULT_PARTS.union(with_parts or ()).difference(without_parts or ()),
        read_surroundings(city.hourly, city.options, *files),
        AqiClasses.of_limits(limits) if limits else AqiClasses.of_scale(scale.value),
    )


with_city = gathers("city", _city)
with_settings = gathers("settings", _settings)  # It needs `city`, so it goes under `with_city`.
