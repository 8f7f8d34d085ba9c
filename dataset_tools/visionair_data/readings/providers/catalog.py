"""One short description for each provider, and one for anyone's own sheet."""

from dataclasses import replace

from visionair_data.readings.providers import purpleair, quirks
from visionair_data.readings.providers.description import Provider
from visionair_data.tables.table import key
from visionair_data.tables.units import POLLUTANTS

_PLACE = {"lat": ("lat", "latitude"), "lon": ("lon", "longitude", "lng", "long")}
_POLLUTANTS = {name: (name,) for name in POLLUTANTS} | {"o3": ("o3", "ozone")}
_LONG_FORM = {
    "parameter": ("parameter", "pollutant"),
    "value": ("value",),
    "unit": ("unit", "units"),
}

OWN_SHEET = Provider(
    "a sheet of your own",
    signature=(),
    columns={
        "time": (
            *("time", "datetime", "timestamp", "date and time", "local time", "created at"),
            *("start", "start time", "from", "time utc", "datetime utc", "timestamp utc", "utc"),
        ),
        "date": ("date", "start date", "date utc"),
        "end": ("end", "end time", "to", "time ending"),
        **{name: (name,) for name in ("year", "month", "day", "minute", "minutes", "filled")},
        "hour": ("hour", "hour ending", "hour utc"),
        "station": (
            *("station", "station name", "station id", "site", "site name", "location"),
            *("sensor", "sensor id", "device", "device id"),
        ),
        **_PLACE,
        **_LONG_FORM,
        **_POLLUTANTS,
        "pm25": ("pm25", "pm25 concentration", "pm25 conc"),
        "temperature_c": ("temperature_c", "temperature", "temp", "air temperature"),
        "humidity_pct": ("humidity_pct", "humidity", "relative humidity", "rh"),
        "wind_speed_ms": ("wind_speed_ms", "wind speed", "wind", "ws"),
        "wind_dir_deg": ("wind_dir_deg", "wind direction", "wind dir", "wd"),
        "pressure_hpa": ("pressure_hpa", "pressure"),
        "precip_mm": ("precip_mm", "precipitation", "precip", "rain", "rainfall"),
    },
    stamp=None,
)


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
    context=quirks.cpcb_station,
    adjust=quirks.cpcb_pressure,
)

_OPENAQ = Provider(
    "OpenAQ",
    signature=("utc", "local", "parameter", "value"),
    columns={
        "time": ("utc", "datetimeUtc", "datetime"),
        "station": ("location", "location_name", "location_id"),
        **_PLACE,
        **_LONG_FORM,
    },
    stamp="end",
)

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
    context=quirks.embassy_zone,
)


OPEN_METEO = Provider(
    "Open-Meteo",
    signature=("time",),
    columns={
        "time": ("time",),
        "temperature_c": ("temperature_2m",),
        "humidity_pct": ("relative_humidity_2m",),
        "dew_point_c": ("dew_point_2m",),
        "wind_speed_ms": ("wind_speed_10m",),
        "wind_dir_deg": ("wind_direction_10m",),
        "pressure_hpa": ("surface_pressure", "pressure_msl"),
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
    context=quirks.open_meteo_place,
    adjust=quirks.open_meteo_periods,
)

_METEOSTAT = Provider(
    "Meteostat",
    signature=("wdir", "wspd", "pres"),
    columns={
        **{name: (name,) for name in ("time", "date", "year", "month", "day", "hour", "station")},
        "temperature_c": ("temp", "tavg"),
        "humidity_pct": ("rhum",),
        "wind_speed_ms": ("wspd",),
        "wind_dir_deg": ("wdir",),
        "pressure_hpa": ("pres",),
        "precip_mm": ("prcp",),
    },
    units={"wind_speed_ms": "km/h"},
    zone="UTC",
    note="its pressure is reduced to sea level",
)

PROVIDERS = (
    _CPCB,
    replace(_CPCB, name="CPCB repository", signature=("Timestamp", "NOx", "NH3", "Ozone")),
    _OPENAQ,
    replace(_OPENAQ, signature=("datetimeUtc", "parameter", "value")),
    replace(_OPENAQ, signature=("sensors_id", "datetime", "parameter", "value")),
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
    ),
    Provider(
        "AirGradient",
        signature=("Location Name", "UTC Date/Time"),
        columns={
            "time": ("UTC Date/Time",),
            "station": ("Location Name",),
            "pm25": ("PM2.5 corrected", "PM2.5 raw", "PM2.5"),
            "pm10": ("PM10",),
            "temperature_c": ("Temperature corrected", "Temperature raw", "Temperature"),
            "humidity_pct": ("Humidity corrected", "Humidity raw", "Humidity"),
        },
        zone="UTC",
    ),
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
        minutes=60,
    ),
    _METEOSTAT,
    replace(
        OWN_SHEET,
        name="VisionAir readings",
        signature=("station", "lat", "lon", "time", "minutes"),
        stamp="start",
    ),
)

_OPEN_METEO_ONLY = {
    key(heading) for headings in OPEN_METEO.columns.values() for heading in headings
} - {key(heading) for headings in OWN_SHEET.columns.values() for heading in headings}


def known_provider(keys: set[str], titles: list[list[str]]) -> Provider | None:
    """The provider whose tables have these headings, under these title rows."""
    if any(key(cell) == "utcoffsetseconds" for row in titles for cell in row):
        return OPEN_METEO
    if "time" in keys and keys & _OPEN_METEO_ONLY:
        return OPEN_METEO
    return next(
        (provider for provider in PROVIDERS if keys >= set(map(key, provider.signature))), None
    )
