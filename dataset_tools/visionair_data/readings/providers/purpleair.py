"""PurpleAir's layouts, and EPA's correction of its PM2.5 for humidity."""

import re
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from visionair_data.readings.conversion.values import read_quantity
from visionair_data.readings.sheet import Provider, Sheet

_DEAD_RUN = 24


def corrected_cf1(cf1: "pd.Series[float]", humidity_pct: "pd.Series[float]") -> "pd.Series[float]":
    """Apply Barkjohn, Gantt and Clements (AMT 14, 4617, 2021), as EPA extends it for smoke."""
    line = 0.524 * cf1 - 0.0862 * humidity_pct + 5.75
    smoke = 4.21e-4 * cf1**2 + 0.392 * cf1 + 3.44
    weight = (0.0244 * cf1 - 13.9).clip(0, 1)
    return _keep_dead_zeros((1 - weight) * line + weight * smoke, cf1)


def corrected_atm(atm: "pd.Series[float]", humidity_pct: "pd.Series[float]") -> "pd.Series[float]":
    """Apply the five-piece correction of EPA's Fire and Smoke Map, for files without cf_1."""
    line = atm * np.interp(atm, [30, 50], [0.524, 0.786]) - 0.0862 * humidity_pct + 5.75
    smoke = 2.966 + 0.69 * atm + 8.84e-4 * atm**2
    weight = ((atm - 210) / 50).clip(0, 1)
    return _keep_dead_zeros((1 - weight) * line + weight * smoke, atm)


def _keep_dead_zeros(corrected: "pd.Series[float]", raw: "pd.Series[float]") -> "pd.Series[float]":
    """Leave a dead sensor's zeros uncorrected, so that they still look stuck.

    Clean air gives a few zeros too, so only a long run of them counts, or all that there is.
    """
    is_zero = raw == 0
    run = is_zero.groupby((~is_zero).cumsum()).transform("sum")
    return corrected.clip(lower=0).mask(is_zero & (run >= min(_DEAD_RUN, len(raw))), 0)


def mean_of_channels(channels: pd.DataFrame) -> "pd.Series[float]":
    """Return each row's mean, or NaN where its channels differ by over 5 µg/m³ and 61% (EPA)."""
    mean, gap = channels.mean(axis=1), channels.max(axis=1) - channels.min(axis=1)
    return mean.mask((gap > 5) & (gap > 0.61 * mean))


def _correct(readings: pd.DataFrame, sheet: Sheet) -> None:
    kind = next((kind for kind in ("cf_1", "atm") if _channel_columns(sheet, kind)), None)
    if kind is None:
        raise sheet.refusal(
            "has neither pm2.5_cf_1 nor pm2.5_atm (an AQI is an index, not a concentration); "
            "download it with pm2.5_cf_1"
        )
    if "humidity_pct" not in readings:
        raise sheet.refusal(
            "has no humidity, which EPA's correction of PurpleAir needs; "
            "download it with the humidity field, or give channel A's file"
        )
    columns = _channel_columns(sheet, kind)
    sheet.log_use("pm25", *columns)
    channels = pd.DataFrame({column: read_quantity(sheet, column, "pm25") for column in columns})
    raw, humidity_pct = mean_of_channels(channels), readings["humidity_pct"]
    disagree = raw.isna() & channels.notna().any(axis=1)
    sheet.log_dropped(disagree, "pm25 whose channels differ by over 5 µg/m³ and 61%")
    sheet.log_dropped(raw.notna() & humidity_pct.isna(), "pm25 without humidity")
    readings["pm25"] = (corrected_cf1 if kind == "cf_1" else corrected_atm)(raw, humidity_pct)
    sheet.note(f"pm25 is {kind} with EPA's humidity correction")


def _channel_columns(sheet: Sheet, kind: str) -> list[int]:
    # Without a suffix, a download has the mean of both channels and an SD card channel A.
    a = sheet.find(f"pm2.5_{kind}_{suffix}" for suffix in ("a", "", "ug/m3"))
    return [column for column in (a, sheet.find([f"pm2.5_{kind}_b"])) if column is not None]


def _sensor_in_file_name(sheet: Sheet) -> Sheet:
    sensor = re.match(r"(\d+) \d{4}-", PurePath(sheet.name).name)
    return replace(sheet, station=f"purpleair {sensor[1]}") if sensor else sheet


_DOWNLOAD = Provider(
    "PurpleAir; its temperature and humidity are those inside the housing",
    signature=(),
    columns={
        "time": ("time_stamp", "UTCDateTime", "created_at"),
        "station": ("mac_address", "sensor_index"),
        "lat": ("latitude",),
        "lon": ("longitude",),
        "temperature_c": ("temperature", "temperature_a", "current_temp_f"),
        "humidity_pct": ("humidity", "humidity_a", "current_humidity"),
        "pressure_hpa": ("pressure", "pressure_a"),
    },
    units={"temperature_c": "F"},
    gapless=True,
    stamp_is_inferred=True,
    prepare=_sensor_in_file_name,
    adjust=_correct,
)

PROVIDERS = (
    *(
        replace(_DOWNLOAD, signature=("time_stamp", f"pm2.5_{kind}{channel}"))
        for kind in ("cf_1", "atm", "alt")
        for channel in ("", "_a", "_b")
    ),
    # Both channels identify it even under retyped headings, such as "PM2.5 CF 1 A".
    *(
        replace(_DOWNLOAD, signature=("time_stamp", "humidity", f"{raw}_a", f"{raw}_b"))
        for raw in ("pm2.5_cf_1", "pm2.5_atm")
    ),
    replace(_DOWNLOAD, signature=("UTCDateTime", "mac_address"), zone="UTC", minutes=2),
    replace(_DOWNLOAD, signature=("created_at", "PM2.5_CF1_ug/m3"), zone="UTC"),
)
