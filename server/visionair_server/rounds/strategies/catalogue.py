"""Strategies by name, and what each needs to see of a round."""

from collections.abc import Iterator
from typing import Any

from visionair_model.protocol.flower import stock
from visionair_server.rounds.factory import Factory
from visionair_server.rounds.strategies.fedadam import FedAdam
from visionair_server.rounds.strategies.fedprox import FedProx
from visionair_server.rounds.strategies.median import Median

STRATEGIES = Factory(
    "strategy",
    {"fedavg": stock.FedAvg, "fedprox": FedProx, "fedadam": FedAdam, "median": Median},
    stock.__name__,
)
_FROM_THE_MEAN = (stock.FedAvg, stock.FedAvgM, stock.FedAdagrad, stock.FedAdam, stock.FedYogi)


def with_wrapped(strategy: stock.Strategy) -> Iterator[Any]:
    """Yield the strategy, and any that it wraps as Flower's privacy wrappers do."""
    yield strategy
    if isinstance(inner := getattr(strategy, "strategy", None), stock.Strategy):
        yield from with_wrapped(inner)


def needs_only_mean(strategy: stock.Strategy) -> bool:
    """Return whether it can work from a sum. A class that aggregates anew must say so."""
    if getattr(strategy, "weighted_by_key", "num-examples") != "num-examples":
        return False
    for kind in type(strategy).__mro__:
        if "needs_only_mean" in vars(kind):
            return bool(vars(kind)["needs_only_mean"])
        if "aggregate_train" in vars(kind):
            return kind in _FROM_THE_MEAN
    return False
