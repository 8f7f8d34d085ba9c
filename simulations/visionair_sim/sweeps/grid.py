"""From options with lists of values, given in Python or in a TOML file, to every combination."""

import math
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from visionair_model.errors import InputError
from visionair_sim.runs.method import digests_of
from visionair_sim.runs.own_code import FACTORIES, Labelled
from visionair_sim.runs.plan import Scenario, Simulation, listed

MAX_RUNS = 5000
_MAX_FILE_BYTES = 100_000


def plans_of(grids: Sequence[Mapping[str, Any]], folder: Path = Path()) -> list[Simulation]:
    """Return each combination once. The options' files and modules are looked for in `folder`."""
    choices = [{name: _choices(name, value) for name, value in grid.items()} for grid in grids]
    if (count := sum(math.prod(map(len, grid.values())) for grid in choices)) > MAX_RUNS:
        raise InputError(f"asks for {count:,} runs; a sweep has at most {MAX_RUNS:,}")
    plans = [Simulation.of(options, folder) for grid in choices for options in _crossed(grid)]
    digests: dict[tuple[str, str], str] = {}
    for plan in plans:
        for option, digest in digests_of(plan).items():
            if digests.setdefault((option, name := getattr(plan, option)), digest) != digest:
                raise InputError(
                    f"two different values of {option} are both called {name}; name them in a "
                    f'dictionary, as in {option}={{"one": ..., "other": ...}}'
                )
    if len(plans := list(dict.fromkeys(plans))) < 2:
        raise InputError("there is nothing to vary; give a list, such as epochs = [1, 2, 5]")
    return plans


def read_sweep(path: Path) -> list[Simulation]:
    """Return a plan for every combination of the file's top lists with each `[[grid]]`'s."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"over {_MAX_FILE_BYTES:,} bytes, so no sweep's file; check the path")
        shared = _section(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        grids = listed(shared.pop("grid", {}))
        return plans_of([shared | _section(grid) for grid in grids], path.parent)
    except (UnicodeDecodeError, RecursionError):
        raise InputError(f"{path}: not a TOML file; save it as plain UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path}: not valid TOML ({error}); write lines like strategy = ["fedavg", "median"]'
        ) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _section(table: Any) -> dict[str, Any]:
    """Return a section of the file in one spelling: `Per-Round` is `per_round`."""
    if not isinstance(table, dict):
        raise InputError("grid must head settings of its own, as [[grid]]")
    options = {name.lower().replace("-", "_"): value for name, value in table.items()}
    if len(options) < len(table):
        raise InputError("a setting is there twice, in two spellings; keep one")
    if "scenario" in options:
        options["scenario"] = [str(name).lower() for name in listed(options["scenario"])]
    if options.get("data") == []:
        raise InputError("data is an empty list; give it a value, or leave it out")
    return options


def _choices(name: str, value: Any) -> list[Any]:
    """Return the values to try. Several manifests are one value, as is a tuple of widths."""
    if name == "data" or (name in ("widths", "inputs", "mods") and isinstance(value, tuple)):
        return [value]
    if name in FACTORIES and isinstance(value, Mapping):
        value = [Labelled(str(label), one) for label, one in value.items()]
    if not (values := listed(value.tolist() if isinstance(value, np.ndarray) else value)):
        raise InputError(f"{name} is an empty list; give it a value, or leave it out")
    return values


def _crossed(grid: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for values in product(*grid.values()):
        options = {"rivals": False} | dict(zip(grid, values, strict=True))
        if options.get("scenario") == Scenario.STEADY and len(grid["scenario"]) > 1:
            options["change_after"] = None  # it is for the other scenarios
        if options.get("deployed") is False and len(grid["deployed"]) > 1:
            options |= {"phones": None, "open_cameras": None}  # they are for the deployed runs
        yield options
