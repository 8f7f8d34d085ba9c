"""What kriging leaves out, as columns for a linear correction. Each is 0 when it has no news."""

import numpy as np

from visionair_city.interpolation.targets import Outlook, normalised, weighted
from visionair_city.uair.surroundings import Surroundings
from visionair_model.arrays import Floats

_FAR_KM = 20.0
# What is added to a quantity's variance across stations, so that a flat field gives no slope.
_WEATHER_FLOORS = {"humidity_pct": 0.02, "temperature_c": 2.0, "wind_speed_ms": 0.5}


def recent(outlook: Outlook) -> Floats:
    """A station's latest change is partly its own, and the more so the farther away it is."""
    far = outlook.weights * np.minimum(outlook.distance_km / _FAR_KM, 2)
    return np.column_stack(
        [
            weighted(weights, change)
            for change in _changes(outlook)
            for weights in (outlook.weights, far, normalised(outlook.trust))
        ]
    )


def contrast(outlook: Outlook) -> Floats:
    """At the edge of a plume a place is like one side or the other, more than like their mean."""
    contrasts, near = outlook.contrasts, outlook.nearby(5)
    step = 0.25 * outlook.kriged[:, None]
    usual = np.sqrt(weighted(near, contrasts**2))[:, None] + 0.1
    return np.column_stack(
        [
            weighted(outlook.weights, step * np.tanh(contrasts / step) - contrasts),
            weighted(near, usual * np.tanh(contrasts / usual)),
        ]
    )


def wind(outlook: Outlook) -> Floats:
    """Air arrives from upwind stations, and their changes arrive late."""
    wind_ms = outlook.now(outlook.signals.wind_ms)
    heading = wind_ms / (np.linalg.norm(wind_ms, axis=1, keepdims=True) + 1)
    east_km, north_km = outlook.offset_km
    downwind_km = east_km * heading[:, :1] + north_km * heading[:, 1:]
    along = outlook.weights * downwind_km
    return np.column_stack(
        [
            weighted(along / (outlook.distance_km + 0.1), outlook.contrasts),
            *(weighted(along / _FAR_KM, change) for change in _changes(outlook)),
        ]
    )


def weather(outlook: Outlook) -> Floats:
    """The target's own weather tells which air mass it is in, by this hour's slope on PM2.5."""
    columns = np.zeros((len(outlook.targets), len(_WEATHER_FLOORS)))
    around = outlook.nearby(_FAR_KM)
    for column, (name, floor) in enumerate(_WEATHER_FLOORS.items()):
        if name not in outlook.targets.weather or name not in outlook.signals.weather:
            continue
        own, theirs = outlook.targets.weather[name], outlook.now(outlook.signals.weather[name])
        if name == "humidity_pct":
            own, theirs = np.log(own + 5), np.log(theirs + 5)
        weights = normalised(around * np.isfinite(theirs))
        mean = weighted(weights, np.nan_to_num(theirs))
        theirs = np.nan_to_num(theirs - mean[:, None])
        variance = weighted(weights, theirs**2) + floor
        slope = weighted(weights, theirs * outlook.contrasts) / variance
        surprise = np.nan_to_num(own - mean - weighted(outlook.weights, theirs))
        columns[:, column] = slope * np.clip(surprise, -2 * variance**0.5, 2 * variance**0.5)
    return columns


def surroundings(outlook: Outlook, sources: Surroundings) -> Floats:
    """How much busier the target's neighbourhood is than those of the stations that it draws on."""
    network, targets = outlook.network, outlook.targets
    hours, row = np.unique(targets.hour, return_inverse=True)
    own = sources.summary(targets.lat, targets.lon, network.end_s(targets.hour))
    at_stations = sources.summary(
        np.tile(network.lat, len(hours)),
        np.tile(network.lon, len(hours)),
        np.repeat(network.end_s(hours), len(network.lat)),
    ).reshape(len(hours), len(network.lat), -1)
    gaps = np.nan_to_num(own[:, None] - at_stations[row])
    return np.asarray(np.einsum("ts,tsf,t->tf", outlook.weights, gaps, outlook.kriged))


def _changes(outlook: Outlook) -> tuple[Floats, Floats]:
    return outlook.now(outlook.signals.step), outlook.now(outlook.signals.drift)
