"""The name by which a run knows a researcher's strategy, mods or partition.

A run's folder holds only that name and a digest, so opening it never imports anyone's code.
"""

import inspect
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from visionair_model.errors import InputError
from visionair_server.rounds.factory import FLOWER, Factory
from visionair_server.rounds.strategies.catalogue import STRATEGIES, with_wrapped
from visionair_sim.datasets.skew import PARTITIONS
from visionair_sim.runs.code_digest import is_library, is_plain
from visionair_sim.runs.plan import NO_MODS, listed

MODS = Factory("mod", {}, "flwr.clientapp.mod")
FACTORIES = {"strategy": STRATEGIES, "mods": MODS, "partition": PARTITIONS}


@dataclass(frozen=True)
class Labelled:
    """A value of a sweep, under the name that its user gave it."""

    label: str
    value: Any


def name_and_object(option: str, value: Any, folder: Path) -> tuple[str, Any]:
    """Return both for an option that was given as either. The object of `mods` is a list."""
    factory = FACTORIES[option]
    if isinstance(value, Labelled):
        name, made = name_and_object(option, value.value, folder)
        if value.label != name and (factory.is_built_in(value.label) or value.label == NO_MODS):
            raise InputError(f"{value.label} is the name of another {factory.kind}; change it")
        return value.label, made
    if factory is MODS:
        mods = [_named(MODS, one, folder) for one in listed(value) if one not in (None, NO_MODS)]
        return " + ".join(name for name, _ in mods) or NO_MODS, [mod for _, mod in mods]
    return _named(factory, value, folder)


def _named(factory: Factory, value: Any, folder: Path) -> tuple[str, Any]:
    if isinstance(value, type):
        raise InputError(f"{value.__name__} is a class; give an object, as {value.__name__}()")
    if isinstance(value, str):
        name, value = factory.normalised(value), factory.make(value, folder)
    elif factory.is_built_in(name := _name_of(factory, value)) and factory is STRATEGIES:
        name += _settings_not_in(name, value)
    if factory is not STRATEGIES and not callable(value):
        raise InputError(f"{name} is no {factory.kind}, as it cannot be called")
    return name, value


def _name_of(factory: Factory, value: Any) -> str:
    """Return an object as it could be typed, such as `flwr:FedYogi(eta=0.1)`."""
    source = value.func if isinstance(value, partial) else value
    source = source if isinstance(source, FunctionType) else type(source)
    module, call = source.__module__, _as_call(value)
    if module.startswith(f"{FLOWER}."):
        return f"{FLOWER}:{call}"
    if ours := [name for name, kind in factory.ours.items() if kind is source]:
        return ours[0] + call.removeprefix(source.__name__)
    return call if module == "__main__" and not factory.is_ours(call) else f"{module}:{call}"


def _settings_not_in(name: str, strategy: Any) -> str:
    """List what typing `name` would set otherwise, as some of Flower's rename an argument."""
    try:
        pairs = zip(with_wrapped(strategy), with_wrapped(STRATEGIES.make(name)), strict=True)
    except InputError:
        return " <as given>"
    differing = [
        f"{key}={_as_call(one)}"
        for given, typed in pairs
        for key, one in vars(given).items()
        if is_plain(one) and one != vars(typed).get(key)
    ]
    return f" <{', '.join(differing)}>" if differing else ""


def _as_call(value: Any) -> str:
    """Return an object's name, with its arguments that are not the defaults."""
    if is_plain(value):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if isinstance(value, partial):
        name, given = _as_call(value.func), value.keywords
    elif isinstance(value, FunctionType):
        name = value.__qualname__.partition(".<locals>")[0] if value.__closure__ else value.__name__
        closure = inspect.getclosurevars(value).nonlocals
        given = {key: one for key, one in closure.items() if is_plain(one)}
    else:
        name, given = type(value).__name__, _constructor_arguments(value)
    arguments = ", ".join(f"{key}={_as_argument(one)}" for key, one in given.items())
    return f"{name}({arguments})" if arguments else name


def _as_argument(value: Any) -> str:
    """Return an argument as text, in angle brackets if it could not be typed."""
    is_flowers_strategy = type(value).__module__.startswith(f"{STRATEGIES.flower_module}.")
    return _as_call(value) if is_plain(value) or is_flowers_strategy else f"<{_as_call(value)}>"


def _constructor_arguments(value: Any) -> dict[str, Any]:
    """Return the attributes that are named after a parameter and differ from its default."""
    defaults: dict[str, Any] = {}
    for kind in type(value).__mro__:
        if isinstance(constructor := vars(kind).get("__init__"), FunctionType):
            parameters = inspect.signature(constructor).parameters.values()
            defaults = {one.name: one.default for one in parameters} | defaults
            if not any(one.kind is one.VAR_KEYWORD for one in parameters):
                break
    attributes = {key.lstrip("_"): one for key, one in getattr(value, "__dict__", {}).items()}
    return {
        key: one
        for key, one in attributes.items()
        if key in defaults
        and not (is_plain(one) and one == defaults[key])
        and not (isinstance(one, FunctionType) and is_library(one))
    }
