"""Features, as targets × columns, for the regressions on kriging's residuals.

Each feature is 0 where it has nothing to add to kriging.
"""

import numpy as np

from visionair_city.interpolation.targets import StationContext, normalised, weighted
from visionair_city.surroundings.layers import Surroundings
from visionair_model.arrays import Floats

_FAR_KM = 20.0
# These are added to a quantity's variance across stations, so that a flat field gives no slope.
_WEATHER_VARIANCE_FLOORS = {"humidity_pct": 0.02, "temperature_c": 2.0, "wind_speed_ms": 0.5}


def recent(context: StationContext) -> Floats:
    """Return means of the stations' latest changes, which are partly local to those stations."""
    weights = context.kriged.weights
    far = weights * np.minimum(context.distance_km / _FAR_KM, 2)
    weightings = (weights, far, normalised(context.trust))
    return np.column_stack([weighted(w, each) for each in _changes(context) for w in weightings])


def contrast(context: StationContext) -> Floats:
    """Return robust means of the stations' deviations, which sharpen the edge of a plume."""
    weights, _, estimate, deviations = context.kriged
    near = context.inverse_distance_weights(5)
    cap = 0.25 * estimate[:, None]
    spread = np.sqrt(weighted(near, deviations**2))[:, None] + 0.1
    capped = weighted(weights, cap * np.tanh(deviations / cap) - deviations)
    return np.column_stack([capped, weighted(near, spread * np.tanh(deviations / spread))])


def wind(context: StationContext) -> Floats:
    """Return how upwind stations differ from downwind ones, since air arrives from upwind."""
    wind_ms = context.series.wind_ms[context.hour]
    heading = wind_ms / (np.linalg.norm(wind_ms, axis=1, keepdims=True) + 1)
    downwind_km = context.east_km * heading[:, :1] + context.north_km * heading[:, 1:]
    along = context.kriged.weights * downwind_km
    in_value = weighted(along / (context.distance_km + 0.1), context.kriged.deviations)
    in_change = (weighted(along / _FAR_KM, change) for change in _changes(context))
    return np.column_stack([in_value, *in_change])


def weather(context: StationContext) -> Floats:
    """Return what the target's own weather implies, by its slope against PM2.5 in that hour."""
    columns = np.zeros((len(context.targets), len(_WEATHER_VARIANCE_FLOORS)))
    around = context.inverse_distance_weights(_FAR_KM)
    for column, (name, floor) in enumerate(_WEATHER_VARIANCE_FLOORS.items()):
        if name not in context.targets.weather or name not in context.series.weather:
            continue
        own, theirs = context.targets.weather[name], context.series.weather[name][context.hour]
        if name == "humidity_pct":
            own, theirs = np.log(own + 5), np.log(theirs + 5)
        weights = normalised(around * np.isfinite(theirs))
        mean = weighted(weights, np.nan_to_num(theirs))
        theirs = np.nan_to_num(theirs - mean[:, None])
        variance = weighted(weights, theirs**2) + floor
        slope = weighted(weights, theirs * context.kriged.deviations) / variance
        anomaly = np.nan_to_num(own - mean - weighted(context.kriged.weights, theirs))
        columns[:, column] = slope * np.clip(anomaly, -2 * variance**0.5, 2 * variance**0.5)
    return columns


def surroundings(context: StationContext, sources: Surroundings) -> Floats:
    """Return how much busier the target's neighbourhood is than those of its kriging stations."""
    hourly, targets, kriged = context.hourly, context.targets, context.kriged
    hours, row = np.unique(targets.hour, return_inverse=True)
    own = sources.summary(targets.lat, targets.lon, hourly.end_s(targets.hour))
    at_stations = sources.summary(
        np.tile(hourly.lat, len(hours)),
        np.tile(hourly.lon, len(hours)),
        np.repeat(hourly.end_s(hours), len(hourly.lat)),
    ).reshape(len(hours), len(hourly.lat), -1)
    differences = np.nan_to_num(own[:, None] - at_stations[row])
    return np.asarray(np.einsum("ts,tsf,t->tf", kriged.weights, differences, kriged.estimate))


def _changes(context: StationContext) -> tuple[Floats, Floats]:
    return context.series.hourly_change[context.hour], context.series.recent_change[context.hour]
