"""Making an object from text such as `fedadam(eta=0.01)`, `flwr:FedYogi` or `mine:Mine(0.5)`."""

import ast
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from visionair_model.errors import InputError

FLOWER = "flwr"
_NAME = re.compile(r"\s*(?:([\w.]+?)(?:\.py)?:)?([A-Za-z]\w*)\s*(\(.*\))?\s*", re.DOTALL)


@dataclass(frozen=True)
class Factory:
    """Makes the objects of one option, such as strategies, from their names and arguments."""

    kind: str
    ours: Mapping[str, Any]
    flower_module: str | None = None
    """What `flwr:` is short for."""

    def normalised(self, text: str) -> str:
        """Returns one spelling for every way to type an object. Our own names ignore case."""
        module, call = self._parsed(text)
        return f"{module}:{ast.unparse(call)}" if module else ast.unparse(call)

    def is_ours(self, text: str) -> bool:
        return text.partition("(")[0] in self.ours

    def is_built_in(self, text: str) -> bool:
        """Returns whether the text alone makes it, from nobody's code but ours and Flower's."""
        return (self.is_ours(text) or text.startswith(f"{FLOWER}:")) and "<" not in text

    def make(self, text: str, folder: Path = Path()) -> Any:
        """Returns a new object. A module that is not installed is looked for in `folder`."""
        module, call = self._parsed(text)
        names = self._imported(module, folder) if module else self.ours
        try:
            return _evaluated(call, names, module)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.kind} {text}: {error}; check its arguments") from None

    def _parsed(self, text: str) -> tuple[str | None, ast.expr]:
        if match := _NAME.fullmatch(text):
            module, name, arguments = match.groups()
            if module or (name := name.lower()) in self.ours:
                try:
                    call = ast.parse(name + (arguments or ""), mode="eval").body
                except (SyntaxError, ValueError, RecursionError):
                    raise InputError(
                        f"{self.kind} {text}: cannot read its arguments; write them as in Python"
                    ) from None
                return (FLOWER if module and module == self.flower_module else module), call
        choices = [*self.ours, *[f"{FLOWER}:NAME"] * bool(self.flower_module), "MODULE:NAME"]
        raise InputError(f"no {self.kind} is called {text}; choose from {', '.join(choices)}")

    def _imported(self, module: str, folder: Path) -> Mapping[str, Any]:
        if module == FLOWER:
            import_module("visionair_model.protocol.flower")
            return vars(import_module(self.flower_module or FLOWER))
        if (place := str(folder.resolve())) not in sys.path:
            sys.path.append(place)
        try:
            return vars(import_module(module))
        except (ModuleNotFoundError, SyntaxError, TypeError) as error:
            raise InputError(
                f"{self.kind}: cannot import {module} ({error}); install it, or put it in {place}"
            ) from None


def _evaluated(node: ast.expr, names: Mapping[str, Any], module: str | None) -> Any:
    """Evaluates literals, the module's names, and calls of those. A class needs no brackets."""
    if isinstance(node, ast.Name):
        found = _looked_up(node.id, names, module)
        return found() if isinstance(found, type) else found
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        given = [_evaluated(one, names, module) for one in node.args]
        named = {str(one.arg): _evaluated(one.value, names, module) for one in node.keywords}
        return _looked_up(node.func.id, names, module)(*given, **named)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is no plain value") from None


def _looked_up(name: str, names: Mapping[str, Any], module: str | None) -> Any:
    if name not in names or name.startswith("_"):
        raise InputError(f"{module or 'VisionAir'} has nothing called {name}; check the spelling")
    return names[name]
