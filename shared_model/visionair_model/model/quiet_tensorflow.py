"""TensorFlow, imported without its log noise. Only training and export pay the seconds for it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def silenced() -> Iterator[None]:
    """Discard output at the file descriptors, where TensorFlow's C++ writes at any log level."""
    streams = (sys.stdout, sys.stderr)
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        for stream in streams:
            stream.flush()
        with Path(os.devnull).open("wb") as nowhere:
            for descriptor in saved:
                os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        for stream in streams:
            stream.flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The network is so small that sharing a step among threads doubles its time.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
with silenced():
    import tensorflow as tf

tf.get_logger().setLevel("ERROR")

__all__ = ["silenced", "tf"]
