"""The command line. A command's module is imported only when it runs, or help lists it."""

import atexit
import gc
import io
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any, cast

import typer
from typer.core import TyperGroup

from visionair.cli import console
from visionair_model.errors import InputError

# In the order of `--help`: each command's function, or its group's Typer, in this package.
_COMMANDS = {
    "estimate": "device.estimate.estimate",
    "add": "device.library.add",
    "forget": "device.library.forget",
    "library": "device.library.library",
    "simulate": "research.simulate.simulate",
    "sweep": "research.sweep.sweep",
    "evaluate": "research.evaluate.evaluate",
    "train": "research.model.train",
    "export": "research.model.export",
    "app": "pages.app",
    "dashboard": "pages.dashboard",
    "join": "federation.join.join",
    "pause": "federation.join.pause",
    "sent": "federation.join.sent",
    "dataset": "dataset.commands.app",
    "city": "city.commands.app",
    "server": "federation.server.app",
}


class _Commands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        module, attribute = _COMMANDS[name].rsplit(".", 1)
        found = getattr(import_module(f"{__name__}.{module}"), attribute)
        holder = typer.Typer()
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=name)
        else:
            holder.command(name)(found)
        return typer.main.get_group(holder).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Commands()
        super().__init__(**settings)

    def list_commands(self, ctx: object) -> list[str]:
        return list(self.commands)


app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


@app.callback()
def _visionair() -> None:
    """PM2.5 from a photo of the horizon, with a model that phones train together."""


def main() -> None:
    # Collecting the large libraries' objects one by one would only delay the exit.
    atexit.register(gc.freeze)
    # Output that is redirected on Windows would otherwise be in a code page without µg/m³.
    for stream in (sys.stdout, sys.stderr):
        cast(io.TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="replace")
    try:
        app()
    except InputError as error:
        console.say(f"error: {error}")
        sys.exit(1)
    except sqlite3.DatabaseError as error:
        console.say(
            f"error: a library or run cannot be used ({error}); check the disk, or restore it"
        )
        sys.exit(1)
    except OSError as error:
        console.say(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
        sys.exit(1)
