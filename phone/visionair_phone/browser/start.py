"""Starts the device in Pyodide. `host` is the module that `app/worker.js` provides."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

# Each of these has compiled parts, or needs sockets or threads. The module here takes its place.
_STAND_INS = {
    **dict.fromkeys(("anyio", "anyio.abc", "anyio.to_thread"), "one_thread"),
    "cv2": "opencv",
    "safetensors": "tensor_files",
    "safetensors.numpy": "tensor_files",
    "tzfpy": "time_zones",
    "visionair_data.live.http_client": "http_client",
    "visionair_data.photos.decoding": "decoding",
    "visionair_model.protocol.keys": "keys",
}


class _StandIns:
    """An importer, so that each is loaded only when it is needed."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in _STAND_INS else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        stand_in = import_module(f"{__package__}.{_STAND_INS[module.__name__]}")
        vars(module).update({k: v for k, v in vars(stand_in).items() if not k.startswith("__")})


def start(home: str) -> Callable[..., Any]:
    """Returns the function that answers a request: see `answering.answer`."""
    sys.meta_path.insert(0, _StandIns())
    from visionair_phone.browser.answering import answerer

    return answerer(Path(home))
