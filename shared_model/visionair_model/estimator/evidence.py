"""What a photo says about the air, as a likelihood of log PM2.5."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator.assumptions import FALSE_HAZE_REACH, FAR_SCENERY_CHANCE

TINY = 1e-20
"""This is added to every likelihood, so that no photo rules a value out altogether."""


def floored_normal(distance: Any, floor: Any, exp: Callable[[Any], Any] = np.exp) -> Any:
    """Return the likelihood, which falls from 1 to `floor`, and the normal curve that shapes it."""
    bell = exp(-distance * distance / 2)
    return bell + floor * (1 - bell) + TINY, bell


class Evidence(NamedTuple):
    """The network's three outputs. The last axis of each has a value for each photo."""

    log_pm25: Any
    """The log PM2.5 that would explain the haze. A first axis may be by ensemble member."""
    noise: Any
    """The standard deviation of `log_pm25`."""
    bound_only: Any
    """The chance that `log_pm25` is only an upper bound, because water or flare made the haze."""

    def averaged(self) -> "Evidence":
        """Return the evidence with the mean of the members' values."""
        return self._replace(log_pm25=self.log_pm25.mean(axis=0))

    def held_out(self, fold: Ints) -> "Evidence":
        """Return each photo's evidence from the member that never trained on its fold."""
        return self._replace(log_pm25=self.log_pm25[fold, np.arange(len(fold))])

    def at_unknown_view(self, where: Mask | bool = True) -> "Evidence":
        """Raise `bound_only` for a scene that has no baseline, and so may just be far away."""
        bound_only = self.bound_only + FAR_SCENERY_CHANCE * where * (1 - self.bound_only)
        return self._replace(bound_only=bound_only)

    @property
    def precision(self) -> Floats:
        """Each photo's weight in a mean: its inverse variance, if it is more than a bound."""
        return np.asarray((1 - self.bound_only) / self.noise**2)

    def likelihood(
        self, log_pm25: Any, exp: Callable[[Any], Any] = np.exp, *, in_training: bool = False
    ) -> Any:
        """Return the likelihood of `log_pm25` along one more axis, for arrays or Keras's tensors.

        It is a normal curve that, on the cleaner side, falls no lower than `bound_only`. Training
        learns that floor. In an answer it sinks as more of the haze would have to be false, so that
        a small chance of fog cannot explain away the thickest smoke.
        """
        excess = self.log_pm25[..., None] - log_pm25
        # This is `excess > 0`, in arithmetic that both arrays and Keras's tensors have.
        is_cleaner = (1 + excess / (abs(excess) + TINY)) / 2
        floor = self.bound_only[..., None]
        if not in_training:
            floor = floor ** (1 + abs(excess) / FALSE_HAZE_REACH)
        return floored_normal(excess / self.noise[..., None], is_cleaner * floor, exp)[0]

    def log_posterior_gradient(
        self, prior: Floats, grid: Floats, label: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the gradient of the label's log posterior by each of the network's three outputs.

        Those are `log_pm25`, the log of `noise` and the logit of `bound_only`. `prior` is photos x
        `grid`. Each is the log likelihood's gradient at the label, less its posterior mean.
        """
        grids = np.broadcast_to(grid, (len(label), len(grid)))
        at = np.column_stack([grids, label]).astype(np.float32)
        distance = (at - self.log_pm25[..., None]) / self.noise[..., None]
        floor = self.bound_only[..., None] * (distance < 0)
        likelihood, bell = floored_normal(distance, floor)
        total = (prior * likelihood[..., :-1]).sum(axis=-1, keepdims=True)
        weights = np.concatenate([-prior / total, 1 / likelihood[..., -1:]], axis=-1)
        by_distance = weights * (1 - floor) * bell * distance
        return (
            by_distance.sum(axis=-1) / self.noise,
            (by_distance * distance).sum(axis=-1),
            (weights * floor * (1 - bell)).sum(axis=-1) * (1 - self.bound_only),
        )
