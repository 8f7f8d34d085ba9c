"""Device-level differential privacy: the Gaussian mechanism on sums of vectors no longer than 1.

A round releases two noisy sums, the training's and the trial's, and is always charged for both.
No credit is taken for sampling: devices see who else was asked, and choose when they are online.
"""

import math
import random
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.errors import InputError
from visionair_model.model.spec import CURRENT, ModelSpec
from visionair_model.protocol.private_update import STEP_LENGTH
from visionair_model.protocol.update import MAX_COHORT, MIN_SURVIVORS
from visionair_server.rounds.settings import Settings

_TRIAL_SHARE = 0.04


@dataclass(frozen=True)
class Budget:
    rounds: int
    delta: float
    multiplier: float
    """Of the one Gaussian mechanism that a round's two amount to."""

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        if settings.epsilon is None:
            return None
        multiplier = _calibrated(settings.epsilon, settings.delta, settings.rounds)
        return cls(settings.rounds, settings.delta, multiplier)

    @property
    def training_sd(self) -> float:
        return self.multiplier / math.sqrt(1 - _TRIAL_SHARE)

    @property
    def trial_sd(self) -> float:
        return self.multiplier / math.sqrt(_TRIAL_SHARE)

    def least_cohort(self, spec: ModelSpec) -> int:
        """With fewer, the run's noise is longer than all its steps laid end to end."""
        return math.ceil(
            self.training_sd * math.sqrt(spec.weight_count / self.rounds) / STEP_LENGTH
        )

    def spent(self, releases: int) -> float:
        if not releases:
            return 0.0
        import dp_accounting

        accountant = dp_accounting.rdp.RdpAccountant()
        return float(accountant.compose(self._event(releases)).get_epsilon(self.delta))

    def _event(self, releases: int) -> Any:
        import dp_accounting

        both = [dp_accounting.GaussianDpEvent(sd) for sd in (self.training_sd, self.trial_sd)]
        return dp_accounting.SelfComposedDpEvent(dp_accounting.ComposedDpEvent(both), releases)


@cache
def _calibrated(epsilon: float, delta: float, rounds: int) -> float:
    import dp_accounting

    return float(
        dp_accounting.calibrate_dp_mechanism(
            dp_accounting.rdp.RdpAccountant,
            lambda multiplier: Budget(rounds, delta, multiplier)._event(rounds),
            epsilon,
            delta,
            dp_accounting.LowerEndpointAndGuess(0.01, 1),
        )
    )


def check_cohort(settings: Settings, devices: int, spec: ModelSpec = CURRENT) -> None:
    """Refuse settings that cannot work with so many devices in a round."""
    if settings.secure and not MIN_SURVIVORS <= devices <= MAX_COHORT:
        raise InputError(
            f"secure aggregation needs {MIN_SURVIVORS} to {MAX_COHORT} devices in each round, not "
            f"{devices}; change --per-round, or the number of devices"
        )
    if (budget := Budget.of(settings)) and devices < (least := budget.least_cohort(spec)):
        raise InputError(
            f"--epsilon {settings.epsilon:g}: with {devices} devices a round, the noise would "
            f"swamp what they learn; it needs {least} or more in each round "
            "(--per-round), or a larger epsilon"
        )


def noised(total: Floats, sd: float, rng: random.Random) -> Floats:
    return np.array([rng.normalvariate(float(entry), sd) for entry in total])
