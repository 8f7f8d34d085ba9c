"""Readings that a sound sensor would not give, told from the series alone."""

from enum import StrEnum

import numpy as np

from visionair_model.arrays import Floats, Mask

DEAD_SENSOR_PM25 = 1.0
"""A sensor whose fan or laser has failed jitters below this. Outdoor air does not stay there."""
_HOUR_S = 3600
# A daily mean repeats all day, and by chance on the next day too.
_STUCK_FOR_S, _STUCK_IN_HOURS = 48 * _HOUR_S, 5
# What loggers and monitors write for "no value" or "out of range".
_ERROR_CODES = (985, 999, 999.9, 999.99, 1985, 1999, 1999.9)
# Smoke comes quickly, but does not leave as quickly: a true peak has a shoulder within this time.
_NEARBY_S = 3 * _HOUR_S
_SHOULDER_OF_A_CODE, _SHOULDER_OF_A_PEAK = 1 / 3, 1 / 15
_LOWEST_PEAK_PM25 = 200


class Doubt(StrEnum):
    """Why a label is not believed. The last three take a camera's view to tell."""

    STUCK = "stuck"
    ABSURD = "absurd"
    INDEX = "index"
    UNRELATED = "unrelated"
    DRIFTING = "drifting"

    @property
    def reason(self) -> str:
        return _REASONS[self]


_REASONS = {
    Doubt.STUCK: "the sensor seems stuck, as it gave one value, or next to none, for days",
    Doubt.ABSURD: "the value is an error code, or far from anything else that was seen",
    Doubt.INDEX: "the values look like an AQI, not like µg/m³",
    Doubt.UNRELATED: "the values do not follow the haze, so the sensor may be indoors or broken",
    Doubt.DRIFTING: "the sensor has drifted away from what the same haze used to read",
}


def doubts(times_s: Floats, pm25: Floats) -> list[Doubt | None]:
    """Return the doubt, if any, about each of one sensor's readings, at Unix times in any order."""
    found = np.full(len(pm25), None, object)
    known = np.flatnonzero(np.isfinite(times_s) & np.isfinite(pm25))
    if len(known):
        order = known[np.argsort(times_s[known], kind="stable")]
        found[order[_is_absurd(times_s[order], pm25[order])]] = Doubt.ABSURD
        found[order[_is_stuck(times_s[order], pm25[order])]] = Doubt.STUCK
    return list(found)


def _is_stuck(times_s: Floats, pm25: Floats) -> Mask:
    begins = np.r_[True, np.diff(np.maximum(pm25, DEAD_SENSOR_PM25)) != 0]
    run = np.cumsum(begins) - 1
    lasts_s = times_s[np.r_[begins[1:], True]] - times_s[begins]
    hours = np.bincount(run, begins | np.r_[True, np.diff(times_s // _HOUR_S) != 0])
    return np.asarray(((lasts_s >= _STUCK_FOR_S) & (hours >= _STUCK_IN_HOURS))[run])


def _is_absurd(times_s: Floats, pm25: Floats) -> Mask:
    """Mark error codes that no real reading leads up to, and peaks that stand alone."""
    is_code = np.isin(np.round(pm25, 2), _ERROR_CODES)
    absurd = np.zeros(len(pm25), bool)
    for row in np.flatnonzero(pm25 >= _LOWEST_PEAK_PM25):
        start = np.searchsorted(times_s, times_s[row] - _NEARBY_S)
        near = slice(start, np.searchsorted(times_s, times_s[row] + _NEARBY_S, "right"))
        # Several photos may share one reading, which is no support for itself.
        is_other = (pm25[near] != pm25[row]) & ~is_code[near]
        shoulder = pm25[near][is_other].max(initial=0) / pm25[row]
        if is_code[row]:
            absurd[row] = shoulder < _SHOULDER_OF_A_CODE
        else:
            after_s = times_s[near][is_other] - times_s[row]
            is_between = (after_s < 0).any() and (after_s > 0).any()
            absurd[row] = is_between and shoulder < _SHOULDER_OF_A_PEAK
    return absurd
