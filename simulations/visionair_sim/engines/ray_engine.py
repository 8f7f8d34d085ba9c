"""The simulated devices on Flower's Ray engine, on a cluster of our own or an existing one."""

import importlib.util
import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from visionair_model.errors import missing_extra
from visionair_model.protocol.flower import Context, Grid, Message, ServerApp
from visionair_model.protocol.messages import DeclineReason
from visionair_sim.engines.grid import Delay, SimulatedGrid
from visionair_sim.engines.phones import AppMaker, Phone, Phones
from visionair_sim.engines.ray_cluster import check_reachable, cluster, failure

_POLL_S = 0.01
_STOP_S = 15


class RayEngine:
    """An `Engine`. With no `address`, each use starts and stops a cluster on this machine."""

    def __init__(self, address: str | None = None) -> None:
        if importlib.util.find_spec("ray") is None:
            raise missing_extra("the Ray engine", "ray", "ray")
        if address:
            check_reachable(address)
        self._address = address

    @contextmanager
    def __call__(self, phones: Phones, delay: Delay, app_of: AppMaker) -> Iterator[SimulatedGrid]:
        # First, or Flower would import TensorFlow with all its noise.
        importlib.import_module("visionair_model.model.quiet_tensorflow")
        from flwr.simulation import run_simulation

        # Flower logs a traceback for every failure, and `answers` reports them in a line.
        logging.getLogger("flwr").setLevel(logging.CRITICAL)

        # Flower would run our ServerApp on a side thread, out of Ctrl-C's reach. So Flower goes on
        # the side thread, and lends its Grid to this one.
        lender, lent, returned = ServerApp(), Future[Any](), threading.Event()

        @lender.main()
        def lend(grid: Grid, context: Context) -> None:
            while len(list(grid.get_node_ids())) < len(phones):
                time.sleep(_POLL_S)
            lent.set_result(grid)
            returned.wait()

        shared, stopped = _SharedPhones(), Future[Any]()

        def run_flower() -> None:
            try:
                resources: Any = {"client_resources": {"num_cpus": 1, "num_gpus": 0.0}}
                run_simulation(lender, app_of(shared), len(phones), backend_config=resources)
            except Exception as error:
                stopped.set_result(error)

        with cluster(self._address) as ray:
            _check_free(ray)
            flower = threading.Thread(target=run_flower, daemon=True)
            flower.start()
            try:
                wait([lent, stopped], return_when=FIRST_COMPLETED)
                _check_running(stopped)
                grid = _RayGrid(lent.result(), delay, stopped)
                shared.reference = ray.put((phones, grid.device_of))
                yield grid
            finally:
                returned.set()
                flower.join(_STOP_S)  # ending the connection frees it from a worker that hangs


class _SharedPhones:
    """Flower pickles the ClientApp with each message, so it holds only a reference to the data."""

    reference: Any = None

    def __call__(self, context: Context, message: Message) -> Phone:
        phones, device_of = _fetched(self.reference)
        return phones.asked(device_of[context.node_id], context, message)


@lru_cache(1)
def _fetched(reference: Any) -> tuple[Phones, dict[int, int]]:
    import ray

    phones, device_of = ray.get(reference)
    return phones, device_of


class _RayGrid(SimulatedGrid):
    def __init__(self, flowers: Grid, delay: Delay, stopped: Future[Any]) -> None:
        super().__init__(flowers.run, sorted(flowers.get_node_ids()), delay)
        self._flowers, self._stopped = flowers, stopped

    def answers(self, messages: list[Message]) -> list[Message]:
        """Wait for every reply: a slow worker is not a late device, and must change nothing."""
        waiting, replies = set(self._flowers.push_messages(messages)), []
        while waiting:
            time.sleep(_POLL_S)
            _check_running(self._stopped)
            for reply in self._flowers.pull_messages(waiting):
                if reply.has_error() and reply.error.reason not in tuple(DeclineReason):
                    raise failure(str(reply.error.reason))
                waiting.remove(reply.metadata.reply_to_message_id)
                replies.append(reply)
        return replies


def _check_free(ray: Any) -> None:
    """Refuse a cluster with a CPU in use, for which Flower would wait for ever."""
    deadline = time.monotonic() + _STOP_S  # our own last workers may still be ending
    total = ray.cluster_resources().get("CPU", 0)
    while (free := ray.available_resources().get("CPU", 0)) < total:
        if time.monotonic() > deadline:
            raise failure(f"other jobs hold {total - free:g} of its {total:g} CPUs")
        time.sleep(0.5)


def _check_running(stopped: Future[Any]) -> None:
    if stopped.done():
        error = stopped.result()
        while error.__cause__:
            error = error.__cause__
        raise failure(str(error))
