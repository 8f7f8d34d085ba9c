"""What a view's own photos and labels say of its level, its gain and its noise."""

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
    """The usual level of each photo's place, in log PM2.5 or NaN, and how far that may be off."""

    log_pm25: Floats
    sd: Floats


class Calibration(NamedTuple):
    """For each of some photos, what is known of its view. Levels are in log PM2.5."""

    prior: Prior
    level_sd: Floats
    offset: Floats
    """Added to the network's evidence."""
    gain: Floats
    """Multiplies the evidence's distance from `pivot`."""
    pivot: Floats
    noise_factor: Floats
    is_unknown_view: Mask
    """There are no photos of its view to compare it with."""
    contradicts_typical: Mask
    """Its labels put the level far from the place's usual one, which then anchors nothing."""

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
        """Its standard error. A week counts once, since its photos share their air and light."""
        spread = np.minimum(noise_factor * self.usual_noise, self.prior.spread)
        return np.asarray(spread / np.sqrt(np.maximum(self.averages.weeks, 1)))

    @cached_property
    def slope(self) -> Floats:
        """Of the evidence against the labels, by a ridge regression towards 1."""
        averages, precision = self.averages, self.evidence.precision
        labels, evidence = self._centred
        ridge = assumed.GAIN_SPREAD**-2
        covariance = averages.total(precision * labels * evidence)
        # The sensor's own noise would flatten it (Fuller 1987, Measurement Error Models).
        variance = averages.total(precision * (labels**2 - assumed.READING_SPREAD**2))
        return np.asarray((covariance + ridge) / (np.maximum(variance, 0) + ridge))

    def noise_factor(self, by_look: Floats) -> Floats:
        """The scatter about that regression, as a multiple of the network's noise."""
        labels, evidence = self._centred
        residuals = evidence - self.averages.of_each_photo(self.slope) * labels
        found = _noise_factor(self.averages, self.evidence, residuals, by_look)
        return np.asarray(np.maximum(found, assumed.READING_SPREAD / self.usual_noise))

    @cached_property
    def usual_noise(self) -> Floats:
        """As the network gives it, and infinite for a view without labels."""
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
    """What each would say if its view were unknown."""

    @cached_property
    def noise_factor(self) -> Floats:
        """A view's noise, as a multiple of the network's, is at most what its photos differ by."""
        scatter = self.averages.centred(self.evidence.log_pm25, self.evidence.precision)
        return np.minimum(_noise_factor(self.averages, self.evidence, scatter, 1), 1)


def _noise_factor(
    averages: ViewAverages, evidence: Evidence, residuals: Floats, expected: Floats | float
) -> Floats:
    """One day goes on the mean, and one more is taken to be as noisy as `expected`."""
    squares = averages.total(evidence.precision * residuals**2) + expected**2
    return np.asarray(np.sqrt(squares / np.maximum(averages.total(1 - evidence.bound_only), 1)))


def calibration(
    labels: LabelledPhotos, kept_photos: KeptPhotos, cells: Ints, is_known: Mask, typical: Typical
) -> Calibration:
    """`cells` are those of both averages. A photo of no known view has only the place's prior."""
    has_typical, any_air = np.isfinite(typical.log_pm25), Prior.of_any_air(len(cells))
    weeks = kept_photos.averages.weeks[cells]
    spread = np.hypot(assumed.PLACE_SPREAD, typical.sd)
    place = Prior(typical.log_pm25, spread, np.ones(len(cells))).where(has_typical, any_air)

    usual = kept_photos.averages.mean(
        kept_photos.evidence.log_pm25, kept_photos.evidence.precision
    )[cells]
    gain = np.exp(1 - labels.slope)  # about 1 / slope, and finite for labels that explain nothing
    noise_factor = gain * labels.noise_factor(kept_photos.noise_factor)
    density = np.where(
        labels.averages.days[cells, None] > 0,
        _level_by_labels(labels, cells, usual, noise_factor),
        _level_by_place(kept_photos, cells, typical),
    )
    density /= density.sum(axis=1, keepdims=True)
    level = density @ GRID
    sd = np.sqrt(np.sum(density * (GRID - level[:, None]) ** 2, axis=1))
    # The mean error counts the telling photos most, but the air's own level counts all alike.
    unconfirmed = level - usual - labels.mean_error[cells]
    labelled = Prior(*(one[cells] for one in labels.prior))
    by_labels = labelled._replace(level=labelled.level + unconfirmed)
    by_look = Prior(level, any_air.spread, weeks)
    is_known = is_known & (weeks > 0)
    gain, noise_factor = np.where(is_known, [gain[cells], noise_factor[cells]], 1)
    return Calibration(
        prior=by_labels.where(by_labels.weeks > 0, by_look).where(is_known, place),
        level_sd=is_known * sd,
        offset=is_known * (level - usual),
        gain=gain,
        pivot=labels.mean_evidence[cells],
        noise_factor=noise_factor,
        is_unknown_view=~is_known,
        contradicts_typical=(labelled.weeks > 0) & (abs(level - typical.log_pm25) > any_air.spread),
    )


def _level_by_labels(
    labels: LabelledPhotos, cells: Ints, usual: Floats, noise_factor: Floats
) -> Floats:
    """The density of the air's level while a view was learned, where the model says `usual`.

    The model is as likely to know this view already as to be off by as much as any air differs.
    """
    measured = np.clip(usual + labels.mean_error[cells], GRID[0], GRID[-1])
    likelihood = normal(GRID - measured[:, None], labels.standard_error(noise_factor)[cells, None])
    off = GRID - usual[:, None]
    return likelihood * (normal(off, assumed.READING_SPREAD) + student(off, assumed.ANY_AIR_SPREAD))


def _level_by_place(kept_photos: KeptPhotos, cells: Ints, typical: Typical) -> Floats:
    """The same without labels. A first week may all have been an episode, but hardly a month."""
    weeks = np.maximum(kept_photos.averages.weeks[cells, None], 1)
    off = GRID - typical.log_pm25[:, None]
    spread = np.hypot(typical.sd[:, None], assumed.PLACE_SPREAD / np.sqrt(weeks))
    by_place = weeks**2 * student(off, spread / STUDENT_SPREAD) + student(
        off, assumed.ANY_AIR_SPREAD
    )
    by_place = np.where(np.isnan(by_place), Prior.of_any_air(1).density(GRID), by_place)
    look = Evidence(
        *(kept_photos.averages.mean(part)[cells] for part in kept_photos.as_single_photos)
    )
    look = look._replace(noise=np.maximum(look.noise, assumed.ANY_AIR_SPREAD))
    return np.asarray(by_place * look.at_unknown_view().likelihood(GRID))
