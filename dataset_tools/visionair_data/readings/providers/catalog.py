"""One short description for each provider, and one for anyone's own sheet."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from visionair_data.readings.layout.companions import UNIT_HEADINGS
from visionair_data.readings.layout.headings import QUANTITY_PHRASES, plain
from visionair_data.readings.providers import purpleair, quirks
from visionair_data.readings.sheet import Provider
from visionair_data.tables.table import BRACKETS, Table, key
from visionair_data.tables.units import POLLUTANTS

_PLACE = {"lat": ("lat", "latitude"), "lon": ("lon", "longitude", "lng", "long")}
_PLACED = ("site", "station", "location")
_POLLUTANTS = {name: (name,) for name in POLLUTANTS} | {"o3": ("o3", "ozone")}

OWN_SHEET = Provider(
    "a general table",
    signature=(),
    columns={
        "time": (
            *("time", "datetime", "timestamp", "date and time", "local time", "created at"),
            *("start", "start time", "from", "time utc", "datetime utc", "timestamp utc", "utc"),
            *("last changed", "last updated", "recorded"),
        ),
        "date": ("date", "start date", "date utc"),
        "end": ("end", "end time", "to", "time ending"),
        **{name: (name,) for name in ("year", "minute", "minutes", "filled")},
        "month": ("month", "m"),
        "day": ("day", "d"),
        "hour": ("hour", "hour ending", "hour utc"),
        "am_pm": ("am/pm", "meridiem"),
        "zone": ("time zone", "tz", "utc offset"),
        "station": (
            *("station", "station name", "station id", "site", "site name", "location"),
            *("location name", "local site name", "observation station", "air quality station"),
            *("station code", "site id", "site code", "site num", "site number"),
            *("location id", "naps id"),
            *("sensor", "sensor id", "device", "device id", "sampling point"),
            *("nom site", "stazione", "estación", "測站", "站点", "stationsname", "city"),
        ),
        "instrument": ("instrument", "poc", "sampling point", "method code", "sample duration"),
        "duration": ("duration", "sample duration", "averaging time", "averaging period"),
        "lat": (*_PLACE["lat"], *(f"{of} latitude" for of in _PLACED), "geo lat"),
        "lon": (*_PLACE["lon"], *(f"{of} longitude" for of in _PLACED), "geo lon"),
        "elevation_m": ("elevation", "altitude", "elevation m"),
        "parameter": (
            *("parameter", "pollutant", "parameter name", "air pollutant", "species"),
            *("variable", "entity id"),
        ),
        "value": (
            # AirNow's plain "Value" is a running mean.
            *("raw concentration", "value", "concentration", "measurement", "sample measurement"),
            *("arithmetic mean", "raw value", "reported value", "scaled value", "reading"),
            *("result", "state", "valore", "valor", "valeur", "wert", "messwert"),
        ),
        "unit": UNIT_HEADINGS,
        **{name: (name, *phrases) for name, phrases in QUANTITY_PHRASES.items()},
        "pm25": (*QUANTITY_PHRASES["pm25"], "pm25 concentration", "pm25 conc"),
    },
    stamp=None,
    is_general=True,
)


def _general(name: str, *signature: str, **facts: Any) -> Provider:
    """Describe a source whose columns are found as anyone's are, by what its files leave unsaid."""
    return replace(OWN_SHEET, name=name, signature=signature, **{"stamp": "start", **facts})


_CPCB = Provider(
    "CPCB portal",
    signature=("From Date", "To Date"),
    columns={
        "time": ("From Date", "Timestamp"),
        "end": ("To Date",),
        **_POLLUTANTS,
        "temperature_c": ("AT",),
        "humidity_pct": ("RH",),
        "wind_speed_ms": ("WS",),
        "wind_dir_deg": ("WD",),
        "precip_mm": ("RF",),
    },
    units={"co": "mg/m3"},
    zone="Asia/Kolkata",
    gapless=True,
    day_order="d-m",
    prepare=quirks.cpcb_station,
    adjust=quirks.cpcb_pressure,
    confirm=quirks.is_cpcb_portal,
)
# Only India's stations report these under such names.
_ONLY_IN_INDIA = {"ethbenzene", "mpxylene", "totrf", "vws", "at", "bp"}

_AIRNOW = Provider(
    "AirNow",
    signature=("Site", "Parameter", "Raw Conc.", "QC Name"),
    columns={
        "time": ("Date",),
        "station": ("Site",),
        "parameter": ("Parameter",),
        "value": ("Raw Conc.", "Value"),
        "unit": ("Conc. Unit", "Unit"),
    },
    stamp="end",
    minutes=60,
    stamp_is_inferred=True,
    prepare=quirks.embassy_zone,
)


OPEN_METEO = Provider(
    "Open-Meteo",
    signature=(),
    columns={
        "time": ("time",),
        "temperature_c": ("temperature_2m",),
        "humidity_pct": ("relative_humidity_2m",),
        "dew_point_c": ("dew_point_2m",),
        "wind_speed_ms": ("wind_speed_10m",),
        "wind_dir_deg": ("wind_direction_10m",),
        "pressure_hpa": ("surface_pressure",),
        "sea_level_pressure_hpa": ("pressure_msl",),
        "precip_mm": ("precipitation", "rain"),
        "pm25": ("pm2_5",),
        "pm10": ("pm10",),
        "no2": ("nitrogen_dioxide",),
        "so2": ("sulphur_dioxide",),
        "o3": ("ozone",),
        "co": ("carbon_monoxide",),
    },
    units={"wind_speed_ms": "km/h"},
    gapless=True,
    prepare=quirks.open_meteo_place,
    adjust=quirks.open_meteo_periods,
)

_METEOSTAT = Provider(
    "Meteostat",
    signature=("wdir", "wspd", "pres", "prcp"),
    columns={
        **{name: (name,) for name in ("time", "date", "year", "month", "day", "hour", "station")},
        "temperature_c": ("temp", "tavg"),
        "humidity_pct": ("rhum",),
        "wind_speed_ms": ("wspd",),
        "wind_dir_deg": ("wdir",),
        "sea_level_pressure_hpa": ("pres",),
        "precip_mm": ("prcp",),
    },
    units={"wind_speed_ms": "km/h"},
    zone="UTC",
    confirm=lambda table: "pm25" not in table.keys,
)

PROVIDERS = (
    _CPCB,
    replace(
        _CPCB,
        name="CPCB repository",
        stamp_is_inferred=True,
        signature=("Timestamp", "NOx", "NH3", "Ozone"),
        confirm=lambda table: not _ONLY_IN_INDIA.isdisjoint(table.keys),
    ),
    _general("OpenAQ", "utc", "local", "parameter", "value", stamp="end"),
    _general("OpenAQ", "datetimeUtc", "parameter", "value", stamp="end"),
    _general("OpenAQ", "sensors_id", "datetime", "parameter", "value", stamp="end"),
    _AIRNOW,
    replace(
        _AIRNOW,
        name="StateAir",
        signature=("Site", "Parameter", "Value", "QC Name"),
        stamp="start",
        day_order="m/d",
    ),
    *purpleair.PROVIDERS,
    Provider(
        "Sensor.Community",
        signature=("sensor_id", "sensor_type", "location", "timestamp"),
        columns={
            "time": ("timestamp",),
            # The dust and the humidity sensor of one kit have two ids but one location.
            "station": ("location",),
            **_PLACE,
            "pm25": ("P2",),
            "pm10": ("P1",),
            "temperature_c": ("temperature",),
            "humidity_pct": ("humidity",),
            "pressure_hpa": ("pressure",),
        },
        units={"pressure_hpa": "Pa"},
        zone="UTC",
        adjust=quirks.stuck_humidity,
        stamp_is_inferred=True,
    ),
    _general("AirGradient", "Location Name", "UTC Date/Time", stamp_is_inferred=True),
    Provider(
        "UCI Beijing",
        signature=("year", "month", "day", "hour", "DEWP", "WSPM"),
        columns={
            **{name: (name,) for name in ("year", "month", "day", "hour", "station")},
            **_POLLUTANTS,
            "temperature_c": ("TEMP",),
            "dew_point_c": ("DEWP",),
            "wind_speed_ms": ("WSPM",),
            "wind_dir_deg": ("wd",),
            "pressure_hpa": ("PRES",),
            "precip_mm": ("RAIN",),
        },
        zone="Asia/Shanghai",
        stamp_is_inferred=True,
        minutes=60,
    ),
    _METEOSTAT,
    _general("VisionAir readings", "station", "lat", "lon", "time", "minutes"),
    _general(
        "London Air",
        *("Site", "Species", "ReadingDateTime", "Provisional or Ratified"),
        stamp_is_inferred=True,
        zone="UTC",
        day_order="d/m",
    ),
    _general(
        "US EPA daily data",
        *("Date", "Site ID", "POC", "Daily AQI Value"),
        standard_time=True,
        day_order="m/d",
    ),
    _general(
        "US EPA AirData",
        *("State Code", "County Code", "Site Num", "POC"),
        standard_time=True,
        adjust=quirks.epa_site_codes,
    ),
    _general(
        "Environment Canada",
        *("Temp Flag", "Rel Hum Flag", "Wind Dir Flag", "Stn Press Flag"),
        standard_time=True,
    ),
    _general(
        "British Columbia's air data",
        *("DATE_PST", "STATION_NAME", "EMS_ID", "PARAMETER"),
        zone="-08:00",
        stamp_is_inferred=True,
        stamp="end",
    ),
    _general(
        "IQAir",
        *("Source", "AQI US", "AQI CN"),
        columns={**OWN_SHEET.columns, "station": ("Source",)},
        stamp=None,
    ),
    _general(
        "Taiwan's Ministry of Environment",
        *("日期", "測站", "測項"),
        units={"no2": "ppb", "so2": "ppb", "o3": "ppb", "co": "ppm", "wind_speed_ms": "m/s"},
        zone="Asia/Taipei",
        stamp_is_inferred=True,
    ),
)

_FEWEST_LOOSE_HEADINGS = 4
_OPEN_METEO_VARIABLES = {key(name): name for names in OPEN_METEO.columns.values() for name in names}


def providers_with(headings: Sequence[str]) -> Iterator[Provider]:
    """Yield the providers whose signature is among the headings. A short one must be exact."""
    keys = {key(heading) for heading in headings}
    spelled = {BRACKETS.sub("", plain(heading)).strip().casefold() for heading in headings}
    for provider in PROVIDERS:
        is_loose = len(provider.signature) >= _FEWEST_LOOSE_HEADINGS
        wanted = {key(text) if is_loose else text.casefold() for text in provider.signature}
        if wanted <= (keys if is_loose else spelled):
            yield provider


def provider_of(table: Table, titles: list[list[str]]) -> Provider:
    """Return the table's provider, if the evidence is firm. `titles` are the file's first rows."""
    has_title = any(key(cell) == "utcoffsetseconds" for row in titles for cell in row)
    if has_title or _has_only_open_meteos_headings(table):
        return OPEN_METEO
    whole = replace(table, titles=titles)
    return next((p for p in providers_with(table.headings) if p.confirm(whole)), OWN_SHEET)


def _has_only_open_meteos_headings(table: Table) -> bool:
    """Recognise an Open-Meteo export whose title rows were deleted."""
    first, *rest = [*filter(None, table.headings)] or [""]
    found = [re.fullmatch(r"([a-z\d_]+) \(.*\)", heading) for heading in rest]
    names = [match[1] for match in found if match]
    return (
        first == "time"
        and len(names) == len(rest)
        and all(_OPEN_METEO_VARIABLES.get(key(name), name) == name for name in names)
        and any(re.search(r"_(2m|10m|dioxide|monoxide)$", name) for name in names)
    )
