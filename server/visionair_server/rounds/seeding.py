"""Seeding the global generators, from which Flower's strategies and mods draw."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def global_seed(*numbers: int) -> Iterator[None]:
    """Seed Python's and NumPy's global generators, and restore them afterwards."""
    before = random.getstate(), np.random.get_state()
    random.seed(str(numbers))
    np.random.seed(random.getrandbits(32))
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
