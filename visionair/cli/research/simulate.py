"""`visionair simulate`."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from visionair.cli import console
from visionair.cli.research.simulation_options import with_options
from visionair.cli.research.tables import scores_table
from visionair_model.errors import InputError
from visionair_sim.runs.plan import OPTIONS, EngineName, Simulation

if TYPE_CHECKING:
    from visionair_sim.runs.results import Run

RUNS = Path("runs")


@with_options(OPTIONS)
def simulate(
    typed: dict[str, Any],
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="A new folder. Default: one under runs/.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Carry on the run in --out, or the latest under runs/.")
    ] = False,
    engine: Annotated[
        EngineName, typer.Option(help="Where devices run. Both give the same weights.")
    ] = EngineName.IN_PROCESS,
    ray_address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="A Ray cluster. Default: start one on this machine."
        ),
    ] = None,
) -> None:
    """Run a federation of simulated phones, and score it on held-out days."""
    from visionair_sim.engines.federation import engine_named
    from visionair_sim.runs import simulate as simulation

    runner = engine_named(engine, ray_address)
    folder = out or (_latest_run() if resume else new_folder())
    try:
        with console.progress() as progress:
            if resume:
                run = simulation.resume(folder, typed, progress, console.warn, runner)
            else:
                plan = Simulation.of(typed)
                run = simulation.simulate(plan, folder, progress, console.warn, runner)
    except KeyboardInterrupt:
        # A stored run never imports the modules that these may name.
        again = [f"--{n} {shlex.quote(typed[n])}" for n in ("strategy", "partition") if n in typed]
        command = " ".join(["visionair simulate --resume --out", quoted(folder), *again])
        console.say("Stopped." if "mods" in typed else f"Stopped. Carry on with: {command}")
        raise typer.Exit(130) from None
    _report(run)


def new_folder(prefix: str = "") -> Path:
    return RUNS / f"{prefix}{datetime.now().astimezone():%Y%m%d-%H%M%S}"


def quoted(path: Path) -> str:
    return shlex.quote(path.as_posix())


def _latest_run() -> Path:
    if not (stores := list(RUNS.glob("*/run.sqlite"))):
        raise InputError(f"{RUNS}: holds no run to resume; name one with --out")
    return max(stores, key=lambda store: store.stat().st_mtime).parent


def _report(run: "Run") -> None:
    from visionair_sim.evaluation.baselines import FEDERATED, NO_ROUNDS

    show, refused = console.out.print, run.refused_photos
    show("Rendered city: every figure here is synthetic." if run.synthetic else "Real photos.")
    show(f"{run.devices} devices trained on {run.training_photos} photos for {run.rounds} rounds.")
    if run.devices_reusing:
        show(
            f"{run.devices_reusing} of them reuse the photos of the rest, so this run shows the "
            "cost of that many devices, not their accuracy."
        )
    aside = f" ({refused} refused, and scored by weather alone)" if refused else ""
    show(f"Error on {run.test_photos} photos of held-out days{aside}, in µg/m³:")
    before = {"federated, before the change": run.before_change} if run.before_change else {}
    show(scores_table(before | run.scores, ("rmse", "mae", "r2", "coverage")))
    if without := run.scores[NO_ROUNDS]["rmse"]:
        change = (run.scores[FEDERATED]["rmse"] or 0) / without - 1
        show(f"The rounds {'raised' if change > 0 else 'lowered'} the RMSE by {abs(change):.0%}.")
    spent = f" The most spent is ε = {run.epsilon_spent:.2f}." if run.epsilon_spent else ""
    plots = (run.folder / f"{name}.png" for name in ("learning-curve", "estimates", "partition"))
    show(f"Protocol: {run.protocol}.{spent}\nPlots: {', '.join(map(str, plots))}")
    show("Every estimate, and each device's score: estimates.csv and devices.csv, beside them")
    show(f"Next: visionair estimate PHOTO --model {quoted(run.model)}")
