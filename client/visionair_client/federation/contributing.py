"""A device's private contribution: its gradient, scaled to its budget, and masked or noised."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from random import Random
from typing import Any, Protocol

import numpy as np

from visionair_model.arrays import Floats, Mask
from visionair_model.model.descent import Factors, slopes_along, summed_gradient
from visionair_model.model.examples import Examples
from visionair_model.model.trainer import row_gradients
from visionair_model.protocol.accounting import Account
from visionair_model.protocol.keys import KeyPair
from visionair_model.protocol.masking import packed
from visionair_model.protocol.noise import NOISE_SD, discrete_gaussian
from visionair_model.protocol.query import SHARE_FOR_LENGTH, Contribution, Query
from visionair_model.protocol.update import clipped, length

UNCONFIRMED = "unconfirmed_contribution"
"""This note holds the last contribution's bytes, so that sending it again costs no budget."""
_ROWS = 256
# Older labels would keep the model from following a change.
_REMEMBERED_DAYS = 365


class Notes(Protocol):
    """What a device remembers, as values that JSON can hold."""

    def note(self, name: str) -> Any: ...

    def keep_notes(self, values: Mapping[str, Any]) -> None:
        """Store all of the values or none, durably, before returning."""


@dataclass(frozen=True)
class Contributor:
    notes: Notes
    epsilon: float | None
    """The device's budget for life. None leaves a simulated device's limit to its run."""
    rng: Random
    adds_own_noise: bool = False
    """Whether it adds the whole noise itself, even where helpers would mask its numbers."""

    def contribution(
        self, query: Query, own: Examples, tampered: Callable[[Floats], Floats] = np.asarray
    ) -> bytes:
        """Charge the budget for an answer to `query`, and only then return the answer's bytes.

        A device without new labels contributes zeros, so nobody learns when its labels came. Only a
        simulation's mods pass `tampered`.
        """
        if (earlier := self.unconfirmed()) and earlier.startswith(query.digest):
            return earlier
        account, longest = self.account(), query.longest
        if self.epsilon is not None:
            longest = min(longest, (2 * account.affordable_rho(self.epsilon, own.day)) ** 0.5)
        longest *= bool(len(own))
        step: Floats = np.zeros(query.size - 1)
        if longest:
            step = clipped_step(query, own, self.rng.getrandbits(64))
        unit = np.append(step * (1 - SHARE_FOR_LENGTH**2) ** 0.5, SHARE_FOR_LENGTH)
        # Round towards zero, so that the vector cannot grow longer.
        numbers = np.trunc(unit * longest * NOISE_SD).astype(np.int64)
        cost_rho = float(numbers @ numbers) / (2 * NOISE_SD**2)
        account = account.after_spending(cost_rho, self.epsilon, own.day)
        numbers[:-1] = tampered(numbers[:-1])
        if query.terms and not self.adds_own_noise:
            protected = query.terms.masked(numbers, KeyPair())
        else:
            protected = packed(numbers + discrete_gaussian(NOISE_SD**2, query.size, self.rng))
        content = Contribution(query.digest, account.contributions, protected).to_bytes()
        self.notes.keep_notes(asdict(account) | {UNCONFIRMED: content.hex()})
        return content

    def unconfirmed(self) -> bytes:
        return bytes.fromhex(self.notes.note(UNCONFIRMED) or "")

    def account(self) -> Account:
        noted = {item.name: self.notes.note(item.name) for item in fields(Account)}
        return Account(**{name: value for name, value in noted.items() if value is not None})

    def catch_up(self, serial: int) -> int:
        """Charge for contributions that a restored backup forgot, and return how many."""
        account = self.account()
        if self.epsilon is None or serial <= account.contributions:
            return 0
        self.notes.keep_notes(asdict(account.caught_up(serial, self.epsilon)))
        return serial - account.contributions


def clipped_step(query: Query, own: Examples, seed: int) -> Floats:
    """Return the descent step along the query's directions, clipped to a length of 1.

    A step that is not finite gives zeros: declining would reveal what the noise does not cover.
    """
    recent = own.where(own.day > own.day.max() - _REMEMBERED_DAYS)
    with np.errstate(all="ignore"):
        rows, factors = row_gradients(query.checkpoint, recent, _ROWS, np.random.default_rng(seed))
        is_odd = np.unique(recent.fold[rows], return_inverse=True)[1] % 2 == 1
        halves = [_step_of(query, factors, half) for half in (is_odd, ~is_odd)]
        # Where the loss curves more than the public photos' 1, the step would overshoot. Each half
        # of the rows estimates the curvature as its mean squared slope along the other half's step.
        # That also shortens the step of labels far from the model, as a faulty sensor's are.
        slopes = [
            slopes_along(factors, query.checkpoint.spec.split(query.weights_step(unit)))
            for unit in (half / max(length(half), 1e-9) for half in halves)
        ]
        curvature = np.mean(np.where(is_odd, slopes[1], slopes[0]) ** 2)
        step = (halves[0] + halves[1]) / max(curvature, 1)
    step = step.astype(float) / query.clip_norm
    return clipped(step, 1) if np.isfinite(step).all() else np.zeros(len(step))


def _step_of(query: Query, factors: Factors, rows: Mask) -> Floats:
    """Return these rows' share of the negative mean gradient, along the query's directions."""
    chosen = {name: (given, slopes * rows[:, None]) for name, (given, slopes) in factors.items()}
    gradient = summed_gradient(chosen).ravel()
    return np.asarray(-np.einsum("dw,w->d", query.full_directions, gradient) / _ROWS)
