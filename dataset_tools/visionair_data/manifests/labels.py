"""Which reading labels a dataset's photo: a station's or a carried sensor's, or why none does.

`photos` is a table with `time_s` (Unix seconds), `lat` and `lon`, each NaN where unknown.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from visionair_data.readings import matching
from visionair_data.readings.calibration import Calibration
from visionair_data.readings.matching import MAX_PERIOD_MINUTES, Offer
from visionair_data.readings.series import Series, columns_of, measured
from visionair_model.errors import InputError


def labels(
    photos: pd.DataFrame,
    readings: pd.DataFrame,
    sensor: pd.DataFrame,
    calibration: Calibration | None,
    max_km: float,
) -> pd.DataFrame:
    """`kind` (station, sensor or empty), `station`, `value`, `km`, `lat`, `lon` and `why_not`.

    A calibration that takes its humidity from the weather reads `humidity_pct` of `photos`.
    """
    chosen = _cheapest(photos, _covering(photos, _short(measured(readings)), "pm25", max_km))
    chosen["kind"] = np.where(chosen["value"].notna(), "station", "")
    offers = list(_covering(photos, _short(measured(sensor)), "pm25", max_km, carried=True))
    _refuse_rival_sensors(offers)
    carried = _cheapest(photos, offers).assign(kind="sensor")
    lacks_humidity = carried["value"].notna()
    if calibration:
        humidity = photos["humidity_pct"]
        if calibration.humidity_from == "sensor":
            own = _covering(photos, _short(sensor), "humidity_pct", max_km, carried=True)
            humidity = _cheapest(photos, own)["value"]
        carried["value"] = calibration.apply(carried["value"].to_numpy(), humidity.to_numpy(float))
    # A sensor that does not know where it is, is with the camera.
    carried = carried.fillna({"km": 0, "lat": photos["lat"], "lon": photos["lon"]})
    chosen = chosen.mask(chosen["value"].isna() & carried["value"].notna(), carried)
    why_not = _why_not(photos, readings, sensor, max_km).mask(
        lacks_humidity, "the sensor's calibration needs humidity, and there is none at that time"
    )
    return chosen.assign(why_not=why_not.where(chosen["value"].isna(), ""))


def covered_by(photos: pd.DataFrame, readings: pd.DataFrame, max_km: float) -> "pd.Series[bool]":
    """The photos that these readings could label."""
    offers = _covering(photos, _short(measured(readings)), "pm25", max_km, carried=True)
    return _cheapest(photos, offers)["value"].notna()


def _short(readings: pd.DataFrame) -> pd.DataFrame:
    return readings[readings["minutes"] <= MAX_PERIOD_MINUTES]


def _covering(
    photos: pd.DataFrame, readings: pd.DataFrame, name: str, max_km: float, carried: bool = False
) -> Iterator[Offer]:
    return matching.covering(columns_of(photos), columns_of(readings), name, max_km, carried)


def _cheapest(photos: pd.DataFrame, offers: Iterable[Offer]) -> pd.DataFrame:
    return pd.DataFrame(dict(matching.cheapest(columns_of(photos), offers)), photos.index)


def _refuse_rival_sensors(offers: list[Offer]) -> None:
    unplaced = [(series, cost == 0) for series, _, cost in offers if np.isnan(series.lat).all()]
    if unplaced and (rivalry := np.sum([on for _, on in unplaced], axis=0) > 1).any():
        one, other, *_ = (series.station for series, on in unplaced if on[rivalry].any())
        raise InputError(
            f"the sensors {one!r} and {other!r} both cover a photo, and neither says where it "
            "was; build each camera's photos with its own sensor"
        )


def _why_not(
    photos: pd.DataFrame, readings: pd.DataFrame, sensor: pd.DataFrame, max_km: float
) -> "pd.Series[str]":
    """For every photo, the most useful thing to say if it has no label."""
    why = pd.Series("no PM2.5 reading covers its time", index=photos.index, dtype=object)
    stations = [
        one for table in (readings, sensor) for one in Series.each(columns_of(table), "pm25")
    ]
    if not stations:
        return why.mask(
            why.notna(), "no PM2.5 was given; add --readings, --sensor or --fetch-readings"
        )

    def covered(table: pd.DataFrame, km: float, carried: bool = False) -> pd.DataFrame:
        return _cheapest(photos, _covering(photos, table, "pm25", km, carried))

    everything = pd.concat([readings, sensor], ignore_index=True)
    far = covered(_short(measured(everything)), math.inf)
    for station, km in far["km"].dropna().groupby(far["station"]):
        why[km.index] = (
            f"the nearest reading, at {station}, is {km.min():.1f} km away or more, beyond "
            f"--max-km {max_km:g}; --max-km {math.ceil(km.max() * 10) / 10:g} would accept it"
        )
    near = covered(everything, max_km, carried=True)["value"].notna()
    why[near] = "only interpolated or modelled values cover its time"
    near = covered(measured(everything), max_km, carried=True)["value"].notna()
    why[near] = (
        f"only a daily mean, or another of over {MAX_PERIOD_MINUTES} minutes, covers its time"
    )
    placeless = covered(_short(measured(everything)), math.inf, carried=True)["value"].notna()
    why[placeless & photos["lat"].isna()] = "its place is unknown; give --lat and --lon"
    return why
