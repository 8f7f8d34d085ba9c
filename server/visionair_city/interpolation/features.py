"""Columns for the regression on kriging's residuals. Each is 0 where it has nothing to add."""

import numpy as np

from visionair_city.interpolation.targets import StationContext, normalised, weighted
from visionair_city.uair.surroundings import Surroundings
from visionair_model.arrays import Floats

_FAR_KM = 20.0
# What is added to a quantity's variance across stations, so that a flat field gives no slope.
_WEATHER_FLOORS = {"humidity_pct": 0.02, "temperature_c": 2.0, "wind_speed_ms": 0.5}


def recent(context: StationContext) -> Floats:
    """Weigh the stations' latest changes, which are partly local, and more so for a far station."""
    far = context.weights * np.minimum(context.distance_km / _FAR_KM, 2)
    return np.column_stack(
        [
            weighted(weights, change)
            for change in _changes(context)
            for weights in (context.weights, far, normalised(context.trust))
        ]
    )


def contrast(context: StationContext) -> Floats:
    """Sharpen a plume's edge, where a place is like one side or the other and not their mean."""
    contrasts, near = context.contrasts, context.nearby(5)
    step = 0.25 * context.kriged[:, None]
    usual = np.sqrt(weighted(near, contrasts**2))[:, None] + 0.1
    return np.column_stack(
        [
            weighted(context.weights, step * np.tanh(contrasts / step) - contrasts),
            weighted(near, usual * np.tanh(contrasts / usual)),
        ]
    )


def wind(context: StationContext) -> Floats:
    """Favour the upwind stations, from which air arrives, and whose changes arrive late."""
    wind_ms = context.now(context.signals.wind_ms)
    heading = wind_ms / (np.linalg.norm(wind_ms, axis=1, keepdims=True) + 1)
    east_km, north_km = context.offset_km
    downwind_km = east_km * heading[:, :1] + north_km * heading[:, 1:]
    along = context.weights * downwind_km
    return np.column_stack(
        [
            weighted(along / (context.distance_km + 0.1), context.contrasts),
            *(weighted(along / _FAR_KM, change) for change in _changes(context)),
        ]
    )


def weather(context: StationContext) -> Floats:
    """Predict from the target's own weather, by its slope against PM2.5 across the stations now."""
    columns = np.zeros((len(context.targets), len(_WEATHER_FLOORS)))
    around = context.nearby(_FAR_KM)
    for column, (name, floor) in enumerate(_WEATHER_FLOORS.items()):
        if name not in context.targets.weather or name not in context.signals.weather:
            continue
        own, theirs = context.targets.weather[name], context.now(context.signals.weather[name])
        if name == "humidity_pct":
            own, theirs = np.log(own + 5), np.log(theirs + 5)
        weights = normalised(around * np.isfinite(theirs))
        mean = weighted(weights, np.nan_to_num(theirs))
        theirs = np.nan_to_num(theirs - mean[:, None])
        variance = weighted(weights, theirs**2) + floor
        slope = weighted(weights, theirs * context.contrasts) / variance
        surprise = np.nan_to_num(own - mean - weighted(context.weights, theirs))
        columns[:, column] = slope * np.clip(surprise, -2 * variance**0.5, 2 * variance**0.5)
    return columns


def surroundings(context: StationContext, sources: Surroundings) -> Floats:
    """Return how much busier the target's neighbourhood is than those of its kriging stations."""
    hourly, targets = context.hourly, context.targets
    hours, row = np.unique(targets.hour, return_inverse=True)
    own = sources.summary(targets.lat, targets.lon, hourly.end_s(targets.hour))
    at_stations = sources.summary(
        np.tile(hourly.lat, len(hours)),
        np.tile(hourly.lon, len(hours)),
        np.repeat(hourly.end_s(hours), len(hourly.lat)),
    ).reshape(len(hours), len(hourly.lat), -1)
    gaps = np.nan_to_num(own[:, None] - at_stations[row])
    return np.asarray(np.einsum("ts,tsf,t->tf", context.weights, gaps, context.kriged))


def _changes(context: StationContext) -> tuple[Floats, Floats]:
    return context.now(context.signals.step), context.now(context.signals.drift)
