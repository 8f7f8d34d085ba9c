"""What a device sends under differential privacy: a vector no longer than 1.

Noise would drown histograms of a thousand bins, so the counts are reduced to two numbers each, and
the server draws histograms from those. Every device has the same weight.
"""

import math
from dataclasses import replace

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.counts import ERROR_EDGES, INPUT_EDGES, Counts
from visionair_model.model.inputs import LIMIT
from visionair_model.model.network import SHAPE
from visionair_model.protocol.update import STEP_SIZE, Update, clipped

_BLANK = Counts.empty()
_ERROR_ROWS = _BLANK.errors[..., 0].size + 1
_ROWS = _ERROR_ROWS + len(_BLANK.inputs)
SUMMARY_SIZE = 2 * _ROWS + 1
SIZE = STEP_SIZE + SUMMARY_SIZE

# The step has three quarters of the squared length, and so of the privacy budget.
STEP_LENGTH = math.sqrt(0.75)
_SHARES_NORM, _ERRORS_NORM, _INPUTS_NORM = math.sqrt(_ROWS + 1) / 2, 4.0, 1.5
SUMMARY_SCALE = math.hypot(_SHARES_NORM, _ERRORS_NORM, _INPUTS_NORM) / math.sqrt(1 - STEP_LENGTH**2)

# Errors travel as their distance from a usual one, which leaves less for the noise to act on.
_USUAL_ERROR = 0.3
_ERROR_UNIT = 0.2
_INPUT_UNIT = LIMIT / 2
# Inputs are scaled to a spread of about 1.
_INPUT_SD = 1.0
_ERROR_MIDDLES, _INPUT_MIDDLES = ((e[1:] + e[:-1]) / 2 for e in (ERROR_EDGES, INPUT_EDGES))


def private_vector(update: Update, clip_norm: float) -> Floats:
    counts = Counts.from_vector(update.counts.to_vector() / update.weight)
    errors = np.vstack([counts.errors.reshape(_ERROR_ROWS - 1, -1), counts.fog_errors])
    shares = np.concatenate([errors.sum(axis=1), counts.inputs.sum(axis=1), counts.covered[1:]])
    parts = (
        clipped(shares - 0.5, _SHARES_NORM),
        clipped(errors @ (_ERROR_MIDDLES - _USUAL_ERROR) / _ERROR_UNIT, _ERRORS_NORM),
        clipped(counts.inputs @ _INPUT_MIDDLES / _INPUT_UNIT, _INPUTS_NORM),
    )
    summary = np.concatenate(parts) / SUMMARY_SCALE
    step = update.step.astype(float).ravel() * STEP_LENGTH / clip_norm
    # Just inside the ball, so that rounding to single precision cannot take it outside.
    return clipped(np.concatenate([step, summary]), 1 - 1e-6).astype(np.float32)


def step_and_summary(mean: Floats, clip_norm: float) -> tuple[Floats, Floats]:
    """From the mean of devices' vectors."""
    step = mean[:STEP_SIZE].reshape(SHAPE) * clip_norm / STEP_LENGTH
    return step, mean[STEP_SIZE:] * SUMMARY_SCALE


def counts_from(summary: Floats, noise_sd: float, photos: float) -> Counts:
    """Histograms with the summary's shares and means. Doubt widens the intervals."""
    shares, totals = np.clip(summary[: _ROWS + 1] + 0.5, 0, 1), summary[_ROWS + 1 :]
    covered, shares = shares[-1], shares[:-1]
    rows = photos * np.where(shares > 3 * noise_sd, shares, 0)[:, None]
    shares = np.maximum(shares, 0.05)

    # Sizes of errors fall off exponentially: a heavier tail than the normal's, so a safer one.
    mean_error = np.maximum(_USUAL_ERROR + _ERROR_UNIT * (totals + noise_sd) / shares, 0.05)
    beyond = np.exp(-ERROR_EDGES[:-1] / mean_error[:_ERROR_ROWS, None])
    errors = -np.diff(beyond, append=0) * rows[:_ERROR_ROWS]

    centres = np.clip(_INPUT_UNIT * (totals / shares)[_ERROR_ROWS:], -LIMIT, LIMIT)
    bells = np.exp(-(((_INPUT_MIDDLES - centres[:, None]) / _INPUT_SD) ** 2) / 2)
    counts = replace(
        _BLANK,
        errors=errors[:-1].reshape(_BLANK.errors.shape),
        fog_errors=errors[-1],
        inputs=bells / bells.sum(axis=1, keepdims=True) * rows[_ERROR_ROWS:],
        covered=photos * np.array([1 - covered, covered]),
    )
    return Counts.from_vector(np.maximum(counts.to_vector(), 0))
