"""What a view's own photos and labels say of its level, its gain and its noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator import assumptions as assumed
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.prior import STUDENT_SPREAD, Prior, normal, steadied_spread, student
from visionair_model.estimator.scale import GRID
from visionair_model.model.view_averages import ViewAverages

DAYS_TO_CALIBRATE = 2


class Typical(NamedTuple):
    """The usual level of each photo's place, in log PM2.5 or NaN, and how far that may be off."""

    log_pm25: Floats
    doubt: Floats


class Calibration(NamedTuple):
    """For each of some photos, what is known of its view. Levels are in log PM2.5."""

    prior: Prior
    level_doubt: Floats
    offset: Floats
    """Added to the network's evidence."""
    gain: Floats
    """Multiplies the evidence's distance from `pivot`."""
    pivot: Floats
    noise_times: Floats
    is_stranger: Mask
    """There are no photos of its view to compare it with."""

    def applied(self, photo: Evidence) -> Evidence:
        log_pm25 = self.pivot + self.gain * (photo.log_pm25 - self.pivot) + self.offset
        calibrated = Evidence(log_pm25, self.noise_times * photo.noise, photo.bound_only)
        return calibrated.of_a_stranger(where=self.is_stranger)


@dataclass(frozen=True, eq=False)
class Labels:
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

    @cached_property
    def mean_error_doubt(self) -> Floats:
        """Its standard error. A week counts once, since its photos share their air and light."""
        averages, errors = self.averages, self.log_pm25 - self.evidence.log_pm25
        of_errors = averages.variance(errors, self.evidence.precision)
        variance = np.minimum(of_errors, averages.variance(self.log_pm25))
        weeks = np.maximum(averages.weeks, 1)
        return np.asarray(steadied_spread(variance, weeks - 1) / np.sqrt(weeks))

    @cached_property
    def slope(self) -> Floats:
        """Of the evidence against the labels, by a ridge regression towards 1."""
        averages, precision = self.averages, self.evidence.precision
        labels, evidence = self._centred
        ridge = assumed.GAIN_SPREAD**-2
        covariance = averages.total(precision * labels * evidence)
        return np.asarray((covariance + ridge) / (averages.total(precision * labels**2) + ridge))

    def noise_times(self, by_look: Floats) -> Floats:
        """The scatter about that regression, as a multiple of the network's noise."""
        labels, evidence = self._centred
        residuals = evidence - self.averages.of_each_photo(self.slope) * labels
        return _noise_times(self.averages, self.evidence, residuals, by_look)

    @cached_property
    def _centred(self) -> list[Floats]:
        parts = self.log_pm25, self.evidence.log_pm25
        return [self.averages.centred(part, self.evidence.precision) for part in parts]


@dataclass(frozen=True, eq=False)
class Looks:
    """All the photos that some views were learned from, labelled or not."""

    averages: ViewAverages
    evidence: Evidence
    as_single_photos: Evidence
    """What each would say if its view were unknown."""

    @cached_property
    def noise_times(self) -> Floats:
        """A view's noise, as a multiple of the network's, is at most what its photos differ by."""
        scatter = self.averages.centred(self.evidence.log_pm25, self.evidence.precision)
        return np.minimum(_noise_times(self.averages, self.evidence, scatter, 1), 1)


def _noise_times(
    averages: ViewAverages, evidence: Evidence, residuals: Floats, expected: Floats | float
) -> Floats:
    """One day goes on the mean, and one more is taken to be as noisy as `expected`."""
    squares = averages.total(evidence.precision * residuals**2) + expected**2
    return np.asarray(np.sqrt(squares / np.maximum(averages.total(1 - evidence.bound_only), 1)))


def calibration(
    labels: Labels, looks: Looks, cells: Ints, is_known: Mask, typical: Typical
) -> Calibration:
    """`cells` are those of both averages. A photo of no known view has only the place's prior."""
    has_typical, any_air = np.isfinite(typical.log_pm25), Prior.of_any_air(len(cells))
    weeks = looks.averages.weeks[cells]
    spread = np.hypot(assumed.PLACE_SPREAD, typical.doubt)
    place = Prior(typical.log_pm25, spread, np.ones(len(cells))).where(has_typical, any_air)

    usual = looks.averages.mean(looks.evidence.log_pm25, looks.evidence.precision)[cells]
    level, doubt = _level(labels, looks, cells, usual, typical)
    # The mean error counts the telling photos most, but the air's own level counts all alike.
    unconfirmed = level - usual - labels.mean_error[cells]
    labelled = Prior(*(one[cells] for one in labels.prior))
    by_labels = labelled._replace(level=labelled.level + unconfirmed)
    by_look = Prior(level, any_air.spread, weeks)
    is_known = is_known & (weeks > 0)
    gain = np.exp(1 - labels.slope)  # about 1 / slope, and finite for labels that explain nothing
    noise_times = gain * labels.noise_times(looks.noise_times)
    gain, noise_times = np.where(is_known, [gain[cells], noise_times[cells]], 1)
    return Calibration(
        prior=by_labels.where(by_labels.weeks > 0, by_look).where(is_known, place),
        level_doubt=is_known * doubt,
        offset=is_known * (level - usual),
        gain=gain,
        pivot=labels.mean_evidence[cells],
        noise_times=noise_times,
        is_stranger=~is_known,
    )


def _level(
    labels: Labels, looks: Looks, cells: Ints, usual: Floats, typical: Typical
) -> tuple[Floats, Floats]:
    """The mean and standard deviation of the air's level while a view was learned, by Bayes' rule.

    Labels measure it, or confirm that the model knows this view already. Without them, the place
    says what it is likely to have been, and the photos' own look whether they are of an episode.
    """
    measured = np.clip(usual + labels.mean_error[cells], GRID[0], GRID[-1])
    by_labels = normal(GRID - measured[:, None], labels.mean_error_doubt[cells, None])
    off_the_model = GRID - usual[:, None]
    by_labels *= normal(off_the_model, assumed.READING_SPREAD) + student(
        off_the_model, assumed.ANY_AIR_SPREAD
    )

    weeks = np.maximum(looks.averages.weeks[cells, None], 1)
    spread = np.hypot(typical.doubt[:, None], assumed.PLACE_SPREAD / np.sqrt(weeks))
    by_place = student(GRID - typical.log_pm25[:, None], spread / STUDENT_SPREAD)
    by_place = np.where(np.isnan(by_place), Prior.of_any_air(1).density(GRID), by_place)
    look = Evidence(*(looks.averages.mean(part)[cells] for part in looks.as_single_photos))
    by_look = look.of_a_stranger().likelihood(GRID)

    density = np.where(labels.averages.days[cells, None] > 0, by_labels, by_place * by_look)
    density /= density.sum(axis=1, keepdims=True)
    mean = density @ GRID
    return mean, np.sqrt(np.sum(density * (GRID - mean[:, None]) ** 2, axis=1))
