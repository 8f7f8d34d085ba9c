"""What a device sends under differential privacy: a vector no longer than 1.

Noise would drown histograms of a thousand bins, so the counts are reduced to two numbers each, and
the server draws histograms from those. Every device has the same weight.
"""

import math
from dataclasses import replace

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.conversion import by_input
from visionair_model.model.counts import ERROR_EDGES, INPUT_EDGES, Counts, ViewCase
from visionair_model.model.inputs import LIMIT
from visionair_model.model.spec import ModelSpec
from visionair_model.protocol.update import Update, clipped

_ERROR_ROWS = len(ViewCase) * 2 * 2 + 1

# The step has three quarters of the squared length, and so of the privacy budget.
STEP_LENGTH = math.sqrt(0.75)
_ERRORS_NORM, _INPUTS_NORM = 4.0, 1.5

# Errors travel as their distance from a usual one, which leaves less for the noise to act on.
_USUAL_ERROR = 0.3
_ERROR_UNIT = 0.2
_INPUT_UNIT = LIMIT / 2
# Inputs are scaled to a spread of about 1.
_INPUT_SD = 1.0
_ERROR_MIDDLES, _INPUT_MIDDLES = ((e[1:] + e[:-1]) / 2 for e in (ERROR_EDGES, INPUT_EDGES))


def _histograms(spec: ModelSpec) -> int:
    return _ERROR_ROWS + len(spec.inputs)


def _shares_norm(spec: ModelSpec) -> float:
    return math.sqrt(_histograms(spec) + 1) / 2


def summary_size(spec: ModelSpec) -> int:
    """Each histogram's share of the photos, the share covered, then each histogram's total."""
    return 2 * _histograms(spec) + 1


def summary_scale(spec: ModelSpec) -> float:
    longest = math.hypot(_shares_norm(spec), _ERRORS_NORM, _INPUTS_NORM)
    return longest / math.sqrt(1 - STEP_LENGTH**2)


def converted_summary(summary: Floats, old: ModelSpec, new: ModelSpec) -> Floats:
    """A new input has been met on none of the photos."""
    error_shares, input_shares, between, input_totals = np.split(
        summary, [_ERROR_ROWS, _histograms(old), -len(old.inputs)]
    )
    shares, totals = by_input(input_shares, old, new, -0.5), by_input(input_totals, old, new)
    return np.concatenate([error_shares, shares, between, totals])


def private_vector(update: Update, clip_norm: float) -> Floats:
    counts = Counts.from_vector(update.spec, update.counts.to_vector() / update.weight)
    errors = np.vstack([counts.errors.reshape(_ERROR_ROWS - 1, -1), counts.fog_errors])
    shares = np.concatenate([errors.sum(axis=1), counts.inputs.sum(axis=1), counts.covered[1:]])
    parts = (
        clipped(shares - 0.5, _shares_norm(update.spec)),
        clipped(errors @ (_ERROR_MIDDLES - _USUAL_ERROR) / _ERROR_UNIT, _ERRORS_NORM),
        clipped(counts.inputs @ _INPUT_MIDDLES / _INPUT_UNIT, _INPUTS_NORM),
    )
    summary = np.concatenate(parts) / summary_scale(update.spec)
    step = update.step.astype(float).ravel() * STEP_LENGTH / clip_norm
    # Just inside the ball, so that rounding to single precision cannot take it outside.
    return clipped(np.concatenate([step, summary]), 1 - 1e-6).astype(np.float32)


def step_and_summary(spec: ModelSpec, mean: Floats, clip_norm: float) -> tuple[Floats, Floats]:
    """From the mean of devices' vectors."""
    step = mean[: spec.weight_count].reshape(spec.shape) * clip_norm / STEP_LENGTH
    return step, mean[spec.weight_count :] * summary_scale(spec)


def counts_from(spec: ModelSpec, summary: Floats, noise_sd: float, photos: float) -> Counts:
    """Histograms with the summary's shares and means. Doubt widens the intervals."""
    shares, totals = np.split(summary, [_histograms(spec) + 1])
    shares, blank = np.clip(shares + 0.5, 0, 1), Counts.empty(spec)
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
        blank,
        errors=errors[:-1].reshape(blank.errors.shape),
        fog_errors=errors[-1],
        inputs=bells / bells.sum(axis=1, keepdims=True) * rows[_ERROR_ROWS:],
        covered=photos * np.array([1 - covered, covered]),
    )
    return Counts.from_vector(spec, np.maximum(counts.to_vector(), 0))
