"""A sweep's TOML file: `simulate`'s options, any of which may be a list of values to try."""

import math
import os
import tomllib
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from visionair_model.errors import InputError
from visionair_sim.runs.plan import Scenario, Simulation

MAX_RUNS = 5000
_MAX_BYTES = 100_000
_GRIDS = "grid"


def read_sweep(path: Path) -> list[Simulation]:
    """Every combination of the top's lists with those of each `[[grid]]`, once."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(
            f"{path}: over {_MAX_BYTES:,} bytes, so not a sweep's file; check the path"
        )
    try:
        shared = _named(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        grids = [shared | _named(grid) for grid in _listed(shared.pop(_GRIDS, {}))]
        choices = [_choices(grid, path.parent) for grid in grids]
        if (count := sum(math.prod(map(len, grid.values())) for grid in choices)) > MAX_RUNS:
            raise InputError(f"asks for {count:,} runs; a sweep has at most {MAX_RUNS:,}")
        plans = dict.fromkeys(plan for grid in choices for plan in _plans(grid))
    except (UnicodeDecodeError, RecursionError):
        raise InputError(f"{path}: not a TOML file; save it as plain UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path}: not valid TOML ({error}); write lines like strategy = ["fedavg", "median"]'
        ) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if len(plans) < 2:
        raise InputError(f"{path}: has nothing to vary; give a list, such as epochs = [1, 2, 5]")
    return list(plans)


def _plans(grid: dict[str, list[Any]]) -> Iterator[Simulation]:
    for values in product(*grid.values()):
        options = {"rivals": False} | dict(zip(grid, values, strict=True))
        if options.get("scenario") == Scenario.STEADY and len(grid["scenario"]) > 1:
            options.pop("change_after", None)  # it is for the other scenarios
        yield Simulation.of(options)


def _named(table: Any) -> dict[str, Any]:
    """`Per-Round` is `per_round`."""
    if not isinstance(table, dict):
        raise InputError(f"{_GRIDS} must head settings of its own, as [[{_GRIDS}]]")
    named = {name.lower().replace("-", "_"): value for name, value in table.items()}
    if len(named) < len(table):
        raise InputError("a setting is there twice, in two spellings; keep one")
    return named


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _choices(grid: dict[str, Any], folder: Path) -> dict[str, list[Any]]:
    choices: dict[str, list[Any]] = {}
    for name, value in grid.items():
        if not (values := _listed(value)):
            raise InputError(f"{name} is an empty list; give it a value, or leave it out")
        if name == "data":  # several manifests are one data set
            choices[name] = [[_manifest(folder, str(one)) for one in values]]
        else:
            choices[name] = [one.lower() if isinstance(one, str) else one for one in values]
    return choices


def _manifest(folder: Path, name: str) -> Path:
    # Unlike pathlib's, these raise nothing on an unknown user or an impossible name.
    if not os.path.isfile(path := folder / os.path.expanduser(name)):  # noqa: PTH111, PTH113
        raise InputError(f"data names {name!r}, which is no file; check the path")
    return path.resolve()
