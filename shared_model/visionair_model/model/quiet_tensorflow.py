"""TensorFlow, imported without its log noise. Only training and export pay the seconds for it."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock

# A second thread would save the silenced descriptors, and restore those for good.
_ONE_AT_A_TIME = RLock()


@contextmanager
def silenced() -> Iterator[None]:
    """Discard output at the file descriptors, where TensorFlow's C++ writes at any log level."""
    with _ONE_AT_A_TIME, Path(os.devnull).open("wb") as nowhere:
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            _redirect(dict.fromkeys(saved, nowhere.fileno()))
            yield
        finally:
            _redirect(saved)
            for copy in saved.values():
                os.close(copy)


def _redirect(targets: dict[int, int]) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    for descriptor, target in targets.items():
        os.dup2(target, descriptor)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The network is so small that sharing a step among threads doubles its time.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
gc.disable()  # The import makes no garbage, and looking for some takes a fifth of its time.
try:
    with silenced():
        import tensorflow as tf
finally:
    gc.enable()

tf.get_logger().setLevel("ERROR")

__all__ = ["silenced", "tf"]
