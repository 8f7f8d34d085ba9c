"""`visionair dataset build`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visionair.cli import console
from visionair.cli.dataset import file_options as shared
from visionair.cli.options import moment
from visionair_model.conditions import WEATHER, Conditions

if TYPE_CHECKING:
    from visionair_data.manifests.build import BuiltManifest
    from visionair_data.readings.reader import ReadOptions

_PHOTOS = "Photos that do not say it themselves"
_MAX_REASONS = 10


@shared.with_sheet_options
def build(
    options: "ReadOptions",
    photos: Annotated[Path, typer.Argument(help="A folder of photos, searched at any depth.")],
    readings: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE...", help="Station and weather files, or their folder."),
    ] = None,
    sensor: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE...", help="Files of a portable sensor kept with the camera."),
    ] = None,
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The sensor's, from `dataset calibrate`.")
    ] = None,
    max_km: Annotated[float, typer.Option(help="The farthest station that may label a photo.")] = 1,
    trust_readings: Annotated[
        bool, typer.Option("--trust-readings", help="Use readings that look stuck or absurd too.")
    ] = False,
    out: Annotated[Path, typer.Option(help="The manifest to write.")] = Path("manifest.csv"),
    overwrite: shared.Overwrite = False,
    fetch_weather: Annotated[
        bool, typer.Option("--fetch-weather", help="Ask Open-Meteo, with places rounded to 0.1°.")
    ] = False,
    fetch_readings: Annotated[
        bool, typer.Option("--fetch-readings", help="Ask OpenAQ, with your key in OPENAQ_API_KEY.")
    ] = False,
    site: Annotated[
        str | None, typer.Option(help="Name of the site. Default: each photo's folder.")
    ] = None,
    lat: Annotated[float | None, typer.Option(help="Latitude.", rich_help_panel=_PHOTOS)] = None,
    lon: Annotated[float | None, typer.Option(help="Longitude.", rich_help_panel=_PHOTOS)] = None,
    time: Annotated[
        str | None, typer.Option(help="Such as 2025-01-29T16:00+05:30.", rich_help_panel=_PHOTOS)
    ] = None,
    name_time: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN",
            help="How names hold the time, such as '%d-%m-%Y_%H%M'.",
            rich_help_panel=_PHOTOS,
        ),
    ] = None,
    station_lat: shared.StationLat = None,
    station_lon: shared.StationLon = None,
    stations: shared.Stations = None,
    readings_timezone: shared.ReadingsTimezone = None,
) -> None:
    """Label a folder of photos, and write a manifest and a contact sheet.

    A station within --max-km labels a photo, else the portable sensor, else it stays unlabelled.
    """
    from visionair_data.manifests.build import BuildInputs, build_manifest
    from visionair_data.readings.calibration import Calibration

    shared.check_output(out, [*(readings or ()), *(sensor or ()), stations], overwrite)
    key = shared.openaq_key() if fetch_readings else None
    of_stations = shared.for_stations(options, readings_timezone)
    of_stations = replace(of_stations, lat=station_lat, lon=station_lon, stations=stations)
    inputs = BuildInputs(
        readings=shared.read_and_tell(readings, of_stations),
        sensor=shared.read_and_tell(sensor, replace(options, station="portable")),
        calibration=Calibration.load(calibration) if calibration else None,
        max_km=max_km,
        site=site,
        fallback=Conditions(moment("--time", time) if time else None, lat, lon),
        timezone=options.timezone,
        name_time=name_time,
        trust_readings=trust_readings,
        fetch_weather=fetch_weather,
        openaq_key=key,
    )
    with console.progress() as advance:
        built = build_manifest(photos, out, inputs, overwrite=overwrite, on_progress=advance)
    for problem in (*(f"skipped {photo}" for photo in built.unreadable), *built.problems):
        console.say(problem)
    if not calibration and built.manifest["label_source"].str.startswith("sensor:").any():
        console.say("the sensor is not calibrated; see `dataset calibrate`")
    _print_counts(built, out)


def _print_counts(built: "BuiltManifest", out: Path) -> None:
    manifest, say = built.manifest, console.out.print
    say(f"photos: {len(manifest):,}; skipped files: {len(built.unreadable):,}")
    say(f"labelled: {manifest['pm25'].count():,}")
    for source, km in manifest.groupby("label_source")["label_km"]:
        say(f"  {len(km):,}: {source}, at most {km.max():.1f} km away")
    say(f"unlabelled: {built.unlabelled.total():,}")
    for reason, count in built.unlabelled.most_common(_MAX_REASONS):
        say(f"  {count:,}: {reason}")
    with_weather = manifest[list(WEATHER)].notna().any(axis=1).sum()
    say(f"with weather: {with_weather:,}; with past PM2.5: {manifest['past_pm25'].count():,}")
    groups, copies, bursts = manifest["group"].nunique(), built.groups.original, built.groups.bursts
    say(f"groups: {groups:,}; duplicates: {len(copies):,}; bursts: {len(bursts):,}")
    say(f"wrote {out} and {built.contact_sheet}")
