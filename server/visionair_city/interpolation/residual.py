"""The learned correction to kriging: ridge regressions, each kept only if it helps new stations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from visionair_city.interpolation.parts import PASSING, Part
from visionair_model.arrays import Floats, Ints

_INNER_FOLDS = 5
_MIN_STATIONS = 4
_MIN_ROWS = 500
_PENALTIES = (0.1, 1.0)
_LASTING_H = 500
# The held-out gain that a part needs, by whether it is in `PASSING`. Such a part has thousands of
# examples, and stays unless it does harm. A lasting offset has one for each station, so chance
# alone gains a percent of the squared error.
_NEEDED_GAIN = {True: -0.002, False: 0.02}


@dataclass(frozen=True, eq=False)
class Residual:
    coefficients: dict[Part, Floats] = field(default_factory=dict)
    """The coefficients of each part that was kept."""

    @classmethod
    def fit(
        cls,
        features: Mapping[Part, Floats],
        residuals: Floats,
        level: Floats,
        hour: Ints,
        station: Ints,
    ) -> Self:
        """Fit the parts in turn to the residuals of leave-one-out kriging at the stations."""
        stations, rank = np.unique(station, return_inverse=True)
        if len(stations) < _MIN_STATIONS or len(residuals) < _MIN_ROWS or not residuals.any():
            return cls()
        # Dirty hours count for more, as they do in µg/m³; wild misses count for less.
        weight = level / np.sqrt(1 + residuals**2 / np.mean(residuals**2))
        lasting = pd.Series(residuals).groupby([station, hour // _LASTING_H]).transform("mean")
        coefficients = {}
        for part, columns in features.items():
            if not columns.any():
                continue
            passing = part in PASSING
            wanted = residuals - passing * lasting.to_numpy()
            found = _ridge(columns, wanted, weight, rank % _INNER_FOLDS, _NEEDED_GAIN[passing])
            if found is not None:
                coefficients[part] = found
                residuals = residuals - columns @ found
        return cls(coefficients)

    def correction(self, features: Mapping[Part, Floats]) -> Floats | float:
        return sum((features[part] @ found for part, found in self.coefficients.items()), 0.0)


def _ridge(
    columns: Floats, wanted: Floats, weight: Floats, fold: Ints, needed_gain: float
) -> Floats | None:
    """Return the ridge coefficients that are best on held-out folds, or None for little gain."""
    both = np.c_[columns, wanted] * np.sqrt(weight)[:, None]
    grams = [both[fold == number].T @ both[fold == number] for number in np.unique(fold)]
    total = np.sum(grams, axis=0)

    def solved(gram: Floats, penalty: float) -> Floats:
        ridge = np.diag(penalty * np.diag(gram)[:-1] + 1e-9 * total[-1, -1] + 1e-12)
        return np.linalg.solve(gram[:-1, :-1] + ridge, gram[:-1, -1])

    def held_out_error(penalty: float) -> float:
        misses = (np.append(solved(total - gram, penalty), -1) for gram in grams)
        return float(sum(miss @ gram @ miss for miss, gram in zip(misses, grams, strict=True)))

    error, penalty = min((held_out_error(penalty), penalty) for penalty in _PENALTIES)
    return solved(total, penalty) if error < (1 - needed_gain) * total[-1, -1] else None
