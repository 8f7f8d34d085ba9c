"""A predictor for one view, calibrated on the photos that the library keeps of it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from visionair_client.estimating.predictor import Prediction, Predictor
from visionair_client.estimating.view_calibration import Typical
from visionair_client.library.entry import Entry
from visionair_client.library.examples import clear_look, kept_examples, remembered_typical
from visionair_client.library.sight import Sight
from visionair_client.library.summary import is_outweighed
from visionair_data.readings.doubts import Doubt
from visionair_model.arrays import Floats
from visionair_model.estimator.assumptions import DETECTION_NOISES, MODELLED_SPREAD, READING_SPREAD
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import NO_VIEW

StatedTypical = tuple[float | None, bool]
"""A place's usual PM2.5, and whether a model gave it."""


class ViewEstimator:
    def __init__(self, checkpoint: Checkpoint, view_id: int | None, kept: Sequence[Entry]) -> None:
        """Calibrate on `kept`, which is in order of days. An unknown view ignores its photos."""
        kept = [] if view_id is None else kept
        sound = [entry for entry in kept if entry.is_sound]
        self.labelled = [entry for entry in sound if entry.believed_pm25 is not None]
        self._examples = kept_examples(sound, checkpoint.spec.inputs)
        self.predictor = Predictor(checkpoint, self._examples.labelled(), self._examples)
        self.look = clear_look(kept)
        self._view = NO_VIEW if view_id is None else view_id
        self._typical = remembered_typical(kept)
        # The camera may be what has drifted, and not the sensor.
        drifted = [entry.day for entry in kept if entry.doubt is Doubt.DRIFTING]
        self._has_drifted = bool(drifted) and not is_outweighed(drifted[-1], kept)

    def predict(
        self, rows: Floats, typicals: Sequence[StatedTypical], camera_in_doubt: Sequence[bool]
    ) -> Prediction:
        in_doubt = np.array(camera_in_doubt) | self._has_drifted
        views = np.full(len(rows), self._view)
        return self.predictor.predict(rows, views, self._typical_of(typicals), in_doubt)

    def held_out(self) -> Prediction:
        """Predict each photo of `labelled` as if its own day had no labels."""
        typical = self._typical_of([entry.typical for entry in self.labelled])
        return self.predictor.held_out(typical, self._has_drifted)

    def _typical_of(self, stated: Sequence[StatedTypical]) -> Typical:
        known = [one if one[0] else self._typical for one in stated]
        pm25, is_modelled = np.array(known, float).reshape(-1, 2).T
        return Typical(to_log(pm25), np.where(is_modelled, MODELLED_SPREAD, READING_SPREAD))

    @cached_property
    def _of_kept_photos(self) -> Prediction | None:
        rows = self._examples.inputs
        count = len(rows)
        return self.predict(rows, [(None, False)] * count, [False] * count) if count else None

    @property
    def is_calibrated(self) -> bool:
        """Whether the estimates of its photos rest on its labels."""
        return bool(self._of_kept_photos and self._of_kept_photos.is_calibrated.any())

    @cached_property
    def sight(self) -> Sight | None:
        """How well the view's median photo shows the air, or None if the view is unknown."""
        if (found := self._of_kept_photos) is None:
            return None
        limit_pm25 = float(np.median(found.detection_limit_pm25))
        log_noise = self.predictor.inputs.unscaled(self._examples.inputs, "view_log_blank_noise")
        if not limit_pm25:  # The model was given no measure of it.
            return None
        return Sight.of(
            detection_limit_pm25=limit_pm25,
            gain=float(DETECTION_NOISES * np.exp(np.median(log_noise)) / limit_pm25),
            noise=float(np.median(found.evidence.noise)),
            is_blind=bool(found.blind.mean() > 0.5),
        )
