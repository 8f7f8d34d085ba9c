"""The least PM2.5 that a scene could show, from its look and from any labelled episodes."""

import numpy as np

from visionair_model.arrays import Floats, Ints
from visionair_model.estimator import assumptions as assumed
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import LEAST_AIR_DEPTH, Inputs
from visionair_model.model.view_averages import ViewAverages


def detection_limit_pm25(inputs: Inputs, rows: Floats, level: Floats) -> Floats:
    """Of each row's view or else its own scene, where the air is at this log `level`; or 0."""
    depth_per_pm25, noise = _sensitivity(inputs, rows, level)
    return np.nan_to_num(assumed.DETECTION_NOISES * noise / depth_per_pm25)


def veil_of(inputs: Inputs, rows: Floats) -> Floats:
    """The share of the sky's light that the scenery shows."""
    return _either(inputs, rows, "distant_veil", "scenery_veil")


def proven_sensitivity(
    inputs: Inputs, own: Examples, averages: ViewAverages, cells: Ints
) -> Floats:
    """How much more sensitive a view has proved than its look promised, as a factor.

    Each day with air far from its level, either way, counts as much as the look. One that did not
    show says only that the view is too dull for it.
    """
    with np.errstate(invalid="ignore"):
        depth = -np.log1p(-np.minimum(veil_of(inputs, own.inputs), assumed.SATURATED_VEIL))
    level = averages.of_each_photo(averages.mean(own.log_pm25))
    is_far = (np.abs(own.log_pm25 - level) > np.log(assumed.EPISODE_TIMES)) & np.isfinite(depth)
    promised, noise = _sensitivity(inputs, own.inputs, level)
    usual_depth = averages.of_each_photo(averages.mean(np.nan_to_num(depth), ~is_far))
    more_pm25 = np.exp(own.log_pm25) - np.exp(level)
    least, change = assumed.DETECTION_NOISES * noise, (depth - usual_depth) * np.sign(more_pm25)
    apart_pm25 = np.maximum(np.abs(more_pm25), 1)
    shown = np.where(change > least, change, np.minimum(least, promised * apart_pm25))
    log_ratio = np.nan_to_num(np.log(shown / apart_pm25 / promised)) * is_far
    return np.asarray(np.exp(averages.total(log_ratio) / (averages.total(is_far) + 1))[cells])


def _sensitivity(inputs: Inputs, rows: Floats, level: Floats) -> tuple[Floats, Floats]:
    """The optical depth that 1 µg/m³ adds, and the noise of that depth in clean air."""
    air_depth = np.exp(_either(inputs, rows, "view_log_air_depth", "log_air_depth"))
    noise = np.exp(_either(inputs, rows, "view_log_blank_noise", "log_blank_noise"))
    # A near wall can pass for a little air, so a view is credited only with what exceeds its noise.
    air_depth -= np.nan_to_num(np.exp(inputs.unscaled(rows, "view_log_blank_noise")))
    by_distance = np.maximum(air_depth - LEAST_AIR_DEPTH, 0) / np.exp(level)
    return by_distance + assumed.LEAST_DEPTH_PER_PM25, noise


def _either(inputs: Inputs, rows: Floats, of_the_view: str, of_the_photo: str) -> Floats:
    known = inputs.unscaled(rows, of_the_view)
    return np.where(np.isnan(known), inputs.unscaled(rows, of_the_photo), known)
