"""What a photo says about the air, as a likelihood of log PM2.5."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator.assumptions import (
    FALSE_HAZE_REACH,
    FAR_SCENERY_CHANCE,
)

TINY = 1e-20
"""No photo rules anything out altogether."""


class Evidence(NamedTuple):
    """The network's three outputs. The last axis of each has a value for each photo."""

    log_pm25: Any
    """What would explain the photo's haze. It may have a first axis for the members."""
    noise: Any
    """The standard deviation of that."""
    bound_only: Any
    """The chance that it is only an upper bound, as where water or flare makes the haze."""

    def averaged(self) -> "Evidence":
        """With the mean of the members."""
        return self._replace(log_pm25=self.log_pm25.mean(axis=0))

    def held_out(self, fold: Ints) -> "Evidence":
        """For each photo, from the member that never trained on its fold."""
        return self._replace(log_pm25=self.log_pm25[fold, np.arange(len(fold))])

    def at_unknown_view(self, where: Mask | bool = True) -> "Evidence":
        """For a scene that has no usual look to be compared with, and may just be far away."""
        bound_only = self.bound_only + FAR_SCENERY_CHANCE * where * (1 - self.bound_only)
        return self._replace(bound_only=bound_only)

    @property
    def precision(self) -> Floats:
        """How much each photo counts in a mean."""
        return np.asarray((1 - self.bound_only) / self.noise**2)

    def likelihood(
        self, log_pm25: Any, exp: Callable[[Any], Any] = np.exp, *, in_training: bool = False
    ) -> Any:
        """Of the values along one more axis. Written once for NumPy arrays and TensorFlow tensors.

        It is a normal curve that, on the cleaner side, falls no lower than `bound_only`. Training
        learns that floor. In an answer it sinks as more of the haze would have to be false, so
        that a small chance of fog cannot explain away the thickest smoke.
        """
        excess = self.log_pm25[..., None] - log_pm25
        distance = excess / self.noise[..., None]
        bell = exp(-distance * distance / 2)
        is_cleaner = (1 + excess / (abs(excess) + TINY)) / 2
        floor = self.bound_only[..., None]
        if not in_training:
            floor = floor ** (1 + abs(excess) / FALSE_HAZE_REACH)
        return bell + is_cleaner * floor * (1 - bell) + TINY

    def log_posterior_gradient(
        self, prior: Floats, grid: Floats, label: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Of the label's log posterior, by `log_pm25`, log `noise` and the logit of `bound_only`.

        `prior` is photos x `grid`. Each is the slope of the log likelihood at the label, less its
        mean under the posterior.
        """
        at = np.column_stack([np.broadcast_to(grid, (len(label), len(grid))), label]).astype(
            np.float32
        )
        noise, chance = self.noise[..., None], self.bound_only[..., None]
        distance = (at - self.log_pm25[..., None]) / noise
        bell, floor = np.exp(-distance * distance / 2), chance * (distance < 0)
        likelihood = bell + floor * (1 - bell) + TINY
        total = (prior * likelihood[..., :-1]).sum(axis=-1, keepdims=True)
        weights = np.concatenate([-prior / total, 1 / likelihood[..., -1:]], axis=-1)
        by_distance = weights * (1 - floor) * bell * distance
        return (
            by_distance.sum(axis=-1) / self.noise,
            (by_distance * distance).sum(axis=-1),
            (weights * floor * (1 - bell)).sum(axis=-1) * (1 - self.bound_only),
        )
