"""Real downloads, against what a few lines of plain Python make of each."""

import csv
import gzip
import json
import math
import re
import zipfile
from datetime import datetime, timedelta
from functools import cache

import pytest

from visionair_data.readings.reader import read_readings
from visionair_model.errors import InputError

HOUR = timedelta(hours=1)
iso = datetime.fromisoformat


def rows(path, skip=0, encoding="utf-8-sig", delimiter=","):
    lines = path.read_text(encoding).splitlines()[skip:]
    return list(csv.DictReader(lines, delimiter=delimiter))


def at(text, pattern, offset):
    return datetime.strptime(f"{text} {offset}", f"{pattern} %z")


def airnow(path):
    for row in rows(path):
        if row["QC Name"] == "Valid" and float(row["Raw Conc."]) >= 0:
            yield at(row["Date (LT)"], "%Y-%m-%d %I:%M %p", "+0530") - HOUR, row["Raw Conc."]


def stateair(path):
    for row in rows(path, 3, "latin-1"):
        if row["QC Name"] == "Valid" and row["Date (LST)"] != "3/8/2015 3:00":
            yield at(row["Date (LST)"], "%m/%d/%Y %H:%M", "+0800"), row["Value"]


def cpcb_workbook(path):
    with zipfile.ZipFile(path) as archive:
        sheet = archive.read("xl/worksheets/sheet1.xml").decode()
        strings = archive.read("xl/sharedStrings.xml").decode().split("<si>")[1:]
    for row in sheet.split("<row ")[1:]:
        cells = {
            column: re.sub("<.*?>", "", strings[int(value)]) if 't="s"' in kind else value
            for column, kind, value in re.findall(r'<c r="([AC])\d+"([^>]*)><v>(.*?)</v>', row)
        }
        if re.match(r"\d\d-", cells.get("A", "")) and cells.get("C", "None") not in ("None", ""):
            yield at(cells["A"], "%d-%m-%Y %H:%M", "+0530"), cells["C"]


def cpcb_csv(heading, pattern):
    return lambda path: [(at(r["Timestamp"], pattern, "+0530"), r[heading]) for r in rows(path)]


def openaq(stamp, parameter, minutes):
    return lambda path: [
        (iso(row[stamp]) - timedelta(minutes=minutes), row["value"])
        for row in rows(path)
        if row["parameter"] == parameter
    ]


def openaq_json(path):
    for result in json.loads(path.read_text())["results"]:
        yield iso(result["period"]["datetimeFrom"]["local"]), result["value"]


def purpleair(stamp, a, b, humidity):
    def expected(path):
        for row in rows(path):
            one, other = float(row[a]), float(row[b])
            raw = (one + other) / 2
            agree = abs(one - other) <= max(5, 0.61 * raw)
            if agree and row[humidity] not in ("", "nan"):
                slope = 0.524 + 0.262 * min(1, max(0, raw / 20 - 1.5)) * ("atm" in a)
                value = slope * raw - 0.0862 * float(row[humidity]) + 5.75
                yield iso(row[stamp].replace("/", "-").upper()), max(0, value)

    return expected


def in_utc(stamp, heading, scale=1, **layout):
    return lambda path: [
        (iso(f"{row[stamp]}Z"), float(row[heading]) * scale)
        for row in rows(path, **layout)
        if row[heading] not in ("", "NaN")
    ]


def open_meteo_json(variable, scale=1):
    def expected(path):
        document = json.loads(path.read_text())
        offset = timedelta(seconds=document["utc_offset_seconds"])
        for time, value in zip(*map(document["hourly"].get, ("time", variable)), strict=True):
            yield iso(f"{time}Z") - offset, value * scale

    return expected


KMH = 1 / 3.6
SD_CARD = purpleair("UTCDateTime", "pm2_5_cf_1", "pm2_5_cf_1_b", "current_humidity")
# File: the quantity, the usual period in minutes, and its start times and values.
VALUES = {
    "Chennai_PM2.5_2020.csv": ("pm25", 60, airnow),
    "stateair_Beijing_2015_HourlyPM25.csv": ("pm25", 60, stateair),
    "multi_station_daily_2022.xlsx": ("pm25", 1440, cpcb_workbook),
    "single_station_hourly_BWSSB.xlsx": ("pm25", 60, cpcb_workbook),
    "15Min_2024_site_5112_Powai_Mumbai_MPCB_15Min.csv": (
        "pm25",
        15,
        cpcb_csv("PM2.5 (µg/m³)", "%Y-%m-%d %H:%M:%S"),
    ),
    "daily_delhi_2023_dayfirst.csv": ("pressure_hpa", 1440, cpcb_csv("BP (mmHg)", "%d-%m-%Y")),
    "python_hourly_2025.csv": ("wind_speed_ms", 60, in_utc("time", "wspd", KMH)),
    "python_hourly_one_row.csv": ("humidity_pct", 60, in_utc("time", "rhum")),
    "web_export_daily.csv": ("temperature_c", 1440, in_utc("date", "tavg")),
    "air_quality.json": ("co", 60, open_meteo_json("carbon_monoxide")),
    "archive_a.json": ("temperature_c", 60, open_meteo_json("temperature_2m")),
    "archive_b.json": ("temperature_c", 60, open_meteo_json("temperature_2m")),
    "forecast_a.json": ("temperature_c", 60, open_meteo_json("temperature_2m")),
    "forecast_all_params.json": ("wind_speed_ms", 60, open_meteo_json("wind_speed_10m", KMH)),
    "export_berlin_a.csv": (
        "wind_speed_ms",
        60,
        in_utc("time", "wind_speed_10m (km/h)", KMH, skip=3),
    ),
    "export_berlin_b.csv": ("temperature_c", 60, in_utc("time", "temperature_2m (°C)", skip=3)),
    "export_berlin_c.csv": ("temperature_c", 60, in_utc("time", "temperature_2m (°C)", skip=3)),
    "legacy_export_BTM_Layout.csv": ("pm25", 15, openaq("local", "pm25", 15)),
    "openaq_location_8570_measurments.csv": ("pm25", 60, openaq("datetimeLocal", "pm25", 60)),
    "s3_archive_docs_example.csv": ("pm10", 60, openaq("datetime", "pm10", 60)),
    "v3_sdk_measurements.json": ("pm25", 60, openaq_json),
    "v3_sensor_measurements_limit5_testdb.json": ("pm25", 30, openaq_json),
    "v3_sensor_measurements_testdb.json": ("pm25", 30, openaq_json),
    "download_10min.csv": (
        "pm25",
        10,
        purpleair("time_stamp", "pm2.5_cf_1", "pm2.5_cf_1", "humidity"),
    ),
    "download_60min_ab.csv": (
        "pm25",
        60,
        purpleair("time_stamp", "pm2.5_cf_1_a", "pm2.5_cf_1_b", "humidity"),
    ),
    "download_realtime_atm_ab.csv": (
        "pm25",
        2,
        purpleair("time_stamp", "pm2.5_atm_a", "pm2.5_atm_b", "humidity_a"),
    ),
    "sd_card_20240701.csv": ("pm25", 2, SD_CARD),
    "sd_serial_openlog_data.csv": ("pm25", 2, SD_CARD),
    "2023-01-01_dht22_sensor_3660.csv": (
        "temperature_c",
        2.5,
        in_utc("timestamp", "temperature", delimiter=";"),
    ),
    "2023-01-01_sds011_sensor_3659.csv": ("pm25", 2.5, in_utc("timestamp", "P2", delimiter=";")),
}
LACKS = {
    "error_400_docs_example.json": "Open-Meteo's error, not weather",
    "v3_location_latest_testdb.json": "lack their parameter, unit and period",
    "v3_location_sensors_testdb.json": "lacks measurements",
    "v3_locations_testdb.json": "lacks measurements",
    "v3_sdk_locations.json": "lacks measurements",
    "download_header_only.csv": "a header but no rows",
    "legacy_thingspeak_channel_B.csv": "has no humidity",
}


@cache
def table_of(path):
    return read_readings([path]).table


@pytest.fixture(scope="module")
def downloads(real_data):
    return {path.name: path for path in real_data.glob("formats/*/*")}


@pytest.mark.parametrize("name", VALUES)
def test_every_value_and_time(downloads, name):
    quantity, minutes, work_out = VALUES[name]
    expected = sorted((time, float(v)) for time, v in work_out(downloads[name]) if v != "")
    table = table_of(downloads[name]).dropna(subset=quantity)
    table = table.sort_values(["time", quantity])
    assert table["time"].tolist() == [time for time, _ in expected]
    assert table[quantity].tolist() == pytest.approx([value for _, value in expected])
    assert table["minutes"].median() == pytest.approx(minutes, rel=0.02)


@pytest.mark.parametrize("name", LACKS)
def test_a_file_without_readings_says_what_it_lacks(downloads, name):
    with pytest.raises(InputError, match=LACKS[name]):
        read_readings([downloads[name]])


def test_each_block_of_a_workbook_is_its_own_station(downloads):
    table = table_of(downloads["multi_station_daily_2022.xlsx"])
    first = table[table["station"] == "BTM Layout, Bengaluru - CPCB"].iloc[0]
    assert (first["pm25"], first["co"]) == (13.5, 100)
    assert table.groupby("station").size().max() <= 365


def test_broken_weather_sensors_are_dropped(downloads):
    powai = table_of(downloads["15Min_2024_site_5112_Powai_Mumbai_MPCB_15Min.csv"])
    assert not ((powai["humidity_pct"] > 99) & (powai["temperature_c"] > 38)).any()
    kit = read_readings([path for name, path in downloads.items() if "_sensor_36" in name]).table
    assert kit["station"].nunique() == 1
    assert not kit["humidity_pct"].isin([1, 99.9]).any()


def test_uci_beijing(real_data):

    path = next(real_data.glob("beijing-uci/*Dongsi*"))
    with gzip.open(path, "rt") as file:
        row = next(csv.DictReader(file))
    first = read_readings([path]).table.iloc[0]
    # Tetens’s formula, which is not the one under test.
    saturation = [math.exp(17.27 * t / (t + 237.3)) for t in map(float, (row["DEWP"], row["TEMP"]))]
    assert first["time"] == iso("2013-03-01T00:00+08:00")
    assert (first["pm25"], row["wd"], first["wind_dir_deg"]) == (float(row["PM2.5"]), "NNW", 337.5)
    assert first["humidity_pct"] == pytest.approx(100 * saturation[0] / saturation[1], abs=0.5)
