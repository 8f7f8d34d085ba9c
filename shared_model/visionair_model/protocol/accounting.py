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
"""All that a device ever gives away, to every server together, unless its owner says otherwise."""
SPENDING_DAYS = 200.0
"""So many days of new labels may cost all but 1/e of what is left, so it never runs out."""
MOST_SHARE = 0.25
"""Of what is left, for one contribution."""
# A first label counts as so many days of news, and a whole library as no more than so many.
_FIRST_DAYS, _MOST_DAYS = 45, 150
# Fewer days of photos say little about the air, and much about those days.
_TELLING_DAYS = 4
_ORDERS = 1 + np.geomspace(0.01, 1e5, 3000)


@dataclass(frozen=True)
class Account:
    rho_spent: float = 0.0
    taught_until_day: float | None = None
    """Labels after this day are news. It is an ordinal, and moves on as the budget is spent."""
    contributions: int = 0

    def affordable_rho(self, epsilon: float, labelled_days: Ints) -> float:
        """For the next contribution. It is 0 for a device with nothing new to teach."""
        if not len(labelled_days):
            return 0
        news_days = labelled_days.max() - self._news_from(labelled_days)
        share = min(-math.expm1(-news_days / SPENDING_DAYS), MOST_SHARE)
        telling = min(len(np.unique(labelled_days)) / _TELLING_DAYS, 1)
        return max(rho_of(epsilon) - self.rho_spent, 0) * share * telling**2

    def after_spending(self, rho: float, epsilon: float | None, labelled_days: Ints) -> Self:
        until = self.taught_until_day
        if rho and epsilon:
            used_days = -SPENDING_DAYS * math.log1p(-rho / (rho_of(epsilon) - self.rho_spent))
            until = self._news_from(labelled_days) + used_days
        return type(self)(self.rho_spent + rho, until, self.contributions + 1)

    def caught_up(self, contributions: int, epsilon: float) -> Self:
        """With the most that could have gone on any that a server has, and this copy forgot."""
        if (forgotten := contributions - self.contributions) <= 0:
            return self
        left = max(rho_of(epsilon) - self.rho_spent, 0)
        spent = self.rho_spent + left * (1 - (1 - MOST_SHARE) ** forgotten)
        return type(self)(spent, self.taught_until_day, contributions)

    def _news_from(self, labelled_days: Ints) -> float:
        since = self.taught_until_day or labelled_days.min() - _FIRST_DAYS
        return float(np.clip(since, labelled_days.max() - _MOST_DAYS, labelled_days.max()))


def epsilon_of(rho: float, delta: float = DELTA) -> float:
    return max(float(np.min(_ORDERS * rho + _slack(delta))), 0) if rho else 0.0


def rho_of(epsilon: float, delta: float = DELTA) -> float:
    return float(np.max((epsilon - _slack(delta)) / _ORDERS))


def _slack(delta: float) -> Floats:
    return np.asarray(np.log1p(-1 / _ORDERS) - np.log(delta * _ORDERS) / (_ORDERS - 1))
