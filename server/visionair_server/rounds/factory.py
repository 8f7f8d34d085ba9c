"""Making an object from text such as `fedadam(eta=0.01)`, `flwr:FedYogi` or `mine:Mine(0.5)`."""

import ast
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from visionair_model.errors import InputError

FLOWER = "flwr"
_NAME = re.compile(r"\s*(?:([\w.]+?)(?:\.py)?:)?([A-Za-z]\w*)\s*(\(.*\))?\s*", re.DOTALL)


@dataclass(frozen=True)
class Factory:
    """A maker of one option's objects, such as strategies, from their names and arguments."""

    kind: str
    ours: Mapping[str, Any]
    flower_module: str | None = None
    """What `flwr:` is short for."""

    def normalised(self, text: str) -> str:
        """Return one spelling for every way to type an object. Our own names ignore case."""
        module, call = self._parsed(text)
        return f"{module}:{ast.unparse(call)}" if module else ast.unparse(call)

    def is_ours(self, text: str) -> bool:
        return text.partition("(")[0] in self.ours

    def is_built_in(self, text: str) -> bool:
        """Return whether the text alone makes it, from nobody's code but ours and Flower's."""
        return (self.is_ours(text) or text.startswith(f"{FLOWER}:")) and "<" not in text

    def make(self, text: str, folder: Path = Path()) -> Any:
        """Return a new object. A module that is not installed is looked for in `folder`."""
        module, call = self._parsed(text)
        names = vars(self._imported(module, folder)) if module else self.ours
        try:
            return _evaluated(call, names, module or "VisionAir")
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.kind} {text}: {error}; check its arguments") from None

    def _parsed(self, text: str) -> tuple[str, ast.expr]:
        """Return the module, if one is named, and the name or the call that follows it."""
        match = _NAME.fullmatch(text)
        if not match or not (match[1] or match[2].lower() in self.ours):
            choices = [*self.ours, *[f"{FLOWER}:NAME"] * bool(self.flower_module), "MODULE:NAME"]
            raise InputError(f"no {self.kind} is called {text}; choose from {', '.join(choices)}")
        module, name, arguments = match.groups("")
        try:
            call = ast.parse((name if module else name.lower()) + arguments, mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise InputError(
                f"{self.kind} {text}: cannot read its arguments; write them as in Python"
            ) from None
        return FLOWER if module == self.flower_module else module, call

    def _imported(self, module: str, folder: Path) -> ModuleType:
        if module == FLOWER:
            import_module("visionair_model.protocol.flower")  # which switches its telemetry off
            return import_module(self.flower_module or FLOWER)
        if (place := str(folder.resolve())) not in sys.path:
            sys.path.append(place)
        try:
            return import_module(module)
        except (ModuleNotFoundError, SyntaxError, TypeError) as error:
            raise InputError(
                f"{self.kind}: cannot import {module} ({error}); install it, or put it in {place}"
            ) from None


def _evaluated(node: ast.expr, names: Mapping[str, Any], module: str) -> Any:
    """Evaluate a literal, one of `names`, or a call of one. A class needs no brackets."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name(name)) if name not in names or name[0] == "_":
            raise InputError(f"{module} has nothing called {name}; check the spelling")
        case ast.Name(name):
            return names[name]() if isinstance(names[name], type) else names[name]
        case ast.Call(ast.Name(name), arguments, keywords):
            named = {str(one.arg): _evaluated(one.value, names, module) for one in keywords}
            return names[name](*(_evaluated(one, names, module) for one in arguments), **named)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is no plain value") from None
