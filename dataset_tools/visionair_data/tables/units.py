"""The units that headings name, and how each becomes ours."""

import math
import re
import unicodedata

import pandas as pd

from visionair_data.tables.numbers import MISSING_CODES
from visionair_model.conditions import RANGES, WEATHER

POLLUTANTS = ("pm25", "pm10", "no2", "so2", "o3", "co")
"""All in µg/m³."""
QUANTITIES = ("pm25", *WEATHER, *POLLUTANTS[1:])
"""The columns that the readings format may have, in their order."""
STAND_INS = {"dew_point_c": "humidity_pct", "sea_level_pressure_hpa": "pressure_hpa"}
"""What is read only to work out a quantity that the table lacks."""
MEASURED = (*QUANTITIES, *STAND_INS)

LIMITS = RANGES | {
    "pm10": (0, 20_000),
    "no2": (0, 5000),
    "so2": (0, 20_000),
    "o3": (0, 2000),
    "co": (0, 200_000),
    "dew_point_c": (-90, 40),
    "sea_level_pressure_hpa": (850, 1100),
    "elevation_m": (-450, 6000),
    "minutes": (1 / 60, 366 * 1440),
}

# Each unit's (scale, shift): ours = theirs * scale + shift.
_Units = dict[str, tuple[float, float]]


def _scaled(**scales: float) -> _Units:
    return {unit: (scale, 0) for unit, scale in scales.items()}


def _gas(grams_per_mole: float) -> _Units:
    per_ppb = grams_per_mole / 24.45  # litres in a mole at 25 °C and 1 atm
    return _MASS | _scaled(
        ppb=per_ppb,
        partsperbillion=per_ppb,
        pphm=10 * per_ppb,
        ppm=1000 * per_ppb,
        partspermillion=1000 * per_ppb,
    )


_MASS = _scaled(ugm3=1, mcgm3=1, microgm3=1, mgm3=1000) | _scaled(
    microgramspercubicmeter=1, microgramspercubicmetre=1, microgramscubicmeter=1
)
_CELSIUS = ("c", "degc", "degreec", "celsius", "degreescelsius", "degreescentigrade")
_FAHRENHEIT = ("f", "degf", "degreef", "fahrenheit", "degreesfahrenheit")
_TEMPERATURE: _Units = {
    **dict.fromkeys(_CELSIUS, (1, 0)),
    **dict.fromkeys(_FAHRENHEIT, (5 / 9, -160 / 9)),
    "k": (1, -273.15),
}
_DEGREES = _scaled(deg=1, degree=1, degrees=1)
_KNOT_MS = 1852 / 3600
_PRESSURE = _scaled(hpa=1, mbar=1, mb=1, millibars=1, pa=0.01, pascal=0.01, kpa=10) | _scaled(
    mmhg=1.333224, inhg=33.86389
)
UNITS: dict[str, _Units] = {
    **dict.fromkeys(("pm25", "past_pm25", "typical_pm25", "pm10"), _MASS),
    "no2": _gas(46.01),
    "so2": _gas(64.07),
    "o3": _gas(48.00),
    "co": _gas(28.01),
    "temperature_c": _TEMPERATURE,
    "dew_point_c": _TEMPERATURE,
    "humidity_pct": _scaled(pct=1, percent=1, rh=1, percentrelativehumidity=1, fraction=100),
    "wind_speed_ms": _scaled(ms=1, ms1=1, msec=1, kmh=1 / 3.6, kph=1 / 3.6, mph=0.44704)
    | _scaled(kn=_KNOT_MS, kt=_KNOT_MS, knots=_KNOT_MS),
    "wind_dir_deg": _DEGREES | _scaled(degreescompass=1) | {"10sdeg": (10, 0)},
    "pressure_hpa": _PRESSURE,
    "sea_level_pressure_hpa": _PRESSURE,
    "precip_mm": _scaled(mm=1, cm=10, inch=25.4) | {"in": (25.4, 0)},
    "lat": _DEGREES | _scaled(n=1),
    "lon": _DEGREES | _scaled(e=1),
    "elevation_m": _scaled(m=1, ft=0.3048),
    "past_age_h": _scaled(h=1, hours=1),
    "past_km": _scaled(km=1, m=0.001),
    "minutes": _scaled(min=1),
}


def unit_key(unit: str) -> str:
    """Return one spelling for `µg/m³`, `μg/m3` and `UG/M3`. Signs such as % come out empty."""
    plain = unicodedata.normalize("NFKC", unit.replace("º", "")).casefold().replace("μ", "u")
    # What follows a mass per volume says how it was measured: "ug/m3 LC", "ugm-3 (TEOM)".
    plain = re.sub(r"(3|meter) *(lc?|stp|s|\(.*\))$", r"\1", plain.strip())
    return re.sub(r"[^a-z0-9]", "", plain)


def is_unit(text: str) -> bool:
    return text.upper() in ("%", "AQI") or any(unit_key(text) in known for known in UNITS.values())


def split_unit(cell: str) -> tuple[str, str]:
    """Return the number and the unit of a cell such as `12.5 µg/m³`; of others, all and nothing."""
    found = re.fullmatch(r"([-+−]?[\d.,]+)\s*([^\d\s.,].{0,30})", cell.strip())
    return (found[1], found[2]) if found and is_unit(found[2]) else (cell, "")


def is_index(heading: str) -> bool:
    return bool(re.search(r"aqi|index|indice", heading, re.IGNORECASE))


def conversion(quantity: str, unit: str) -> tuple[float, float] | None:
    """Return the scale and shift from `unit` to ours, or None if it is unknown. Empty is ours."""
    return UNITS[quantity].get(name) if (name := unit_key(unit)) else (1, 0)


def converted(
    quantity: str, values: "pd.Series[float]", unit: str
) -> tuple["pd.Series[float]", "pd.Series[bool]", "pd.Series[bool]"]:
    """Return the values in our unit, and which were dropped as missing codes or as impossible."""
    scale, shift = conversion(quantity, unit) or (math.nan, math.nan)
    ours = values * scale + shift
    outside = ours.notna() & ~ours.between(*LIMITS[quantity])
    coded = outside & values.isin(MISSING_CODES)
    return ours.mask(outside), coded, outside & ~coded
