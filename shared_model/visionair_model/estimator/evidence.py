"""What a photo says about the air, as a likelihood of log PM2.5."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator.assumptions import FALSE_HAZE_REACH, FAR_SCENERY_CHANCE, GUESS_SPREAD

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

    def of_a_stranger(self, where: Mask | bool = True) -> "Evidence":
        """With the doubt of a scene that has no usual look to be compared with."""
        bound_only = self.bound_only + FAR_SCENERY_CHANCE * where * (1 - self.bound_only)
        return Evidence(self.log_pm25, (self.noise**2 + GUESS_SPREAD**2 * where) ** 0.5, bound_only)

    @property
    def precision(self) -> Floats:
        """How much each photo counts in a mean."""
        return np.asarray((1 - self.bound_only) / self.noise**2)

    def likelihood(self, log_pm25: Any, exp: Callable[[Any], Any] = np.exp) -> Any:
        """Of the values along one more axis. Written once for NumPy arrays and TensorFlow tensors.

        It is a normal curve that, on the cleaner side, falls no lower than a floor. The floor
        starts at `bound_only`, and sinks as more of the haze would have to be false.
        """
        excess = self.log_pm25[..., None] - log_pm25
        bell = exp(-((excess / self.noise[..., None]) ** 2) / 2)
        is_cleaner = (1 + excess / (abs(excess) + TINY)) / 2
        floor = self.bound_only[..., None] ** (1 + abs(excess) / FALSE_HAZE_REACH)
        return bell + is_cleaner * floor * (1 - bell) + TINY

    def slopes(self, prior: Floats, grid: Floats, label: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the label's log posterior, by `log_pm25`, log `noise` and the logit of `bound_only`.

        `prior` is photos x `grid`. Each is the slope of the log likelihood at the label, less its
        mean under the posterior.
        """
        at = np.column_stack([np.broadcast_to(grid, (len(label), len(grid))), label]).astype(
            np.float32
        )
        log_chance = np.log(self.bound_only)
        excess = self.log_pm25[..., None] - at
        distance, power = excess / self.noise[..., None], 1 + np.abs(excess) / FALSE_HAZE_REACH
        bell = np.exp(-distance * distance / 2)
        floor = np.exp(power * log_chance[..., None]) * (excess > 0)
        likelihood = bell + floor * (1 - bell) + TINY
        total = (prior * likelihood[..., :-1]).sum(axis=-1, keepdims=True)
        weights = np.concatenate([-prior / total, 1 / likelihood[..., -1:]], axis=-1)
        by_distance = weights * (1 - floor) * bell * distance
        by_log_floor = weights * floor * (1 - bell)
        return (
            by_log_floor.sum(axis=-1) * log_chance / FALSE_HAZE_REACH
            - by_distance.sum(axis=-1) / self.noise,
            (by_distance * distance).sum(axis=-1),
            (by_log_floor * power).sum(axis=-1) * (1 - self.bound_only),
        )
