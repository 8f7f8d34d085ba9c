"""A change part of the way through a run: photos that no device held before it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from visionair_model.arrays import Floats, Ints
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress, no_progress
from visionair_sim.datasets.partition import Split
from visionair_sim.datasets.samples import Sample
from visionair_sim.datasets.table import measured
from visionair_sim.runs.plan import Scenario

IsNew = Callable[[Sample], bool]
_DAYS = 366


@dataclass(frozen=True, eq=False)
class Tables:
    """The same test photos, as devices measure them after the change and before it."""

    after: pd.DataFrame
    before: pd.DataFrame | None = None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        before = [part.before for part in parts if part.before is not None]
        return cls(
            pd.concat([part.after for part in parts], ignore_index=True),
            pd.concat(before, ignore_index=True) if before else None,
        )


def staged(
    split: Split, changes: dict[Scenario, IsNew | None], progress: OnProgress = no_progress
) -> dict[Scenario, Tables]:
    """Return each scenario's tables. Only its new photos are tested, and none is seen early."""
    whole = measured(split.train, split.test, progress)

    def tables(is_new: IsNew) -> Tables:
        old, tested = [s for s in split.train if not is_new(s)], list(filter(is_new, split.test))
        # A name alone is not enough: two cameras' manifests may use the same ones.
        listed = pd.MultiIndex.from_frame(whole[["name", "site", "day"]])
        new = listed.isin([(s.name, s.site, s.day.toordinal() if s.day else 0) for s in tested])
        after = whole[~whole["test"] | new]
        return Tables(after, measured(old, tested, progress) if old or tested else None)

    return {name: tables(is_new) if is_new else Tables(whole) for name, is_new in changes.items()}


def change_in(scenario: Scenario, train: Sequence[Sample]) -> IsNew | None:
    """Return the test of whether a real photo is new in the scenario, or None if it is steady."""
    labelled = [sample for sample in train if sample.scorable]
    if scenario is Scenario.SEASON:
        dated = [(s.day.timetuple().tm_yday, s.pm25) for s in labelled if s.day]
        if len(dated) < len(labelled):
            raise InputError("the season scenario needs every photo's time; add taken_at")
        return dirty_season(*map(np.array, zip(*dated, strict=True)))
    if scenario is Scenario.NEWCOMERS:
        if len(sites := sorted({sample.site for sample in labelled})) < 2:
            raise InputError("the newcomers scenario needs labelled photos from two or more sites")
        return lambda sample: sample.site in sites[1::2]
    return None


def dirty_season(day_of_year: Ints, pm25: Floats) -> IsNew:
    """Return the test of whether a photo is in the dirtier half of the year."""
    halves = (np.arange(_DAYS) - np.arange(_DAYS)[:, None]) % _DAYS < _DAYS // 2
    excess = np.bincount(day_of_year - 1, pm25 - pm25.mean(), _DAYS)
    dirty = halves[np.argmax(halves @ excess)]
    return lambda sample: bool(sample.day and dirty[sample.day.timetuple().tm_yday - 1])
