"""The detection limit: the least PM2.5 that a scene could show, by its look and its labels."""

import numpy as np

from visionair_model.arrays import Floats, Ints
from visionair_model.estimator import assumptions as assumed
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import LEAST_AIR_DEPTH, Inputs, optical_depth
from visionair_model.model.view_averages import ViewAverages


def detection_limit_pm25(inputs: Inputs, rows: Floats, level: Floats) -> Floats:
    """Return each row's detection limit where log PM2.5 is `level`, or 0 if it is not measured."""
    depth_per_pm25, noise = _sensitivity(inputs, rows, level)
    return np.nan_to_num(assumed.DETECTION_NOISES * noise / depth_per_pm25)


def veil_of(inputs: Inputs, rows: Floats) -> Floats:
    """Return the share of the sky's light that each row's distant scenery shows."""
    return _either(inputs, rows, "distant_veil", "scenery_veil")


def proven_sensitivity(
    inputs: Inputs, own: Examples, averages: ViewAverages, cells: Ints
) -> Floats:
    """Return a view's gain as its labelled episodes show it, over the gain judged from its look.

    It is a geometric mean over the days with air far above or below the view's level, with one
    pseudo-count at 1. An episode that did not show can only lower it.
    """
    with np.errstate(invalid="ignore"):
        depth = optical_depth(veil_of(inputs, own.inputs), assumed.SATURATED_VEIL)
    level = averages.of_each_photo(averages.mean(own.log_pm25))
    is_episode = (np.abs(own.log_pm25 - level) > np.log(assumed.EPISODE_TIMES)) & np.isfinite(depth)
    expected_gain, noise = _sensitivity(inputs, own.inputs, level)
    usual_depth = averages.of_each_photo(averages.mean(np.nan_to_num(depth), ~is_episode))
    more_pm25 = np.exp(own.log_pm25) - np.exp(level)
    least, change = assumed.DETECTION_NOISES * noise, (depth - usual_depth) * np.sign(more_pm25)
    apart_pm25 = np.maximum(np.abs(more_pm25), 1)
    shown = np.where(change > least, change, np.minimum(least, expected_gain * apart_pm25))
    log_ratio = np.nan_to_num(np.log(shown / apart_pm25 / expected_gain)) * is_episode
    return np.asarray(np.exp(averages.total(log_ratio) / (averages.total(is_episode) + 1))[cells])


def _sensitivity(inputs: Inputs, rows: Floats, level: Floats) -> tuple[Floats, Floats]:
    """Return the optical depth that 1 µg/m³ adds, and the noise of that depth in clean air."""
    air_depth = np.exp(_either(inputs, rows, "view_log_air_depth", "log_air_depth"))
    noise = np.exp(_either(inputs, rows, "view_log_blank_noise", "log_blank_noise"))
    # A near wall can pass for a little air, so a view is credited only with what exceeds its noise.
    air_depth -= np.nan_to_num(np.exp(inputs.unscaled(rows, "view_log_blank_noise")))
    by_distance = np.maximum(air_depth - LEAST_AIR_DEPTH, 0) / np.exp(level)
    return by_distance + assumed.LEAST_DEPTH_PER_PM25, noise


def _either(inputs: Inputs, rows: Floats, of_the_view: str, of_the_photo: str) -> Floats:
    """Return the view's measure or, at an unknown view, the single photo's."""
    known = inputs.unscaled(rows, of_the_view)
    return np.where(np.isnan(known), inputs.unscaled(rows, of_the_photo), known)
