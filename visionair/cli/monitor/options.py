"""The options that `monitor` remembers. Each is None unless it was typed."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from visionair.cli.options import AqiScale, Fingerprint, duration, gathers, place
from visionair_model.conditions import check_range

_LABELS = "What gives the estimates their level"
_PAGE = "The page"


def option(help: str, panel: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=False, **more)


def _switch(name: str, help: str, panel: str | None = None) -> Any:
    return option(help, panel, f"--{name}/--no-{name}")


def _typed_settings(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[SOURCE]",
            help="A camera's number (0 is the first), a snapshot or stream URL, or a folder. "
            "Default: the last one given, or else VISIONAIR_CAMERA.",
        ),
    ] = None,
    lat: Annotated[float | None, option("The camera's latitude.")] = None,
    lon: Annotated[float | None, option("The camera's longitude.")] = None,
    every: Annotated[
        timedelta | None, duration("The time between frames. Default: 5m.", bare_minutes=True)
    ] = None,
    fingerprint: Fingerprint = None,
    timezone: Annotated[
        str | None, option("Of a folder's photos. Default: the place's.", metavar="ZONE")
    ] = None,
    alert_above: Annotated[
        list[float] | None,
        option(
            "A PM2.5 to alert at, in µg/m³; it may be repeated. The scale's categories above it "
            "are followed too. Default: 25 on the US scale.",
        ),
    ] = None,
    daily_summary: Annotated[
        bool | None, _switch("daily-summary", "Also send each day's mean, at dusk.")
    ] = None,
    readings: Annotated[
        list[Path] | None,
        option("A file of readings, read again when it changes.", _LABELS, metavar="FILE"),
    ] = None,
    fetch_readings: Annotated[
        bool | None, _switch("fetch-readings", "Ask OpenAQ, with OPENAQ_API_KEY.", _LABELS)
    ] = None,
    max_km: Annotated[
        float | None, option("The farthest station that may label a frame. Default: 1.", _LABELS)
    ] = None,
    sensor: Annotated[
        str | None,
        option("An outdoor AirGradient or PurpleAir beside the camera.", _LABELS, metavar="HOST"),
    ] = None,
    typical_pm25: Annotated[
        float | None, option("The place's usual (median) PM2.5, µg/m³.", _LABELS)
    ] = None,
    fetch_typical_pm25: Annotated[
        bool | None, _switch("fetch-typical-pm25", "Ask Open-Meteo for that.", _LABELS)
    ] = None,
    fetch_weather: Annotated[
        bool | None,
        _switch("fetch-weather", "Ask Open-Meteo. Both send the place to 0.1°.", _LABELS),
    ] = None,
    name: Annotated[str | None, option("The title of the page and of alerts.", _PAGE)] = None,
    scale: Annotated[
        AqiScale | None, option("The AQI scale. Default: us.", _PAGE, envvar="VISIONAIR_SCALE")
    ] = None,
    port: Annotated[
        int | None, option("Default: 8762. 0 takes any free port.", _PAGE, min=0, max=65535)
    ] = None,
    host: Annotated[
        str | None, option("Default: loopback. 0.0.0.0 lets the network read it.", _PAGE)
    ] = None,
    public: Annotated[
        bool | None, _switch("public", "Answer to any host name, as a proxy needs.", _PAGE)
    ] = None,
    show_picture: Annotated[
        bool | None, _switch("show-picture", "Show the latest frame.", _PAGE)
    ] = None,
    show_place: Annotated[
        bool | None, _switch("show-place", "Show --lat and --lon.", _PAGE)
    ] = None,
    show_readings: Annotated[
        bool | None,
        _switch("show-readings", "Publish the readings, which can give the place away.", _PAGE),
    ] = None,
    static_site: Annotated[
        Path | None, option("Also keep the page as files here.", _PAGE, metavar="FOLDER")
    ] = None,
) -> dict[str, Any]:
    typed = {key: value for key, value in locals().items() if value is not None}
    place(lat, lon)
    if every is not None and not timedelta(0) < every <= timedelta(hours=24):
        raise typer.BadParameter("give a time above 0 and up to 24h", param_hint="--every")
    if not all(1 <= limit <= 1000 for limit in alert_above or ()):
        raise typer.BadParameter("give 1 to 1000 µg/m³", param_hint="--alert-above")
    if max_km is not None and not 0 <= max_km <= 50:
        raise typer.BadParameter("give 0 to 50 km", param_hint="--max-km")
    if name is not None and not (name.strip() and name.isprintable()):
        raise typer.BadParameter("give one line of text", param_hint="--name")
    if typical_pm25 is not None:
        check_range("typical_pm25", typical_pm25)
    # The monitor may next start from another folder.
    if readings:
        typed["readings"] = tuple(path.absolute() for path in readings)
    if alert_above:
        typed["alert_above"] = tuple(alert_above)
    if static_site:
        typed["static_site"] = static_site.absolute()
    if scale:
        typed["scale"] = scale.value
    return typed


with_typed_settings = gathers("typed", _typed_settings)
