"""What a strategy remembers between rounds: its attributes, as safetensors and JSON."""

import json
from collections import Counter, OrderedDict
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from visionair_model.arrays import Floats
from visionair_model.errors import InputError
from visionair_model.model.spec import ModelSpec
from visionair_model.protocol.flower import Array, ArrayRecord, stock

_LAYOUT = "layout"
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter, ArrayRecord)}
# As Flower's adaptive strategies name the running means of the step, and of its square.
_MOMENTS = ("m_t", "v_t")


def memory_of(attributes: Mapping[str, Any]) -> bytes:
    """Of `vars(strategy)`. If an attribute cannot be stored, only its name is: see `lost_from`."""
    tensors: dict[str, Any] = {}
    try:
        layout = {"attributes": _attributes(attributes, tensors)}
    except _UnstorableError as error:
        layout, tensors = {"lost": error.args[-1]}, {}
    return save(tensors | {_LAYOUT: np.frombuffer(json.dumps(layout).encode(), np.uint8)})


def lost_from(memory: bytes) -> str | None:
    """The attribute that kept this memory from being stored, if any."""
    return _opened(memory)[0].get("lost")


def recall(strategy: stock.Strategy, memory: bytes) -> None:
    """Give a new strategy the attributes that were stored."""
    layout, tensors = _opened(memory)
    _restore(strategy, layout.get("attributes", {}), tensors)


def moments_in(memory: bytes, spec: ModelSpec) -> Floats:
    """2 x the weights' shape; zeros for a strategy that keeps no moments."""
    layout, tensors = _opened(memory)
    moments = np.zeros((len(_MOMENTS), *spec.shape), np.float32)
    for name, moment in zip(_MOMENTS, moments, strict=True):
        found = _decoded(layout.get("attributes", {}).get(name), tensors)
        if isinstance(found, dict) and found.keys() == spec.layers.keys():
            moment[:] = np.hstack([found[layer].reshape(spec.towers, -1) for layer in spec.layers])
    return moments


def memory_of_moments(moments: Floats, spec: ModelSpec) -> bytes:
    by_name = dict(zip(_MOMENTS, map(spec.split, moments), strict=True))
    return memory_of(by_name) if moments.any() else b""


class _UnstorableError(Exception):
    pass


def _opened(memory: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    tensors = load(memory) if memory else {}
    return (json.loads(tensors[_LAYOUT].tobytes()) if memory else {}), tensors


def _attributes(attributes: Mapping[str, Any], tensors: dict[str, Any]) -> dict[str, Any]:
    layout = {}
    for name, value in attributes.items():
        try:
            if isinstance(value, stock.Strategy):
                layout[name] = ["Strategy", _attributes(vars(value), tensors)]
            elif not isinstance(value, FunctionType):  # which is a setting, and no state
                layout[name] = _encoded(value, tensors)
        except _UnstorableError:
            raise _UnstorableError(name) from None
    return layout


def _encoded(value: Any, tensors: dict[str, Any]) -> Any:
    """A plain value as it is, and any other as its kind and its content."""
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
    raise _UnstorableError


def _restore(strategy: Any, layout: dict[str, Any], tensors: dict[str, Any]) -> None:
    for name, stored in layout.items():
        if not (isinstance(stored, list) and stored[0] == "Strategy"):
            vars(strategy)[name] = _decoded(stored, tensors)
        elif isinstance(inner := vars(strategy).get(name), stock.Strategy):
            _restore(inner, stored[1], tensors)
        else:
            raise InputError(
                f"the strategy cannot be resumed, as its `__init__` makes no strategy `{name}`; "
                "start a new run"
            )


def _decoded(stored: Any, tensors: dict[str, Any]) -> Any:
    if not isinstance(stored, list):
        return stored
    kind, content = stored
    if kind == "Array":
        dtype, shape, stype, data = content
        return Array(dtype, tuple(shape), stype, _decoded(data, tensors).tobytes())
    if kind in ("ndarray", "scalar"):
        return tensors[content].copy() if kind == "ndarray" else tensors[content][()]
    if kind == "Generator":
        (rng := np.random.default_rng()).bit_generator.state = content
        return rng
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](_decoded(one, tensors) for one in content)
    return _MAPPINGS[kind]({_decoded(k, tensors): _decoded(one, tensors) for k, one in content})
