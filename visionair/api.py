"""The Python API. Each function does what the command of the same name does."""

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from visionair.installs import require_standard_install
from visionair_client.device import Added, Device
from visionair_client.estimating.estimate import Estimate
from visionair_client.library.intake import find_sources, labelled
from visionair_data.photos.source import Source
from visionair_model.aqi import SCALES
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint

if TYPE_CHECKING:
    from visionair_sim.runs.simulate import Run

Place = str | PathLike[str]
Places = Place | Iterable[Place]


def estimate(
    photos: Places,
    *,
    model: Place | None = None,
    scale: str = "us",
    explain: bool = False,
    **conditions: Any,
) -> list[Estimate]:
    """One `Estimate` for each photo of the files, folders or manifests given, in order.

    `conditions` are `taken_at`, `lat`, `lon`, `typical_pm25`, the weather and past PM2.5, by the
    names of a manifest's columns.
    """
    checkpoint = Checkpoint.load(Path(model)) if model else None
    with Device() as device:
        return list(
            device.estimate(_sources(photos, conditions), checkpoint, scale, explained=explain)
        )


def add(photos: Places, *, pm25: float | None = None, **conditions: Any) -> list[Added]:
    """Put photos into this device's library, and learn their views."""
    sources = _sources(photos, conditions)
    with Device() as device:
        return device.add(sources if pm25 is None else labelled(sources, pm25))


def forget(photos: Places) -> int:
    """Take photos out of this device's library, and return how many there were."""
    with Device() as device:
        ids = device.ids_of(_paths(photos))
        device.forget(ids)
    return len(ids)


def simulate(
    out: Place,
    *,
    data: Places = (),
    engine: str = "in-process",
    ray_address: str | None = None,
    **options: Any,
) -> "Run":
    """Run a federation into the new folder `out`. `options` are the command's: `per_round=10`."""
    require_standard_install("simulate")
    from visionair_sim.engines.federation import engine_named
    from visionair_sim.runs import simulate as simulation
    from visionair_sim.runs.plan import Simulation

    plan = Simulation.of(options | {"data": _paths(data)})
    runner = engine_named(engine, ray_address)
    return simulation.simulate(plan, Path(out), warn=warnings.warn, engine=runner)


def evaluate(
    manifests: Places,
    *,
    hold_out: str = "days",
    folds: int = 5,
    seeds: int = 1,
    devices: int | None = None,
    scale: str = "us",
    **settings: Any,
) -> dict[str, Any]:
    """Cross-validated accuracy, as `evaluate --json` prints it."""
    require_standard_install("evaluate")
    from visionair_model.progress import no_progress
    from visionair_server.rounds.settings import Settings
    from visionair_sim.datasets.samples import real_samples
    from visionair_sim.evaluation.cross_validation import CrossValidation, cross_validate, summary
    from visionair_sim.runs.plan import HoldOut

    for value, choices in ((hold_out, tuple(HoldOut)), (scale, tuple(SCALES))):
        if value not in choices:
            raise InputError(f"{value} is not one of {', '.join(choices)}")
    plan = CrossValidation(HoldOut(hold_out), folds, seeds, devices, Settings(**settings))
    samples = real_samples(_paths(manifests), no_progress, warnings.warn)
    return summary(cross_validate(samples, plan), samples, plan, scale)


def train(manifests: Places, out: Place, *, rendered_cities: int = 0, seed: int = 0) -> None:
    """Train a model centrally, and write it to `out`."""
    require_standard_install("train")
    from visionair_sim.runs import central

    central.train(_paths(manifests), rendered_cities, seed, warn=warnings.warn).save(Path(out))


def export(out: Place, *, model: Place | None = None) -> None:
    """Write a model for Keras if `out` ends in `.keras`, else for LiteRT."""
    require_standard_install("export")
    from visionair_model.model import export as exporting

    with Device() as device:
        checkpoint = Checkpoint.load(Path(model)) if model else device.shared_model()
    exporting.export(checkpoint, Path(out), tflite=Path(out).suffix != ".keras")


def _paths(places: Places) -> list[Path]:
    return [Path(place) for place in ([places] if isinstance(places, str | PathLike) else places)]


def _sources(photos: Places, conditions: dict[str, Any]) -> list[Source]:
    if (conditions.get("lat") is None) != (conditions.get("lon") is None):
        raise InputError("give both lat and lon, or neither")
    return find_sources(_paths(photos), Conditions(**conditions))
