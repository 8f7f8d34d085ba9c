"""The estimator: Bayes' rule on a grid of log PM2.5. See `docs/explanation/how-it-works.md`."""

from typing import NamedTuple

import numpy as np

from visionair_model.arrays import Floats, Mask
from visionair_model.estimator import assumptions as assumed
from visionair_model.estimator.distribution import COVERAGE, PROBABILITIES, SEVENTIETH, Distribution
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.prior import Prior, normal
from visionair_model.estimator.scale import GRID, MAX_PM25, from_log, to_log


class PastReading(NamedTuple):
    log_pm25: Floats
    """It is NaN for a photo that has no past reading."""
    trust: Floats
    """The reading's correlation with the photo's air, which fades with age and distance."""


def posterior(
    photo: Evidence,
    prior: Prior,
    level_sd: Floats,
    past: PastReading,
    detection_limit_pm25: Floats,
    saturated: Mask,
) -> Distribution:
    """Return the distribution of each photo's PM2.5: its prior times its likelihood.

    `photo` is calibrated to its view, and `level_sd` is the standard deviation of that calibration,
    by which the result is blurred. An interval reaches at least the view's detection limit above
    the estimate, and a saturated view's has no upper end.
    """
    # Under its detection limit a view cannot tell one level from a lower one, so the evidence there
    # is only an upper bound.
    noises_under = (to_log(detection_limit_pm25) - photo.log_pm25) / photo.noise
    undetected = (1 + np.tanh(noises_under * (2 / np.pi) ** 0.5)) / 2  # about the normal CDF
    photo = photo._replace(bound_only=1 - (1 - photo.bound_only) * (1 - undetected))
    prior_density, likelihood = prior.density(GRID), photo.likelihood(GRID)
    density = _blurred(prior_density * likelihood, level_sd)
    if np.isfinite(past.log_pm25).any():
        # The prior becomes a mixture of itself and what the reading predicts.
        prior_density = _blurred(prior_density, level_sd)
        by_reading, still_holds = _given_reading(past, prior, level_sd)
        density *= (prior_density * likelihood).sum(axis=1, keepdims=True)
        density *= 1 - still_holds + still_holds * by_reading / prior_density
        # Against a higher reading, the photo may be the one in a hundred that misses the smoke.
        density += PROBABILITIES[0] * still_holds * by_reading * (photo.log_pm25[:, None] < GRID)
    found = Distribution.on_grid(density)
    ceiling = np.maximum(to_log(assumed.HAZARDOUS_PM25), prior.level + assumed.ANY_AIR_SPREAD)
    found = Distribution(_damped(found.pm25, ceiling), _damped(found.quantiles, ceiling[:, None]))
    # A small chance of thick smoke must not carry the number far from all the likely values.
    found = found._replace(pm25=np.minimum(found.pm25, found.quantiles[:, SEVENTIETH]))
    # Particles can hide behind the haze that was put down to water, so the detection limit grows in
    # proportion to it. The limit is also no surer than the view's level.
    false_haze = np.maximum(photo.log_pm25 - np.maximum(to_log(found.pm25), prior.level), 0)
    limit_pm25 = detection_limit_pm25 * np.exp(false_haze + level_sd)
    unnoticed_pm25 = np.minimum(found.pm25 + limit_pm25, MAX_PM25)
    return found.widened(high=np.where(saturated, MAX_PM25, unnoticed_pm25))


def unanchored_posterior(photo: Evidence, is_known_view: Mask) -> Distribution:
    """Return the posterior for a caller that knows no labels and no places, such as a server."""
    likelihood = photo.at_unknown_view(~is_known_view).likelihood(GRID)
    return Distribution.on_grid(Prior.of_any_air(1).density(GRID) * likelihood)


def _damped(pm25: Floats, ceiling: Floats) -> Floats:
    """Compress values whose log is above `ceiling`, where the network can only extrapolate."""
    beyond = np.maximum(to_log(pm25) - ceiling, 0)
    return np.where(beyond > 0, from_log(ceiling + np.log1p(beyond)), pm25)


def _blurred(density: Floats, spread: Floats) -> Floats:
    """Convolve each row with a normal curve. What would fall below zero PM2.5 is lost."""
    size = 2 * len(GRID)
    angular = 2 * np.pi * np.fft.rfftfreq(size, float(GRID[1] - GRID[0]))
    spectrum = np.fft.rfft(density / density.sum(axis=1, keepdims=True, dtype=float), size)
    blurred = np.fft.irfft(spectrum * np.exp(-((angular * spread[:, None]) ** 2) / 2), size)
    return np.asarray(np.maximum(blurred[:, : len(GRID)], 0))


def _given_reading(past: PastReading, prior: Prior, level_sd: Floats) -> tuple[Floats, Floats]:
    """Return the density that the past reading alone predicts, and the chance that it holds.

    The reading shares the place's level with the photo, and by its trust the day's air too. But
    smoke may have come or gone since. The chance is 0 for a photo without a reading.
    """
    level_variance = np.where(prior.weeks > 0, level_sd, assumed.ANY_AIR_SPREAD) ** 2
    variance = level_variance + prior.spread**2
    correlation = (np.sqrt(past.trust) * level_variance + past.trust * prior.spread**2) / variance
    expected = prior.level + correlation * (past.log_pm25 - prior.level)
    spread = np.sqrt(variance * (1 - correlation**2) + assumed.READING_SPREAD**2)
    density = normal(GRID - expected[:, None], spread[:, None]) * (GRID[1] - GRID[0])
    return np.nan_to_num(density), np.nan_to_num(COVERAGE * np.sqrt(correlation))[:, None]
