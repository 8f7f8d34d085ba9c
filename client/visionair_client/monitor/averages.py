"""From frames to the air now, to hourly and daily means, and to the NowCast.

Frames that are minutes apart share their light, their weather and so their error. Their intervals
are therefore averaged like their values, and never narrowed. A mean with a part that has no upper
bound has none either.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, tzinfo
from statistics import fmean, median
from typing import NamedTuple, TypeVar

import numpy as np

from visionair_client.monitor.history import SEEN, FrameRecord, Reading
from visionair_model.estimator.assumptions import CLEAN_AIR_PM25
from visionair_model.estimator.distribution import Distribution
from visionair_model.estimator.scale import MAX_PM25

_Value = TypeVar("_Value")
HOUR_S = 3600
HOURS_FOR_A_DAY = 3
NOW_S = 20 * 60
_FEWEST_TO_OUTVOTE_ONE = 3
# The share of the variance of an hour's error that all the hours of its day have in common. It is
# a third in Milan and in the rendered city, with fresh labels. Old labels add a drift.
_SHARED_IN_A_DAY = 0.5
# Nine nights in ten, the unseen hours' mean is between these multiples of the seen hours'. The
# stations of Milan and Beijing, which are very unlike, lie on either side of both.
_UNSEEN_LOW, _UNSEEN_HIGH = 1 / 1.5, 2.0


class Mean(NamedTuple):
    """PM2.5 in µg/m³, with its 90% interval."""

    pm25: float
    low: float
    high: float
    anchored: bool
    """Whether anything anchors its level. If not, only the interval may be shown."""
    parts: int
    """How many frames or hours it is made of."""
    whole: Distribution | None = None
    """Only for the air now: the frames' distributions, averaged quantile by quantile."""

    @property
    def distribution(self) -> Distribution:
        return self.whole or Distribution.through(self.low, self.pm25, self.high)

    @property
    def at_least(self) -> bool:
        """Whether haze hid the scenery, so that `high` is no bound."""
        return self.high >= MAX_PM25

    def shown(self) -> tuple[float | None, float, float | None]:
        """Return `pm25`, `low` and `high` to a tenth, with None for what must not be shown."""
        pm25, low, high = (round(value, 1) for value in self[:3])
        return pm25 if self.anchored else None, low, None if self.at_least else high


def combined(frames: Sequence[FrameRecord]) -> Mean:
    pm25, low, high = map(_middle, zip(*((f.pm25, f.low, f.high) for f in frames), strict=True))
    return Mean(pm25, low, high, all(frame.anchor for frame in frames), len(frames))


def _middle(values: Sequence[float]) -> float:
    """Return the mean of the middle half. Of three values that is the median."""
    dropped = (len(values) + 1) // 4
    return _mean(sorted(values)[dropped : len(values) - dropped])


def _mean(values: Sequence[float], weights: Sequence[float] | None = None) -> float:
    """Return the mean, unless a value is `MAX_PM25`, which stands for no bound and stays so."""
    return MAX_PM25 if max(values) >= MAX_PM25 else fmean(values, weights)


def latest(frames: Sequence[FrameRecord]) -> Mean:
    """Return the air at the newest frame, which only those of the last minutes can outvote."""
    mean = combined(recent := _recent(frames))
    quantiles = map(_middle, zip(*(frame.distribution.quantiles for frame in recent), strict=True))
    return mean._replace(whole=Distribution(np.array(mean.pm25), np.array([*quantiles])))


def latest_times_usual_haze(frames: Sequence[FrameRecord]) -> float | None:
    """Return the median over the frames of `latest`, or None if the newest is of no known view."""
    if frames[-1].times_usual_haze is None:
        return None
    return median(f.times_usual_haze for f in _recent(frames) if f.times_usual_haze is not None)


def _recent(frames: Sequence[FrameRecord]) -> list[FrameRecord]:
    recent = [frame for frame in frames if frames[-1].time_s - frame.time_s <= NOW_S]
    return recent if len(recent) >= _FEWEST_TO_OUTVOTE_ONE else recent[-1:]


def hour_start_s(time_s: float, zone: tzinfo) -> int:
    """Return the start of this time's local hour. As with readings, 10:00 sharp ends an hour."""
    offset = datetime.fromtimestamp(time_s, zone).utcoffset()
    offset_s = round(offset.total_seconds()) if offset else 0
    return (math.ceil((time_s + offset_s) / HOUR_S) - 1) * HOUR_S - offset_s


def hourly(frames: Iterable[FrameRecord], zone: tzinfo) -> dict[int, Mean]:
    """Return the mean of each hour in which a frame showed the air, by the hour's start."""
    by_hour = defaultdict[int, list[FrameRecord]](list)
    for frame in frames:
        if frame.outcome == SEEN:
            by_hour[hour_start_s(frame.time_s, zone)].append(frame)
    return {start_s: combined(own) for start_s, own in by_hour.items()}


def daily(hours: Mapping[int, Mean], zone: tzinfo) -> dict[date, Mean]:
    """Return the mean of each local day of which enough was seen."""
    return _by_day(hours, zone, _whole_day)


def _by_day(
    hours: Mapping[int, _Value], zone: tzinfo, mean_of: Callable[[list[_Value]], _Value]
) -> dict[date, _Value]:
    by_day = defaultdict[date, list[_Value]](list)
    for start_s, value in hours.items():
        by_day[datetime.fromtimestamp(start_s, zone).date()].append(value)
    return {day: mean_of(own) for day, own in by_day.items() if len(own) >= HOURS_FOR_A_DAY}


def _whole_day(hours: Sequence[Mean]) -> Mean:
    """Return the mean of the hours that were seen, with an interval for all twenty-four.

    Two independent errors add in log(PM2.5 + 5). One is the camera's, of which only the part that
    differs from hour to hour averages out. The other is that of the hours which it did not see.
    """
    pm25 = fmean(hour.pm25 for hour in hours)
    left = math.sqrt(_SHARED_IN_A_DAY + (1 - _SHARED_IN_A_DAY) / len(hours))
    unseen = max(1 - len(hours) / 24, 0)

    def reach(end: float, unseen_times: float) -> float:
        whole = pm25 * (1 + unseen * (unseen_times - 1))
        return math.hypot(left * log_ratio(end, pm25), log_ratio(whole, pm25))

    down = reach(fmean(hour.low for hour in hours), _UNSEEN_LOW)
    up = reach(fmean(hour.high for hour in hours), _UNSEEN_HIGH)
    low, high = ((pm25 + CLEAN_AIR_PM25) * math.exp(by) - CLEAN_AIR_PM25 for by in (-down, up))
    high = MAX_PM25 if any(hour.at_least for hour in hours) else min(high, MAX_PM25)
    return Mean(pm25, max(low, 0), high, all(hour.anchored for hour in hours), len(hours))


def nowcast(hours: Mapping[int, Mean], latest_start_s: int) -> Mean | None:
    """Return the NowCast (EPA-454/B-24-002, section IV). It needs two of the last three hours."""
    starts_s = (latest_start_s - ago * HOUR_S for ago in range(12))
    known = {ago: hours[start_s] for ago, start_s in enumerate(starts_s) if start_s in hours}
    if sum(ago < 3 for ago in known) < 2:
        return None
    values = [hour.pm25 for hour in known.values()]
    factor = max(min(values) / max(values), 0.5) if any(values) else 1
    weights = [factor**ago for ago in known]
    columns = zip(*(hour[:3] for hour in known.values()), strict=True)
    # Truncated to a tenth. Rounding first undoes binary error.
    pm25, low, high = (math.floor(round(10 * _mean(one, weights), 6)) / 10 for one in columns)
    return Mean(pm25, low, high, all(hour.anchored for hour in known.values()), len(known))


def hourly_readings(readings: Iterable[Reading], zone: tzinfo) -> dict[int, float]:
    """Return each hour's mean reading: a station's if there is one, and otherwise the sensor's."""
    by_hour = defaultdict[int, dict[str, list[float]]](dict)
    for reading in readings:
        start_s = hour_start_s((reading.start_s + reading.end_s) / 2, zone)
        by_hour[start_s].setdefault(reading.kind, []).append(reading.pm25)
    return {at: fmean(kinds.get("station") or kinds["sensor"]) for at, kinds in by_hour.items()}


def daily_readings(hours: Mapping[int, float], zone: tzinfo) -> dict[date, float]:
    return _by_day(hours, zone, fmean)


def log_ratio(pm25: float, to_pm25: float) -> float:
    """Return the difference in log(PM2.5 + 5), the scale of the model's errors."""
    return math.log((pm25 + CLEAN_AIR_PM25) / (to_pm25 + CLEAN_AIR_PM25))
