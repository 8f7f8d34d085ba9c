"""Which reading labels a dataset's photo: a station's or a carried sensor's, or why none does.

`photos` has `time_s` (Unix seconds), `lat` and `lon`, each NaN where unknown.
"""

import math

import numpy as np
import pandas as pd

from visionair_data.readings import matching
from visionair_data.readings.calibration import Calibration
from visionair_data.readings.doubts import Doubt, doubts
from visionair_data.readings.matching import MAX_PERIOD_MINUTES, cheapest, covering, momentary
from visionair_data.readings.series import Columns, columns_of, measured
from visionair_model.arrays import Mask
from visionair_model.errors import InputError


def labels(
    photos: Columns,
    readings: pd.DataFrame,
    sensor: pd.DataFrame,
    calibration: Calibration | None,
    max_km: float,
) -> pd.DataFrame:
    """Return each photo's `kind` of label (station, sensor or empty), `why_not`, and the columns of
    `cheapest`. A calibration that takes its humidity from the weather reads that of `photos`."""
    chosen = pd.DataFrame(dict(matching.nearest_station(photos, columns_of(readings), max_km)))
    chosen["kind"] = np.where(chosen["value"].notna(), "station", "")
    carried = _sensor_values(photos, momentary(columns_of(sensor)), "pm25", max_km)
    why_not = _reasons_unlabelled(photos, pd.concat([readings, sensor], ignore_index=True), max_km)
    if calibration:
        why_not[carried["value"].notna()] = (
            "the sensor's calibration needs humidity, and there is none at that time"
        )
        humidity = photos["humidity_pct"]
        if calibration.humidity_from == "sensor":
            own = momentary(columns_of(sensor), or_filled=True)
            humidity = _sensor_values(photos, own, "humidity_pct", max_km)["value"].to_numpy()
        carried["value"] = calibration.apply(carried["value"].to_numpy(), humidity)
    chosen = chosen.mask(chosen["value"].isna() & carried["value"].notna(), carried)
    return chosen.assign(why_not=why_not.where(chosen["value"].isna(), ""))


def split_doubted(readings: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the readings without stuck or absurd PM2.5, and those rows with their `doubt`."""
    found, trusted = np.full(len(readings), None, object), readings.copy()
    if "pm25" in readings:
        time_s, pm25 = (columns_of(readings)[name].astype(float) for name in ("time", "pm25"))
        is_long = readings["minutes"] > MAX_PERIOD_MINUTES  # Daily means are another series.
        for rows in readings.groupby(["station", is_long]).indices.values():
            found[rows] = doubts(time_s[rows], pm25[rows])
        trusted["pm25"] = readings["pm25"].mask(pd.notna(found))
    return trusted, readings.assign(doubt=found).dropna(subset="doubt")


def describe_doubts(doubted: pd.DataFrame, time_s: "pd.Series[float]") -> list[str]:
    """Return a line for each station and kind of doubt that could matter to photos at `time_s`."""
    start_s = columns_of(doubted)["time"]
    reach_s = 3600 * matching.MAX_PAST_AGE_H + 60 * MAX_PERIOD_MINUTES
    near = doubted[(time_s.min() - reach_s <= start_s) & (start_s <= time_s.max())]
    return [
        f"{station}: left out {len(rows):,} reading{'s' * (len(rows) > 1)}, such as "
        f"{rows['pm25'].mode().iloc[0]:g}, from {rows['time'].min():%Y-%m-%d %H:%M} to "
        f"{rows['time'].max():%Y-%m-%d %H:%M} UTC: {Doubt(str(doubt)).reason}; "
        "--trust-readings keeps them"
        for (station, doubt), rows in near.groupby(["station", "doubt"])
    ]


def covered_by(photos: Columns, readings: Columns, max_km: float) -> Mask:
    """Return which photos have PM2.5 for their time, from within `max_km` or an unknown place."""
    candidates = covering(photos, readings, "pm25", max_km, carried=True)
    return np.asarray(~np.isnan(cheapest(photos, candidates)["value"]))


def _sensor_values(photos: Columns, sensor: Columns, name: str, max_km: float) -> pd.DataFrame:
    """Match photos to a carried sensor, which is with the camera unless it gives its place."""
    candidates = list(covering(photos, sensor, name, max_km, carried=True))
    unplaced = [(series, cost == 0) for series, _, cost in candidates if np.isnan(series.lat).all()]
    if name == "pm25" and (shared := np.sum([on for _, on in unplaced], axis=0) > 1).any():
        one, other, *_ = (series.station for series, on in unplaced if on[shared].any())
        raise InputError(
            f"the sensors {one!r} and {other!r} both cover a photo, and neither says where it "
            "was; build each camera's photos with its own sensor"
        )
    found = pd.DataFrame({**cheapest(photos, candidates), "kind": "sensor"})
    return found.fillna({"km": 0, "lat": pd.Series(photos["lat"]), "lon": pd.Series(photos["lon"])})


def _reasons_unlabelled(photos: Columns, table: pd.DataFrame, max_km: float) -> "pd.Series[str]":
    """Return, for every photo, the most useful thing to say if it has no label."""
    why = pd.Series("no PM2.5 reading covers its time", range(len(photos["time_s"])), object)
    if "pm25" not in table or table["pm25"].isna().all():
        why[:] = "no PM2.5 was given; add --readings, --sensor or --fetch-readings"
        return why
    readings = columns_of(table)
    far = pd.DataFrame(dict(matching.nearest_station(photos, readings, math.inf)))
    for station, km in far["km"].dropna().groupby(far["station"]):
        why[km.index] = (
            f"the nearest reading, at {station}, is {km.min():.1f} km away or more, beyond "
            f"--max-km {max_km:g}; --max-km {math.ceil(km.max() * 10) / 10:g} would accept it"
        )
    why[covered_by(photos, readings, max_km)] = (
        "only interpolated or modelled values cover its time"
    )
    why[covered_by(photos, columns_of(measured(table)), max_km)] = (
        f"only a daily mean, or another of over {MAX_PERIOD_MINUTES} minutes, covers its time"
    )
    # A reading of the right kind is left over only if the distance to it is unknown.
    unplaced = covered_by(photos, momentary(readings), max_km)
    why[unplaced] = "the reading of its time has no lat and lon; fill them in, or give --stations"
    why[unplaced & np.isnan(photos["lat"])] = "its place is unknown; give --lat and --lon"
    return why
