"""`visionair city evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from visionair.cli import console
from visionair.cli.city.map_options import CityInput
from visionair.cli.options import Json
from visionair.cli.research.tables import table

if TYPE_CHECKING:
    from visionair_city.interpolation.model import MapSettings

_DEFAULT_HOURS = 28 * 24
_SCORES = {
    "rmse": ("RMSE", ".2f"),
    "mae": ("MAE", ".2f"),
    "right_class": ("right class", ".1%"),
    "coverage": ("in 90% interval", ".0%"),
    "width": ("width", ".1f"),
}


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
    hours = range(city.hour("--from", start) if start else stop - _DEFAULT_HOURS, stop)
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
