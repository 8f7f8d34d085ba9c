"""The options of `evaluate`, declared once for the command and the Python API."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from visionair_model.errors import InputError
from visionair_sim.runs import plan
from visionair_sim.runs.plan import HoldOut, Simulation, converted, option


@dataclass(frozen=True)
class CrossValidation:
    hold_out: HoldOut = option(  # noqa: RUF009
        HoldOut.DAYS, "days: whole groups. sites: whole sites. time: the later days."
    )
    folds: int = option(5, "Parts that are held out in turn.", min=2)
    seeds: int = option(1, "Repeats, each with its own folds, devices and first weights.", min=1)
    past: bool = option(True, "Use the manifest's past PM2.5.")
    simulation: Simulation = field(default_factory=Simulation)
    """How each fold is trained."""

    def __post_init__(self) -> None:
        if self.folds < 2 or self.seeds < 1:
            raise InputError("an evaluation needs 2 or more folds, and 1 or more seeds")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Make a plan from a user's options, among which `data` are the manifests."""
        given = {name: value for name, value in options.items() if value is not None}
        own = {name: converted(_OWN[name], given.pop(name)) for name in _OWN.keys() & given}
        return cls(**own, simulation=Simulation.of(given))


_OWN = {item.name: item for item in fields(CrossValidation) if item.metadata}
_NOT_FOR_A_FOLD = ("data", "model", "scenario", "change_after", "city", "rendered")
OPTIONS = _OWN | {name: item for name, item in plan.OPTIONS.items() if name not in _NOT_FOR_A_FOLD}
