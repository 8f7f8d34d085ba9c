"""`visionair simulate`."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from visionair.cli import console
from visionair.cli.research.tables import scores_table
from visionair_model.errors import InputError
from visionair_model.model.recipe import Recipe
from visionair_server.rounds.settings import PRIVATE_ROUNDS, Settings
from visionair_sim.runs.network_choice import NetworkChoice
from visionair_sim.runs.plan import OPTIONS, EngineName, Failures, Scenario, Simulation

if TYPE_CHECKING:
    from visionair_sim.runs.simulate import Run

RUNS = Path("runs")
# A run does not import by itself the modules that these may name.
_CODE = ("strategy", "partition")
_TRAINING = "Training on each device"
_PHONES = "Simulated phones"
_WORLD = "The world"
_METHOD = "Mods, partition and network"
_ENGINE = "Where devices run"
PRIVACY = "Privacy"


Devices = Annotated[
    int | None, typer.Option(min=1, help="Devices. Default: 100, or fewer for a small manifest.")
]
PerRound = Annotated[int, typer.Option(min=1, help="Devices asked in each round.")]
Rounds = Annotated[int, typer.Option(min=1, help="Rounds in all.")]
StrategyOption = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="fedavg, fedprox, fedadam, median, flwr:NAME or MODULE:NAME. Each may have "
        "arguments, as in 'flwr:FedYogi(eta=0.01)'.",
    ),
]
Mods = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODULE:NAME",
        help="A Flower mod for each device; repeatable.",
        rich_help_panel=_METHOD,
    ),
]
PartitionOption = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="Who trains on what: site, iid, 'dirichlet(0.5)', 'quantity(1)' or MODULE:NAME.",
        rich_help_panel=_METHOD,
    ),
]
Widths = Annotated[
    str, typer.Option(help="The units in the two hidden layers.", rich_help_panel=_METHOD)
]
InputsOption = Annotated[
    str,
    typer.Option(
        help="all, original, or inputs and blocks between commas, as in scene,weather.",
        rich_help_panel=_METHOD,
    ),
]
SlopesByLook = Annotated[
    bool,
    typer.Option(
        help="Give views that look alike slopes of their own. By default all views share theirs.",
        rich_help_panel=_METHOD,
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="One seed always gives the same weights.")]
Epsilon = Annotated[
    float | None,
    typer.Option(
        help=f"Add differential privacy, spread over --rounds (then {PRIVATE_ROUNDS} by default).",
        rich_help_panel=PRIVACY,
    ),
]
Deployed = Annotated[
    bool,
    typer.Option(
        "--deployed",
        help="Run a real network's protocol: a round a day (365), labels that arrive over time, "
        "and each device's own budget, which --epsilon then sets.",
        rich_help_panel=PRIVACY,
    ),
]
PhonesShare = Annotated[
    float,
    typer.Option(
        min=0,
        max=1,
        metavar="SHARE",
        help="With --deployed: the devices that only call in, briefly and irregularly.",
        rich_help_panel=PRIVACY,
    ),
]
OpenShare = Annotated[
    float,
    typer.Option(
        min=0,
        max=1,
        metavar="SHARE",
        help="With --deployed: the devices that send exact updates.",
        rich_help_panel=PRIVACY,
    ),
]
Secure = Annotated[
    bool,
    typer.Option(
        "--secure", help="Mask exact updates, without noise. Slower.", rich_help_panel=PRIVACY
    ),
]
Delta = Annotated[float, typer.Option(help="With --epsilon.", rich_help_panel=PRIVACY)]


def _training(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel=_TRAINING)


def _world(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel=_WORLD)


def _share(text: str) -> Any:
    return typer.Option(min=0, max=1, help=text, rich_help_panel=_PHONES)


Epochs = Annotated[int, _training("Passes over a device's photos in a round.")]
BatchSize = Annotated[int, _training("Photos in a step.")]
LearningRate = Annotated[float, _training("For one epoch.")]
L2 = Annotated[float, _training("The penalty on large weights.")]
ClipNorm = Annotated[float, _training("The longest update.")]
Dropout = Annotated[float, _share("Share that drop out of a round.")]
Late = Annotated[float, _share("Share that answer too late.")]
Poisoned = Annotated[float, _share("Share that try to spoil the model.")]


def simulate(
    context: typer.Context,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="MANIFEST", help="Real photos; repeatable. Default: a rendered city."),
    ] = None,
    devices: Devices = None,
    per_round: PerRound = Settings.per_round,
    rounds: Rounds = Settings.rounds,
    strategy: StrategyOption = Settings.strategy,
    seed: Seed = Settings.seed,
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
    mods: Mods = None,
    partition: PartitionOption = Simulation.partition,
    widths: Widths = NetworkChoice.widths,
    inputs: InputsOption = NetworkChoice.inputs,
    slopes_by_look: SlopesByLook = NetworkChoice.slopes_by_look,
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
    epochs: Epochs = Recipe.epochs,
    batch_size: BatchSize = Recipe.batch_size,
    learning_rate: LearningRate = Recipe.learning_rate,
    l2: L2 = Recipe.l2,
    clip_norm: ClipNorm = Recipe.clip_norm,
    dropout: Dropout = Failures.dropout,
    late: Late = Failures.late,
    poisoned: Poisoned = Failures.poisoned,
    deployed: Deployed = False,
    phones: PhonesShare = Simulation.phones,
    open_cameras: OpenShare = Simulation.open_cameras,
    secure: Secure = False,
    epsilon: Epsilon = None,
    delta: Delta = Settings.delta,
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
                more = typed.get("rounds")
                run = simulation.resume(folder, more, progress, console.warn, runner, typed)
            else:
                plan = Simulation.of(typed)
                run = simulation.simulate(plan, folder, progress, console.warn, runner)
    except KeyboardInterrupt:
        again = [f"--{name} {shlex.quote(typed[name])}" for name in _CODE if name in typed]
        command = " ".join(["visionair simulate --resume --out", quoted(folder), *again])
        console.say("Stopped." if mods else f"Stopped. Carry on with: {command}")
        raise typer.Exit(130) from None
    _report(run)


def typed_options(context: typer.Context) -> dict[str, Any]:
    """Each option of `OPTIONS` reaches the plan by its name."""
    sources = {name: context.get_parameter_source(name) for name in OPTIONS}
    return {
        name: context.params[name]
        for name, source in sources.items()
        if source is not None and source.name == "COMMANDLINE"
    }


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
