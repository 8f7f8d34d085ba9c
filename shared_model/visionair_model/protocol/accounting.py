"""A device's privacy budget, in the rho of zero-concentrated privacy (Bun and Steinke 2016).

Costs in rho add up, and a device may go by its actual costs, whatever they depend on (Feldman and
Zrnic 2021). The conversion to ε is that of Canonne, Kamath and Steinke 2020, proposition 12, at the
best of many orders.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from visionair_model.arrays import Floats, Ints

DELTA = 1e-5
DEVICE_EPSILON = 8.0
"""A device's budget for life, over all servers together, unless its owner sets another."""
SPENDING_DAYS = 200.0
"""The budget may fall to 1/e of itself over this many days of new labels, so it never runs out."""
MOST_SHARE = 0.25
"""One contribution costs at most this share of the budget that is left."""
# A first label counts as this many new days, and a whole library as at most this many.
_FIRST_DAYS, _MOST_DAYS = 45, 150
# With labels on fewer days a device spends less: they teach little, and reveal those days.
_ENOUGH_DAYS = 4
_ORDERS = 1 + np.geomspace(0.01, 1e5, 3000)


@dataclass(frozen=True)
class Account:
    rho_spent: float = 0.0
    taught_until_day: float | None = None
    """Budget has been spent on the labels up to this ordinal day. Only later ones earn more."""
    contributions: int = 0

    def affordable_rho(self, epsilon: float, labelled_days: Ints) -> float:
        """Return what the next contribution may cost, which is 0 without new labels."""
        if not len(labelled_days):
            return 0
        new_days = labelled_days.max() - self._new_labels_since(labelled_days)
        share = min(-math.expm1(-new_days / SPENDING_DAYS), MOST_SHARE)
        enough_days = min(len(np.unique(labelled_days)) / _ENOUGH_DAYS, 1)
        return max(rho_of(epsilon) - self.rho_spent, 0) * share * enough_days**2

    def after_spending(self, rho: float, epsilon: float | None, labelled_days: Ints) -> Self:
        """Return the account with one more contribution, which cost `rho`."""
        until = self.taught_until_day
        if rho and epsilon:
            used_days = -SPENDING_DAYS * math.log1p(-rho / (rho_of(epsilon) - self.rho_spent))
            until = self._new_labels_since(labelled_days) + used_days
        return type(self)(self.rho_spent + rho, until, self.contributions + 1)

    def caught_up(self, contributions: int, epsilon: float) -> Self:
        """Return the account charged the most for contributions that a restored copy forgot."""
        if (forgotten := contributions - self.contributions) <= 0:
            return self
        left = max(rho_of(epsilon) - self.rho_spent, 0)
        spent = self.rho_spent + left * (1 - (1 - MOST_SHARE) ** forgotten)
        return type(self)(spent, self.taught_until_day, contributions)

    def most_spent_by(self, day: int, counted_on_day: int, epsilon: float) -> float:
        """Return the most rho that another copy can have spent since a server last counted."""
        if counted_on_day >= day - 1:
            return self.rho_spent
        since = min(self.taught_until_day or counted_on_day - _MOST_DAYS, counted_on_day)
        left = max(rho_of(epsilon) - self.rho_spent, 0)
        return self.rho_spent - left * math.expm1((since - day) / SPENDING_DAYS)

    def _new_labels_since(self, labelled_days: Ints) -> float:
        since = self.taught_until_day or labelled_days.min() - _FIRST_DAYS
        return float(np.clip(since, labelled_days.max() - _MOST_DAYS, labelled_days.max()))


def epsilon_of(rho: float, delta: float = DELTA) -> float:
    return max(float(np.min(_ORDERS * rho + _conversion_term(delta))), 0) if rho else 0.0


def rho_of(epsilon: float, delta: float = DELTA) -> float:
    return float(np.max((epsilon - _conversion_term(delta)) / _ORDERS))


def _conversion_term(delta: float) -> Floats:
    return np.asarray(np.log1p(-1 / _ORDERS) - np.log(delta * _ORDERS) / (_ORDERS - 1))
