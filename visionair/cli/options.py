"""Options that several commands share."""

import inspect
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from visionair_model.conditions import Conditions, check_per_cent, check_range
from visionair_model.errors import InputError

_EXAMPLE_TIME = "2025-02-06T11:00+01:00"
_Function = Callable[..., Any]
_SECONDS_IN = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LONGEST_DAYS = 36_500


class AqiScale(StrEnum):
    US = "us"
    INDIA = "india"
    CHINA = "china"
    EUROPE = "europe"


Photos = Annotated[list[Path], typer.Argument(help="Photos, folders of photos or manifests.")]
Model = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A checkpoint. Default: this device's, or the starter model."
    ),
]
Scale = Annotated[AqiScale, typer.Option(envvar="VISIONAIR_SCALE", help="The AQI scale.")]
Fingerprint = Annotated[
    str | None,
    typer.Option(metavar="SHA256", help="Trust an https camera's self-signed certificate."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_PANEL = "Conditions: a manifest's own values come first, then these, then the photo's EXIF"
FetchWeather = Annotated[
    bool,
    typer.Option(
        "--fetch-weather",
        help="Ask Open-Meteo for missing weather. Sends the date, and the place to 0.1°.",
        rich_help_panel=_PANEL,
    ),
]
FetchTypicalPm25 = Annotated[
    bool,
    typer.Option(
        "--fetch-typical-pm25",
        help="Ask Open-Meteo for the place's usual PM2.5, if missing. Sends the place to 0.1°.",
        rich_help_panel=_PANEL,
    ),
]


def gathers(name: str, load: _Function) -> Callable[[_Function], _Function]:
    """Give a command the options of `load`, and pass it the result as `name`.

    A parameter that both have goes to both.
    """

    def decorate(command: _Function) -> _Function:
        own, taken = (dict(inspect.signature(one).parameters) for one in (command, load))
        del own[name]

        @wraps(command)
        def gathered(**arguments: Any) -> Any:
            loaded = load(**{each: arguments[each] for each in taken})
            return command(**{each: arguments[each] for each in own}, **{name: loaded})

        parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (own | taken).values()]
        gathered.__dict__["__signature__"] = inspect.Signature(parameters)
        gathered.__annotations__ = {one.name: one.annotation for one in parameters}
        return gathered

    return decorate


def in_panel(title: str) -> _Function:
    """Return a function like `typer.Option`, which takes the help first and lists it in a panel."""

    def option(text: str, *names: str, **settings: Any) -> Any:
        return typer.Option(*names, help=text, rich_help_panel=title, **settings)

    return option


_about = in_panel(_PANEL)


def _conditions(
    taken_at: Annotated[str | None, _about(f"When, in ISO 8601: {_EXAMPLE_TIME}.")] = None,
    lat: Annotated[float | None, _about("Latitude, degrees north.")] = None,
    lon: Annotated[float | None, _about("Longitude, degrees east.")] = None,
    temperature_c: Annotated[float | None, _about("Air temperature, °C.")] = None,
    humidity_pct: Annotated[float | None, _about("Relative humidity, %.")] = None,
    wind_speed_ms: Annotated[float | None, _about("Wind speed, m/s.")] = None,
    wind_dir_deg: Annotated[
        float | None, _about("Where the wind comes from, degrees from north.")
    ] = None,
    pressure_hpa: Annotated[float | None, _about("Air pressure at the ground, hPa.")] = None,
    precip_mm: Annotated[float | None, _about("Rain in the last hour, mm.")] = None,
    past_pm25: Annotated[
        float | None, _about("An earlier reading from somewhere else, µg/m³.")
    ] = None,
    past_age_h: Annotated[float | None, _about("Hours since that reading.")] = None,
    past_km: Annotated[float | None, _about("Distance to that reading, km.")] = None,
    typical_pm25: Annotated[
        float | None, _about("The place's usual (median) PM2.5, µg/m³. It anchors the level.")
    ] = None,
) -> Conditions:
    where = place(lat, lon)
    check_per_cent(humidity_pct)
    when = None if taken_at is None else moment("--taken-at", taken_at)
    if when and when.tzinfo is None and where:
        from visionair_data.photos.exif import in_zone_of

        when = in_zone_of(when, *where) or when
    weather = temperature_c, humidity_pct, wind_speed_ms, wind_dir_deg, pressure_hpa, precip_mm
    return Conditions(when, lat, lon, *weather, past_pm25, past_age_h, past_km, typical_pm25)


with_conditions = gathers("conditions", _conditions)


def place(lat: float | None, lon: float | None) -> tuple[float, float] | None:
    """Return the place that --lat and --lon give, if any."""
    if lat is None and lon is None:
        return None
    if lat is None or lon is None:
        raise typer.BadParameter("give both --lat and --lon, or neither")
    return check_range("lat", lat), check_range("lon", lon)


def moment(option: str, text: str, *, date_will_do: bool = False) -> datetime:
    """Read a time on the command line. It may lack an offset."""
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        when = None
    if when is None or not 1900 < when.year < 2200:
        raise InputError(f"{option} {text}: not a time; write it as {_EXAMPLE_TIME}")
    if len(text) <= len("2025-02-06") and not date_will_do:
        raise InputError(f"{option} {text}: has no time of day; add one, as in {text}T11:00+01:00")
    return when


def duration(help: str, *, panel: str | None = None, bare_minutes: bool = False) -> Any:
    """Return an option whose value is a `timedelta`. Its default is a `default_duration`.

    With `bare_minutes`, as for every `--every`, a number without a unit is minutes.
    """

    def parse(text: str) -> timedelta:
        return parse_duration(text, bare_minutes=bare_minutes)

    return typer.Option(parser=parse, metavar="TIME", help=help, rich_help_panel=panel)


def default_duration(text: str) -> timedelta:
    """Pass text off as a duration: Typer parses it, and shows it in the help as written."""
    return cast("timedelta", text)


def parse_duration(text: str, *, bare_minutes: bool = False) -> timedelta:
    """Read a number and its unit, such as 90s, 15m, 1.5h, 7d or 2w. Zero needs no unit."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(s|m|min|h|d|w)?", text.strip().lower())
    if not found or not (found[2] or bare_minutes or float(found[1]) == 0):
        raise typer.BadParameter(f"{text!r} is not a duration; write it like 90s, 15m, 24h or 7d")
    seconds = float(found[1]) * _SECONDS_IN[found[2] or "m"]
    if seconds > _LONGEST_DAYS * _SECONDS_IN["d"]:
        raise typer.BadParameter(f"{text!r} is over a hundred years; give a shorter time")
    return timedelta(seconds=seconds)
