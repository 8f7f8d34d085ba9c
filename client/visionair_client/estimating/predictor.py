"""From a model's inputs to distributions of PM2.5, with what one device knows of its views.

The network gives each photo's evidence. `view_calibration.py` corrects that for the photo's view
and gives the prior, and `posterior` combines the two.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from visionair_client.estimating.view_calibration import (
    DAYS_TO_CALIBRATE,
    KeptPhotos,
    LabelledPhotos,
    Typical,
    ViewCalibration,
    calibration,
)
from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator import assumptions as assumed
from visionair_model.estimator.distribution import HIGH, Distribution
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.posterior import PastReading, posterior
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.detection import detection_limit_pm25, proven_sensitivity, veil_of
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, without
from visionair_model.model.network import is_known_view
from visionair_model.model.spec import MEMBERS
from visionair_model.model.view_averages import ViewAverages

Anchor = Literal["labels", "typical", "past"]
"""What turns a photo's haze, relative to its view's other days, into a level in µg/m³."""

_LOG_EPISODE = np.log(assumed.EPISODE_TIMES)


@dataclass(frozen=True, eq=False)
class Prediction:
    """The posterior of some photos, and what it is computed from. Each array has a row for each."""

    calibration: ViewCalibration
    evidence: Evidence
    """The network's evidence, after the view's calibration."""
    detection_limit_pm25: Floats
    saturated: Mask
    """The air has hidden the scenery, so the photo gives only a lower bound."""
    is_known: Mask
    """The photo was measured against its view's usual look."""
    is_calibrated: Mask
    """Its view is known, and has labels on enough days."""
    has_typical: Mask
    novelty: Floats
    past: PastReading
    camera_in_doubt: Mask | bool

    @cached_property
    def distribution(self) -> Distribution:
        """The posterior, which is wider for a camera in doubt, and where nothing anchors it."""
        view, photo = self.calibration, self.evidence
        sd = np.hypot(view.level_sd, assumed.PLACE_SPREAD * np.asarray(self.camera_in_doubt))
        # With neither labels nor a typical level, the level is the network's own guess. `distrust`,
        # from 0 to 1, then widens it for a photo unlike all in training, which may also hide
        # hazardous air, and for a noise that is too small to believe at an unknown view.
        is_unanchored = ~(self.is_calibrated | self.has_typical)
        overconfidence = view.is_unknown_view * (1 - photo.noise / assumed.ANY_AIR_SPREAD)
        distrust = np.maximum(self.novelty, overconfidence) * is_unanchored
        sd = np.hypot(sd, assumed.ANY_AIR_SPREAD * distrust)
        may_hide_pm25 = assumed.HAZARDOUS_PM25 * self.novelty * is_unanchored
        limit_pm25 = np.maximum(self.detection_limit_pm25, may_hide_pm25)
        return posterior(photo, view.prior, sd, self.past, limit_pm25, self.saturated)

    @property
    def pm25(self) -> Floats:
        return self.distribution.pm25

    @property
    def low(self) -> Floats:
        return self.distribution.low

    @property
    def high(self) -> Floats:
        return self.distribution.high

    @property
    def blind(self) -> Mask:
        """Where even hazardous air or an episode might not show, so the photo gets no estimate."""
        level = np.where(self.is_calibrated, self.calibration.prior.level, 0)
        least_pm25 = np.maximum(assumed.HAZARDOUS_PM25, np.exp(level + _LOG_EPISODE))
        return np.asarray((self.detection_limit_pm25 >= least_pm25) & ~self.saturated)

    @property
    def view_hidden(self) -> Mask:
        """Where a known view is far hazier than both its usual level and the estimate explain."""
        nearly_high = to_log(self.distribution.quantiles[:, HIGH - 1])
        explained = np.maximum(nearly_high, self.calibration.prior.level)
        return np.asarray(self.is_known & (self.evidence.log_pm25 - explained > _LOG_EPISODE))

    def anchor(self, row: int) -> Anchor | None:
        if self.is_calibrated[row]:
            return "labels"
        if self.has_typical[row] and not self.calibration.contradicts_typical[row]:
            return "typical"
        return "past" if self.past.trust[row] > np.exp(-1) else None


class Predictor:
    def __init__(self, checkpoint: Checkpoint, own: Examples, kept: Examples | None = None) -> None:
        """Take the labelled photos, `own`, and all that the views were learned from, `kept`."""
        self.checkpoint, self.inputs, self.own = checkpoint, checkpoint.spec.inputs, own
        self._kept = own if kept is None else kept
        self._own_evidence = checkpoint.evidence(own.inputs)
        self._kept_evidence = (
            self._own_evidence if kept is None else checkpoint.evidence(kept.inputs)
        )
        single = checkpoint.evidence(self._kept.inputs, self.inputs.in_blocks(*OF_A_KNOWN_VIEW))
        self._kept_as_single_photos = single.averaged()
        self._views = int(max(own.view.max(initial=0), self._kept.view.max(initial=0))) + 1

    def predict(
        self,
        rows: Floats,
        views: Ints,
        typical: Typical | None = None,
        camera_in_doubt: Mask | bool = False,
    ) -> Prediction:
        cells = self._all_days[0].averages.cell(0, views)
        photo = self.checkpoint.evidence(rows).averaged()
        return self._predicted(rows, photo, *self._all_days, cells, typical, camera_in_doubt)

    def held_out(self, typical: Typical | None = None, camera_in_doubt: bool = False) -> Prediction:
        """Predict each labelled photo from weights and labels that never saw its day."""
        own = self.own
        other_folds = own.fold != np.arange(MEMBERS)[:, None]
        labels, kept = self._averaged_by_view(other_folds, self._own_evidence, self._kept_evidence)
        cells = labels.averages.cell(own.fold, own.view)
        photo = self._own_evidence.held_out(own.fold)
        return self._predicted(own.inputs, photo, labels, kept, cells, typical, camera_in_doubt)

    @cached_property
    def _all_days(self) -> tuple[LabelledPhotos, KeptPhotos]:
        own, kept = (one.averaged() for one in (self._own_evidence, self._kept_evidence))
        return self._averaged_by_view(np.ones((1, len(self.own)), bool), own, kept)

    def _averaged_by_view(
        self, used: Mask, own: Evidence, kept: Evidence
    ) -> tuple[LabelledPhotos, KeptPhotos]:
        """Average the photos by view. `used` says which labels each member may learn from."""
        every = np.ones((len(used), len(self._kept)), bool)
        return (
            LabelledPhotos(ViewAverages(self.own, used, self._views), self.own.log_pm25, own),
            KeptPhotos(
                ViewAverages(self._kept, every, self._views), kept, self._kept_as_single_photos
            ),
        )

    def _predicted(
        self,
        rows: Floats,
        photo: Evidence,
        labels: LabelledPhotos,
        kept: KeptPhotos,
        cells: Ints,
        typical: Typical | None,
        camera_in_doubt: Mask | bool,
    ) -> Prediction:
        """Calibrate each photo's evidence to its view, and work out what that view could detect."""
        inputs, seen_inputs = self.inputs, self.checkpoint.seen_inputs
        typical = typical or Typical(np.full(len(rows), np.nan), np.zeros(len(rows)))
        is_known = is_known_view(inputs, without(rows, seen_inputs.unlearned))
        view = calibration(labels, kept, cells, is_known, typical)
        is_calibrated = is_known & (labels.averages.days[cells] >= DAYS_TO_CALIBRATE)
        photo = view.applied(photo)
        own_level = np.maximum(photo.log_pm25, to_log(0))
        level = np.where(view.is_unknown_view, own_level, view.prior.level)
        by_labels = proven_sensitivity(inputs, self.own, labels.averages, cells)
        sensitivity_ratio = np.where(is_known, by_labels, 1)
        is_episode = photo.log_pm25 - view.prior.level > _LOG_EPISODE
        log_past, trust = (inputs.unscaled(rows, name) for name in ("log_past_pm25", "past_trust"))
        return Prediction(
            calibration=view,
            evidence=photo,
            detection_limit_pm25=detection_limit_pm25(inputs, rows, level) / sensitivity_ratio,
            saturated=(veil_of(inputs, rows) >= assumed.SATURATED_VEIL) & is_episode,
            is_known=is_known,
            is_calibrated=is_calibrated,
            has_typical=np.isfinite(typical.log_pm25),
            novelty=seen_inputs.novelty(rows, is_calibrated),
            past=PastReading(log_past, trust.clip(0, 1)),
            camera_in_doubt=camera_in_doubt,
        )
