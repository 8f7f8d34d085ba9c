"""Spreading a long job over the machine's cores."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar

import cv2

from visionair_model.progress import OnProgress

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_WORKERS = 8
# More would only wait for the interpreter.
_MAX_THREADS = 4
# Each worker has its own core, so libraries' thread pools would only compete.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "TF_NUM_INTRAOP_THREADS"),
    "1",
)


def in_parallel(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    stage: str,
    progress: OnProgress,
    *,
    worthwhile_from: int = 2,
    batch: int = 1,
) -> Iterator[Result]:
    """Yield results in the order of `jobs`. Fewer than `worthwhile_from` run in this process.

    A worker takes `batch` jobs at a time: each message costs about a millisecond.
    """
    progress(stage, 0, len(jobs))
    results = map(work, jobs) if len(jobs) < worthwhile_from else _in_workers(work, jobs, batch)
    for done, result in enumerate(results, 1):
        progress(stage, done, len(jobs))
        yield result


def in_threads(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Yield the results of work that is mostly inside OpenCV, from as many threads as it may use.

    `jobs` is read in the caller's thread, a few ahead of the results, which come in order.
    """
    if (count := min(cv2.getNumThreads(), _MAX_THREADS)) < 2:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(count) as pool:
        yield from _in_order(pool, 12 * count, work, jobs)


def _in_workers(work: Callable[[Job], Result], jobs: Sequence[Job], batch: int) -> Iterator[Result]:
    import loky

    if (count := min(loky.cpu_count(), len(jobs), _MAX_WORKERS)) < 2:
        yield from map(work, jobs)
        return
    # The time-out ends idle workers on Windows, which never tells that a parent has gone.
    pool = loky.ProcessPoolExecutor(
        count, timeout=20, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    try:
        batches = (jobs[start : start + batch] for start in range(0, len(jobs), batch))
        for results in _in_order(pool, 4 * count, partial(_all_of, work), batches):
            yield from results
    finally:
        pool.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end this worker if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _all_of(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    _freeze_imports()
    return list(map(work, jobs))


@cache
def _freeze_imports() -> None:
    """Hide the libraries' objects from the garbage collector, which loky runs every second."""
    gc.freeze()


def _in_order(
    pool: Executor, most_ahead: int, work: Callable[[Job], Result], jobs: Iterable[Job]
) -> Iterator[Result]:
    """Submit a few jobs at a time, so that results do not pile up ahead of a slow consumer."""
    ahead = deque[Future[Result]]()
    for job in jobs:
        ahead.append(pool.submit(work, job))
        if len(ahead) > most_ahead:
            yield ahead.popleft().result()
    for future in ahead:
        yield future.result()
