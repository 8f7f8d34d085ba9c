"""`visionair estimate`."""

import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visionair.cli import console, options
from visionair.cli.device.opening import open_device
from visionair_model.aqi import SCALES
from visionair_model.conditions import Conditions

if TYPE_CHECKING:
    from visionair_client.estimating.estimate import Estimate
    from visionair_client.estimating.explanation import Explanation
    from visionair_data.photos.source import Source

_VIEWS = {
    "calibrated": "Known view, calibrated with your labels.",
    "known": "Known view, not calibrated yet.",
    "unknown": "Unknown view: judged from this photo alone.",
}
_ANCHORS = {
    "typical": "The level rests on the place's usual PM2.5.",
    "past": "The level rests on a recent reading nearby.",
}


@options.with_conditions
def estimate(
    photos: options.Photos,
    conditions: Conditions,
    model: options.Model = None,
    scale: options.Scale = options.AqiScale.US,
    as_json: options.Json = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each input's contribution, and a picture.")
    ] = False,
    pictures: Annotated[
        Path, typer.Option(metavar="DIR", help="Where --explain puts its pictures.")
    ] = Path("explanations"),
    fetch_weather: options.FetchWeather = False,
    fetch_typical_pm25: options.FetchTypicalPm25 = False,
) -> None:
    """Estimate PM2.5 from photos of the horizon. Stores nothing."""
    from visionair_model.model.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(model) if model else None
    sources = gather_sources(photos, conditions, fetch_weather, fetch_typical_pm25)
    any_refused = False
    told: set[str] = set()
    with open_device() as device:
        for found in device.estimate(sources, checkpoint, scale, explained=explain):
            why = found.explanation
            picture = _save_picture(found.photo, why, pictures) if why else None
            if found.refused:
                any_refused = True
                console.say(f"refused: {found.photo}: {found.refused}")
            if as_json:
                print(json.dumps(found.to_json() | ({"picture": str(picture)} if picture else {})))
            elif not found.refused:
                _print(found, scale, picture, told)
    if any_refused:
        raise typer.Exit(1)


def gather_sources(
    photos: list[Path], conditions: Conditions, fetch_weather: bool, fetch_typical_pm25: bool
) -> "list[Source]":
    """Return the named photos with their conditions, and tell the user what was fetched."""
    from visionair_client.library import intake

    sources = intake.find_sources(photos, conditions)
    problems: list[str] = []
    if fetch_weather:
        sources, problems = intake.with_fetched_weather(sources)
    if fetch_typical_pm25:
        from visionair_data.live.open_meteo import CREDIT

        lacked = [one.conditions.typical_pm25 is None for one in sources]
        sources, more_problems = intake.with_fetched_typical_pm25(sources)
        problems += more_problems
        fetched = (one.conditions.typical_pm25 for one in itertools.compress(sources, lacked))
        if levels := sorted(set(filter(None, fetched))):
            span = f"{levels[0]:g} to {levels[-1]:g}" if len(levels) > 1 else f"{levels[0]:g}"
            console.say(f"Usual PM2.5: {span} µg/m³, {CREDIT}.")
    for problem in problems:
        console.warn(problem)
    return sources


def _print(found: "Estimate", scale: str, picture: Path | None, told: set[str]) -> None:
    """Print an estimate, without the advice that a batch has already been `told`."""
    assert found.aqi
    assert found.view
    verdict = found.verdict(scale)
    lines = [verdict.headline]
    if found.conclusive:
        categories = SCALES[scale].categories
        lowest, highest = categories[verdict.low_band], categories[verdict.high_band]
        span = f"; could be {lowest} to {highest}" if lowest != highest else ""
        lines.append(f"{found.aqi.scale} {found.aqi.index}, {found.aqi.category}{span}")
    lines += [*verdict.details, _VIEWS[found.view]]
    lines += [_ANCHORS[found.anchor]] if found.anchor in _ANCHORS else []
    period = f"The scale is defined on a {SCALES[scale].averaging}; a photo shows one moment."
    warnings, notes = [*found.warnings], [*found.advice, period]
    if sight := found.sight:
        (notes if sight.grade == "good" else warnings).insert(0, sight.sentence)
    lines += [*warnings, *(note for note in notes if note not in told)]
    told.update(lines)
    if found.explanation:
        lines.append(f"{found.explanation.baseline:+8.1f} µg/m³  typical inputs")
        parts = found.explanation.contributions.items()
        lines += [f"{value:+8.1f} µg/m³  {name}" for name, value in parts if abs(value) >= 0.05]
    if picture:
        lines.append(f"Picture: {picture}")
    console.out.print("\n  ".join([found.photo, *lines]))


def _save_picture(photo: str, explanation: "Explanation", folder: Path) -> Path | None:
    from visionair_model.storage.files import write_atomically

    numbers = (f"-{number}" if number > 1 else "" for number in itertools.count(1))
    paths = (folder / f"{Path(photo).stem}{number}-explained.png" for number in numbers)
    path = next(p for p in paths if not p.exists() or p.read_bytes() == explanation.picture_png)
    try:
        write_atomically(path, explanation.picture_png)
    except OSError as error:
        console.warn(f"{path}: {error.strerror}; choose another folder with --pictures")
        return None
    return path
