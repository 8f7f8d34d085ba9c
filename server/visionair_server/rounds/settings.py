"""How a federation is run."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from visionair_model.errors import InputError
from visionair_model.model.recipe import Recipe
from visionair_model.protocol.accounting import DELTA, DEVICE_EPSILON

ROBUST = "median"
"""The one strategy for which a real server asks for unmasked updates."""
_MAX_SEED = 2**32 - 1  # scikit-learn's, which trains the rivals
REAL_PER_ROUND = 100
"""The default of a real server, for the open cameras of one round."""
PRIVATE_ROUNDS = 30
"""The default under differential privacy, where every round costs some of the budget."""


@dataclass(frozen=True)
class Settings:
    rounds: int = 300
    """With `epsilon`, the budget is spread over this many rounds."""
    per_round: int = 10
    strategy: str = "fedavg"
    """The strategy's name and arguments, as `factory` reads them."""
    seed: int = 0
    deadline_s: float = 60.0
    """A reply later than this is left out of its round."""
    recipe: Recipe = field(default_factory=Recipe)
    secure: bool = False
    """Devices mask their updates, and the server sees only the sum."""
    private: bool = False
    """Devices answer occasional queries, each within its own budget, as in a real network."""
    epsilon: float | None = None
    """Every round is a private query, within this budget for the whole run."""
    delta: float = DELTA

    def __post_init__(self) -> None:
        if self.rounds < 1 or self.per_round < 1:
            raise InputError("rounds and devices per round must be 1 or more")
        if not 0 <= self.seed <= _MAX_SEED:
            raise InputError(f"choose a seed from 0 to {_MAX_SEED}")
        if not ((self.epsilon is None or 0.01 <= self.epsilon <= 50) and 0 < self.delta <= 1e-3):
            raise InputError("choose --epsilon from 0.01 to 50, and --delta above 0, up to 0.001")

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), recipe=Recipe(**stored["recipe"]))

    @property
    def noisy(self) -> bool:
        """Whether there are private queries, under either kind of budget."""
        return self.private or self.epsilon is not None

    @property
    def device_epsilon(self) -> float:
        """In a simulation of the deployed protocol, this is each device's budget for life."""
        return self.epsilon or DEVICE_EPSILON

    @property
    def privacy(self) -> str:
        """Describe in words what protects the devices' updates."""
        if self.strategy == ROBUST:
            return "robust aggregation of unmasked updates"
        if self.noisy:
            return "secure aggregation and differential privacy"
        return "secure aggregation" if self.secure else "unmasked updates"

    def protocol(self, *, is_deployed: bool) -> str:
        """Return a simulation's protocol, in words."""
        if is_deployed:
            return f"the deployed protocol, ε = {self.device_epsilon:g} for each device"
        if self.epsilon is not None:
            return f"private rounds, ε = {self.epsilon:g} for the run"
        return f"exact rounds{', masked but' * self.secure} without noise"

    def recipe_for(self, round_number: int) -> Recipe:
        """Return a round's recipe. Its rate decays, so that a few devices cannot jolt the model.

        The decay ends at a fifth, so that a long-lived federation still follows the seasons.
        """
        slowing = max(1 / math.sqrt(1 + round_number / 20), 0.2)
        return replace(self.recipe, learning_rate=max(self.recipe.learning_rate * slowing, 1e-6))
