"""The state that a server carries from round to round, and how a step changes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.update import Update


@dataclass(frozen=True, eq=False)
class State:
    checkpoint: Checkpoint
    """This is the published checkpoint. Its provenance names the round that made it."""
    start: Checkpoint
    strategy_state: bytes
    private_step: Floats
    """The private steps so far add up to this. Exact rounds do not pull it back."""
    round: int = 0
    """This many rounds have run, whether or not they published anything."""
    rollbacks: int = 0
    private_contributions: float = 0.0
    """About this many of the contributions behind `private_step` came from new labels."""

    @classmethod
    def afresh(cls, checkpoint: Checkpoint, start: Checkpoint, rounds_run: int = 0) -> Self:
        """Return a state that keeps nothing of earlier rounds' updates."""
        return cls(checkpoint, start, b"", np.zeros(checkpoint.spec.shape), rounds_run)


def summed(updates: Sequence[Update]) -> Update:
    total = Update(updates[0].spec, np.zeros(len(updates[0].vector)))
    for update in updates:
        np.add(total.vector, update.vector, out=total.vector)
    return total


def apply_step(state: State, step: Floats) -> State:
    checkpoint = replace(
        state.checkpoint,
        weights=state.checkpoint.weights + step.astype(np.float32),
        provenance=replace(state.checkpoint.provenance, round=state.round),
    )
    return replace(state, checkpoint=checkpoint)
