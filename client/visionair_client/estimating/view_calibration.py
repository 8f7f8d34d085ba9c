"""Calibrating the network to one view: its level, gain and noise, from its photos and labels.

A view's *baseline* is the network's mean evidence over its kept photos. Labels, or else the place's
typical PM2.5, say what the air's level really was, and the difference is the view's offset.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator import assumptions as assumed
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.prior import STUDENT_SPREAD, Prior, normal, student
from visionair_model.estimator.scale import GRID
from visionair_model.model.view_averages import ViewAverages

DAYS_TO_CALIBRATE = 2


class Typical(NamedTuple):
    """The typical log PM2.5 of each photo's place, or NaN, and its standard deviation."""

    log_pm25: Floats
    sd: Floats


class ViewCalibration(NamedTuple):
    """The prior and the correction of the evidence for each of some photos, in log PM2.5."""

    prior: Prior
    level_sd: Floats
    offset: Floats
    """It is added to the network's evidence."""
    gain: Floats
    """It multiplies the evidence's distance from `pivot`."""
    pivot: Floats
    noise_factor: Floats
    is_unknown_view: Mask
    """The device has no photos of this view to compare the photo with."""
    contradicts_typical: Mask
    """The labels put the level far from the typical one, which is then no anchor."""

    def applied(self, photo: Evidence) -> Evidence:
        log_pm25 = self.pivot + self.gain * (photo.log_pm25 - self.pivot) + self.offset
        calibrated = Evidence(log_pm25, self.noise_factor * photo.noise, photo.bound_only)
        return calibrated.at_unknown_view(where=self.is_unknown_view)


@dataclass(frozen=True, eq=False)
class LabelledPhotos:
    """The labelled photos of some views. `evidence` has a first axis for the models."""

    averages: ViewAverages
    log_pm25: Floats
    evidence: Evidence

    @cached_property
    def prior(self) -> Prior:
        return self.averages.prior(self.log_pm25)

    @cached_property
    def mean_evidence(self) -> Floats:
        return self.averages.mean(self.evidence.log_pm25, self.evidence.precision)

    @cached_property
    def mean_error(self) -> Floats:
        return self.averages.mean(self.log_pm25, self.evidence.precision) - self.mean_evidence

    def standard_error(self, noise_factor: Floats) -> Floats:
        """Return the standard error of `mean_error`. A week counts once, as its days are alike."""
        spread = np.minimum(noise_factor * self.usual_noise, self.prior.spread)
        return np.asarray(spread / np.sqrt(np.maximum(self.averages.weeks, 1)))

    @cached_property
    def slope(self) -> Floats:
        """The slope of the evidence against the labels, by a ridge regression towards 1."""
        averages, precision = self.averages, self.evidence.precision
        labels, evidence = self._centred
        ridge = assumed.GAIN_SPREAD**-2
        covariance = averages.total(precision * labels * evidence)
        # The sensor's own noise would flatten it (Fuller 1987, Measurement Error Models).
        variance = averages.total(precision * (labels**2 - assumed.READING_SPREAD**2))
        return np.asarray((covariance + ridge) / (np.maximum(variance, 0) + ridge))

    def noise_factor(self, expected: Floats) -> Floats:
        """Return the spread of that regression's residuals, over the network's noise."""
        labels, evidence = self._centred
        residuals = evidence - self.averages.of_each_photo(self.slope) * labels
        found = _noise_factor(self.averages, self.evidence, residuals, expected)
        return np.asarray(np.maximum(found, assumed.READING_SPREAD / self.usual_noise))

    @cached_property
    def usual_noise(self) -> Floats:
        """The network's mean noise at each view, which is infinite for a view without labels."""
        noise = self.averages.mean(self.evidence.noise, self.evidence.precision)
        return np.where(noise > 0, noise, np.inf)

    @cached_property
    def _centred(self) -> list[Floats]:
        parts = self.log_pm25, self.evidence.log_pm25
        return [self.averages.centred(part, self.evidence.precision) for part in parts]


@dataclass(frozen=True, eq=False)
class KeptPhotos:
    """All the photos that some views were learned from, labelled or not."""

    averages: ViewAverages
    evidence: Evidence
    as_single_photos: Evidence
    """The evidence that each photo would give if its view were unknown."""

    @cached_property
    def noise_factor(self) -> Floats:
        """The view's noise over the network's, which is at most what its photos differ by."""
        scatter = self.averages.centred(self.evidence.log_pm25, self.evidence.precision)
        return np.minimum(_noise_factor(self.averages, self.evidence, scatter, 1), 1)


def _noise_factor(
    averages: ViewAverages, evidence: Evidence, residuals: Floats, expected: Floats | float
) -> Floats:
    """Return the residuals' spread over the network's noise, with a pseudo-count at `expected`."""
    squares = averages.total(evidence.precision * residuals**2) + expected**2
    return np.asarray(np.sqrt(squares / np.maximum(averages.total(1 - evidence.bound_only), 1)))


def calibration(
    labels: LabelledPhotos, kept: KeptPhotos, cells: Ints, is_known: Mask, typical: Typical
) -> ViewCalibration:
    """Return each photo's calibration. At an unknown view it holds only the place's prior.

    `cells` says where each photo's view lies in the averages of `labels` and of `kept`.
    """
    has_typical, any_air = np.isfinite(typical.log_pm25), Prior.of_any_air(len(cells))
    weeks = kept.averages.weeks[cells]
    spread = np.hypot(assumed.PLACE_SPREAD, typical.sd)
    place = Prior(typical.log_pm25, spread, np.ones(len(cells))).where(has_typical, any_air)

    baseline = kept.averages.mean(kept.evidence.log_pm25, kept.evidence.precision)[cells]
    gain = np.exp(1 - labels.slope)  # about 1 / slope, and finite for labels that explain nothing
    noise_factor = gain * labels.noise_factor(kept.noise_factor)
    density = np.where(
        labels.averages.days[cells, None] > 0,
        _level_by_labels(labels, cells, baseline, noise_factor),
        _level_by_place(kept, cells, typical),
    )
    density /= density.sum(axis=1, keepdims=True)
    level = density @ GRID
    sd = np.sqrt(np.sum(density * (GRID - level[:, None]) ** 2, axis=1))
    # The prior stays at the labels' plain mean, moved as far as `level` departs from the labels.
    departure = level - baseline - labels.mean_error[cells]
    labelled = Prior(*(one[cells] for one in labels.prior))
    by_labels = labelled._replace(level=labelled.level + departure)
    unlabelled = Prior(level, any_air.spread, weeks)
    is_known = is_known & (weeks > 0)
    gain, noise_factor = np.where(is_known, [gain[cells], noise_factor[cells]], 1)
    return ViewCalibration(
        prior=by_labels.where(by_labels.weeks > 0, unlabelled).where(is_known, place),
        level_sd=is_known * sd,
        offset=is_known * (level - baseline),
        gain=gain,
        pivot=labels.mean_evidence[cells],
        noise_factor=noise_factor,
        is_unknown_view=~is_known,
        contradicts_typical=(labelled.weeks > 0) & (abs(level - typical.log_pm25) > any_air.spread),
    )


def _level_by_labels(
    labels: LabelledPhotos, cells: Ints, baseline: Floats, noise_factor: Floats
) -> Floats:
    """Return the posterior of the air's level in a view's photos, given their labels.

    Its prior is a mixture: the network's `baseline` is right already, or is off by as much as any
    air differs.
    """
    measured = np.clip(baseline + labels.mean_error[cells], GRID[0], GRID[-1])
    likelihood = normal(GRID - measured[:, None], labels.standard_error(noise_factor)[cells, None])
    off, chance = GRID - baseline[:, None], assumed.RIGHT_LEVEL_CHANCE
    is_right, is_off = normal(off, assumed.READING_SPREAD), student(off, assumed.ANY_AIR_SPREAD)
    return likelihood * (chance * is_right + (1 - chance) * is_off)


def _level_by_place(kept: KeptPhotos, cells: Ints, typical: Typical) -> Floats:
    """Return the posterior of the air's level, from the typical level and the photos' own haze.

    An episode may fill a week but hardly a month, so the typical level gains weight with the weeks.
    """
    weeks = np.maximum(kept.averages.weeks[cells, None], 1)
    off = GRID - typical.log_pm25[:, None]
    spread = np.hypot(typical.sd[:, None], assumed.PLACE_SPREAD / np.sqrt(weeks))
    in_an_episode = student(off, assumed.ANY_AIR_SPREAD)
    by_place = weeks**2 * student(off, spread / STUDENT_SPREAD) + in_an_episode
    by_place = np.where(np.isnan(by_place), Prior.of_any_air(1).density(GRID), by_place)
    single = Evidence(*(kept.averages.mean(part)[cells] for part in kept.as_single_photos))
    single = single._replace(noise=np.maximum(single.noise, assumed.ANY_AIR_SPREAD))
    return np.asarray(by_place * single.at_unknown_view().likelihood(GRID))
