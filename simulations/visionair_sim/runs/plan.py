"""What to simulate. Quick to import, since the command line's help needs it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, Self

from visionair_model.errors import InputError
from visionair_model.model.recipe import Recipe
from visionair_server.rounds.settings import PRIVATE_ROUNDS, REAL_PER_ROUND, Settings
from visionair_sim.runs.network_choice import NetworkChoice, spelled

DEFAULT_DEVICES = 100
MAX_DEVICES = 1_000_000
MAX_RENDERED = 10_000
_SWITCHES = ("rivals", "secure", "slopes_by_look", "deployed")
STARTER = "starter"
_DEPLOYED = {"rounds": 365, "per_round": REAL_PER_ROUND}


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
    """How often, on average, a phone fails a round. Some phones are far worse than others."""

    dropout: float = 0.05
    late: float = 0.05
    poisoned: float = 0.0
    """The share of phones that are out to spoil the model."""

    def __post_init__(self) -> None:
        if not (self.dropout >= 0 and self.late >= 0 and self.dropout + self.late <= 1):
            raise InputError("the shares that drop out and run late must add up to between 0 and 1")
        if not 0 <= self.poisoned <= 1:
            raise InputError("the share of poisoned phones must be between 0 and 1")


@dataclass(frozen=True)
class Simulation:
    data: tuple[Path, ...] = ()
    """Manifests; none for a rendered city."""
    devices: int | None = None
    settings: Settings = field(default_factory=Settings)
    network: Failures = field(default_factory=Failures)
    city: int = 0
    rendered: int = 200
    """The most phones to render. Further devices reuse their photos."""
    scenario: Scenario = Scenario.STEADY
    change_after: int = 0
    """The last round before the scenario's change."""
    rivals: bool = True
    """Also train centrally and on each device alone, which takes longer than the rounds."""
    mods: str = "none"
    partition: str = "site"
    architecture: NetworkChoice = field(default_factory=NetworkChoice)
    model: str | None = None
    """The checkpoint to start from: a path, or `STARTER`. By default it is untrained."""
    deployed: bool = False
    """The real protocol, a round a day. `epsilon` is then each device's budget for life."""
    phones: float = 0.0
    """The share of the devices that only call in."""
    open_cameras: float = 0.0
    code: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """By option, the strategy, mods and partition that their text alone cannot make. Not stored."""

    def __post_init__(self) -> None:
        if self.devices is not None and not 1 <= self.devices <= MAX_DEVICES:
            raise InputError(f"{self.devices} devices; choose from 1 to {MAX_DEVICES}")
        if self.city < 0 or not 1 <= self.rendered <= MAX_RENDERED:
            raise InputError(f"choose a city of 0 or more, and 1 to {MAX_RENDERED} rendered phones")
        if self.data and (self.city, self.rendered) != (Simulation.city, Simulation.rendered):
            raise InputError("city and rendered are for rendered photos; leave them out with data")
        self._check_protocol()
        if self.model and self.architecture != NetworkChoice():
            raise InputError("a model has its own widths and inputs; leave those options out")
        if self.scenario is Scenario.STEADY:
            if self.change_after:
                raise InputError("a steady run has no change to come after a round; set a scenario")
        elif not 0 < self.change_after < self.settings.rounds:
            raise InputError(
                f"the {self.scenario} scenario needs rounds on both sides of its change, which "
                f"comes after round {self.change_after} of {self.settings.rounds}"
            )

    def _check_protocol(self) -> None:
        shares = self.phones, self.open_cameras
        if not (min(shares) >= 0 and sum(shares) <= 1):
            raise InputError("the shares of phones and open cameras must add up to between 0 and 1")
        if any(shares) and not self.deployed:
            raise InputError("--phones and --open-cameras go with --deployed")
        if self.deployed and self.scenario is not Scenario.STEADY:
            raise InputError("a deployed run meets its seasons as they come; leave --scenario out")
        if self.deployed and self.settings.delta != Settings.delta:
            raise InputError(f"a real device's delta is {Settings.delta:g}; leave --delta out")

    @classmethod
    def of(cls, options: Mapping[str, Any], folder: Path = Path()) -> Self:
        """Makes a plan from the options of `visionair simulate`. None stands for the default.

        A module that one of them names may lie in `folder`.
        """
        if unknown := options.keys() - set(OPTIONS):
            raise InputError(
                f"no setting is called {min(unknown)}; choose from {', '.join(OPTIONS)}"
            )
        given = {name: value for name, value in options.items() if value is not None}
        for name, value in given.items():
            if isinstance(value, bool) and name not in _SWITCHES:
                raise InputError(f"{name} is {str(value).lower()}, but is not a switch")
        given, code = as_stored(given, folder)
        given = (_DEPLOYED if given.get("deployed") else {}) | given
        given.setdefault("rounds", PRIVATE_ROUNDS if "epsilon" in given else Settings.rounds)
        if not given.get("data"):
            given.setdefault("devices", DEFAULT_DEVICES)

        def part(kind: Any) -> dict[str, Any]:
            return {item.name: given[item.name] for item in fields(kind) if item.name in given}

        settings = part(Settings) | {"recipe": part(Recipe)}
        nested = part(cls) | {"settings": settings, "network": part(Failures)}
        nested["architecture"] = part(NetworkChoice)
        if given.get("scenario", Scenario.STEADY) != Scenario.STEADY:
            rounds = cls.from_dict({"settings": settings}).settings.rounds
            nested.setdefault("change_after", rounds // 2)
        return replace(cls.from_dict(nested), code=code)

    @classmethod
    def from_dict(cls, nested: Mapping[str, Any]) -> Self:
        from pydantic import ValidationError

        if isinstance(nested.get("model"), dict):  # as runs of format 2 store it
            nested = {**nested, "architecture": nested["model"], "model": None}
        try:
            plan: Self = _adapter().validate_python(nested)
        except ValidationError as error:
            fault = error.errors()[0]
            name = [part for part in fault["loc"] if isinstance(part, str)][-1]
            wanted = fault["msg"].removeprefix("Input ")
            raise InputError(f"{name} is {fault['input']!r}, but {wanted}") from None
        return replace(plan, code={})

    def to_dict(self) -> dict[str, Any]:
        nested = asdict(replace(self, code={}))
        del nested["code"]
        return nested | {"data": [str(path.resolve()) for path in self.data]}

    def options(self) -> dict[str, Any]:
        """Returns the plan as the options that `of` takes."""
        nested = self.to_dict()
        flat = nested | nested["settings"] | nested["settings"]["recipe"] | nested["network"]
        return {name: (flat | nested["architecture"])[name] for name in OPTIONS}

    @property
    def server_settings(self) -> Settings:
        if self.deployed:
            return replace(self.settings, secure=True, private=True, epsilon=None)
        return self.settings

    @property
    def protocol(self) -> str:
        """Describes in words how the rounds are run."""
        return self.settings.protocol(is_deployed=self.deployed)

    @property
    def phones_rendered(self) -> int:
        return min(self.devices or DEFAULT_DEVICES, self.rendered)


def as_stored(options: Mapping[str, Any], folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the options as the text that a run stores, and the objects that text cannot make."""
    from visionair_sim.runs.own_code import FACTORIES, text_and_object

    texts, code = dict(options), {}
    for name, between in (("widths", "-"), ("inputs", ",")):
        if name in texts:
            texts[name] = spelled(texts[name], between)
    if texts.get("model", STARTER) != STARTER:
        texts["model"] = str((folder / str(texts["model"])).resolve())
    for name in FACTORIES.keys() & texts.keys():
        texts[name], code[name] = text_and_object(name, texts[name], folder)
    return texts, {name: made for name, made in code.items() if made is not None}


@cache
def _adapter() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Simulation)


_NOT_OPTIONS = ("settings", "recipe", "network", "architecture", "code")
OPTIONS = tuple(
    item.name
    for kind in (Simulation, Settings, Recipe, Failures, NetworkChoice)
    for item in fields(kind)
    if item.name not in (*_NOT_OPTIONS, "deadline_s", "private", "proximal_mu")
)
