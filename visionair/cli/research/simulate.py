"""`visionair simulate`."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from visionair.cli import console
from visionair.cli.research.simulation_options import (
    DeviceOptions,
    MethodOptions,
    RoundOptions,
    typed_options,
    with_option_groups,
)
from visionair.cli.research.tables import scores_table
from visionair_model.errors import InputError
from visionair_sim.runs.plan import EngineName, Scenario, Simulation

if TYPE_CHECKING:
    from visionair_sim.runs.simulate import Run

RUNS = Path("runs")
# A run does not import by itself the modules that these may name.
_CODE = ("strategy", "partition")
_ENGINE = "Where devices run"


def _world(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="The world")


@with_option_groups
def simulate(
    context: typer.Context,
    *,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="MANIFEST", help="Real photos; repeatable. Default: a rendered city."),
    ] = None,
    federation: RoundOptions,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="A new folder. Default: one under runs/.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Carry on the run in --out, or the latest under runs/.")
    ] = False,
    rivals: Annotated[
        bool, typer.Option(help="Also train centrally and on each device alone, to compare.")
    ] = Simulation.rivals,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Start from this model, or 'starter'. Default: untrained."
        ),
    ] = None,
    method: MethodOptions,
    scenario: Annotated[
        Scenario, _world("season: the dirty half-year arrives. newcomers: half the sites join.")
    ] = Simulation.scenario,
    change_after: Annotated[
        int | None, _world("The last round before that happens. Default: half of them.")
    ] = None,
    city: Annotated[int, _world("Which city to render: any number.")] = Simulation.city,
    rendered: Annotated[
        int, _world("The most phones to render. Further devices reuse their photos.")
    ] = Simulation.rendered,
    on_devices: DeviceOptions,
    engine: Annotated[
        EngineName,
        typer.Option(help="Both give the same weights.", rich_help_panel=_ENGINE),
    ] = EngineName.IN_PROCESS,
    ray_address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Run on this Ray cluster. Default: start one on this machine.",
            rich_help_panel=_ENGINE,
        ),
    ] = None,
) -> None:
    """Run a federation of simulated phones, and score it on held-out days."""
    from visionair_sim.engines.federation import engine_named
    from visionair_sim.runs import simulate as simulation

    typed = typed_options(context)
    runner = engine_named(engine, ray_address)
    folder = out or (_latest_run() if resume else _new_run())
    try:
        with console.progress() as progress:
            if resume:
                run = simulation.resume(folder, typed, progress, console.warn, runner)
            else:
                plan = Simulation.of(typed)
                run = simulation.simulate(plan, folder, progress, console.warn, runner)
    except KeyboardInterrupt:
        again = [f"--{name} {shlex.quote(typed[name])}" for name in _CODE if name in typed]
        command = " ".join(["visionair simulate --resume --out", quoted(folder), *again])
        console.say("Stopped." if method.mods else f"Stopped. Carry on with: {command}")
        raise typer.Exit(130) from None
    _report(run)


def _new_run() -> Path:
    return RUNS / f"{datetime.now().astimezone():%Y%m%d-%H%M%S}"


def _latest_run() -> Path:
    if not (stores := list(RUNS.glob("*/run.sqlite"))):
        raise InputError(f"{RUNS}: holds no run to resume; name one with --out")
    return max(stores, key=lambda store: store.stat().st_mtime).parent


def quoted(path: Path) -> str:
    return shlex.quote(path.as_posix())


def _report(run: "Run") -> None:
    subject = "Rendered city: every figure here is synthetic" if run.synthetic else "Real photos"
    refused = f" ({run.refused_photos} refused, and scored by weather alone)" * bool(
        run.refused_photos
    )
    reusing = (
        f"{run.devices_reusing} of them reuse the photos of the rest, so this run shows the cost "
        "of that many devices, not their accuracy.\n"
    ) * bool(run.devices_reusing)
    console.out.print(
        f"{subject}.\n{run.devices} devices trained on {run.training_photos} photos for "
        f"{run.rounds} rounds.\n{reusing}"
        f"Error on {run.test_photos} photos of held-out days{refused}, in µg/m³:"
    )
    before = {"federated, before the change": run.before_change} if run.before_change else {}
    console.out.print(scores_table(before | run.scores, ("rmse", "mae", "r2", "coverage")))
    spent = f" The most spent is ε = {run.epsilon_spent:.2f}." if run.epsilon_spent else ""
    console.out.print(f"Protocol: {run.protocol}.{spent}")
    console.out.print(
        f"Plots: {run.folder / 'learning-curve.png'}, {run.folder / 'estimates.png'}, "
        f"{run.folder / 'partition.png'}\n"
        f"Every estimate, and each device's score: estimates.csv and devices.csv, beside them\n"
        f"Next: visionair estimate PHOTO --model {quoted(run.model)}"
    )
