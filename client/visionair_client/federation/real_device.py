"""A real device as the ClientApp sees it, with the limits on what a server can make it do."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from visionair_client.device import Device
from visionair_client.estimating.predictor import Predictor
from visionair_client.federation.client_app import Participant
from visionair_client.federation.masking import DeclinedError
from visionair_client.membership import Membership
from visionair_model.arrays import Floats
from visionair_model.errors import InputError
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.network import evidence_of
from visionair_model.protocol.accounting import rho_of
from visionair_model.protocol.messages import MAX_ANSWER_AFTER_S, DeclineReason, Training

MAX_EPOCHS = 20
MIN_BATCH_SIZE = 8
_DAYS_TO_JUDGE = 5
# A share of the mean error, and an error in log PM2.5.
_CLEARLY_WORSE, _NEGLIGIBLE = 0.1, 0.02
# For average inputs a model says about 3.4; this is from clean air to far beyond the worst smog.
_BELIEVABLE_LOG_PM25 = (-2, 10)


class Allowance:
    """The time that a server may take of this device. It comes back evenly over an hour."""

    def __init__(self, seconds_an_hour: float) -> None:
        self._full = self._left = seconds_an_hour
        self._at, self._lock = time.monotonic(), threading.Lock()

    def spend(self, seconds: float) -> float:
        """Returns the share that is left."""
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

    def __init__(self, home: Path, allowance: Allowance) -> None:
        self._home, self._allowance = home, allowance

    def examples(self, inputs: Inputs) -> Examples:
        with Device(self._home) as device:
            return device.examples(inputs)

    def receive(self, checkpoint: Checkpoint) -> None:
        spec = checkpoint.spec
        with np.errstate(all="ignore"):
            average = np.zeros((1, len(spec.inputs)))
            typical = evidence_of(spec, checkpoint.weights, average).log_pm25.mean()
        if not _BELIEVABLE_LOG_PM25[0] < typical < _BELIEVABLE_LOG_PM25[1]:
            raise InputError("the checkpoint gives absurd estimates; tell the server's operator")
        with Device(self._home) as device:
            if _is_clearly_worse(checkpoint, device):
                raise InputError(
                    "the checkpoint does clearly worse on this device's labelled days, so the "
                    "earlier one stays in use"
                )
            device.receive(checkpoint)

    def decline_reason(self, *, masked: bool) -> DeclineReason | None:
        with Membership(self._home) as membership:
            if membership.paused:
                return DeclineReason.PAUSED
            if not masked and not membership.note("allows_unmasked"):
                return DeclineReason.UNMASKED
        return DeclineReason.TOO_MUCH_WORK if self._allowance.share_left <= 0 else None

    def rho_left(self) -> float:
        with Membership(self._home) as membership:
            return rho_of(membership.epsilon) - membership.rho_spent

    def spend(self, rho: float) -> None:
        with Membership(self._home) as membership:
            membership.spend(rho)

    def vector(self, task: Training) -> Floats:
        """Every reason to decline is judged before the library is opened."""
        started = time.monotonic()
        if task.recipe.epochs > MAX_EPOCHS or task.recipe.batch_size < MIN_BATCH_SIZE:
            raise DeclinedError(DeclineReason.TOO_MUCH_WORK)
        if not 0 <= task.answer_after_s <= MAX_ANSWER_AFTER_S:
            raise DeclinedError(DeclineReason.TOO_MUCH_WORK)
        with Membership(self._home) as membership:
            if not task.noise and not membership.note("allows_unmasked"):
                raise DeclinedError(DeclineReason.NO_NOISE)
        try:
            return super().vector(task)
        finally:
            if task.answer_after_s:
                time.sleep((started - time.monotonic()) % task.answer_after_s)

    def step(self, task: Training, own: Examples) -> Floats:
        """Only a device with labels can fail here, so a failure counts as a step that diverged."""
        try:
            return super().step(task, own)
        except (ArithmeticError, TypeError, ValueError):
            return np.full(task.checkpoint.spec.shape, np.nan)


def _is_clearly_worse(checkpoint: Checkpoint, device: Device) -> bool:
    """Than the one in use, on held-out days. The server is not told."""

    def error(model: Checkpoint) -> float:
        own = device.examples(model.spec.inputs)
        if len(np.unique(own.day)) < _DAYS_TO_JUDGE:
            return 0
        errors = np.abs(to_log(Predictor(model, own).held_out().pm25) - own.log_pm25)
        return float(np.average(errors, weights=own.weight))

    return error(checkpoint) > (1 + _CLEARLY_WORSE) * error(device.shared_model()) + _NEGLIGIBLE
