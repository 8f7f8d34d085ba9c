"""Weather that a file gives in another form than ours: a dew point, or pressure at sea level."""

import math

import numpy as np
import pandas as pd

from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.tables.table import Table

_LAPSE_K_PER_M = 0.0065


def complete_humidity(values: pd.DataFrame, table: Table, read_log: ReadLog) -> None:
    """Work out a missing humidity from the dew point, and drop impossible combinations."""
    dew_point_c = values.pop("dew_point_c") if "dew_point_c" in values else None
    if "temperature_c" not in values:
        return
    saturation = _vapour_pressure_hpa(values["temperature_c"])
    if "humidity_pct" not in values and dew_point_c is not None:
        humidity_pct = 100 * _vapour_pressure_hpa(dew_point_c) / saturation
        values["humidity_pct"] = humidity_pct.clip(upper=100)
    if "humidity_pct" in values:
        # The highest dew point on record is 35 °C, or 56 hPa of vapour.
        impossible = saturation * values["humidity_pct"] / 100 > 57
        read_log.drop_rows(table, impossible, "temperature and humidity that cannot occur together")
        values.loc[impossible, ["temperature_c", "humidity_pct"]] = math.nan


def surface_pressure_hpa(
    sea_level_hpa: "pd.Series[float]",
    elevation_m: "pd.Series[float]",
    temperature_c: "pd.Series[float] | None",
) -> "pd.Series[float]":
    """Apply the barometric formula, with the lapse rate of the ICAO standard atmosphere.

    Where no temperature is known, it is that atmosphere's: 15 °C at sea level.
    """
    fall_k = _LAPSE_K_PER_M * elevation_m
    sea_level_k = pd.Series(288.15, index=sea_level_hpa.index)
    if temperature_c is not None:
        sea_level_k = (temperature_c + 273.15 + fall_k).fillna(sea_level_k)
    return sea_level_hpa * (1 - fall_k / sea_level_k) ** 5.2559


def _vapour_pressure_hpa(temperature_c: "pd.Series[float]") -> "pd.Series[float]":
    """Apply Magnus's formula, with the constants of Alduchov and Eskridge (1996)."""
    exponent = 17.625 * temperature_c / (temperature_c + 243.04)
    return pd.Series(6.1094 * np.exp(exponent), index=temperature_c.index)
