"""In place of the safetensors library, whose files these are to the byte."""

import json

import numpy as np
from numpy.typing import NDArray

SafetensorError = ValueError
# In the order in which the library stores them.
_TYPES = {"U64": "<u8", "I64": "<i8", "F64": "<f8", "F32": "<f4", "U32": "<u4", "I32": "<i4"}
_TYPES |= {"F16": "<f2", "U16": "<u2", "I16": "<i2", "I8": "i1", "U8": "u1", "BOOL": "?"}
_NAMES = {np.dtype(code): name for name, code in _TYPES.items()}

Tensors = dict[str, NDArray[np.generic]]


def save(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    body = bytearray()
    for name in sorted(tensors, key=lambda name: (list(_NAMES).index(tensors[name].dtype), name)):
        array, start = tensors[name], len(body)
        body += array.tobytes()
        about = {"dtype": _NAMES[array.dtype], "shape": array.shape}
        header[name] = about | {"data_offsets": [start, len(body)]}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + bytes(body)


def load(content: bytes) -> Tensors:
    start = 8 + int.from_bytes(content[:8], "little")
    header, body = dict(json.loads(content[8:start])), memoryview(content)[start:]
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(body[slice(*about["data_offsets"])], _TYPES[about["dtype"]])
        .reshape(about["shape"])
        .copy()
        for name, about in header.items()
    }
