"""Labelled photos, reduced to what training needs."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator.assumptions import DAYS_OF_ONE_WEATHER
from visionair_model.estimator.scale import to_log
from visionair_model.model.seen_inputs import INPUT_EDGES, bin_of

NO_VIEW = -1
_PHOTOS_THAT_COUNT_A_DAY = 12


@dataclass(frozen=True, eq=False)
class Examples:
    inputs: Floats
    """Scaled rows, in the order of the inputs of the model that they are for."""
    pm25: Floats
    day: Ints
    fold: Ints
    """The member of the network that never trains on this row. One day has one fold."""
    view: Ints
    """Rows with the same number share a calibration; `NO_VIEW` where the view is unknown."""

    def __len__(self) -> int:
        return len(self.pm25)

    def where(self, rows: Mask | Ints) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def labelled(self) -> Self:
        return self.where(~np.isnan(self.pm25))

    @cached_property
    def log_pm25(self) -> Floats:
        return to_log(self.pm25)

    @cached_property
    def photos_that_day(self) -> Ints:
        """Counts, for each row, the rows with its view and day."""
        _, which, counts = np.unique(
            (self.view.astype(np.int64) << 32) + self.day, return_inverse=True, return_counts=True
        )
        return counts[which]

    @cached_property
    def weeks_of_its_day(self) -> Floats:
        """Return the share of a week that each row's day adds to its view's earlier days."""
        days, which = np.unique((self.view.astype(np.int64) << 32) + self.day, return_inverse=True)
        gaps = np.diff(days, prepend=days[:1] - DAYS_OF_ONE_WEATHER)
        return np.asarray(np.minimum(gaps / DAYS_OF_ONE_WEATHER, 1)[which])

    @cached_property
    def weight(self) -> Floats:
        """Return each row's weight, since frequent frames say little more than hourly ones."""
        return np.minimum(1, _PHOTOS_THAT_COUNT_A_DAY / self.photos_that_day)

    @cached_property
    def input_counts(self) -> Floats:
        """Return these rows' share of a checkpoint's `input_counts`."""
        counts = np.zeros((self.inputs.shape[1], len(INPUT_EDGES) - 1), np.float32)
        rows, columns = np.nonzero(~np.isnan(self.inputs))
        bins = bin_of(self.inputs[rows, columns])
        np.add.at(counts, (columns, bins), self.weight[rows])
        return counts
