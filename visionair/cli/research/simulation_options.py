"""The options that `simulate` and `evaluate` share. Each reaches the plan by its name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from visionair_model.model.recipe import Recipe
from visionair_server.rounds.settings import PRIVATE_ROUNDS, Settings
from visionair_sim.runs.network_choice import NetworkChoice
from visionair_sim.runs.plan import OPTIONS, Failures, Simulation

PRIVACY = "Privacy"


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each parameter that is a dataclass, in that parameter's place."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)
    }

    @wraps(command)
    def grouped(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(*(arguments.pop(item.name) for item in fields(group)))
        command(**arguments)

    shown: list[inspect.Parameter] = []
    for name, one in own.items():
        shown += inspect.signature(groups[name]).parameters.values() if name in groups else [one]
    shown = [one.replace(kind=one.KEYWORD_ONLY) for one in shown]
    grouped.__dict__["__signature__"] = inspect.Signature(shown)
    return grouped


def typed_options(context: typer.Context) -> dict[str, Any]:
    """Returns the options of a simulation that the user typed, by name."""
    sources = {name: context.get_parameter_source(name) for name in OPTIONS}
    return {
        name: context.params[name]
        for name, source in sources.items()
        if source is not None and source.name == "COMMANDLINE"
    }


def _method(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Mods, partition and network")


def _training(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Training on each device")


def _failing(text: str) -> Any:
    return typer.Option(min=0, max=1, help=text, rich_help_panel="Simulated phones")


def _privacy(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=PRIVACY, **more)


def _deployed_share(text: str) -> Any:
    return _privacy(f"With --deployed: {text}", min=0, max=1, metavar="SHARE")


PerRound = Annotated[int, typer.Option(min=1, help="Devices asked in each round.")]
Seed = Annotated[int, typer.Option(min=0, help="One seed always gives the same weights.")]
Epsilon = Annotated[
    float | None,
    _privacy(f"Add differential privacy, spread over --rounds (then {PRIVATE_ROUNDS} by default)."),
]
Delta = Annotated[float, _privacy("With --epsilon.")]


@dataclass
class RoundOptions:
    devices: Annotated[
        int | None,
        typer.Option(min=1, help="Devices. Default: 100, or fewer for a small manifest."),
    ] = None
    per_round: PerRound = Settings.per_round
    rounds: Annotated[int, typer.Option(min=1, help="Rounds in all.")] = Settings.rounds
    strategy: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="fedavg, fedprox, fedadam, median, flwr:NAME or MODULE:NAME. Each may have "
            "arguments, as in 'flwr:FedYogi(eta=0.01)'.",
        ),
    ] = Settings.strategy
    seed: Seed = Settings.seed


@dataclass
class MethodOptions:
    mods: Annotated[
        list[str] | None, _method("A Flower mod for each device; repeatable.", "MODULE:NAME")
    ] = None
    partition: Annotated[
        str,
        _method(
            "Who trains on what: site, iid, 'dirichlet(0.5)', 'quantity(1)' or MODULE:NAME.", "NAME"
        ),
    ] = Simulation.partition
    widths: Annotated[str, _method("The units in the two hidden layers.")] = NetworkChoice.widths
    inputs: Annotated[
        str, _method("all, original, or inputs and blocks between commas, as in scene,weather.")
    ] = NetworkChoice.inputs
    slopes_by_look: Annotated[
        bool,
        _method(
            "Give views that look alike slopes of their own. By default all views share theirs."
        ),
    ] = NetworkChoice.slopes_by_look


@dataclass
class DeviceOptions:
    epochs: Annotated[int, _training("Passes over a device's photos in a round.")] = Recipe.epochs
    batch_size: Annotated[int, _training("Photos in a step.")] = Recipe.batch_size
    learning_rate: Annotated[float, _training("For one epoch.")] = Recipe.learning_rate
    l2: Annotated[float, _training("The penalty on large weights.")] = Recipe.l2
    clip_norm: Annotated[float, _training("The longest update.")] = Recipe.clip_norm
    dropout: Annotated[float, _failing("Share that drop out of a round.")] = Failures.dropout
    late: Annotated[float, _failing("Share that answer too late.")] = Failures.late
    poisoned: Annotated[float, _failing("Share that try to spoil the model.")] = Failures.poisoned
    deployed: Annotated[
        bool,
        _privacy(
            "Run a real network's protocol: a round a day (365), labels that arrive over time, "
            "and each device's own budget, which --epsilon then sets.",
            "--deployed",
        ),
    ] = False
    phones: Annotated[
        float, _deployed_share("the devices that only call in, briefly and irregularly.")
    ] = Simulation.phones
    open_cameras: Annotated[float, _deployed_share("the devices that send exact updates.")] = (
        Simulation.open_cameras
    )
    secure: Annotated[bool, _privacy("Mask exact updates, without noise. Slower.", "--secure")] = (
        False
    )
    epsilon: Epsilon = None
    delta: Delta = Settings.delta
