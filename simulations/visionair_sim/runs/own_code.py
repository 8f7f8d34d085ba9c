"""A researcher's strategy, mods and partition: the name by which a run knows each.

A run's folder holds only that name and a digest. Nothing in it makes us import anyone's code.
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

MODS = Factory("mod", {}, "flwr.clientapp.mod")
FACTORIES = {"strategy": STRATEGIES, "mods": MODS, "partition": PARTITIONS}
NO_MODS = "none"


@dataclass(frozen=True)
class Labelled:
    """A value of a sweep, under the name that its user gave it."""

    label: str
    value: Any


def text_and_object(option: str, value: Any, folder: Path = Path()) -> tuple[str, Any]:
    """Returns an option's name and object, or None for an object that its name alone makes."""
    factory = FACTORIES[option]
    if isinstance(value, Labelled):
        text, made = text_and_object(option, value.value, folder)
        if value.label == text:
            return text, made
        if factory.is_built_in(value.label) or value.label == NO_MODS:
            raise InputError(f"{value.label} is the name of another {factory.kind}; change it")
        if made is None:
            made = [] if option == "mods" else factory.make(text)
        return value.label, made
    if option == "mods":
        listed = value if isinstance(value, list | tuple) else [value]
        pairs = [
            _name_and_object(MODS, one, folder) for one in listed if one not in (None, NO_MODS)
        ]
        return " + ".join(text for text, _ in pairs) or NO_MODS, [m for _, m in pairs] or None
    text, made = _name_and_object(factory, value, folder)
    return text, None if isinstance(value, str) and factory.is_built_in(text) else made


def _name_and_object(factory: Factory, value: Any, folder: Path) -> tuple[str, Any]:
    if isinstance(value, str):
        text, value = factory.normalised(value), factory.make(value, folder)
    elif isinstance(value, type):
        raise InputError(f"{value.__name__} is a class; give an object, as {value.__name__}()")
    else:
        text = _name_of(factory, value)
        if factory is STRATEGIES and factory.is_built_in(text):
            text += _settings_not_in_name(value, text)
    if factory is not STRATEGIES and not callable(value):
        raise InputError(f"{text} is no {factory.kind}, as it cannot be called")
    return text, value


def _name_of(factory: Factory, value: Any) -> str:
    """Returns it as it could be typed, such as `flwr:FedYogi(eta=0.1)`."""
    source = value.func if isinstance(value, partial) else value
    source = source if isinstance(source, FunctionType) else type(source)
    module, call = source.__module__, _as_call(value)
    if module.partition(".")[0] == FLOWER:
        return f"{FLOWER}:{call}"
    if ours := [name for name, kind in factory.ours.items() if kind is source]:
        return ours[0] + call.removeprefix(source.__name__)
    return call if module == "__main__" and not factory.is_ours(call) else f"{module}:{call}"


def _settings_not_in_name(strategy: Any, text: str) -> str:
    """Lists where `text` would make another strategy, as some of Flower's rename an argument."""
    try:
        from_text = STRATEGIES.make(text)
    except InputError:
        return " <as given>"
    unsaid = [
        f"{key}={_as_call(one)}"
        for given, made in zip(with_wrapped(strategy), with_wrapped(from_text), strict=True)
        for key, one in vars(given).items()
        if is_plain(one) and one != vars(made).get(key)
    ]
    return f" <{', '.join(unsaid)}>" if unsaid else ""


def _as_call(value: Any) -> str:
    """Returns its name, with the arguments that it keeps and that are not their defaults."""
    if is_plain(value):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if isinstance(value, partial):
        name, given = _as_call(value.func), value.keywords
    elif isinstance(value, FunctionType):
        name = value.__qualname__.partition(".<locals>")[0] if value.__closure__ else value.__name__
        closed = inspect.getclosurevars(value).nonlocals
        given = {key: one for key, one in closed.items() if is_plain(one)}
    else:
        name, given = type(value).__name__, _kept_arguments(value)
    arguments = ", ".join(f"{key}={_argument(one)}" for key, one in given.items())
    return f"{name}({arguments})" if arguments else name


def _argument(value: Any) -> str:
    """Returns an argument as text, in angle brackets if it could not be typed."""
    is_flowers = type(value).__module__.partition(".")[0] == FLOWER
    if is_plain(value) or (is_flowers and hasattr(value, "aggregate_train")):
        return _as_call(value)
    return f"<{_as_call(value)}>"


def _kept_arguments(value: Any) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    for kind in type(value).__mro__:
        if isinstance(make := vars(kind).get("__init__"), FunctionType):
            parameters = inspect.signature(make).parameters.values()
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
