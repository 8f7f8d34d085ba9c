"""Which photos are held out, and which device holds which."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from visionair_model.errors import InputError
from visionair_model.model.spec import MEMBERS
from visionair_sim.datasets.samples import Sample
from visionair_sim.runs.plan import DEFAULT_DEVICES, HoldOut

NO_DEVICE = -1
_GROUPS_A_DEVICE = 2
MIN_GROUPS = 3


@dataclass(frozen=True)
class Split:
    train: list[Sample]
    test: list[Sample]


def splits(samples: Sequence[Sample], hold_out: HoldOut, folds: int, seed: int) -> list[Split]:
    labelled = [sample for sample in samples if sample.scorable]
    if hold_out is HoldOut.SITES:
        sites = sorted({sample.site for sample in labelled})
        if len(sites) < 2:
            raise InputError(
                "holding out sites needs labelled photos from two or more; use --hold-out days"
            )
        return [
            Split(
                [s for s in samples if s.site not in part and not s.scored_only],
                [s for s in samples if s.site in part],
            )
            for part in _parts(sites, folds, seed)
        ]
    groups = sorted({sample.group for sample in labelled})
    if len(groups) <= MIN_GROUPS:
        raise InputError(
            f"only {len(groups)} days or groups have labelled daylight photos; "
            f"holding some out needs {MIN_GROUPS + 1} or more"
        )
    if hold_out is HoldOut.DAYS:
        return [holding_out(samples, part) for part in _parts(groups, folds, seed)]
    return _forward_in_time(samples, labelled, folds)


def holding_out(samples: Sequence[Sample], groups: set[str]) -> Split:
    """Split off `groups`. Unlabelled photos of a test day also stay out of training."""
    test = [sample for sample in samples if sample.group in groups]
    test_days = {sample.day for sample in test} - {None}
    train = [
        s
        for s in samples
        if not (s.group in groups or s.scored_only or (s.pm25 is None and s.day in test_days))
    ]
    return Split(train, test)


def _parts(names: list[str], folds: int, seed: int) -> list[set[str]]:
    shuffled = np.random.default_rng(seed).permutation(names).tolist()
    return [set(shuffled[fold::folds]) for fold in range(min(folds, len(names)))]


def _forward_in_time(samples: Sequence[Sample], labelled: list[Sample], folds: int) -> list[Split]:
    """Test the later two thirds of the groups in blocks, each trained on the days before it."""
    starts: dict[str, date] = {}
    for sample in labelled:
        if sample.day is None:
            raise InputError(
                f"{sample.name}: has no time, which --hold-out time needs; add taken_at"
            )
        starts[sample.group] = min(starts.get(sample.group, sample.day), sample.day)
    ordered = sorted(starts, key=lambda group: (starts[group], group))
    later = ordered[max(MIN_GROUPS, len(ordered) // 3) :]
    result = []
    for block in np.array_split(later, min(folds, len(later))):
        split = holding_out(samples, set(block))
        earlier = [s for s in split.train if s.day and s.day < starts[block[0]]]
        result.append(Split(earlier, split.test))
    return result


def partition(table: pd.DataFrame, devices: int | None, seed: int) -> pd.DataFrame:
    """Give each row its fold and its device.

    Devices go to sites in proportion to their groups, and a site's groups go round its devices.
    There are never more devices than groups to give them. A site that is only tested gets
    `NO_DEVICE`.
    """
    group_number = pd.factorize(table["group"], sort=True)[0]
    training = table[~table["test"]]
    if (usable := training["group"].nunique()) < 2:
        raise InputError(
            f"training needs usable labelled photos on 2 or more days or groups, and has {usable}; "
            "label more days"
        )
    folds = {group: rank % MEMBERS for rank, group in enumerate(sorted(set(training["group"])))}
    groups_at = training.groupby("site")["group"].nunique()
    units = int(groups_at.sum())
    default = min(DEFAULT_DEVICES, max(units // _GROUPS_A_DEVICE, len(groups_at), min(units, 5)))
    count = min(devices or default, units)

    shares = np.ones(len(groups_at), int)
    for _ in range(count - len(groups_at)):
        shares[np.argmax((groups_at.to_numpy() - shares) / shares)] += 1
    rng = np.random.default_rng(seed)
    device = np.full(len(table), NO_DEVICE)
    rows_at = table.groupby(["site", "test"]).indices
    for site, share, first in zip(groups_at.index, shares, np.cumsum(shares) - shares, strict=True):
        for rows in (rows_at.get((site, side), []) for side in (False, True)):
            groups, which = np.unique(group_number[rows], return_inverse=True)
            device[rows] = (first + rng.permutation(len(groups))[which] % share) % count
    # A photo of unknown date is on its group's day.
    day = table["day"].where(table["day"] > 0, group_number + 1)
    return table.assign(
        device=device, day=day, fold=table["group"].map(folds).fillna(0).astype(int)
    )
