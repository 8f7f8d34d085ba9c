"""Dealing the training photos out anew, to see what uneven data does to a federation.

Only who trains on a photo changes. Every partition is scored alike, by the photos' own sites.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from visionair_model.arrays import Ints
from visionair_model.errors import InputError
from visionair_server.rounds.factory import Factory

Partition = Callable[[pd.DataFrame, int, np.random.Generator], Any]
"""From the training photos and the number of devices to each photo's device, counted from 0."""
LEVELS = 5
NO_TRAINER = -1


def levels_of(pm25: Any) -> Ints:
    """Return each label's quintile, from 0 for the cleanest."""
    return np.asarray(np.argsort(np.argsort(pm25, kind="stable")) * LEVELS // len(pm25))


@dataclass(frozen=True)
class BySite:
    def __call__(self, photos: pd.DataFrame, devices: int, rng: np.random.Generator) -> Ints:
        return np.unique(photos["device"], return_inverse=True)[1]


@dataclass(frozen=True)
class Iid:
    def __call__(self, photos: pd.DataFrame, devices: int, rng: np.random.Generator) -> Ints:
        return rng.permutation(len(photos)) % devices


@dataclass(frozen=True)
class Dirichlet:
    """Devices of equal size, each with its own mix of PM2.5 levels (Hsu, Qi and Brown 2019).

    `alpha` is each level's concentration: at 0.1 a device holds one or two, and at 100 all five.
    """

    alpha: float = 0.5

    def __post_init__(self) -> None:
        if not 1e-3 <= self.alpha <= 1e6:
            raise ValueError("alpha must be from 0.001 to 1e6")

    def __call__(self, photos: pd.DataFrame, devices: int, rng: np.random.Generator) -> Ints:
        level, dealt = levels_of(photos["pm25"].to_numpy()), np.empty(len(photos), int)
        left = [rng.permutation(np.flatnonzero(level == one)).tolist() for one in range(LEVELS)]
        # The floor serves a device whose own levels have run out.
        mixes = rng.dirichlet(np.full(LEVELS, self.alpha), devices) + 1e-12
        for device in np.arange(len(photos)) % devices:
            mix = mixes[device] * list(map(bool, left))
            dealt[left[rng.choice(LEVELS, p=mix / mix.sum())].pop()] = device
        return dealt


@dataclass(frozen=True)
class Quantity:
    """Photos at random, in amounts whose logarithms have the standard deviation `sigma`."""

    sigma: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.sigma <= 10:
            raise ValueError("sigma must be from 0 to 10")

    def __call__(self, photos: pd.DataFrame, devices: int, rng: np.random.Generator) -> Ints:
        shares = rng.lognormal(0, self.sigma, devices)
        amounts = 1 + rng.multinomial(len(photos) - devices, shares / shares.sum())
        return rng.permutation(np.repeat(np.arange(devices), amounts))


PARTITIONS = Factory(
    "partition", {"site": BySite, "iid": Iid, "dirichlet": Dirichlet, "quantity": Quantity}
)


def dealt_anew(table: pd.DataFrame, deal: Partition, seed: int) -> pd.DataFrame:
    """Return the table with the column `trainer`. `deal` never sees a held-out photo."""
    if isinstance(deal, BySite):
        return table
    trains = ~table["test"].to_numpy()
    photos = table[trains].drop(columns=["test", "refused", "fold"]).reset_index(drop=True)
    devices = photos["device"].nunique()
    answer = deal(photos.copy(), devices, np.random.default_rng([seed, 2]))
    if isinstance(answer, pd.Series) and answer.index.sort_values().equals(photos.index):
        answer = answer.sort_index()  # it may be a column of the photos in another order
    dealt = np.asarray(answer)
    is_whole = dealt.shape == (trains.sum(),) and dealt.dtype.kind in "iub"
    if not (is_whole and dealt.min() >= 0 and dealt.max() < devices):
        raise InputError(
            f"a partition must give each of the {trains.sum()} photos its device, as a whole "
            f"number from 0 to {devices - 1}"
        )
    trainer = np.full(len(table), NO_TRAINER)
    trainer[trains] = dealt
    return table.assign(trainer=trainer)


def trainers_of(training: pd.DataFrame) -> "pd.Series[int]":
    """Return the device that trains on each of these rows."""
    return training["trainer" if "trainer" in training else "device"]
