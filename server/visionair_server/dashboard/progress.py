"""A run's rounds, reduced to what a chart or a glance can take in."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, linear_regression, median

from visionair_server.dashboard.schema import Curve, RecentRounds, Trend
from visionair_server.rounds.run_store import RoundRecord

MAX_POINTS = 500
_MIN_RECENT_ROUNDS = 5
# These are shares of the error.
_MIN_CHANGE, _LEVEL_WITHIN = 0.02, 0.05

SERIES: dict[str, Callable[[RoundRecord], float | None]] = {
    "test_rmse": lambda record: record.test_rmse,
    "answered": lambda record: record.answered,
    "dropped": lambda record: sum(record.dropped.values()),
    "rejected": lambda record: sum(record.rejected.values()),
    "step_norm": lambda record: record.step_norm,
}


def curve_of(records: Sequence[RoundRecord]) -> Curve:
    size = max(1, math.ceil(len(records) / MAX_POINTS))
    groups = [records[start : start + size] for start in range(0, len(records), size)]
    series = {
        name: [mean_of_known([value(record) for record in group]) for group in groups]
        for name, value in SERIES.items()
    }
    return Curve(rounds_per_point=size, round=[group[-1].number for group in groups], series=series)


def recent_of(records: Sequence[RoundRecord]) -> RecentRounds:
    active = [record for record in records if not record.is_idle]
    latest = active[-max(_MIN_RECENT_ROUNDS, len(active) // 10) :]
    change, scatter = _fitted_change(latest)
    return RecentRounds(
        rounds=len(latest),
        asked=sum(record.asked for record in latest),
        answered=sum(record.answered for record in latest),
        rejected=sum(sum(record.rejected.values()) for record in latest),
        median_seconds=median(record.seconds for record in latest) if latest else None,
        error_change=change,
        error_scatter=scatter,
        trend=None if change is None or scatter is None else _trend(change, scatter),
    )


def _fitted_change(records: Sequence[RoundRecord]) -> tuple[float | None, float | None]:
    """Return how far a least-squares line through the errors rises, and its standard error.

    Both are shares of the line's start.
    """
    errors = [record.test_rmse for record in records if record.test_rmse]
    if len(errors) < _MIN_RECENT_ROUNDS:
        return None, None
    places = [index / (len(errors) - 1) for index in range(len(errors))]
    rise, start = linear_regression(places, errors)
    squares = sum((y - start - rise * x) ** 2 for x, y in zip(places, errors, strict=True))
    variance = squares / (len(errors) - 2) / sum((x - 0.5) ** 2 for x in places)
    start = max(start, min(errors))
    return max(rise / start, min(errors) / max(errors) - 1), math.sqrt(variance) / start


def _trend(change: float, scatter: float) -> Trend:
    if abs(change) > max(2 * scatter, _MIN_CHANGE):
        return "better" if change < 0 else "worse"
    return "level" if abs(change) + scatter < _LEVEL_WITHIN else "unsteady"


def mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 5) if known else None
