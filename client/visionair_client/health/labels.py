"""Checking a view's labels against what its photos show.

The model's level may be wrong by several times at any one view, and labels are there to correct
it. So these checks ask how labels vary with the haze, and hardly what their level is.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from visionair_data.readings.doubts import DEAD_SENSOR_PM25, Doubt
from visionair_model.aqi import aqi, unhealthy_from_pm25
from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.estimator.scale import to_log

# All in log(PM2.5 + 5). A label is absurd this far above what its photo shows: by the first amount
# once so many days have given the view a level, and by the second before.
_ABSURD_BY, _ABSURD_BY_UNAIDED, _DAYS_FOR_A_LEVEL = 2.3, 3.0, 3
# A detection limit that is judged from a view's look may be too low by so many times.
_TIMES_THE_LIMIT = 5
# Labels are this far above the level, and come this near to it when they are read as an index.
_INDEX_ABOVE, _INDEX_WITHIN, _INDEX_VALUES = 0.7, 0.45, 5
_DRIFTED_BY, _DAYS_TO_DRIFT, _FIRST_DAYS = 0.9, 9, 30
_UNRELATED_DAYS, _UNRELATED_BELOW, _VARIED_SD = 14, 0.35, 0.4
# Beyond about twice the usual haze the model falls short, and labels are expected to differ.
_ORDINARY_HAZE = 0.7
_INDEX_KNOTS_PM25 = (0, 9, 35.4, 55.4, 125.4, 225.4, 325.4)


@dataclass(frozen=True, eq=False)
class Labelled:
    """A view's labelled photos."""

    pm25: Floats
    day: Ints
    expected: Floats
    """The shared model's evidence for each photo, in log PM2.5."""
    haze: Floats
    """The log of each photo's extinction over the view's usual, water included."""
    is_bound: Mask
    """The photo probably gives only an upper bound, as in rain."""
    detection_limit_pm25: Floats
    typical_pm25: float | None

    @property
    def is_informative(self) -> Mask:
        """Whether a photo could show that an ordinary label is wrong."""
        return ~self.is_bound & (self.detection_limit_pm25 < unhealthy_from_pm25("us"))

    @property
    def error(self) -> Floats:
        return to_log(self.pm25) - self.expected


def view_doubts(photos: Labelled, overruled: Collection[Doubt] = ()) -> list[Doubt | None]:
    """Return each label's doubt or None, without the kinds that the owner has `overruled`."""
    found = np.full(len(photos.pm25), None, object)
    believed = np.ones(len(found), bool)
    for doubt, check in (
        (Doubt.STUCK, _only_near_zero),
        (Doubt.ABSURD, _absurd),
        (Doubt.INDEX, _index),
        (Doubt.DRIFTING, _drifting),
        (Doubt.UNRELATED, _unrelated),
    ):
        if believed.any() and doubt not in overruled:
            doubted = believed & check(photos, believed)
            found[doubted], believed = doubt, believed & ~doubted
    return list(found)


def _only_near_zero(photos: Labelled, believed: Mask) -> Mask:
    """Mark all labels if none is above a dead sensor's, before two days can calibrate the view."""
    return np.full_like(believed, photos.pm25.max() <= DEAD_SENSOR_PM25 and np.ptp(photos.day) > 0)


def _absurd(photos: Labelled, believed: Mask) -> Mask:
    """Mark labels far above what the photo could hide. A low one may only mean the haze is fog."""
    _, errors = _daily(photos, photos.error, believed)
    has_level = len(errors) >= _DAYS_FOR_A_LEVEL
    most = np.median(errors) + _ABSURD_BY if has_level else _ABSURD_BY_UNAIDED
    could_show = photos.pm25 > _TIMES_THE_LIMIT * photos.detection_limit_pm25
    return np.asarray(could_show & (photos.error > most + np.maximum(photos.haze, 0)))


def _index(photos: Labelled, believed: Mask) -> Mask:
    """Mark whole numbers that are too high, but right once they are read as the US AQI.

    The level is that of the view's other labels, or else the place's usual one. With neither they
    are believed: a dirty city's true readings look just the same.
    """
    knots = [aqi(pm25, "us").index for pm25 in _INDEX_KNOTS_PM25]
    is_whole = (photos.pm25 % 1 == 0) & (photos.pm25 <= knots[-1])
    other_days = np.unique(photos.day[believed & ~is_whole])
    suspects = believed & ~np.isin(photos.day, other_days)
    if len(np.unique(photos.pm25[suspects])) < _INDEX_VALUES:
        return np.zeros_like(believed)
    if len(other_days) >= _DAYS_FOR_A_LEVEL:
        level = float(np.median(photos.error[believed & ~suspects]))
    elif photos.typical_pm25:
        level = float(to_log(np.array(photos.typical_pm25)) - np.median(photos.expected))
    else:
        return np.zeros_like(believed)
    converted = to_log(np.interp(photos.pm25, knots, _INDEX_KNOTS_PM25)) - photos.expected
    as_given, as_index = (np.median(one[suspects]) - level for one in (photos.error, converted))
    return np.asarray(suspects & (as_given > _INDEX_ABOVE) & (abs(as_index) < _INDEX_WITHIN))


def _drifting(photos: Labelled, believed: Mask) -> Mask:
    """Mark runs of days whose residuals are far from those of the view's first days."""
    ordinary = believed & photos.is_informative & (photos.haze < _ORDINARY_HAZE)
    days, errors = _daily(photos, photos.error, ordinary)
    if len(days) < 2 * _DAYS_TO_DRIFT:
        return np.zeros_like(believed)
    drift = errors - np.median(errors[: min(_FIRST_DAYS, len(days) // 2)])
    runs = np.lib.stride_tricks.sliding_window_view(drift, _DAYS_TO_DRIFT)
    around = np.pad(np.median(runs, axis=1), _DAYS_TO_DRIFT // 2, "edge")
    return np.asarray(np.abs(np.interp(photos.day, days, around)) > _DRIFTED_BY)


def _unrelated(photos: Labelled, believed: Mask) -> Mask:
    """Mark all labels if they or the photos vary plainly by day, and the two do not correlate."""
    _, labels = _daily(photos, to_log(photos.pm25), believed & photos.is_informative)
    _, expected = _daily(photos, photos.expected, believed & photos.is_informative)
    if len(labels) < _UNRELATED_DAYS:
        return np.zeros_like(believed)
    spreads = labels.std(), expected.std()
    if max(spreads) < _VARIED_SD or not min(spreads):
        return np.zeros_like(believed)
    correlation = np.clip(np.corrcoef(labels, expected)[0, 1], -0.99, 0.99)
    # The 95% upper bound, by Fisher's transformation.
    at_most = np.tanh(np.arctanh(correlation) + 1.64 / np.sqrt(len(labels) - 3))
    return np.full_like(believed, at_most < _UNRELATED_BELOW)


def _daily(photos: Labelled, values: Floats, rows: Mask) -> tuple[Ints, Floats]:
    days, which = np.unique(photos.day[rows], return_inverse=True)
    return days, np.bincount(which, values[rows]) / np.bincount(which)
