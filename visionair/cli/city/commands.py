"""`visionair city`: PM2.5 where there is no station."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from visionair.cli import console
from visionair.cli.city.map_options import CityInput, with_city, with_settings
from visionair.cli.dataset.file_options import Overwrite, check_output
from visionair.cli.options import Json
from visionair.cli.research.tables import table
from visionair_model.errors import InputError
from visionair_model.storage.files import write_atomically

if TYPE_CHECKING:
    from visionair_city.interpolation.model import MapSettings
    from visionair_city.stations.geometry import MapGrid

app = typer.Typer(help="PM2.5 where there is no station.", no_args_is_help=True)

_EVALUATED_HOURS = 28 * 24
_SCORES = {
    "rmse": ("RMSE", ".2f"),
    "mae": ("MAE", ".2f"),
    "right_class": ("right class", ".1%"),
    "coverage": ("in 90% interval", ".0%"),
    "width": ("width", ".1f"),
}


@app.command()
@with_city
@with_settings
def estimate(
    city: CityInput,
    settings: "MapSettings",
    at: Annotated[Path, typer.Option(metavar="POINTS", help="A table of lat, lon and time.")],
) -> None:
    """Print POINTS as CSV with pm25 and its 90% interval, low and high, in µg/m³.

    They are empty over 75 km from every reporting station, or 6 hours after the last reading.
    """
    from visionair_city.interpolation.model import NO_READING, CityMap
    from visionair_city.maps.points import Points

    points = Points(at, city.hourly, city.options)
    for line in points.read_log.lines():
        console.say(line)
    city_map, targets = CityMap(city.hourly, settings), points.targets
    with console.progress() as on_progress:
        estimates = city_map.estimate(targets, on_progress)
    print(points.csv(estimates), end="", flush=True)
    _warn(city_map.screening.cautions(targets.hour))
    for reason, count in estimates.refusals().items():
        period = f"; {city.hourly.period_in_words()}" * (reason == NO_READING)
        console.warn(f"no answer for {count:,} of {len(targets):,} points: {reason}{period}")


@app.command("map")
@with_city
@with_settings
def draw_map(
    city: CityInput,
    settings: "MapSettings",
    time: Annotated[
        str | None, typer.Option(help="The hour, in ISO 8601. Default: the last with a reading.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="NAME", help="Writes NAME.png and NAME.geojson. Default: city-map."),
    ] = None,
    overwrite: Overwrite = False,
    cell_km: Annotated[float, typer.Option(min=0.1, max=50, help="A cell's side.")] = 1.0,
    bounds: Annotated[
        str | None,
        typer.Option(metavar="W,S,E,N", help="In degrees. Default: the stations, and 5 km more."),
    ] = None,
) -> None:
    """Draw one hour: PM2.5, its uncertainty, and where a new station would help most."""
    from visionair_city.interpolation.model import CityMap
    from visionair_city.maps.picture import map_png
    from visionair_city.maps.snapshot import Snapshot

    png, geojson = _outputs(out, "city-map", (".png", ".geojson"), overwrite)
    hour = city.hour("--time", time) if time else city.hourly.last_hour
    city_map = CityMap(city.hourly, settings)
    snapshot = Snapshot(city_map, _grid(city, cell_km, bounds), hour)
    write_atomically(png, map_png(snapshot, city.titled("PM2.5")))
    write_atomically(geojson, snapshot.geojson(synthetic=city.synthetic))
    console.out.print(f"{png}\n{geojson}")
    _warn(city_map.screening.cautions([hour]))
    for reason, count in snapshot.cells.refusals().items():
        console.say(f"no answer for {count:,} cells: {reason}")


@app.command()
@with_city
@with_settings
def evaluate(
    city: CityInput,
    settings: "MapSettings",
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Default: 28 days before the end.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The first hour that is not scored.")
    ] = None,
    folds: Annotated[int, typer.Option(min=2, help="How many groups of stations.")] = 5,
    folds_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of station and fold. Others are not used."),
    ] = None,
    score_filled: Annotated[
        bool, typer.Option("--score-filled", help="Score filled rows too, as some papers do.")
    ] = False,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Also score each part and kind of feature. Slower.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Hold stations out, and estimate their readings from the others."""
    from visionair_city.evaluation import evaluate as scoring
    from visionair_city.evaluation.folds import hold_out, partition, read_folds, with_filled_pm25

    hourly = city.hourly
    stop = city.hour("--to", end) if end else hourly.last_hour + 1
    hours = range(city.hour("--from", start) if start else stop - _EVALUATED_HOURS, stop)
    groups = read_folds(folds_file, hourly) if folds_file else partition(hourly, folds)
    hourly = hourly.without(set(hourly.names).difference(*groups))
    truth = with_filled_pm25(city.readings) if score_filled else None
    held_out = hold_out(hourly, groups, hours, truth)
    with console.progress() as on_progress:
        scores = scoring.evaluate(held_out, settings, ablate=ablate, on_progress=on_progress)
    if as_json:
        about = {"synthetic": city.synthetic, "scale": settings.classes.title}
        console.out.print(json.dumps(about | {"folds": len(held_out), "scores": scores}))
        return
    own = scores[scoring.MAP]
    subject = f"{own['readings']:,} hourly readings of held-out stations, {len(held_out)} folds"
    console.out.print(city.titled(f"{subject}; errors in µg/m³"))
    rows = (
        [name, *(_cell(found[score], style) for score, (_, style) in _SCORES.items())]
        for name, found in scores.items()
    )
    console.out.print(table(["", *(heading for heading, _ in _SCORES.values())], rows))
    kept = ", ".join(f"{part} {count}" for part, count in own["folds_that_kept"].items())
    console.out.print(f"Folds that kept each correction: {kept or 'none'}")
    if own["unanswered"]:
        console.out.print(f"Not scored, as the map has no answer: {own['unanswered']:,} readings")
    _print_classes(own, settings.classes.title)


@app.command()
@with_city
def patterns(
    city: CityInput,
    count: Annotated[int, typer.Option(min=1, max=12, help="The most to look for.")] = 4,
    out: Annotated[
        Path | None, typer.Option(metavar="NAME", help="Writes NAME.png. Default: city-patterns.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find the recurring patterns behind the readings: where, when, and in which wind."""
    from visionair_city.patterns.analysis import PatternAnalysis
    from visionair_city.patterns.picture import patterns_png
    from visionair_city.stations.screening import Screening

    (png,) = _outputs(out, "city-patterns", (".png",), overwrite)
    hourly, screening = city.hourly, Screening(city.hourly)
    analysis = PatternAnalysis(screening.without_faults(), count)
    found, errors = analysis.patterns, analysis.hidden_rmse
    _warn(screening.cautions(range(hourly.hours)) + analysis.cautions())
    write_atomically(png, patterns_png(found, hourly, city.titled("Patterns of pollution")))
    console.say(f"plots: {png}")
    if as_json:
        result = {"patterns": list(map(asdict, found)), "hidden_rmse": errors}
        console.out.print(json.dumps({"synthetic": city.synthetic} | result))
        return
    console.out.print(city.titled("Patterns"))
    for number, pattern in enumerate(found, 1):
        console.out.print(f"{number}. {pattern.sentence}")
    if errors:
        rows = ([what, *(f"{e:.1f}" for e in each.values())] for what, each in errors.items())
        console.out.print(table(["RMSE (µg/m³) on hidden", *next(iter(errors.values()))], rows))


def _print_classes(scores: dict[str, Any], title: str) -> None:
    console.out.print(f"\nClasses ({title}): measured in rows, estimated in columns")
    numbers, rows = [], []
    for index, (name, shares) in enumerate(scores["classes"].items()):
        counts, percents = scores["confusion"][index], (_cell(s, ".0%") for s in shares.values())
        numbers.append(str(index + 1))
        rows.append([f"{index + 1} {name}", *map(str, counts), *percents])
    console.out.print(table(["", *numbers, "precision", "recall"], rows))


def _cell(value: float | None, style: str) -> str:
    return "" if value is None else f"{value:{style}}"


def _outputs(
    out: Path | None, default: str, suffixes: tuple[str, ...], overwrite: bool
) -> list[Path]:
    """Return the paths to write. Only those of the default name need no `overwrite`."""
    name = out or Path()
    name = name / default if name.is_dir() else name
    name = name.with_suffix("") if name.suffix.lower() in suffixes else name
    paths = [Path(f"{name}{suffix}") for suffix in suffixes]
    for path in paths:
        check_output(path, (), overwrite or name.name == default)
    return paths


def _grid(city: CityInput, cell_km: float, bounds: str | None) -> "MapGrid":
    import numpy as np

    from visionair_city.stations.geometry import MapGrid

    if bounds is None:
        return MapGrid.covering(city.hourly.lat, city.hourly.lon, cell_km)
    try:
        west, south, east, north = map(float, bounds.split(","))
    except ValueError:
        west = south = east = north = 0
    if not (-90 < south < north < 90 and abs(west) <= 180 and 0 < (east - west) % 360 < 90):
        raise InputError(f"--bounds {bounds}: give west,south,east,north, as 116,39.7,116.8,40.2")
    return MapGrid.covering(np.array([south, north]), np.array([west, east]), cell_km, margin_km=0)


def _warn(lines: list[str]) -> None:
    for line in lines:
        console.warn(line)
