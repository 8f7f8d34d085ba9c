"""Sheets that people make, and the traps in them."""

import pandas as pd
import pytest

from visionair_data.readings.providers.purpleair import corrected_atm, corrected_cf1
from visionair_data.readings.reader import ReadOptions, read_readings, readings_csv
from visionair_model.errors import InputError


def starts(readings):
    return readings.table["time"].dt.strftime("%m-%d %H:%M").tolist()


def said(readings):
    return "\n".join(readings.read_log.lines())


def test_the_output_reads_back_the_same(read):
    first = read(
        "station,lat,lon,time,pm25,filled\n=cmd(),-1.5,9,2025-01-29T16:00+05:30,7.25,TRUE\n"
    )
    assert "\n'=cmd(),-1.5,9,2025-01-29T10:30:00+00:00,60,7.25,True" in readings_csv(first.table)
    pd.testing.assert_frame_equal(read(readings_csv(first.table)).table, first.table)


def test_saved_again_by_hand(read):
    clean = "time,pm25,temperature_c\n2025-01-29 16:00,18.98,10\n2025-01-29 17:00,7,20\n"
    messy = (
        "\ufeffsep=;\r\nRoof sensor\r\nDate:;1 March\r\n\r\nDATE;Time;PM2,5;Temp\r\n;;µg/m³;°F\r\n"
        "29.01.2025;16:00;18,98;50\r\n;;;\r\n29.01.2025;17:00;7;68\r\nMean;;12,99;59\r\n"
    )
    one, other = (read(text, timezone="Europe/Rome") for text in (clean, messy))
    pd.testing.assert_frame_equal(one.table, other.table)
    assert starts(one) == ["01-29 15:00", "01-29 16:00"]
    assert "1 × row without a readable time (first: line 10" in said(other)


def test_only_a_file_without_the_named_columns_is_said_to_ignore_them(read):
    own, ours = "When,Dust\n2025-02-01T10:00Z,12\n", "station,lat,lon,time,minutes,pm25\n"
    columns = {"time": "When", "pm25": "Dust"}
    assert "does not apply" not in said(read(own, columns=columns))
    both = read(own, f"{ours}park,45,9,2025-03-01T10:00Z,60,20\n", columns=columns)
    assert said(both).count("does not apply") == 1


def test_named_columns_and_units(read):
    table = read(
        "When,Dust,Air,Breeze,Check\n01.02.2025 10:00,12,50,10,ok\n01.02.2025 11:00,9,50,10,X\n",
        columns={
            "time": "when",
            "pm25": "Dust",
            "temperature_c": "Air",
            "wind_speed_ms": "Breeze",
            "flag": "Check",
        },
        units={"temperature_c": "°F", "wind_speed_ms": "mph"},
        timezone="UTC",
    ).table
    assert table[["pm25", "temperature_c", "wind_speed_ms"]].to_numpy().tolist() == [
        pytest.approx([12, 10, 4.4704])
    ]


@pytest.mark.parametrize(
    "text",
    [
        "time,aqi\n2025-01-29T16:00Z,151",
        "time,PM2.5 (AQI)\n2025-01-29T16:00Z,151",
        "time,pm2.5_aqi\n2025-01-29T16:00Z,151",
        "time,pm25\n,AQI\n2025-01-29T16:00Z,151",
        "time,pm25,unit\n2025-01-29T16:00Z,151,US AQI",
        "date, pm25, pm10, o3\n2025/1/29, 151, 60, \n",
    ],
)
def test_an_index_is_never_a_concentration(read, text):
    with pytest.raises(InputError, match="index"):
        read(text, timezone="UTC")


def test_waqi_json_is_an_index(read):
    with pytest.raises(InputError, match="index"):
        read('{"status": "ok", "data": {"iaqi": {"pm25": {"v": 151}}}}', suffix=".json")


def test_a_concentration_beside_its_index_is_read(read):
    text = "time,PM2.5 (AQI),PM2.5 (µg/m³)\n2025-01-29T16:00Z,151,55.5"
    assert read(text).table["pm25"].tolist() == [55.5]


def test_start_and_end_stamps_give_the_same_period(read):
    downloads = (
        read("time,pm25\n2020-01-01T00:00Z,44.4"),
        read("time,pm25\n2020-01-01T01:00Z,44.4", stamp="end"),
        read("End time,pm25\n2020-01-01T01:00Z,44.4"),
        read("date,from,to,pm25\n2020-01-01,00:00,01:00,44.4", timezone="UTC"),
        read("datetimeUtc,parameter,value,unit\n2020-01-01T01:00Z,pm25,44.4,µg/m³"),
    )
    assert [starts(download) for download in downloads] == [["01-01 00:00"]] * 5


def test_two_downloads_an_hour_apart_are_not_mixed(read):
    def download(first_hour):
        rows = (f"a,2020-01-01T0{first_hour + i}:00Z,{v}" for i, v in enumerate((44.4, 37.7, 22.2)))
        return "station,time,pm25\n" + "\n".join(rows)

    with pytest.raises(
        InputError, match=r"file1.csv has the values of .*file0.csv one period later"
    ):
        read(download(0), download(1))
    assert len(read(download(0), download(0)).table) == 3


@pytest.mark.parametrize(
    "text",
    [
        "date,hour,pm25\n2025/01/29,23,1\n2025/01/29,24,2\n2025/01/30,1,3",
        "time,pm25\n2025-01-29 23:00,1\n2025-01-29 24:00,2\n2025-01-30 01:00,3",
        "year,month,day,hour,pm25\n2025,1,29,23,1\n2025,1,29,24,2\n2025,1,30,1,3",
    ],
)
def test_hours_numbered_1_to_24_end_their_periods(read, text):
    assert starts(read(text, timezone="Asia/Tokyo")) == [
        "01-29 13:00",
        "01-29 14:00",
        "01-29 15:00",
    ]


def test_codes_and_flagged_values_stay_out_of_the_mean(read):
    readings = read(
        "time,pm25,flag\n2025-01-29T01:00Z,20,\n2025-01-29T02:00Z,-999,\n"
        "2025-01-29T03:00Z,22,valid\n2025-01-29T04:00Z,0.0,invalid\n"
    )
    assert readings.table["pm25"].tolist() == [20, 22]
    assert "1 × pm25 with a missing-value code (first: line 3" in said(readings)
    assert "1 × row flagged as not valid" in said(readings)


def test_an_unknown_flag_is_dropped_unless_declared_good(read):
    text = "time,pm25,qc\n2025-01-29T01:00Z,20,ok\n2025-01-29T02:00Z,22,R\n"
    assert [len(read(text, good_flags=flags).table) for flags in ((), ("r",))] == [1, 2]


def test_open_meteo_wind_and_rain(read):
    readings = read(
        "latitude,longitude,elevation,utc_offset_seconds\n28.6,77.2,200,19800\n\n"
        "time,wind_speed_10m (km/h),precipitation (inch)\n"
        "2025-01-29T05:30,20.2,0\n2025-01-29T06:30,0,1\n\n"
        "time,temperature_2m_max (°C),sunrise,uv_index_max\n2025-01-29,25,2025-01-29T07:00,3\n"
    )
    assert starts(readings) == ["01-29 00:00", "01-29 01:00"]
    assert readings.table.loc[0, "wind_speed_ms"] == pytest.approx(5.6, abs=0.02)
    assert readings.table.loc[0, "precip_mm"] == 25.4


def test_wind_without_a_unit_is_left_out(read):
    readings = read("time,pm25,wind speed\n2025-01-29T01:00Z,20,20.2")
    assert "wind_speed_ms" not in readings.table
    assert "--unit wind_speed_ms=" in said(readings)


def test_the_hour_that_occurs_twice(read):
    rows = (f"2025-10-26 0{hour}:00,{i}" for i, hour in enumerate((1, 2, 2, 3)))
    readings = read("time,pm25\n" + "\n".join(rows), timezone="Europe/Rome")
    assert starts(readings) == ["10-25 23:00", "10-26 00:00", "10-26 01:00", "10-26 02:00"]
    assert readings.table["pm25"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("stamps", "minutes"),
    [
        (["01", "02"], 1440),
        (["01 00:00", "02 00:00", "05 00:00"], 1440),
        (["01 10:00", "02 10:00", "03 10:00"], 60),
        (["01 10:00", "01 10:15", "01 10:45", "01 11:15"], 15),
        (["01 09:00", "01 15:00"], 60),
    ],
)
def test_the_period_follows_the_spacing(read, stamps, minutes):
    text = "time,pm25\n" + "".join(f"2025-03-{stamp},1.5\n" for stamp in stamps)
    assert set(read(text, timezone="UTC").table["minutes"]) == {minutes}


def test_a_source_keeps_its_own_zone_and_day_order(read):
    text = "Station,Powai\nFrom Date,To Date,PM2.5\n01-02-2024 00:00,01-02-2024 01:00,9\n"
    readings = read(text, timezone="UTC", day_order="month-first", stamp="end")
    assert (starts(readings), readings.table.loc[0, "station"]) == (["01-31 18:30"], "Powai")


def test_airgradient(read):
    table = read(
        "Location ID,Location Name,Local Date/Time,UTC Date/Time,PM2.5 (μg/m³) raw,"
        "PM2.5 (μg/m³) corrected,Temperature (°C) raw,Temperature (°C) corrected,"
        "Humidity (%) raw,Humidity (%) corrected,TVOC index,PM1 (μg/m³),PM10 (μg/m³)\n"
        "7,Roof,2025-09-17 09:15:00,2025-09-17T02:15:00.000Z,30,18.5,31,-,60,66,99,20,35\n"
    ).table
    assert table.drop(columns=["lat", "lon"]).iloc[0].tolist() == [
        *("Roof", pd.Timestamp("2025-09-17T02:15Z"), 60, 18.5, 31, 66, 35)
    ]


@pytest.mark.parametrize(
    "header",
    [
        "time_stamp,humidity,pm2.5_cf_1_a,pm2.5_cf_1_b",
        "Time Stamp,Humidity,PM2.5 CF 1 A,PM2.5 CF 1 B",
    ],
)
def test_purpleair_channels_must_agree(read, header):
    readings = read(f"{header}\n1738168200,50,100,10\n1738168800,50,1,4\n1738169400,50,110,90\n")
    assert readings.table["pm25"].tolist()[1:] == pytest.approx([2.75, 53.84])
    assert "1 × pm25 whose channels differ" in said(readings)


def test_purpleair_corrections_at_high_concentrations():
    humidity = pd.Series([50.0] * 4)
    cf1 = corrected_cf1(pd.Series([0, 500, 590, 1000]), pd.Series([90.0, 50, 50, 50]))
    assert cf1.tolist() == pytest.approx([0, 263.44, 345.65, 816.44], abs=0.01)
    atm = corrected_atm(pd.Series([20, 40, 100, 300]), humidity)
    assert atm.tolist() == pytest.approx([11.92, 27.64, 80.04, 289.526])


def test_places_from_a_list(read, tmp_path):
    (stations := tmp_path / "stations.csv").write_text("Station;Lat;Lon\nNORTH;1,5;2,5\n")
    text = "station,time,pm25\nnorth,2025-01-29T01:00Z,1\nsouth,2025-01-29T01:00Z,2\n"
    assert read(text, stations=stations, lat=3, lon=4).table["lat"].tolist() == [1.5, 3]
    with pytest.raises(InputError, match="--stations"):
        read(text, lat=3, lon=4)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("time,pm25\n2025-01-29 16:00,1", {}, "--timezone"),
        ("time,pm25\n01/02/2025 16:00,1", {"timezone": "UTC"}, "--day-first or --month-first"),
        ("When,Dust\n2025-01-29T16:00Z,1", {}, "--column 'time=#1'"),
        ("time,pm10\n2025-01-29T16:00Z,1", {"columns": {"pm25": "Dust"}}, "'Dust'"),
        ("time,AQI\n2025-01-29T16:00Z,1", {"columns": {"pm25": "AQI"}}, "index"),
        ("time,pm25 (counts)\n2025-01-29T16:00Z,1", {}, "unit of 'pm25 .counts.'"),
        ("time,pm25\nnoon,1", {}, "line 2, column 'time': 'noon' is not a time"),
        ("time,pm25\n2025-01-29T16:00Z,-999", {}, "no usable reading.*missing-value code"),
        ("time,pm25,filled\n2025-01-29T16:00Z,1,WAHR", {}, "neither true nor false"),
        ("time,pm25\n2025-01-29T16:00Z,1", {"lat": 91, "lon": 0}, "lat is 91"),
    ],
)
def test_refusals_name_the_cause(read, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **options)


@pytest.mark.parametrize(
    "text", ["{", "[1]", "null", '{"hourly": 3}', '{"results": [1]}', "[" * 9999]
)
def test_other_json_is_refused(read, text):
    with pytest.raises(InputError, match=r"file0\.json"):
        read(text, suffix=".json")


@pytest.mark.parametrize("clock", ["Hour (UTC)", "Time (UTC)", "Hour UTC"])
def test_the_zone_in_the_clocks_heading(read, clock):
    readings = read(f"Date,{clock},pm25\n2025-07-29,6,40", timezone="Asia/Kolkata")
    assert starts(readings) == ["07-29 06:00"]


@pytest.mark.parametrize(
    ("options", "is_read"),
    [
        ({"timezone": "America/Chicago"}, False),
        ({"timezone": "UTC"}, False),
        ({"timezone": "Asia/Kolkata"}, True),
        ({"timezone": "UTC", "lat": 28.6, "lon": 77.2}, True),
    ],
)
def test_a_temperature_needs_its_unit_unless_america_is_ruled_out(read, options, is_read):
    readings = read("time,pm25,Temp\n2025-01-29 12:00,40,28", **options)
    assert ("temperature_c" in readings.table) == is_read


@pytest.mark.parametrize("no_fix", ["0,0", "-999,-999"])
def test_a_place_that_stands_for_none_settles_neither_a_unit_nor_a_zone(read, no_fix):
    text = f"Time (LST),lat,lon,pm25,Temp\n2025-01-29 12:00,{no_fix},40,28"
    readings = read(text, timezone="America/Chicago")
    assert starts(readings) == ["01-29 18:00"]
    assert "temperature_c" not in readings.table


def test_the_stamp_option_wins_only_over_an_inferred_stamp(read):
    london = "Site,Species,ReadingDateTime,Value,Units,Provisional or Ratified\n"
    london += "MY1,PM2.5,13/01/2025 10:00,12,ug m-3,P\n"
    assert starts(read(london)) == ["01-13 10:00"]
    assert starts(read(london, stamp="end")) == ["01-13 09:00"]
    openaq = "datetimeUtc,parameter,value,unit\n2025-01-13T10:00Z,pm25,12,µg/m³"
    assert starts(read(openaq, stamp="start")) == ["01-13 09:00"]


def test_a_plain_column_beside_an_outdoor_one_is_not_taken_for_the_air_outside(read):
    text = "time,PM2.5 (ug/m3),Outdoor PM2.5\n2025-01-29T16:00Z,3,"
    with pytest.raises(InputError, match="choose with --column 'pm25=#2' or"):
        read(text + "80")
    assert read(text + "80", columns={"pm25": "Outdoor PM2.5"}).table["pm25"].tolist() == [80]
    assert read(text).table["pm25"].tolist() == [3]


def hours(header, cells="", first=10):
    return header + "".join(
        f"\n2025-01-29T{first + i}:00Z,{v}{cells}" for i, v in enumerate((7, 9, 4))
    )


def test_hourly_means_are_not_read_until_it_is_known_where_their_times_fall(read):
    with pytest.raises(InputError, match="--stamp start or --stamp end"):
        read(hours("Date,PM2.5"))
    assert starts(read(hours("Date,PM2.5"), stamp="end"))[0] == "01-29 09:00"
    for marked in ("time,pm25", "Start,PM2.5", "Date,Humidity"):
        assert starts(read(hours(marked)))[0] == "01-29 10:00"


def test_a_caller_without_options_is_told_to_convert_the_file(tmp_path):
    (path := tmp_path / "a.csv").write_text(hours("Date,PM2.5"))
    with pytest.raises(InputError, match=r"--stamp end.*`visionair dataset read"):
        read_readings([path])
    path.write_text(hours("time,pm25,Wind", ",3"))
    assert "`visionair dataset read" in read_readings([path]).read_log.lines()[-1]
    assert "dataset read" not in said(read_readings([path], ReadOptions()))


@pytest.mark.parametrize(
    ("text", "column"),
    [
        *((hours(f"time,{heading}"), heading) for heading in ("PM10", "PM1.0", "Temp", "Air (°F)")),
        *((hours(f"time,{heading}"), "#2") for heading in ("NO2", "CO2", "Latitude", "ID")),
        (hours("Hourly PM10\ntime,North,South", ",5"), "*"),
        (hours("Pollutant: Ozone\ntime,Value"), "Value"),
        (hours("time,Value,Pollutant", ",NO2"), "NO2"),
        (hours("time,Dust", " °C"), "Dust"),
        (hours("time,Dust", "%"), "Dust"),
        (hours("time,PM2.5", " °C"), "PM2.5"),
        (hours("time,PM2.5 sensor temperature,PM2.5 sensor humidity", ",50"), None),
        ("time,North" + "".join(f"\n2025-01-29T0{i}:00Z,{i}" for i in range(6)), "*"),
    ],
)
def test_no_option_makes_pm25_of_another_quantity(read, text, column):
    columns = {"pm25": column} if column else {}
    with pytest.raises(InputError):
        read(text, columns=columns, units={"pm25": "ug/m3"}, stamp="start")


def test_each_cell_may_have_its_own_unit(read):
    text = "time,pm25\n2025-01-29T01:00Z,900 µg/m³\n2025-01-29T02:00Z,1.2 mg/m³\n"
    assert read(text).table["pm25"].tolist() == [900, 1200]


@pytest.mark.parametrize(("lats", "filled"), [((45, 45), 45), ((45, 46), 0)])
def test_an_empty_latitude_is_that_of_a_station_that_stays_put(read, lats, filled):
    cells = enumerate((*lats, ""))
    text = "time,lat,lon,pm25" + "".join(f"\n2025-01-29T0{i}:00Z,{lat},9,5" for i, lat in cells)
    assert read(text).table["lat"].fillna(0).tolist() == [*lats, filled]


@pytest.mark.parametrize(
    "options",
    [{"encoding": "klingon"}, {"encoding": "ascii"}, {"encoding": "hex"}, {"time_format": "%H%M"}],
)
def test_an_option_that_cannot_be_right_is_named(read, options):
    with pytest.raises(InputError, match=r"--encoding|--time-format"):
        read(hours("time,PM2.5 (µg/m³)"), **options)


def test_a_no_break_space_does_not_make_another_station(read):
    text = "station,time,pm25\nMill Road,2025-01-29T01:00Z,1\nMill\u00a0Road,2025-01-29T02:00Z,2"
    assert set(read(text).table["station"]) == {"Mill Road"}
