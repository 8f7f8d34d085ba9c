"""`visionair estimate`."""

import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visionair.cli import console, options
from visionair.cli.device.opening import open_device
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
    from visionair_client.library.intake import find_sources, with_fetched_weather

    sources = find_sources(photos, conditions)
    if fetch_weather:
        sources, problems = with_fetched_weather(sources)
        for problem in problems:
            console.warn(problem)
    return _with_typical_pm25(sources) if fetch_typical_pm25 else sources


def _with_typical_pm25(sources: "list[Source]") -> "list[Source]":
    from visionair_client.library.intake import with_fetched_typical_pm25
    from visionair_data.live.open_meteo import CREDIT

    filled, problems = with_fetched_typical_pm25(sources)
    for problem in problems:
        console.warn(problem)
    pairs = zip(sources, filled, strict=True)
    if levels := sorted(
        {new.conditions.typical_pm25 or 0 for old, new in pairs if new.conditions != old.conditions}
    ):
        span = f"{levels[0]:g}" + f" to {levels[-1]:g}" * (len(levels) > 1)
        console.say(f"Usual PM2.5: {span} µg/m³, {CREDIT}.")
    return filled


def _print(found: "Estimate", scale: str, picture: Path | None, told: set[str]) -> None:
    from visionair_model.aqi import SCALES

    assert found.aqi
    assert found.view
    verdict = found.verdict(scale)
    lines = [verdict.headline]
    if found.conclusive:
        lowest, highest = (
            SCALES[scale].categories[b] for b in (verdict.low_band, verdict.high_band)
        )
        span = f"; could be {lowest} to {highest}" if lowest != highest else ""
        lines.append(f"{found.aqi.scale} {found.aqi.index}, {found.aqi.category}{span}")
    lines += [*verdict.details, _VIEWS[found.view]]
    lines += [_ANCHORS[found.anchor]] if found.anchor in _ANCHORS else []
    period = f"The scale is defined on a {SCALES[scale].averaging}; a photo shows one moment."
    warnings, notes = [*found.warnings], [*found.advice, period]
    if sight := found.sight:
        (notes if sight.grade == "good" else warnings).insert(0, sight.sentence)
    # In a batch, advice is given once; a warning about a photo stays with that photo.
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

    stems = itertools.chain(
        [Path(photo).stem], (f"{Path(photo).stem}-{n}" for n in itertools.count(2))
    )
    paths = (folder / f"{stem}-explained.png" for stem in stems)
    path = next(p for p in paths if not p.exists() or p.read_bytes() == explanation.picture_png)
    try:
        write_atomically(path, explanation.picture_png)
    except OSError as error:
        console.warn(f"{path}: {error.strerror}; choose another folder with --pictures")
        return None
    return path
