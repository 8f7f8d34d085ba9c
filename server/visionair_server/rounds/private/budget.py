"""A run's own privacy budget. Every real device also keeps one, whatever the server asks for."""

import math
from dataclasses import dataclass
from typing import Self

from visionair_model.errors import InputError
from visionair_model.protocol.accounting import epsilon_of, rho_of
from visionair_model.protocol.update import MAX_COHORT, MIN_DEVICES
from visionair_server.rounds.settings import Settings

_LEAST_LENGTH = 1e-4


@dataclass(frozen=True)
class Budget:
    """`--epsilon` is split evenly among the rounds, with no amplification by sampling."""

    rounds: int
    delta: float
    rho_per_round: float

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        if settings.epsilon is None:
            return None
        rho = rho_of(settings.epsilon, settings.delta)
        return cls(settings.rounds, settings.delta, rho / settings.rounds)

    @property
    def longest(self) -> float:
        """Return the greatest length of a contribution, in units of its noise."""
        return math.sqrt(2 * self.rho_per_round)

    def spent(self, releases: int) -> float:
        return epsilon_of(releases * self.rho_per_round, self.delta)


def check_cohort(settings: Settings, devices: int) -> None:
    """Refuse settings that cannot work with so many devices in a round."""
    if (settings.secure or settings.noisy) and not MIN_DEVICES <= devices <= MAX_COHORT:
        raise InputError(
            f"{'secure aggregation' if settings.secure else '--epsilon'} needs {MIN_DEVICES} to "
            f"{MAX_COHORT} devices in each round, not {devices}; change --per-round, or the number "
            "of devices"
        )
    if (budget := Budget.of(settings)) and budget.longest < _LEAST_LENGTH:
        raise InputError(
            f"--epsilon {settings.epsilon:g} over {settings.rounds} rounds leaves nothing but "
            "noise in each; choose fewer rounds, or a larger epsilon"
        )
