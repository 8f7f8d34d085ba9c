"""A hash of a researcher's object, by which a run notices that its code has changed.

It is of the compiled code that the object uses, and not of a source file. A notebook's class has no
file, a file may have been edited since its import, and values may be added to a sweep's script.
Stored runs hold these hashes, so what goes into one must not change.
"""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

_PLAIN = (bool, int, float, str, bytes, type(None), np.number)
_DATA = (*_PLAIN, tuple, list, dict, set, frozenset, np.ndarray)
_OURS = [f"visionair_{part}" for part in ("client", "data", "model", "server", "sim")]
_LIBRARIES = ("flwr", "builtins", "abc", "numpy", "pandas", *_OURS)


def digest_of(value: Any) -> str:
    """Hash its settings, its code, and the functions and data of its module that it uses."""
    return hashlib.sha256("\n".join(_parts(value, set())).encode()).hexdigest()[:16]


def _parts(value: Any, seen: set[int]) -> Iterator[str]:
    if is_plain(value):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, frozenset | set):
        yield str(sorted(map(repr, value)))
    elif id(value) not in seen:
        seen.add(id(value))
        for inner in _inside(value):
            yield from _parts(inner, seen)


def _inside(value: Any) -> list[Any]:
    """Return the values that an object is made of. A library's code is known by its name."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod | property):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if not isinstance(value, type | FunctionType):
        return [type(value), getattr(value, "__dict__", None)]
    if is_library(value):
        return [value.__qualname__]
    if isinstance(value, type):
        members = vars(value).items()
        own = [one for key, one in members if not key.startswith(("__", "_abc_")) or callable(one)]
        return [*value.__bases__, *own]
    used = [value.__globals__.get(name) for name in _names_in(value.__code__)]
    around = [
        one
        for one in (*used, *inspect.getclosurevars(value).nonlocals.values())
        if isinstance(one, _DATA) or getattr(one, "__module__", None) == value.__module__
    ]
    return [value.__code__, value.__defaults__, value.__kwdefaults__, *around]


def _names_in(code: CodeType) -> list[str]:
    inner = (one for one in code.co_consts if isinstance(one, CodeType))
    return [*code.co_names, *(name for one in inner for name in _names_in(one))]


def is_plain(value: Any) -> bool:
    """Return whether it is a number, a text, None or a tuple of those."""
    return all(map(is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)


def is_library(code: Any) -> bool:
    return str(code.__module__).partition(".")[0] in _LIBRARIES
