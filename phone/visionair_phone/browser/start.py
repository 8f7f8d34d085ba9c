"""Starts the device in Pyodide. `host` is the module that `app/worker.js` provides."""

import gc
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

# Each of these has compiled parts, needs sockets or threads, or is slow. One here takes its place.
_STAND_INS = {
    **dict.fromkeys(("anyio", "anyio.abc", "anyio.to_thread"), "one_thread"),
    "cv2": "opencv",
    "fastapi.openapi.models": "api_schema",
    "safetensors": "tensor_files",
    "safetensors.numpy": "tensor_files",
    "tzfpy": "time_zones",
    "visionair_data.live.http_client": "http_client",
    "visionair_data.photos.decoding": "decoding",
    "visionair_model.protocol.keys": "keys",
}


class _StandIns:
    """Imports a stand-in when the module that it replaces is first needed."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in _STAND_INS else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        stand_in = import_module(f"{__package__}.{_STAND_INS[module.__name__]}")
        vars(module).update({k: v for k, v in vars(stand_in).items() if not k.startswith("__")})


def start(home: str) -> Callable[..., Any]:
    """Return the function that answers the page's requests."""
    gc.disable()  # What is made now stays for good, so looking through it is wasted time.
    sys.meta_path.insert(0, _StandIns())
    from visionair_phone.browser.answering import answerer

    answer = answerer(Path(home))
    gc.freeze()
    gc.enable()
    return answer
