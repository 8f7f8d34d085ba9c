"""The scale on which all evidence is weighed: log(PM2.5 + 5), which follows extinction."""

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.estimator.assumptions import CLEAN_AIR_PM25

MAX_PM25 = 2000.0


def to_log(pm25: Floats | float) -> Floats:
    return np.asarray(np.log(pm25 + CLEAN_AIR_PM25))


def from_log(log_pm25: Floats | float) -> Floats:
    return np.asarray(np.clip(np.exp(np.minimum(log_pm25, 10)) - CLEAN_AIR_PM25, 0, MAX_PM25))


def grid_of(cells: int) -> Floats:
    """Return the centres of equal cells of log PM2.5, from zero to `MAX_PM25`."""
    edges = np.linspace(to_log(0), to_log(MAX_PM25), cells + 1, dtype=np.float32)
    return np.asarray((edges[1:] + edges[:-1]) / 2)


GRID = grid_of(160)
"""Posteriors are computed on this grid."""
COARSE_GRID = grid_of(40)
"""Training uses this grid, which is fine enough for a gradient."""
