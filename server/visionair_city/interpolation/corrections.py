"""Ridge regressions on kriging's residuals. Each is kept only if it helps at held-out stations."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from visionair_city.interpolation.parts import SHORT_TERM_PARTS, Part
from visionair_model.arrays import Floats, Ints

_INNER_FOLDS = 5
_MIN_STATIONS = 4
_MIN_ROWS = 500
_PENALTIES = (0.1, 1.0)
_BIAS_WINDOW_H = 500
# A part must remove this share of the held-out squared error. A short-term part has thousands of
# examples, and stays unless it does harm. A place's bias has one example for each station, so
# chance alone removes a percent.
_SHORT_TERM_GAIN, _BIAS_GAIN = -0.002, 0.02


def fit_corrections(
    features: Mapping[Part, Floats], residuals: Floats, kriged: Floats, hour: Ints, station: Ints
) -> tuple[dict[Part, Floats], Floats]:
    """Fit the parts in turn to the residuals of leave-one-out kriging at the stations.

    Return the coefficients of each part that is kept, and the residuals that remain.
    """
    coefficients: dict[Part, Floats] = {}
    stations, rank = np.unique(station, return_inverse=True)
    if len(stations) < _MIN_STATIONS or len(residuals) < _MIN_ROWS or not residuals.any():
        return coefficients, residuals
    # Polluted hours count for more, as they do in µg/m³, and outliers count for less.
    weight = kriged / np.sqrt(1 + residuals**2 / np.mean(residuals**2))
    bias = pd.Series(residuals).groupby([station, hour // _BIAS_WINDOW_H]).transform("mean")
    for part, columns in features.items():
        wanted, needed_gain = residuals, _BIAS_GAIN
        if part in SHORT_TERM_PARTS:
            wanted, needed_gain = residuals - bias.to_numpy(), _SHORT_TERM_GAIN
        if columns.any():
            found, gain = _ridge(columns, wanted, weight, rank % _INNER_FOLDS)
            if gain > needed_gain:
                coefficients[part] = found
                residuals = residuals - columns @ found
    return coefficients, residuals


def _ridge(columns: Floats, wanted: Floats, weight: Floats, fold: Ints) -> tuple[Floats, float]:
    """Return the coefficients at the best penalty, and the share of held-out error they remove."""
    both = np.c_[columns, wanted] * np.sqrt(weight)[:, None]
    grams = [both[fold == number].T @ both[fold == number] for number in np.unique(fold)]
    total = np.sum(grams, axis=0)

    def solved(gram: Floats, penalty: float) -> Floats:
        ridge = np.diag(penalty * np.diag(gram)[:-1] + 1e-9 * total[-1, -1] + 1e-12)
        return np.linalg.solve(gram[:-1, :-1] + ridge, gram[:-1, -1])

    def held_out_error(penalty: float) -> float:
        fits = (np.append(solved(total - gram, penalty), -1) for gram in grams)
        return float(sum(fit @ gram @ fit for fit, gram in zip(fits, grams, strict=True)))

    error, penalty = min((held_out_error(penalty), penalty) for penalty in _PENALTIES)
    return solved(total, penalty), 1 - error / total[-1, -1] if total[-1, -1] else -1
