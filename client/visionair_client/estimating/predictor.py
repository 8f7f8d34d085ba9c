"""From inputs to PM2.5 with an interval: a checkpoint, calibrated on one device's labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.counts import ViewCase
from visionair_model.model.examples import NO_VIEW, Examples
from visionair_model.model.inputs import from_log, without
from visionair_model.model.intervals import LEVEL, bounds
from visionair_model.model.network import is_known_view
from visionair_model.model.spec import MEMBERS

DAYS_TO_CALIBRATE = 2
# How far a whole day's estimates stray together, in log PM2.5, at a view whose scale is right.
_DAY_SD = 0.25
# NumPy takes far longer over an enum than over a number.
_CALIBRATED, _KNOWN, _UNKNOWN = map(int, ViewCase)


@dataclass(frozen=True, eq=False)
class Prediction:
    pm25: Floats
    low: Floats
    high: Floats
    case: Ints
    novelty: Floats


@dataclass(frozen=True, eq=False)
class ViewCalibration:
    """For each of some rows, what labels have said about its view."""

    offset: Floats
    days: Floats

    def case(self, known_view: Mask) -> Ints:
        known = np.where(self.days >= DAYS_TO_CALIBRATE, _CALIBRATED, _KNOWN)
        return np.where(known_view, known, _UNKNOWN)

    @cached_property
    def inflation(self) -> Floats:
        """A mean of few days is itself uncertain."""
        calibrated = self.days >= DAYS_TO_CALIBRATE
        return np.asarray(np.sqrt(1 + calibrated * 0.5 / np.maximum(self.days, 1)))


class Predictor:
    def __init__(self, checkpoint: Checkpoint, own: Examples) -> None:
        self.checkpoint = checkpoint
        self.inputs = checkpoint.spec.inputs
        self.own = own
        self._hidden = checkpoint.experience.hidden
        self._own_outputs = self.checkpoint.outputs(own.inputs)

    def shown(self, inputs: Floats) -> Floats:
        """`inputs` less those that this model never trained on."""
        return without(inputs, self._hidden)

    def scale(self, views: Ints) -> ViewCalibration:
        errors = self.own.log_pm25 - self._own_outputs.mean(axis=0)
        return self._scale(errors[None], np.ones((1, len(self.own))), 0, views)

    def pm25(self, inputs: Floats, views: Ints) -> Floats:
        return from_log(self.checkpoint.outputs(inputs).mean(axis=0) + self.scale(views).offset)

    def predict(self, inputs: Floats, views: Ints) -> Prediction:
        scale = self.scale(views)
        log_pm25 = self.checkpoint.outputs(inputs).mean(axis=0) + scale.offset
        return self.with_interval(log_pm25, inputs, scale, self._own_half_widths(views))

    def with_interval(
        self,
        log_pm25: Floats,
        inputs: Floats,
        scale: ViewCalibration,
        least_half_width: Floats | float = 0,
    ) -> Prediction:
        experience, shown = self.checkpoint.experience, self.shown(inputs)
        case = scale.case(is_known_view(self.inputs, shown))
        half_width = experience.half_width(shown, case) * scale.inflation
        novelty = experience.novelty(shown, case)
        low, high = bounds(log_pm25, np.maximum(half_width, least_half_width), novelty)
        return Prediction(from_log(log_pm25), low, high, case, novelty)

    @cached_property
    def held_out_scale(self) -> ViewCalibration:
        """For each own row, its view's scale as the other folds and its own member give it."""
        errors = self.own.log_pm25 - self._own_outputs
        other_folds = self.own.fold != np.arange(MEMBERS)[:, None]
        return self._scale(errors, other_folds, self.own.fold, self.own.view)

    def held_out(self) -> Floats:
        """Log PM2.5 for each own row, from weights and labels that never saw its day."""
        outputs = self._own_outputs[self.own.fold, np.arange(len(self.own))]
        return np.asarray(outputs + self.held_out_scale.offset)

    def _scale(
        self, errors: Floats, used: Floats | Mask, model: Ints | int, views: Ints
    ) -> ViewCalibration:
        """A view's offset is its mean daily error, less what chance explains (Breiman's garrote).

        So a view that agrees with the federation is left alone, and one that does not is set right
        by a single label. `errors` and `used` are models x own rows; each of `views` gets the scale
        that its `model` gives.
        """
        size = max(self.own.view.max(initial=0), views.max(initial=0)) + 2
        sees_views = not self._hidden[self.inputs.named("far_haze")].all()
        share = used * (self.own.view != NO_VIEW) * sees_views / self.own.photos_that_day
        cells = (size * np.arange(len(errors))[:, None] + self.own.view + 1).ravel()
        asked = size * model + views + 1
        days, total = (
            np.bincount(cells, values.ravel(), size * len(errors))[asked].astype(float)
            for values in (share, share * errors)
        )
        days = days.round(6)
        mean = total / np.maximum(days, 1)
        by_chance = _DAY_SD**2 / np.maximum(days, 1)
        offset = mean * np.maximum(0, 1 - by_chance / np.maximum(mean**2, 1e-12))
        return ViewCalibration(offset, days)

    def _own_half_widths(self, views: Ints) -> Floats:
        """Where a view's own labels show that it does worse than most, believe them.

        A few days can look bad by chance, so they must look worse to count.
        """
        widths, days = np.zeros(len(views)), self.scale(views).days
        errors = np.abs(self.own.log_pm25 - self.held_out())
        for view in np.unique(views[days >= DAYS_TO_CALIBRATE]):
            widths[views == view] = np.quantile(errors[self.own.view == view], LEVEL)
        return np.asarray(widths / (1 + 2 / np.maximum(days, 1)))
