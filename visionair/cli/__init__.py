"""The command line. A command's module is imported only when it runs, or help lists it."""

import atexit
import gc
import io
import os
import sqlite3
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup

from visionair.cli import console
from visionair.installs import require_standard_install
from visionair_model.errors import InputError

# In the order of `--help`, by who it is for: each command's function, or its group's Typer.
_PANELS = {
    "For a person with photos": {
        "estimate": "device.estimate.estimate",
        "add": "device.library.add",
        "forget": "device.library.forget",
        "trust": "device.library.trust",
        "library": "device.library.library",
        "backup": "device.backup.backup",
        "restore": "device.backup.restore",
        "app": "pages.app",
        "phone": "phone.phone",
    },
    "For a camera and its data": {
        "monitor": "monitor.command.monitor",
        "dataset": "dataset.commands.app",
        "evaluate": "research.evaluate.evaluate",
    },
    "For a network of devices": {
        "join": "federation.join.join",
        "pause": "federation.join.pause",
        "sent": "federation.join.sent",
        "server": "federation.server.app",
        "dashboard": "pages.dashboard",
    },
    "For research": {
        "simulate": "research.simulate.simulate",
        "sweep": "research.sweep.sweep",
        "train": "research.model.train",
        "export": "research.model.export",
        "city": "city.commands.app",
    },
}
_PANEL_OF = {name: panel for panel, commands in _PANELS.items() for name in commands}
# The light install shows these commands' help, and refuses to run them.
_NOT_LIGHT = {"evaluate", "server", "dashboard", *_PANELS["For research"]}


class _Commands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        panel = _PANEL_OF[name]
        module, attribute = _PANELS[panel][name].rsplit(".", 1)
        found = getattr(import_module(f"{__name__}.{module}"), attribute)
        holder = typer.Typer()
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=name, rich_help_panel=panel)
        else:
            holder.command(name, rich_help_panel=panel)(found)
        command = typer.main.get_group(holder).commands[name]
        if name in _NOT_LIGHT:
            for runnable in getattr(command, "commands", {name: command}).values():
                runnable.callback = _in_standard_install(name, runnable.callback)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_PANEL_OF)

    def __len__(self) -> int:
        return len(_PANEL_OF)


def _in_standard_install(name: str, run: Callable[..., Any]) -> Callable[..., Any]:
    def checked(**arguments: Any) -> Any:
        require_standard_install(f"`visionair {name}`")
        return run(**arguments)

    return checked


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Commands()
        super().__init__(**settings)

    def list_commands(self, ctx: object) -> list[str]:
        return list(self.commands)


app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        console.out.print(f"visionair {version('visionair')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_show_version, help="Show the version and exit.")


@app.callback()
def _visionair(version: Annotated[bool, _VERSION] = False) -> None:
    """PM2.5 from a photo of the horizon, with a model that phones train together."""


def main() -> None:
    # Our matrices are small, so more threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting the large libraries' objects one by one would only delay the exit.
    atexit.register(gc.freeze)
    # Output that is redirected on Windows would otherwise be in a code page without µg/m³.
    for stream in (sys.stdout, sys.stderr):
        cast(io.TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="replace")
    try:
        app()
    except InputError as error:
        _fail(error)
    except sqlite3.DatabaseError as error:
        _fail(f"a library or run cannot be used ({error}); check the disk, or restore it")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error)


def _fail(reason: object) -> None:
    console.say(f"error: {reason}")
    sys.exit(1)
