"""Which station's reading, weather and past PM2.5 go with a photo.

`photos` has `time_s` (Unix seconds), `lat` and `lon`, each NaN where unknown.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from visionair_data.readings.series import Columns, Doubles, Rows, Series, distance_km, rows_of
from visionair_model.conditions import RANGES, WEATHER

MAX_PERIOD_MINUTES = 180
"""A longer mean says too little about the moment of a photo."""
MAX_WEATHER_KM = 50.0
MAX_PAST_KM = 100.0
MAX_PAST_AGE_H = 24.0
SAME_INSTRUMENT_KM = 0.25
"""Providers give one station different names, and coordinates that differ a little."""
_KM_WORTH_AN_HOUR = 10.0

# A station's series, its best row for each photo, and that row's cost, or NaN if none will do.
Candidate = tuple[Series, Rows, Doubles]


def weather(photos: Columns, readings: Columns) -> Columns:
    """Return each weather quantity from the nearest place that has it.

    Weather services come before monitors, whose instruments are often inside a warm housing.
    """
    monitors = {series.station for series in Series.each(momentary(readings), "pm25")}
    readings = momentary(readings, or_filled=True)
    time_s = photos["time_s"]

    def candidates(name: str) -> Iterator[Candidate]:
        stations = list(Series.each(readings, name))
        for series in stations:
            length_s = series.end_s - series.start_s
            if name == "precip_mm":
                hourly_mm = np.minimum(series.values * 3600 / length_s, RANGES[name][1])
                series = replace(series, values=hourly_mm)
            elif series.station not in monitors:
                # A service's value holds at its stamp, so it serves the times on both sides.
                series = replace(
                    series, start_s=series.start_s - length_s / 2, end_s=series.end_s - length_s / 2
                )
            rows, covered = series.covering(time_s)
            km = _km(photos, series, rows)
            # Where there is no distance to go by, the user's choice of file is trusted.
            unplaced = np.isnan(series.lat[rows]) & (series.station not in monitors)
            km[np.isnan(km) & (unplaced | (len(stations) == 1))] = MAX_WEATHER_KM
            cost = km + 2 * MAX_WEATHER_KM * (series.station in monitors)
            yield series, rows, np.where(covered & (km <= MAX_WEATHER_KM), cost, np.nan)

    return {name: cheapest(photos, candidates(name))["value"] for name in WEATHER}


def past(photos: Columns, readings: Columns, label: Columns, max_km: float) -> Columns:
    """Return each photo's best earlier reading, from another instrument than its label's."""
    time_s = photos["time_s"]

    def candidates() -> Iterator[Candidate]:
        for series in Series.each(momentary(readings), "pm25"):
            rows, found = series.before(time_s)
            km, age_h = _km(photos, series, rows), (time_s - series.end_s[rows]) / 3600
            is_label = label["station"] == series.station
            is_label = is_label | (_km(label, series, rows) <= SAME_INSTRUMENT_KM)
            # In a gap of its readings, the photo's own station is still not another one.
            is_label |= np.isnan(label["value"]) & (km <= max_km)
            usable = found & ~is_label & (km <= MAX_PAST_KM) & (age_h <= MAX_PAST_AGE_H)
            yield series, rows, np.where(usable, age_h + km / _KM_WORTH_AN_HOUR, np.nan)

    chosen = cheapest(photos, candidates())
    return {
        "past_pm25": chosen["value"],
        "past_age_h": (time_s - chosen["end_s"]) / 3600,
        "past_km": chosen["km"],
        "past_source": chosen["station"],
    }


def nearest_station(photos: Columns, readings: Columns, max_km: float) -> Columns:
    """Return the PM2.5 that labels each photo, in the columns of `cheapest`."""
    return cheapest(photos, covering(photos, momentary(readings), "pm25", max_km))


def momentary(readings: Columns, *, or_filled: bool = False) -> Columns:
    """Return the measured rows whose period is short enough to describe a photo."""
    chosen = readings["minutes"] <= MAX_PERIOD_MINUTES
    if "filled" in readings and not or_filled:
        chosen &= ~np.equal(readings["filled"], True)
    return rows_of(readings, chosen)


def _km(places: Columns, series: Series, rows: Rows) -> Doubles:
    lat, lon = places["lat"], places["lon"]
    return distance_km(lat, lon, series.lat[rows], series.lon[rows])


def covering(
    photos: Columns, readings: Columns, name: str, max_km: float, carried: bool = False
) -> Iterator[Candidate]:
    """Yield the periods that hold the photos' times. A `carried` sensor needs no place."""
    for series in Series.each(readings, name):
        rows, covered = series.covering(photos["time_s"])
        km = _km(photos, series, rows)
        km = np.nan_to_num(km) if carried else km
        yield series, rows, np.where(covered & (km <= max_km), km, np.nan)


def cheapest(photos: Columns, candidates: Iterable[Candidate]) -> Columns:
    """Return `station`, `value`, `end_s`, `lat`, `lon` and `km` of each photo's best match."""
    lowest = np.full(len(photos["time_s"]), np.inf)
    stations = np.full(len(photos["time_s"]), "", dtype=object)
    facts = np.full((len(photos["time_s"]), 4), np.nan)
    for series, rows, cost in candidates:
        better = cost < lowest
        lowest[better], stations[better], rows = cost[better], series.station, rows[better]
        columns = (series.values, series.end_s, series.lat, series.lon)
        facts[better] = np.column_stack([column[rows] for column in columns])
    chosen = dict(zip(("value", "end_s", "lat", "lon"), facts.T, strict=True))
    km = distance_km(photos["lat"], photos["lon"], facts[:, 2], facts[:, 3])
    return chosen | {"station": stations, "km": km}
