"""A strategy's state as a dictionary, and that dictionary as safetensors with a JSON layout."""

import json
from collections import Counter, OrderedDict
from collections.abc import Collection, Mapping
from types import FunctionType
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from visionair_model.errors import InputError
from visionair_model.protocol.flower import Array, ArrayRecord, stock

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter, ArrayRecord)}


def state_dict(strategy: stock.Strategy) -> dict[str, Any]:
    """Return its attributes. Those of a strategy that it wraps have keys like `strategy.m_t`."""
    state: dict[str, Any] = {}
    for name, value in vars(strategy).items():
        if isinstance(value, stock.Strategy):
            state |= {f"{name}.{key}": inner for key, inner in state_dict(value).items()}
        elif not isinstance(value, FunctionType):  # which is a setting, and no state
            state[name] = value
    return state


def load_state_dict(strategy: stock.Strategy, state: Mapping[str, Any]) -> None:
    for key, value in state.items():
        name, _, inner_key = key.partition(".")
        if not inner_key:
            vars(strategy)[name] = value
        elif isinstance(wrapped := getattr(strategy, name, None), stock.Strategy):
            load_state_dict(wrapped, {inner_key: value})
        else:
            raise InputError(f"the strategy's `__init__` makes no strategy `{name}`; start anew")


def state_to_bytes(state: Mapping[str, Any]) -> bytes:
    """Encode the state or, if one of its values cannot be stored, only that value's key."""
    tensors: dict[str, Any] = {}
    layout: dict[str, Any] = {"attributes": {}}
    try:
        for key, value in state.items():
            layout["attributes"][key] = _encoded(value, tensors)
    except TypeError:
        layout, tensors = {"lost": key}, {}
    return save(tensors | {"layout": np.frombuffer(json.dumps(layout).encode(), np.uint8)})


def state_from_bytes(content: bytes, only: Collection[str] | None = None) -> dict[str, Any]:
    stored, tensors = _layout(content).get("attributes", {}), load(content) if content else {}
    return {key: _decoded(one, tensors) for key, one in stored.items() if not only or key in only}


def unstorable_key(content: bytes) -> str | None:
    """Return the key that kept a state from being stored, if any."""
    return _layout(content).get("lost")


def _layout(content: bytes) -> dict[str, Any]:
    return json.loads(load(content)["layout"].tobytes()) if content else {}


def _encoded(value: Any, tensors: dict[str, Any]) -> Any:
    """Return a plain value as it is, and any other as its type's name and its content."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is Array:
        data = _encoded(np.frombuffer(value.data, np.uint8), tensors)
        return ["Array", [value.dtype, value.shape, value.stype, data]]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        tensors[key := str(len(tensors))] = np.array(value, order="C")
        return ["ndarray" if isinstance(value, np.ndarray) else "scalar", key]
    if kind in _COLLECTIONS.values():
        return [kind.__name__, [_encoded(one, tensors) for one in value]]
    if kind in _MAPPINGS.values():
        return [kind.__name__, [[_encoded(one, tensors) for one in pair] for pair in value.items()]]
    if kind is np.random.Generator and isinstance(value.bit_generator, np.random.PCG64):
        return ["Generator", value.bit_generator.state]
    raise TypeError(kind)


def _decoded(stored: Any, tensors: dict[str, Any]) -> Any:
    match stored:
        case ["Array", [dtype, shape, stype, data]]:
            return Array(dtype, tuple(shape), stype, _decoded(data, tensors).tobytes())
        case ["ndarray" | "scalar" as kind, key]:
            return tensors[key].copy() if kind == "ndarray" else tensors[key][()]
        case ["Generator", state]:
            (rng := np.random.default_rng()).bit_generator.state = state
            return rng
        case [kind, items] if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](_decoded(one, tensors) for one in items)
        case [kind, pairs]:
            return _MAPPINGS[kind]({_decoded(k, tensors): _decoded(v, tensors) for k, v in pairs})
    return stored
