"""A simulation's options, declared once for the commands, the Python API and a sweep's file.

This module is quick to import, since the command line's help needs it.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import Field, asdict, dataclass, field, fields, replace
from enum import StrEnum
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self, cast

from visionair_model.errors import InputError
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT, ModelSpec
from visionair_server.rounds.settings import PRIVATE_ROUNDS, REAL_PER_ROUND, Settings
from visionair_sim.runs.network_choice import network_spec

DEFAULT_DEVICES = 100
MAX_DEVICES = 1_000_000
MAX_RENDERED = 10_000
STARTER = "starter"
NO_MODS = "none"
PRIVACY = "Privacy"
_METHOD, _WORLD = "Mods, partition and network", "The world"
_TRAINING, _PHONES = "Training on each device", "Simulated phones"


class HoldOut(StrEnum):
    DAYS = "days"
    SITES = "sites"
    TIME = "time"


class EngineName(StrEnum):
    IN_PROCESS = "in-process"
    RAY = "ray"


class Scenario(StrEnum):
    STEADY = "steady"
    SEASON = "season"
    """Devices hold only the cleaner half of the year at first, and are tested on the other."""
    NEWCOMERS = "newcomers"
    """Every other site joins at the change, and only those are tested."""


@dataclass(frozen=True)
class Failures:
    """The average shares of phones that fail a round. Some phones fail far more than others."""

    dropout: float = 0.05
    late: float = 0.05
    poisoned: float = 0.0


def option(default: Any, text: str, panel: str | None = None, **settings: Any) -> Any:
    """Declare a field that users can set. The rest says how the command line's help shows it."""
    return field(default=default, metadata={"help": text, "rich_help_panel": panel, **settings})


def _share(default: float, text: str, panel: str) -> Any:
    return option(default, text, panel, min=0, max=1, metavar="SHARE")


@dataclass(frozen=True)
class Simulation:
    data: tuple[Path, ...] = option(
        (), "Real photos; repeatable. Default: a rendered city.", metavar="MANIFEST"
    )
    devices: int | None = option(None, "How many. Default: 100, or fewer with little data.", min=1)
    per_round: int = option(Settings.per_round, "Devices asked in each round.", min=1)
    rounds: int = option(Settings.rounds, "Rounds in all.", min=1)
    strategy: str = option(
        Settings.strategy,
        "fedavg, fedprox, fedadam, median, flwr:NAME or MODULE:NAME. Each may have arguments, as "
        "in 'flwr:FedYogi(eta=0.01)'.",
        metavar="NAME",
    )
    seed: int = option(Settings.seed, "One seed always gives the same weights.", min=0)
    rivals: bool = option(True, "Also train the rivals that look at photos, to compare.")
    model: str | None = option(
        None, f"Start from this model, or '{STARTER}'. Default: untrained.", metavar="FILE"
    )

    mods: str = option(
        NO_MODS, "A Flower mod for each device; repeatable.", _METHOD, metavar="MODULE:NAME"
    )
    partition: str = option(
        "site",
        "Who trains on what: site, iid, 'dirichlet(0.5)', 'quantity(1)' or MODULE:NAME.",
        _METHOD,
        metavar="NAME",
    )
    widths: str = option("{}-{}".format(*CURRENT.widths), "The two hidden layers' units.", _METHOD)
    inputs: str = option("all", "all, original, or a list such as scene,weather.", _METHOD)
    slopes_by_look: bool = option(
        CURRENT.slopes_by_look, "Give views that look alike slopes of their own.", _METHOD
    )

    scenario: Scenario = option(  # noqa: RUF009
        Scenario.STEADY,
        "season: the dirty half-year arrives. newcomers: half the sites join.",
        _WORLD,
    )
    change_after: int = option(0, "The last round before the change. Default: halfway.", _WORLD)
    city: int = option(0, "Which city to render: any number.", _WORLD)
    rendered: int = option(200, "The most phones to render. The rest reuse their photos.", _WORLD)

    epochs: int = option(Recipe.epochs, "Passes over a device's photos in a round.", _TRAINING)
    batch_size: int = option(Recipe.batch_size, "Photos in a step.", _TRAINING)
    learning_rate: float = option(Recipe.learning_rate, "For one epoch.", _TRAINING)
    l2: float = option(Recipe.l2, "The penalty on large weights.", _TRAINING)
    clip_norm: float = option(Recipe.clip_norm, "The longest update.", _TRAINING)

    dropout: float = _share(Failures.dropout, "Phones that drop out of a round.", _PHONES)
    late: float = _share(Failures.late, "Phones that answer too late.", _PHONES)
    poisoned: float = _share(Failures.poisoned, "Phones that try to spoil the model.", _PHONES)

    deployed: bool = option(
        False,
        "Run a real network's protocol: a round a day (365), labels that arrive over time, and "
        "each device's own budget, which --epsilon then sets.",
        PRIVACY,
    )
    phones: float = _share(0.0, "With --deployed: devices that only call in.", PRIVACY)
    open_cameras: float = _share(0.0, "With --deployed: devices with exact updates.", PRIVACY)
    secure: bool = option(False, "Mask exact updates, without noise. Slower.", PRIVACY)
    epsilon: float | None = option(
        None,
        f"Add differential privacy, spread over --rounds (then {PRIVATE_ROUNDS} by default).",
        PRIVACY,
    )
    delta: float = option(Settings.delta, "With --epsilon.", PRIVACY)

    code: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The objects that `strategy`, `mods` and `partition` name. A run does not store them."""

    def __post_init__(self) -> None:
        _ = self.settings, self.spec  # Each refuses its own options if they are out of range.
        if self.devices is not None and not 1 <= self.devices <= MAX_DEVICES:
            raise InputError(f"{self.devices} devices; choose from 1 to {MAX_DEVICES}")
        if self.city < 0 or not 1 <= self.rendered <= MAX_RENDERED:
            raise InputError(f"choose a city of 0 or more, and 1 to {MAX_RENDERED} rendered phones")
        if not _are_shares(self.poisoned):
            raise InputError("the share of poisoned phones must be between 0 and 1")
        if not _are_shares(self.dropout, self.late):
            raise InputError("the shares that drop out and run late must add up to between 0 and 1")
        if not _are_shares(self.phones, self.open_cameras):
            raise InputError("the shares of phones and open cameras must add up to between 0 and 1")
        if self.data and self._sets("city", "rendered"):
            raise InputError("city and rendered are for rendered photos; leave them out with data")
        if self.model and self._sets("widths", "inputs", "slopes_by_look"):
            raise InputError("a model has its own widths and inputs; leave those options out")
        if not self.deployed and self._sets("phones", "open_cameras"):
            raise InputError("--phones and --open-cameras go with --deployed")
        if self.deployed and self._sets("scenario"):
            raise InputError("a deployed run meets its seasons as they come; leave --scenario out")
        if self.deployed and self._sets("delta"):
            raise InputError(f"a real device's delta is {Settings.delta:g}; leave --delta out")
        if self.change_after and not self._sets("scenario"):
            raise InputError("a steady run has no change to come after a round; set a scenario")
        if self._sets("scenario") and not 0 < self.change_after < self.rounds:
            raise InputError(
                f"the {self.scenario} scenario needs rounds on both sides of its change, which "
                f"comes after round {self.change_after} of {self.rounds}"
            )

    @classmethod
    def of(cls, options: Mapping[str, Any], folder: Path = Path()) -> Self:
        """Make a plan from a user's options, whose files and modules are looked for in `folder`."""
        from visionair_sim.runs.method import check_method

        given = parsed(options, folder)
        if given.get("deployed"):
            given = {"rounds": 365, "per_round": REAL_PER_ROUND} | given
        given.setdefault("rounds", PRIVATE_ROUNDS if "epsilon" in given else cls.rounds)
        if not given.get("data"):
            given.setdefault("devices", DEFAULT_DEVICES)
        if given.get("scenario", Scenario.STEADY) is not Scenario.STEADY:
            given.setdefault("change_after", given["rounds"] // 2)
        check_method(plan := cls(**given))
        return plan

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Read what `to_dict` gave, or an earlier release that grouped the options otherwise."""
        values = _flattened(stored)
        return cls(
            **{name: converted(OPTIONS[name], values[name]) for name in OPTIONS.keys() & values}
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what a run stores. The dashboard reads its `settings` as it does a server's."""
        return self.options() | {"settings": asdict(self.settings)}

    def options(self) -> dict[str, Any]:
        """Return the options as values that JSON can hold."""
        return {name: getattr(self, name) for name in OPTIONS} | {"data": [*map(str, self.data)]}

    @cached_property
    def settings(self) -> Settings:
        return Settings(**self._options_for(Settings), recipe=Recipe(**self._options_for(Recipe)))

    @property
    def server_settings(self) -> Settings:
        """The same, except in a deployed run, where `epsilon` is each device's own budget."""
        if self.deployed:
            return replace(self.settings, secure=True, private=True, epsilon=None)
        return self.settings

    @property
    def network(self) -> Failures:
        return Failures(**self._options_for(Failures))

    @property
    def spec(self) -> ModelSpec:
        return network_spec(self.widths, self.inputs, self.slopes_by_look)

    @property
    def protocol(self) -> str:
        """How the rounds are run, in words."""
        return self.settings.protocol(is_deployed=self.deployed)

    def _options_for(self, kind: Any) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(kind) if one.name in OPTIONS}

    def _sets(self, *names: str) -> bool:
        """Return whether any of these options differs from its default."""
        return any(getattr(self, name) != OPTIONS[name].default for name in names)


OPTIONS = {item.name: item for item in fields(Simulation) if item.metadata}


def parsed(options: Mapping[str, Any], folder: Path = Path()) -> dict[str, Any]:
    """Return the fields of a plan that a user's options set. None stands for the default."""
    from visionair_sim.runs.own_code import FACTORIES, name_and_object

    if unknown := options.keys() - OPTIONS.keys():
        raise InputError(f"no setting is called {min(unknown)}; choose from {', '.join(OPTIONS)}")
    values, code = {}, {}
    for name, value in options.items():
        if value is None:
            continue
        if isinstance(value, bool) and OPTIONS[name].type is not bool:
            raise InputError(f"{name} is {str(value).lower()}, but is not a switch")
        if name in FACTORIES:
            value, code[name] = name_and_object(name, value, folder)
        elif name in ("widths", "inputs"):  # so that (15, 25), "15, 25" and "15-25" are equal
            words = re.findall(r"[^\s,-]+", ",".join(map(str, listed(value))).lower())
            value = ("-" if name == "widths" else ",").join(words)
        elif name == "model" and value != STARTER:
            value = str((folder / str(value)).resolve())
        elif name == "data":
            value = [_manifest(one, folder) for one in listed(value)]
        values[name] = converted(OPTIONS[name], value)
    return values | {"code": code}


def listed(value: Any) -> list[Any]:
    """Return the items of an option that may be given as one value or as several."""
    is_several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if is_several else [value]


def _manifest(given: object, folder: Path) -> Path:
    """Return a manifest's full path. A link is followed if the photos lie beside its target."""
    name = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
    # Unlike pathlib's, these raise nothing on an unknown user or an impossible name.
    path = folder / os.path.expanduser(name)  # noqa: PTH111
    if not os.path.exists(path) or path.is_dir():  # noqa: PTH110
        raise InputError(f"the manifest {name!r} is no file; check the path")
    if path.is_symlink() and path.is_file() and _finds_its_photos(path.resolve()):
        return path.resolve()
    return path.parent.resolve() / path.name


def _finds_its_photos(manifest: Path) -> bool:
    from visionair_data.manifests.manifest import manifest_sources

    try:
        return any(os.path.isfile(row.photo) for row in manifest_sources(manifest))  # noqa: PTH113
    except InputError:
        return False


def converted(item: Field[Any], value: Any) -> Any:
    """Return the value in its option's type, so that "10" and 10.0 both give 10."""
    from pydantic import ValidationError

    try:
        return _type_adapter(cast(Any, item.type)).validate_python(value)
    except ValidationError as error:
        wanted = error.errors()[0]["msg"].removeprefix("Input ")
        raise InputError(f"{item.name} is {value!r}, but {wanted}") from None


@cache
def _type_adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _are_shares(*shares: float) -> bool:
    return min(shares) >= 0 and sum(shares) <= 1


def _flattened(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        flat |= _flattened(value) if isinstance(value, dict) else {name: value}
    return flat
