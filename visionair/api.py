"""The Python API. Each function does what the command of the same name does."""

import inspect
import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import wraps
from inspect import Parameter
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, cast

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

Place = str | PathLike[str]
Places = Place | Iterable[Place]
Picture = bytes | Pixels | Image.Image
"""A file's content, an array of height x width x RGB in `uint8`, or a Pillow image."""
Photos = Place | Picture | Iterable[Place | Picture]
Function = TypeVar("Function", bound=Callable[..., Any])


class Known(TypedDict, total=False):
    """What is known beside a photo. Each means what a manifest's column of that name does."""

    taken_at: datetime | None
    lat: float | None
    lon: float | None
    temperature_c: float | None
    humidity_pct: float | None
    wind_speed_ms: float | None
    wind_dir_deg: float | None
    pressure_hpa: float | None
    precip_mm: float | None
    past_pm25: float | None
    past_age_h: float | None
    past_km: float | None
    typical_pm25: float | None


class FederationOptions(TypedDict, total=False):
    """How a federation is trained. None stands for the command's default."""

    devices: int | None
    rounds: int | None
    per_round: int | None
    strategy: "str | stock.Strategy | None"
    mods: "str | Mod | Sequence[str | Mod] | None"
    partition: "str | Partition | None"
    widths: str | tuple[int, int] | None
    inputs: str | Sequence[str] | None
    slopes_by_look: bool | None
    seed: int | None
    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    l2: float | None
    clip_norm: float | None
    dropout: float | None
    late: float | None
    poisoned: float | None
    deployed: bool | None
    phones: float | None
    open_cameras: float | None
    secure: bool | None
    epsilon: float | None
    delta: float | None
    rivals: bool | None


class SimulationOptions(FederationOptions, total=False):
    """Those, with the photos and the first model of a simulation."""

    data: Places | None
    scenario: str | None
    change_after: int | None
    city: int | None
    rendered: int | None
    model: Place | None


def _keywords_of(options: type) -> Callable[[Function], Function]:
    """Lists the keys of `options` in a function's signature, for `help`, and refuses any other."""

    def decorate(function: Function) -> Function:
        *own, rest = (signature := inspect.signature(function)).parameters.values()
        keys = (Parameter(key, rest.KEYWORD_ONLY, default=None) for key in options.__annotations__)
        signature = signature.replace(parameters=[*own, *keys])

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            signature.bind(*arguments, **keywords)
            return function(*arguments, **keywords)

        checked.__dict__["__signature__"] = signature
        return cast(Function, checked)

    return decorate


@_keywords_of(Known)
def estimate(
    photos: Photos,
    *,
    model: Place | None = None,
    scale: str = "us",
    explain: bool = False,
    **known: Unpack[Known],
) -> list[Estimate]:
    """Estimate each picture, and each photo of the files, folders or manifests, in order."""
    sources = _sources(photos, known)
    checkpoint = Checkpoint.load(Path(model)) if model else None
    with Device() as device:
        return list(device.estimate(sources, checkpoint, scale, explained=explain))


@_keywords_of(Known)
def add(photos: Places, *, pm25: float | None = None, **known: Unpack[Known]) -> list[Added]:
    """Put photos into this device's library, and learn their views."""
    sources = _sources(photos, known)
    with Device() as device:
        return device.add(sources if pm25 is None else labelled(sources, pm25))


def forget(photos: Places) -> int:
    """Take photos out of this device's library, and return how many there were."""
    with Device() as device:
        ids = device.ids_of(_paths(photos))
        device.forget(ids)
    return len(ids)


@_keywords_of(SimulationOptions)
def simulate(
    out: Place,
    *,
    resume: bool = False,
    engine: str = "in-process",
    ray_address: str | None = None,
    **options: Unpack[SimulationOptions],
) -> "Run":
    """Run a federation into the new folder `out`, or `resume` the one there.

    None stands for the command's default. The run works on copies of `strategy` and `mods`.
    """
    require_standard_install("simulate")
    from visionair_sim.engines.federation import engine_named
    from visionair_sim.runs import simulate as simulation
    from visionair_sim.runs.plan import Simulation

    folder, runner, given = Path(out), engine_named(engine, ray_address), _given(options)
    if resume:
        return simulation.resume(folder, given, warn=warnings.warn, engine=runner)
    return simulation.simulate(Simulation.of(given), folder, warn=warnings.warn, engine=runner)


@_keywords_of(SimulationOptions)
def sweep(out: Place, *, grids: Sequence[Mapping[str, Any]] = (), **options: Any) -> "Sweep":
    """Run every combination of the lists among `simulate`'s options, and compare the runs.

    Each of `grids` holds more options, which are crossed with these but not with other grids'.
    A dictionary in place of a list names each strategy, partition or choice of mods. The same call
    resumes a sweep.
    """
    require_standard_install("sweep")
    from visionair_sim.sweeps import sweep as sweeping
    from visionair_sim.sweeps.grid import plans_of
    from visionair_sim.sweeps.report import reported

    plans = plans_of([_given(options) | _with_paths(grid) for grid in grids or [{}]])
    return reported(Path(out), sweeping.sweep(plans, Path(out), warn=warnings.warn))


@_keywords_of(FederationOptions)
def evaluate(
    manifests: Places,
    *,
    hold_out: str = "days",
    folds: int = 5,
    seeds: int = 1,
    scale: str = "us",
    **options: Unpack[FederationOptions],
) -> dict[str, Any]:
    """Cross-validate the federated model, and return what `evaluate --json` prints."""
    require_standard_install("evaluate")
    from visionair_model.progress import no_progress
    from visionair_sim.datasets.samples import real_samples
    from visionair_sim.evaluation.cross_validation import CrossValidation, cross_validate, summary
    from visionair_sim.runs.plan import HoldOut, Simulation

    for value, choices in ((hold_out, tuple(HoldOut)), (scale, tuple(SCALES))):
        if value not in choices:
            raise InputError(f"{value} is not one of {', '.join(choices)}")
    paths = _paths(manifests)
    simulation = Simulation.of({**options, "data": paths})
    plan = CrossValidation(HoldOut(hold_out), folds, seeds, simulation)
    samples = real_samples(paths, no_progress, warnings.warn)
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


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return _with_paths({name: value for name, value in options.items() if value is not None})


def _with_paths(options: Mapping[str, Any]) -> dict[str, Any]:
    paths = _paths(options.get("data") or ())
    return dict(options) | ({"data": [path.resolve() for path in paths]} if paths else {})


def _sources(photos: Photos, known: Known) -> list[Source]:
    if (known.get("lat") is None) != (known.get("lon") is None):
        raise InputError("give both lat and lon, or neither")
    check_per_cent(known.get("humidity_pct"))
    given = Conditions(**known)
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
    """Encodes a picture without loss, so that it is read as any file is, with its tags."""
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
