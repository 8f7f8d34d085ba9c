"""The Python API. Each function does what the command of the same name does."""

import inspect
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import Field, fields
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from PIL import Image

from visionair.installs import require_standard_install
from visionair_client.device import Device
from visionair_client.estimating.estimate import Estimate
from visionair_client.library.adding import Added
from visionair_client.library.intake import find_sources, labelled
from visionair_data.photos.source import Source
from visionair_model.aqi import check_scale
from visionair_model.arrays import Pixels
from visionair_model.conditions import Conditions, check_per_cent
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.progress import no_progress
from visionair_sim.evaluation import plan as evaluation
from visionair_sim.runs.plan import OPTIONS, Simulation, listed

if TYPE_CHECKING:
    from visionair_sim.runs.results import Run
    from visionair_sim.sweeps.report import Sweep

Place = str | PathLike[str]
Places = Place | Iterable[Place]
Picture = bytes | Pixels | Image.Image
"""A file's content, an array of height x width x RGB in `uint8`, or a Pillow image."""
Photos = Place | Picture | Iterable[Place | Picture]
Function = TypeVar("Function", bound=Callable[..., Any])


def _keywords_of(options: Iterable[Field[Any]]) -> Callable[[Function], Function]:
    """List these keywords in a function's signature, for `help`, and refuse any other."""

    def decorate(function: Function) -> Function:
        *own, rest = (signature := inspect.signature(function)).parameters.values()
        keys = (inspect.Parameter(one.name, rest.KEYWORD_ONLY, default=None) for one in options)
        signature = signature.replace(parameters=[*own, *keys])

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            signature.bind(*arguments, **keywords)
            return function(*arguments, **keywords)

        checked.__dict__["__signature__"] = signature
        return cast(Function, checked)

    return decorate


@_keywords_of(fields(Conditions))
def estimate(
    photos: Photos,
    *,
    model: Place | None = None,
    scale: str = "us",
    explain: bool = False,
    **known: Any,
) -> list[Estimate]:
    """Estimate each picture, and each photo of the files, folders or manifests, in order.

    Each keyword for what is `known` means what a manifest's column of that name does.
    """
    sources = _sources(photos, known)
    checkpoint = Checkpoint.load(Path(model)) if model else None
    with Device() as device:
        return list(device.estimate(sources, checkpoint, scale, explained=explain))


@_keywords_of(fields(Conditions))
def add(photos: Places, *, pm25: float | None = None, **known: Any) -> list[Added]:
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


@_keywords_of(OPTIONS.values())
def simulate(
    out: Place,
    *,
    resume: bool = False,
    engine: str = "in-process",
    ray_address: str | None = None,
    **options: Any,
) -> "Run":
    """Run a federation into the new folder `out`, or `resume` the one there.

    None stands for the command's default. The run works on copies of `strategy` and `mods`.
    """
    require_standard_install("simulate")
    from visionair_sim.engines.federation import engine_named
    from visionair_sim.runs import simulate as simulation

    folder, runner = Path(out), engine_named(engine, ray_address)
    if resume:
        return simulation.resume(folder, options, warn=warnings.warn, engine=runner)
    return simulation.simulate(Simulation.of(options), folder, warn=warnings.warn, engine=runner)


@_keywords_of(OPTIONS.values())
def sweep(out: Place, *, grids: Sequence[Mapping[str, Any]] = (), **options: Any) -> "Sweep":
    """Run every combination of the lists among `simulate`'s options, and compare the runs.

    Each of `grids` holds more options, which are crossed with these but not with other grids'.
    A dictionary in place of a list names each strategy, partition or choice of mods. The same call
    resumes a sweep.
    """
    require_standard_install("sweep")
    from visionair_sim.sweeps import grid, report, sweep

    shared = _reusable({name: value for name, value in options.items() if value is not None})
    plans = grid.plans_of([shared | _reusable(one) for one in grids or [{}]])
    return report.reported(Path(out), sweep.sweep(plans, Path(out), warn=warnings.warn))


@_keywords_of(evaluation.OPTIONS.values())
def evaluate(manifests: Places, *, scale: str = "us", **options: Any) -> dict[str, Any]:
    """Cross-validate the federated model, and return what `evaluate --json` prints."""
    require_standard_install("evaluate")
    from visionair_sim.datasets.samples import real_samples
    from visionair_sim.evaluation.cross_validation import cross_validate, summary

    check_scale(scale)
    plan = evaluation.CrossValidation.of(options | {"data": manifests})
    samples = real_samples(plan.simulation.data, no_progress, warnings.warn)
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
    return list(map(Path, listed(places)))


def _reusable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Turn each iterator, such as a glob of manifests, into a list that every run can read."""
    return {name: list(one) if isinstance(one, Iterator) else one for name, one in options.items()}


def _sources(photos: Photos, known: Mapping[str, Any]) -> list[Source]:
    if (known.get("lat") is None) != (known.get("lon") is None):
        raise InputError("give both lat and lon, or neither")
    check_per_cent(known.get("humidity_pct"))
    given = Conditions(**known)
    items: list[Any] = [photos] if isinstance(photos, bytes | np.ndarray) else listed(photos)
    if all(isinstance(one, str | PathLike) for one in items):
        return find_sources(_paths(items), given)
    sources = []
    for number, one in enumerate(items, 1):
        if isinstance(one, str | PathLike):
            sources += find_sources([Path(one)], given)
        else:
            sources.append(Source(_content(one), f"picture {number}", given))
    return sources


def _content(picture: object) -> bytes:
    """Encode a picture without loss, so that it is read as any file is, with its tags."""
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
