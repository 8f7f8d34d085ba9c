"""A sweep's TOML file: `simulate`'s options, any of which may be a list of values to try."""

import os
import tomllib
from pathlib import Path
from typing import Any

from visionair_model.errors import InputError
from visionair_sim.runs.plan import Simulation
from visionair_sim.sweeps.grid import plans_of

_MAX_BYTES = 100_000
_GRIDS = "grid"


def read_sweep(path: Path) -> list[Simulation]:
    """Returns a plan for every combination of the top's lists with those of each `[[grid]]`."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(
            f"{path}: over {_MAX_BYTES:,} bytes, so not a sweep's file; check the path"
        )
    try:
        shared = _named(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        grids = [shared | _named(grid) for grid in _listed(shared.pop(_GRIDS, {}))]
        return plans_of([_as_meant(grid, path.parent) for grid in grids], path.parent)
    except (UnicodeDecodeError, RecursionError):
        raise InputError(f"{path}: not a TOML file; save it as plain UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path}: not valid TOML ({error}); write lines like strategy = ["fedavg", "median"]'
        ) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _named(table: Any) -> dict[str, Any]:
    """Returns the table with each name in one spelling: `Per-Round` is `per_round`."""
    if not isinstance(table, dict):
        raise InputError(f"{_GRIDS} must head settings of its own, as [[{_GRIDS}]]")
    named = {name.lower().replace("-", "_"): value for name, value in table.items()}
    if len(named) < len(table):
        raise InputError("a setting is there twice, in two spellings; keep one")
    return named


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_meant(grid: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Finds manifests from the file's folder, and reads a scenario in any case of letters."""
    if "data" in grid:
        if not (names := _listed(grid["data"])):
            raise InputError("data is an empty list; give it a value, or leave it out")
        grid["data"] = [_manifest(folder, str(name)) for name in names]
    if "scenario" in grid:
        grid["scenario"] = [str(name).lower() for name in _listed(grid["scenario"])]
    return grid


def _manifest(folder: Path, name: str) -> Path:
    # Unlike pathlib's, these raise nothing on an unknown user or an impossible name.
    if not os.path.isfile(path := folder / os.path.expanduser(name)):  # noqa: PTH111, PTH113
        raise InputError(f"data names {name!r}, which is no file; check the path")
    return path.resolve()
