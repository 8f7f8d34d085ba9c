"""Keeping NumPy's matrix products to one thread while a simulation runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limits BLAS, whose threads spin for far longer than this network's products take."""
    with threadpool_limits(1, user_api="blas"):
        yield
