"""`visionair train` and `export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from visionair.cli import console, options
from visionair.cli.dataset.file_options import Overwrite, check_output
from visionair.cli.device.opening import open_device
from visionair.cli.research.simulate import quoted
from visionair.cli.research.simulation_options import Seed


class Format(StrEnum):
    TFLITE = "tflite"
    KERAS = "keras"


def train(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The checkpoint to write.")],
    manifests: Annotated[
        list[Path] | None, typer.Argument(help="Manifests, labelled or not.")
    ] = None,
    rendered_cities: Annotated[
        int, typer.Option(min=0, max=1000, help="Also train on this many rendered cities.")
    ] = 0,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a first global model centrally."""
    from visionair_sim.runs import central

    check_output(out, manifests or [], overwrite)
    with console.progress() as progress:
        checkpoint = central.train(manifests or [], rendered_cities, seed, progress, console.warn)
    checkpoint.save(out)
    synthetic = ", some or all of them synthetic" if rendered_cities else ""
    console.out.print(
        f"Model {checkpoint.id}, from {checkpoint.seen_inputs.photos:.0f} photos{synthetic}.\n"
        f"`visionair evaluate` measures such a model's accuracy.\n"
        f"Next: visionair estimate PHOTO --model {quoted(out)}"
    )


def export(
    kind: Annotated[
        Format, typer.Option("--format", help="tflite for a phone, keras for a notebook.")
    ],
    model: options.Model = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: visionair.tflite or visionair.keras."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the model for a phone app or a notebook, and a JSON file that lists its inputs."""
    from visionair_model.model.checkpoint import Checkpoint

    out = out or Path(f"visionair.{kind}")
    check_output(out, [model], overwrite)
    with open_device() as device:
        checkpoint = Checkpoint.load(model) if model else device.shared_model()
    from visionair_model.model import export as exporting

    description = exporting.export(checkpoint, out, tflite=kind is Format.TFLITE)
    console.out.print(f"Wrote {out} and {description}")
