"""From options with lists of values to every combination of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from visionair_model.errors import InputError
from visionair_sim.runs.method import digests_of, rule_of
from visionair_sim.runs.own_code import FACTORIES, Labelled
from visionair_sim.runs.plan import Scenario, Simulation

MAX_RUNS = 5000


def plans_of(grids: Sequence[Mapping[str, Any]], folder: Path = Path()) -> list[Simulation]:
    """Returns each combination once. Modules that the options name may lie in `folder`."""
    choices = [{name: _choices(name, value) for name, value in grid.items()} for grid in grids]
    if (count := sum(math.prod(map(len, grid.values())) for grid in choices)) > MAX_RUNS:
        raise InputError(f"asks for {count:,} runs; a sweep has at most {MAX_RUNS:,}")
    plans: dict[Simulation, Simulation] = {}
    digests: dict[tuple[str, str], str] = {}
    for plan in (plan for grid in choices for plan in _plans(grid, folder)):
        rule_of(plans.setdefault(plan, plan))
        for name, digest in digests_of(plan).items():
            if digests.setdefault((name, text := plan.options()[name]), digest) != digest:
                raise InputError(
                    f"two different values of {name} are both called {text}; name them in a "
                    f'dictionary, as in {name}={{"one": ..., "other": ...}}'
                )
    if len(plans) < 2:
        raise InputError("there is nothing to vary; give a list, such as epochs = [1, 2, 5]")
    return list(plans)


def _choices(name: str, value: Any) -> list[Any]:
    if name == "data":  # several manifests are one data set
        return [value]
    if name in FACTORIES and isinstance(value, Mapping):
        value = [Labelled(str(label), one) for label, one in value.items()]
    if isinstance(value, np.ndarray):
        value = value.tolist()
    is_one_tuple = name in ("widths", "inputs", "mods") and isinstance(value, tuple)
    if is_one_tuple or not isinstance(value, list | range | tuple):
        return [value]
    if not value:
        raise InputError(f"{name} is an empty list; give it a value, or leave it out")
    return list(value)


def _plans(grid: dict[str, list[Any]], folder: Path) -> Iterator[Simulation]:
    for values in product(*grid.values()):
        options = {"rivals": False} | dict(zip(grid, values, strict=True))
        if options.get("scenario") == Scenario.STEADY and len(grid["scenario"]) > 1:
            options.pop("change_after", None)  # it is for the other scenarios
        if options.get("deployed") is False and len(grid["deployed"]) > 1:
            options |= {"phones": None, "open_cameras": None}  # they are for the deployed runs
        yield Simulation.of(options, folder)
