"""PurpleAir's layouts, and EPA's correction of its PM2.5 for humidity."""

import re
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from visionair_data.readings.providers.description import Provider, ReadOptions, TableContext
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.readings.providers.values import read_quantity
from visionair_data.tables.table import Table
from visionair_model.errors import InputError

_DEAD_RUN = 24


def corrected_cf1(cf1: "pd.Series[float]", humidity_pct: "pd.Series[float]") -> "pd.Series[float]":
    """Barkjohn, Gantt and Clements, AMT 14, 4617 (2021), with EPA's extension for dense smoke."""
    line = 0.524 * cf1 - 0.0862 * humidity_pct + 5.75
    smoke = 4.21e-4 * cf1**2 + 0.392 * cf1 + 3.44
    weight = (0.0244 * cf1 - 13.9).clip(0, 1)
    return _keep_dead_zeros((1 - weight) * line + weight * smoke, cf1)


def corrected_atm(atm: "pd.Series[float]", humidity_pct: "pd.Series[float]") -> "pd.Series[float]":
    """The five-piece correction of EPA's Fire and Smoke Map, for files without cf_1."""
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


def _correct(readings: pd.DataFrame, table: Table, read_log: ReadLog) -> None:
    for kind, correction in (("cf_1", corrected_cf1), ("atm", corrected_atm)):
        if (raw := _mean_of_channels(table, kind, read_log)) is None:
            continue
        if "humidity_pct" not in readings:
            raise InputError(
                f"{table.name}: has no humidity, which EPA's correction of PurpleAir needs; "
                "download it with the humidity field, or give channel A's file"
            )
        raw, humidity_pct = raw.loc[readings.index], readings["humidity_pct"]
        read_log.drop_rows(table, raw.notna() & humidity_pct.isna(), "pm25 without humidity")
        readings["pm25"] = correction(raw, humidity_pct)
        read_log.note(table.name, f"pm25 is {kind} with EPA's humidity correction")
        return
    raise InputError(
        f"{table.name}: has neither pm2.5_cf_1 nor pm2.5_atm (an AQI is an index, not a "
        "concentration); download it with pm2.5_cf_1"
    )


def _mean_of_channels(table: Table, kind: str, read_log: ReadLog) -> "pd.Series[float] | None":
    # Without a suffix, a download has the mean of both channels and an SD card channel A.
    columns = [
        column
        for suffixes in (("a", "", "ug/m3"), ("b",))
        if (column := table.find(f"pm2.5_{kind}_{suffix}" for suffix in suffixes)) is not None
    ]
    if not columns:
        return None
    for column in columns:
        read_log.use(table, column, "pm25")
    channels = [read_quantity(table, column, "pm25", "", read_log) for column in columns]
    mean = pd.concat(channels, axis=1).mean(axis=1)
    gap = (channels[0] - channels[-1]).abs()
    disagree = (gap > 5) & (gap > 0.61 * mean)
    read_log.drop_rows(table, disagree, "pm25 whose channels differ by over 5 µg/m³ and 61%")
    return mean.mask(disagree)


def _sensor_in_file_name(table: Table, options: ReadOptions) -> TableContext:
    sensor = re.match(r"(\d+) \d{4}-", PurePath(table.name).name)
    return TableContext(f"purpleair {sensor[1]}" if sensor else None)


_DOWNLOAD = Provider(
    "PurpleAir",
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
    context=_sensor_in_file_name,
    adjust=_correct,
    note="its temperature and humidity are those inside the housing",
)

PROVIDERS = (
    *(
        replace(_DOWNLOAD, signature=("time_stamp", f"pm2.5_{kind}{channel}"))
        for kind in ("cf_1", "atm", "alt")
        for channel in ("", "_a", "_b")
    ),
    replace(_DOWNLOAD, signature=("UTCDateTime", "mac_address"), zone="UTC", minutes=2),
    replace(_DOWNLOAD, signature=("created_at", "PM2.5_CF1_ug/m3"), zone="UTC"),
)
