"""Averaging over each view's photos, for many views and models at once."""

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.model.examples import NO_VIEW, Examples


class ViewAverages:
    """Means over each view's photos, in which every day counts once.

    `used` is models x photos, and says which photos each model may learn from.
    """

    def __init__(self, photos: Examples, used: Floats | Mask, views: Ints) -> None:
        self._size = max(photos.view.max(initial=0), views.max(initial=0)) + 2
        self._cells = self.cell(np.arange(len(used))[:, None], photos.view)
        self._share = used * (photos.view != NO_VIEW) / photos.photos_that_day
        self.days = self.total(1).round(6)
        self.weeks = self.total(1 / photos.days_that_week).round(6)

    def cell(self, model: Ints | int, views: Ints) -> Ints:
        """Where the results for that model and view are."""
        return np.asarray(self._size * model + views + 1)

    def total(self, values: Floats | float) -> Floats:
        weights = (self._share * values).ravel()
        return np.bincount(self._cells.ravel(), weights, self._size * len(self._share)).astype(
            float
        )

    def mean(self, values: Floats) -> Floats:
        return np.asarray(self.total(values) / np.maximum(self.days, 1))

    def of_each_photo(self, results: Floats) -> Floats:
        return results[self._cells]
