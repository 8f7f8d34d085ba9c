"""The Python API. Each function does what the command of the same name does."""

import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from PIL import Image

from visionair.installs import require_standard_install
from visionair_client.device import Added, Device
from visionair_client.estimating.estimate import Estimate
from visionair_client.library.intake import find_sources, labelled
from visionair_data.photos.source import Source
from visionair_model.aqi import SCALES
from visionair_model.arrays import Pixels
from visionair_model.conditions import Conditions, check_per_cent
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint

if TYPE_CHECKING:
    from visionair_model.protocol.flower import Mod, stock
    from visionair_sim.datasets.skew import Partition
    from visionair_sim.runs.simulate import Run
    from visionair_sim.sweeps.report import Sweep

    StrategyChoice: TypeAlias = str | stock.Strategy
    ModsChoice: TypeAlias = str | Mod | Sequence[str | Mod] | None
    PartitionChoice: TypeAlias = str | Partition

Place = str | PathLike[str]
Places = Place | Iterable[Place]
Picture = bytes | Pixels | Image.Image
"""A file's content, an array of height x width x RGB in `uint8`, or a Pillow image."""
Photos = Place | Picture | Iterable[Place | Picture]
Widths = str | tuple[int, int]
InputNames = str | Sequence[str]
Value = TypeVar("Value")
Values: TypeAlias = Value | Sequence[Value]
Choices: TypeAlias = Value | Sequence[Value] | Mapping[str, Value]


def estimate(
    photos: Photos,
    *,
    model: Place | None = None,
    scale: str = "us",
    explain: bool = False,
    taken_at: datetime | None = None,
    lat: float | None = None,
    lon: float | None = None,
    temperature_c: float | None = None,
    humidity_pct: float | None = None,
    wind_speed_ms: float | None = None,
    wind_dir_deg: float | None = None,
    pressure_hpa: float | None = None,
    precip_mm: float | None = None,
    past_pm25: float | None = None,
    past_age_h: float | None = None,
    past_km: float | None = None,
    typical_pm25: float | None = None,
) -> list[Estimate]:
    """One `Estimate` for each picture, and each photo of the files, folders or manifests, in order.

    The parameters from `taken_at` on mean what a manifest's columns do.
    """
    sources = _sources(photos, locals())
    checkpoint = Checkpoint.load(Path(model)) if model else None
    with Device() as device:
        return list(device.estimate(sources, checkpoint, scale, explained=explain))


def add(
    photos: Places,
    *,
    pm25: float | None = None,
    taken_at: datetime | None = None,
    lat: float | None = None,
    lon: float | None = None,
    temperature_c: float | None = None,
    humidity_pct: float | None = None,
    wind_speed_ms: float | None = None,
    wind_dir_deg: float | None = None,
    pressure_hpa: float | None = None,
    precip_mm: float | None = None,
    past_pm25: float | None = None,
    past_age_h: float | None = None,
    past_km: float | None = None,
    typical_pm25: float | None = None,
) -> list[Added]:
    """Put photos into this device's library, and learn their views."""
    sources = _sources(photos, locals())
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
    data: Places | None = None,
    devices: int | None = None,
    rounds: int | None = None,
    per_round: int | None = None,
    strategy: "StrategyChoice | None" = None,
    mods: "ModsChoice | None" = None,
    partition: "PartitionChoice | None" = None,
    widths: Widths | None = None,
    inputs: InputNames | None = None,
    slopes_by_look: bool | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    l2: float | None = None,
    clip_norm: float | None = None,
    dropout: float | None = None,
    late: float | None = None,
    poisoned: float | None = None,
    deployed: bool | None = None,
    phones: float | None = None,
    open_cameras: float | None = None,
    secure: bool | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    rivals: bool | None = None,
    scenario: str | None = None,
    change_after: int | None = None,
    city: int | None = None,
    rendered: int | None = None,
    model: Place | None = None,
    resume: bool = False,
    engine: str = "in-process",
    ray_address: str | None = None,
) -> "Run":
    """Run a federation into the new folder `out`, or `resume` the one there.

    None stands for the command's default. The run works on copies of `strategy` and `mods`.
    """
    require_standard_install("simulate")
    options = _options(locals())
    from visionair_sim.engines.federation import engine_named
    from visionair_sim.runs import simulate as simulation
    from visionair_sim.runs.plan import Simulation

    folder, runner = Path(out), engine_named(engine, ray_address)
    if resume:
        return simulation.resume(folder, rounds, warn=warnings.warn, engine=runner, options=options)
    return simulation.simulate(Simulation.of(options), folder, warn=warnings.warn, engine=runner)


def sweep(
    out: Place,
    *,
    grids: Sequence[Mapping[str, Any]] = (),
    data: Places | None = None,
    devices: Values[int] | None = None,
    rounds: Values[int] | None = None,
    per_round: Values[int] | None = None,
    strategy: "Choices[StrategyChoice] | None" = None,
    mods: "Choices[ModsChoice] | None" = None,
    partition: "Choices[PartitionChoice] | None" = None,
    widths: Values[Widths] | None = None,
    inputs: Values[InputNames] | None = None,
    slopes_by_look: Values[bool] | None = None,
    seed: Values[int] | None = None,
    epochs: Values[int] | None = None,
    batch_size: Values[int] | None = None,
    learning_rate: Values[float] | None = None,
    l2: Values[float] | None = None,
    clip_norm: Values[float] | None = None,
    dropout: Values[float] | None = None,
    late: Values[float] | None = None,
    poisoned: Values[float] | None = None,
    deployed: Values[bool] | None = None,
    phones: Values[float] | None = None,
    open_cameras: Values[float] | None = None,
    secure: Values[bool] | None = None,
    epsilon: Values[float] | None = None,
    delta: Values[float] | None = None,
    rivals: Values[bool] | None = None,
    scenario: Values[str] | None = None,
    change_after: Values[int] | None = None,
    city: Values[int] | None = None,
    rendered: Values[int] | None = None,
    model: Values[Place] | None = None,
) -> "Sweep":
    """Run every combination of the lists among `simulate`'s options, and compare the runs.

    Each of `grids` holds more options, which are crossed with these but not with other grids'.
    A dictionary in place of a list names each strategy, partition or choice of mods. The same call
    resumes a sweep.
    """
    require_standard_install("sweep")
    shared = _options(locals())
    from visionair_sim.sweeps import sweep as sweeping
    from visionair_sim.sweeps.grid import plans_of
    from visionair_sim.sweeps.report import reported

    plans = plans_of([shared | _with_paths(grid) for grid in grids or [{}]])
    return reported(Path(out), sweeping.sweep(plans, Path(out), warn=warnings.warn))


def evaluate(
    manifests: Places,
    *,
    hold_out: str = "days",
    folds: int = 5,
    seeds: int = 1,
    scale: str = "us",
    devices: int | None = None,
    rounds: int | None = None,
    per_round: int | None = None,
    strategy: "StrategyChoice | None" = None,
    mods: "ModsChoice | None" = None,
    partition: "PartitionChoice | None" = None,
    widths: Widths | None = None,
    inputs: InputNames | None = None,
    slopes_by_look: bool | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    l2: float | None = None,
    clip_norm: float | None = None,
    dropout: float | None = None,
    late: float | None = None,
    poisoned: float | None = None,
    deployed: bool | None = None,
    phones: float | None = None,
    open_cameras: float | None = None,
    secure: bool | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    rivals: bool | None = None,
) -> dict[str, Any]:
    """Cross-validated accuracy, as `evaluate --json` prints it."""
    require_standard_install("evaluate")
    options = _options(locals())
    from visionair_model.progress import no_progress
    from visionair_sim.datasets.samples import real_samples
    from visionair_sim.evaluation.cross_validation import CrossValidation, cross_validate, summary
    from visionair_sim.runs.plan import HoldOut

    for value, choices in ((hold_out, tuple(HoldOut)), (scale, tuple(SCALES))):
        if value not in choices:
            raise InputError(f"{value} is not one of {', '.join(choices)}")
    plan = CrossValidation.of(HoldOut(hold_out), folds, seeds, options)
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


def _options(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a function's parameters that are options of a simulation, and were given."""
    from visionair_sim.runs.plan import OPTIONS

    given = (name for name in OPTIONS if parameters.get(name) is not None)
    return _with_paths({name: parameters[name] for name in given})


def _with_paths(options: Mapping[str, Any]) -> dict[str, Any]:
    paths = _paths(options.get("data") or ())
    return dict(options) | ({"data": [path.resolve() for path in paths]} if paths else {})


def _sources(photos: Photos, parameters: Mapping[str, Any]) -> list[Source]:
    if (parameters["lat"] is None) != (parameters["lon"] is None):
        raise InputError("give both lat and lon, or neither")
    check_per_cent(parameters["humidity_pct"])
    given = Conditions(**{item.name: parameters[item.name] for item in fields(Conditions)})
    is_one = isinstance(photos, str | PathLike | bytes | np.ndarray | Image.Image)
    listed: list[Any] = [photos] if is_one else list(photos)  # type: ignore[arg-type]
    if all(isinstance(one, str | PathLike) for one in listed):
        return find_sources(_paths(listed), given)
    sources = []
    for number, one in enumerate(listed, 1):
        if isinstance(one, str | PathLike):
            sources += find_sources([Path(one)], given)
        else:
            sources.append(Source(_content(one), f"picture {number}", given))
    return sources


def _content(picture: object) -> bytes:
    """As a file without loss, so that it is read as any other, its tags and colour profile too."""
    if isinstance(picture, bytes):
        return picture
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.shape[2:] not in ((3,), (4,)) or not picture.size:
            raise InputError(
                f"an array of {picture.dtype} with the shape {picture.shape} is no photo; give "
                "height x width x 3, in RGB order and uint8"
            )
        picture = Image.fromarray(picture)
    if not isinstance(picture, Image.Image):
        raise InputError(
            f"a {type(picture).__name__} is no photo; give a path, bytes, an array or an image"
        )
    content = io.BytesIO()
    try:
        tags: dict[str, Any] = {"exif": picture.getexif()}
        if picture.mode not in ("RGB", "RGBA", "L", "LA", "P", "I;16"):
            picture, tags = picture.convert("RGB"), tags | {"icc_profile": None}
        picture.save(content, "PNG", compress_level=0, **tags)
    except (OSError, ValueError) as error:
        raise InputError(f"the image cannot be read ({error}); open it again") from None
    return content.getvalue()
