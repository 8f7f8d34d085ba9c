"""Averaging over each view's photos, for many views and models at once."""

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator.prior import Prior, regularised_spread
from visionair_model.model.examples import NO_VIEW, Examples


class ViewAverages:
    """Means over each view's photos, in which every day counts once.

    `used` is models x photos, and says which photos each model may learn from. A result has one
    *cell* for each model and view. The photos' views are numbered below `views`.
    """

    def __init__(self, photos: Examples, used: Floats | Mask, views: int) -> None:
        self._size = views + 1
        self._cells = self.cell(np.arange(len(used))[:, None], photos.view)
        self._share = used * (photos.view != NO_VIEW) / photos.photos_that_day
        self.days = self.total(1).round(6)
        self.weeks = self.total(photos.weeks_of_its_day).round(6)

    def cell(self, model: Ints | int, views: Ints) -> Ints:
        """Return the index of that model's cell for each view. An unknown view's cell is empty."""
        return np.asarray(self._size * model + np.where(views + 1 < self._size, views + 1, 0))

    def total(self, values: Floats | float) -> Floats:
        weights = (self._share * values).ravel()
        cells = self._size * len(self._share)
        return np.bincount(self._cells.ravel(), weights, cells).astype(float)

    def mean(self, values: Floats, weights: Floats | float = 1) -> Floats:
        """Return the weighted mean in each cell, which is 0 for a view without photos."""
        return np.asarray(self.total(weights * values) / np.maximum(self.total(weights), 1e-12))

    def centred(self, values: Floats, weights: Floats) -> Floats:
        """Return each photo's value less its view's mean."""
        return values - self.of_each_photo(self.mean(values, weights))

    def prior(self, log_pm25: Floats) -> Prior:
        """Return the prior that these labels give for each view's air."""
        variance = np.maximum(self.mean(log_pm25**2) - self.mean(log_pm25) ** 2, 0)
        spread = regularised_spread(variance, self.days)
        spread *= np.sqrt(1 + 1 / np.maximum(self.weeks, 1))  # since their mean is unsure too
        return Prior(self.mean(log_pm25), spread, self.weeks)

    def of_each_photo(self, results: Floats) -> Floats:
        return results[self._cells]
