"""A round as a function: a state and the devices' summed update go in, a new state comes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.counts import Counts
from visionair_model.protocol.private_update import (
    counts_from,
    step_and_summary,
    summary_scale,
    summary_size,
)
from visionair_model.protocol.update import Update, clipped
from visionair_server.rounds.settings import Settings, Strategy
from visionair_server.rounds.warm_start import tempered, with_inherited

# FedAdam (Reddi et al. 2021, algorithm 2).
_ADAM_RATE = 0.005
_ADAM_DECAYS = (0.9, 0.99)
_ADAM_FLOOR = 1e-3
# Under differential privacy, the true number is not released.
_ASSUMED_PHOTOS_A_DEVICE = 20


@dataclass(frozen=True, eq=False)
class State:
    checkpoint: Checkpoint
    """The published one. Its provenance names the round that made it."""
    start: Checkpoint
    moments: Floats
    """FedAdam's running mean of the step, and of its square."""
    summary: Floats
    """How many noisy summaries were averaged, the variance left, and then their mean."""
    counts: Counts
    """The federation's own, without those that it inherited from the start."""
    round: int = 0
    """Rounds run, whether or not they published anything."""
    rollbacks: int = 0

    @classmethod
    def afresh(cls, checkpoint: Checkpoint, start: Checkpoint, rounds_run: int = 0) -> Self:
        """With no memory of earlier rounds' updates."""
        spec = checkpoint.spec
        moments, summary = np.zeros((2, *spec.shape), np.float32), np.zeros(2 + summary_size(spec))
        return cls(checkpoint, start, moments, summary, Counts.empty(spec), rounds_run)


def combined(updates: Sequence[Update], settings: Settings) -> Update:
    """The sum. The robust rule alone looks at single updates: it takes each weight's median."""
    total = Update(updates[0].spec, np.zeros(len(updates[0].vector)))
    for update in updates:
        np.add(total.vector, update.vector, out=total.vector)
    if settings.strategy == Strategy.MEDIAN:  # Yin et al. 2018
        median = np.median([update.step for update in updates], axis=0)
        total.vector[: median.size] = median.ravel() * total.weight
    return total


def apply_update(state: State, total: Update, settings: Settings, heard: int, online: int) -> State:
    """The state after this round, in which `heard` of the `online` devices made up `total`."""
    # Old counts fade as fast as devices are heard again, so the total stays near one count a photo.
    faded = (1 - heard / online) * state.counts.to_vector()
    counts = Counts.from_vector(total.spec, (faded + total.counts.to_vector()).astype(np.float32))
    return _stepped(replace(state, counts=counts), total.step, total.weight, settings, online)


def apply_private_update(
    state: State, noisy_mean: Floats, noise_sd: float, settings: Settings, devices: int
) -> State:
    """The same from a noisy mean, and from nothing else that the devices sent."""
    spec = state.checkpoint.spec
    step, summary = step_and_summary(spec, noisy_mean, settings.recipe_for(state.round).clip_norm)
    # Later rounds count for more, as their errors are those of a better model.
    averaged, variance, mean = state.summary[0] + 1, state.summary[1], state.summary[2:]
    share = 2 / (averaged + 1)
    variance = (1 - share) ** 2 * variance + (share * noise_sd * summary_scale(spec)) ** 2
    mean = (1 - share) * mean + share * summary
    photos = devices * _ASSUMED_PHOTOS_A_DEVICE
    counts = counts_from(spec, mean, math.sqrt(variance), photos)
    state = replace(state, counts=counts, summary=np.concatenate([[averaged, variance], mean]))
    return _stepped(state, step, photos, settings, devices)


def _stepped(state: State, step: Floats, photos: float, settings: Settings, devices: int) -> State:
    moments, weights = state.moments, state.checkpoint.weights
    if settings.strategy == Strategy.FEDADAM:
        decays = np.reshape(_ADAM_DECAYS, (2, 1, 1))
        moments = (decays * moments + (1 - decays) * np.stack([step, step**2])).astype(np.float32)
        step = _ADAM_RATE * moments[0] / (np.sqrt(moments[1]) + _ADAM_FLOOR)
    recipe = settings.recipe_for(state.round)
    step = tempered(step, weights, state.start, recipe, photos, state.counts.photos())
    checkpoint = Checkpoint(
        state.checkpoint.spec,
        weights + clipped(step, settings.recipe.clip_norm).astype(np.float32),
        with_inherited(state.counts, state.start.counts, devices),
        replace(state.checkpoint.provenance, round=state.round),
    )
    return replace(state, checkpoint=checkpoint, moments=moments)
