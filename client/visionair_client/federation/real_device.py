"""A real device as the ClientApp sees it, with the limits on what a server can make it do."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from visionair_client.device import Device
from visionair_client.federation.client_app import DeclinedError, Participant
from visionair_client.federation.contributing import Contributor
from visionair_client.federation.visit import contributor_of, labelled_so_far, padded_duration
from visionair_client.membership import Membership
from visionair_model.arrays import Floats
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.protocol import wire
from visionair_model.protocol.messages import DeclineReason, TrainingTask
from visionair_model.protocol.query import Query

MAX_EPOCHS = 20
MIN_BATCH_SIZE = 8


class Allowance:
    """The time that a server may take of this device. It comes back evenly over an hour."""

    def __init__(self, seconds_an_hour: float) -> None:
        self._full = self._left = seconds_an_hour
        self._at, self._lock = time.monotonic(), threading.Lock()

    def spend(self, seconds: float) -> float:
        """Take `seconds` from the allowance, and return the share that is left."""
        with self._lock:
            elapsed, self._at = time.monotonic() - self._at, time.monotonic()
            self._left = min(self._left + elapsed * self._full / 3600, self._full) - seconds
            return self._left / self._full

    @property
    def share_left(self) -> float:
        return self.spend(0)

    @contextmanager
    def working(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.spend(time.monotonic() - started)


class RealDevice(Participant):
    """Reads the library afresh each time, so that a forgotten photo or a pause counts at once."""

    def __init__(self, membership: Membership, allowance: Allowance) -> None:
        self._membership, self._allowance = membership, allowance

    def examples(self, inputs: Inputs) -> Examples:
        with Device(self._membership.home) as device:
            return device.examples(inputs)

    def contributor(self) -> Contributor:
        return contributor_of(self._membership)

    def decline_reason(self, *, private: bool) -> DeclineReason | None:
        if self._membership.paused:
            return DeclineReason.PAUSED
        if not (private or self._membership.sends_exact_updates):
            return DeclineReason.UNMASKED
        return DeclineReason.TOO_MUCH_WORK if self._allowance.share_left <= 0 else None

    def vector(self, task: TrainingTask) -> Floats:
        if task.recipe.epochs > MAX_EPOCHS or task.recipe.batch_size < MIN_BATCH_SIZE:
            raise DeclinedError(DeclineReason.TOO_MUCH_WORK)
        return super().vector(task)

    def contribution(self, query: Query) -> bytes:
        """Answer a query. Every reason to decline is judged before the library is opened."""
        with padded_duration(wire.ANSWER_AFTER_S):
            own = labelled_so_far(self._membership.home, query.checkpoint.spec.inputs)
            return self.contributor().contribution(query, own)
