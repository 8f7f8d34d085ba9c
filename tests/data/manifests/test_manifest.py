import csv
from datetime import UTC, datetime

import pytest

from visionair_data.manifests.manifest import MAX_MISSING_PHOTOS, manifest_sources
from visionair_model.errors import InputError

CLEAN = (
    "photo,site,taken_at,lat,lon,pm25,pressure_hpa\n"
    "p/a.jpg,Città,2025-01-29T16:00+01:00,45.496,9.191,18.98,1013\n"
    "p/b.jpg,,2025-06-14T08:00+02:00,45.496,9.191,,997\n"
)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "m.csv").write_bytes(text.encode(encoding))
        return manifest_sources(path)

    return read


def test_rows(read, tmp_path):
    first, second = read(CLEAN)
    assert (first.photo, first.name) == (tmp_path / "p" / "a.jpg", "p/a.jpg")
    assert (first.site, first.group, first.pm25) == ("Città", None, 18.98)
    assert first.conditions.taken_at.isoformat() == "2025-01-29T16:00:00+01:00"
    assert (second.site, second.pm25, second.conditions.pressure_hpa) == (None, None, 997)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_saved_again_by_a_european_excel(read, encoding):
    saved = (
        "Photo;;;;;;\r\nMarch, by Anna;;;;;;\r\n;;;;;;\r\n"
        "PHOTO;Site;Taken At;Latitude;Longitude;PM2.5 (µg/m³);Pressure_hPa\r\n"
        "p\\a.jpg; Città ;29/01/2025 16:00;45,496;9,191;18,98;1.013\r\n;;;;;;\r\n"
        "p\\b.jpg;;14/06/2025 08:00;45,496;9,191;-999;997\r\n"
    )
    facts = [
        [(r.photo, r.site, r.pm25, r.conditions) for r in rows]
        for rows in (read(saved, encoding), read(CLEAN))
    ]
    assert facts[0] == facts[1]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "Photo,Date,Time,Latitude,Longitude,PM2.5,Temperature,Humidity,Wind (km/h),Wind dir",
            "a.jpg,29/01/2025,16:00,45.5,9.2,19,10,77%,18,NE",
        ),
        (
            "File name,Time,Lat,Long,PM 2.5 µg/m³,Temp °F,RH,Wind speed m/s,Wind direction,Notes",
            "a.jpg,29 Jan 2025 4:00 PM,45.5,9.2,19,50,77,5,45,hazy",
        ),
        (
            "Image,Date,Time (UTC),lat,lon,pm2_5,temp_c,Humidity (%),WS (m/s),WD,Day",
            "a.jpg,2025-01-29,15:00,45.5,9.2,19,10,77,5,45,Wednesday",
        ),
        (
            "photo,Year,Month,Day,Hour,Time zone,lat,lon,pm25,Air temperature,RH,wind_ms,wd",
            "a.jpg,2025,1,29,15,UTC,45.5,9.2,19,10,77,5,45",
        ),
    ],
)
def test_headings_as_people_type_them(read, header, row):
    clean = (
        "photo,taken_at,lat,lon,pm25,temperature_c,humidity_pct,wind_speed_ms,wind_dir_deg\n"
        "a.jpg,2025-01-29T16:00+01:00,45.5,9.2,19,10,77,5,45"
    )
    assert read(f"{header}\n{row}") == read(clean)


def test_our_own_headings_come_first_and_unknown_ones_are_ignored(read):
    (row,) = read(
        "photo,file,Date,taken_at,Temp,temperature_c,Exposure time,Camera,Hour\n"
        "a.jpg,IMG_1.JPG,Monday,2025-01-29T16:00Z,50,10,1/200,Pixel,16"
    )
    assert row == read("photo,taken_at,temperature_c\na.jpg,2025-01-29T16:00Z,10")[0]


@pytest.mark.parametrize(
    "title", ["File,winter-2025.xlsx\n", "Path:,D:/photos", "File,a.xlsx,Date,today", "Photo,by me"]
)
@pytest.mark.parametrize("header", ["photo,pm25,site", "File,PM2.5,Location"])
def test_a_title_that_holds_a_heading_is_no_header(read, title, header):
    assert read(f"{title}\nBy,me\n{header}\na.jpg,40,roof") == read(
        "photo,pm25,site\na.jpg,40,roof"
    )


def test_a_header_that_recurs_with_more_columns_loses_no_row(read):
    rows = read("File,pm25,\na.jpg,40,\nFile,pm25,site\nb.jpg,10,roof")
    assert [(row.name, row.pm25) for row in rows] == [("a.jpg", 40), ("b.jpg", 10)]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Date,Hour (UTC)", "2025-07-29,6"),
        ("Date,Hour UTC", "2025-07-29,6"),
        ("Year,Month,Day,Hour (UTC)", "2025,7,29,6"),
        ("Time,Hour (UTC)", "2025-07-29 11:30,6"),
        ("taken_at,Time zone", "2025-07-29 11:30,IST"),
        ("Date,Time", "2025-07-29 11:30,morning"),
    ],
)
def test_the_zone_is_that_of_the_columns_that_give_the_time(read, header, cells):
    (row,) = read(f"photo,lat,lon,{header}\na.jpg,28.6,77.2,{cells}")
    assert row.conditions.taken_at == datetime(2025, 7, 29, 6, tzinfo=UTC)


def test_an_offset_can_rule_out_american_units(read):
    (row,) = read("photo,taken_at,Temp,Rain\na.jpg,2025-01-29T12:00+05:30,28,0.4")
    assert (row.conditions.temperature_c, row.conditions.precip_mm) == (28, 0.4)


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *(("Date", "2025-01-29"), ("Date", "01/02/2025"), ("Date", "2025-01-29 00:00:00")),
        *(("Time", "16:00"), ("Date,Time", "2025-01-29,noon"), ("Rain", "no"), ("Wind", "NW")),
    ],
)
def test_a_column_that_is_not_what_its_heading_suggests_is_unknown(read, heading, cell):
    assert read(f"photo,{heading},pm25\na.jpg,{cell},40") == read("photo,pm25\na.jpg,40")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Path,File name", "{}/a.jpg,a.jpg"),
        ("Path,File name", "{},a.jpg"),
        ("Folder,Photo", "{}\\,a.jpg"),
        ("Folder,File", "{0},{0}/a.jpg"),
        ("Path,Image", "{}/a.jpg,1"),
    ],
)
def test_a_path_in_two_columns(read, tmp_path, header, cells):
    photos = [tmp_path / season / "a.jpg" for season in ("winter", "summer")]
    for photo in photos:
        photo.parent.mkdir()
        photo.touch()
    rows = read("\n".join([header, cells.format("winter"), cells.format("summer")]))
    assert [row.photo for row in rows] == photos


@pytest.mark.parametrize("heading", ["photo", "File name"])
def test_a_path_that_only_says_where_a_photo_came_from(read, tmp_path, heading):
    (tmp_path / "a.jpg").touch()
    assert read(f"{heading},Path\na.jpg,D:\\old")[0].photo == tmp_path / "a.jpg"


def test_a_full_windows_path_is_found_in_the_copied_folder(read, tmp_path):
    (tmp_path / "p").mkdir()
    (tmp_path / "p" / "a.jpg").touch()
    assert read("photo\nC:\\Users\\me\\p\\a.jpg\n")[0].photo == tmp_path / "p" / "a.jpg"


@pytest.mark.parametrize("heading", ["aqi", "PM2.5 (AQI)", "pm25_aqi"])
def test_an_index_is_no_label(read, heading):
    assert read(f"photo,{heading}\na.jpg,151\n")[0].pm25 is None


def test_a_missing_value_code_that_is_also_a_longitude(read):
    row = read("photo,lat,lon,temperature_c\na.jpg,19.4,-99,-99\n")[0]
    assert (row.conditions.lon, row.conditions.temperature_c) == (-99, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,pm25\na.jpg,1", "'photo' column"),
        ("photo,pm25", "no photos"),
        ("photo,pm25\n,4", "line 2: the photo's name is empty"),
        ("photo,pm25\n\na.jpg,high", "line 3, column 'pm25': 'high' is not a number"),
        ("photo,humidity_pct\na.jpg,140", "line 2, column 'humidity_pct'.* outside 0 to 100"),
        ('photo,pm25\na.jpg,"1,250"', "thousands"),
        ("photo,pm25,PM25\na.jpg,1,2", "'pm25' and 'PM25' differ"),
        ("photo,Temperature\na.jpg,45", "unit of 'Temperature'.* add .°F."),
        ("photo,Temperature,lat,lon\na.jpg,28,44.9,-93.3", "unit of 'Temperature'"),
        ("photo,Rain,lat,lon\na.jpg,0.2,44.9,-93.3", "unit of 'Rain'"),
        ("photo,Wind\na.jpg,12", "unit of 'Wind'.*km/h"),
        ("photo,Humidity\na.jpg,0.61", "unit of 'Humidity'.* 0 to 100"),
        ("photo,Pressure\na.jpg,755", "unit of 'Pressure'.*mmHg"),
        ("photo,taken_at,Temp\na.jpg,2025-01-29T12:00-06:00,28", "unit of 'Temp'"),
        ("photo,taken_at,Rain\na.jpg,2025-01-29T12:00Z,0.4", "unit of 'Rain'"),
        ("photo,Temp,lat,lon\na.jpg,28,,", "unit of 'Temp'"),
        ("photo,Rain (mm)\na.jpg,no\nb.jpg,2", "'no' is not a number"),
        ("photo,precip_mm\na.jpg,no", "'no' is not a number"),
        ("photo,taken_at\na.jpg,16:00", "'16:00' is not a date and time"),
        ("photo,Date\na.jpg,2025-01-29 16:00Z\nb.jpg,2025-01-29", "line 3.* photo's own time"),
        ("photo,Time,tz,lat,lon\na.jpg,2025-07-29 12:00,EST,40.7,-74", "showed EDT"),
        ("photo,Time,tz,lat,lon\na.jpg,2025-07-29 12:00,IST,45.5,9.2", "unknown time zone"),
        ("photo,lat,lon\na.jpg,45,", "only one of lat and lon"),
        ("photo,taken_at,lat,lon\na.jpg,2025-01-29 16:00,,9", "only one of lat and lon"),
        ("photo,taken_at\na.jpg,2025-01-29 16:00", "no offset; write it like"),
        ("photo,taken_at\na.jpg,2025-01-29", "not a date and time"),
        ("photo,taken_at\na.jpg,01/02/2025 16:00Z", "day or its month first; write"),
        ("photo,taken_at,lat,lon\na.jpg,2025-10-26 02:30,45.5,9.2", "clocks of Europe/Rome"),
    ],
)
def test_refusals_name_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_manifest_of_missing_photos_is_refused_before_its_other_cells_are_read(read):
    rows = "".join(f"p/{number}.jpg,noon\n" for number in range(MAX_MISSING_PHOTOS + 1))
    with pytest.raises(InputError, match=r"over 10,000 of its photos do not exist, such as 'p/"):
        read(f"photo,taken_at\n{rows}")


def test_milan(real_data):
    path = real_data / "milan" / "manifest.csv"
    with path.open() as file:
        expected = [(r["photo"], r["taken_at"], float(r["pm25"])) for r in csv.DictReader(file)]
    rows = manifest_sources(path)
    assert [(r.name, r.conditions.taken_at.isoformat(), r.pm25) for r in rows] == expected
    assert all(row.photo.is_file() for row in rows)


@pytest.mark.parametrize("heading", ["typical_pm25", "Typical PM2.5 (µg/m³)"])
def test_the_usual_level_is_never_the_label(read, heading):
    (alone,) = read(f"photo,{heading}\na.jpg,5\n")
    both, unlabelled = read(f"photo,{heading},PM2.5\na.jpg,5,41\nb.jpg,5,\n")
    found = [(row.pm25, row.conditions.typical_pm25) for row in (alone, both, unlabelled)]
    assert found == [(None, 5), (41, 5), (None, 5)]


@pytest.mark.parametrize(
    ("heading", "value", "cause"), [("PM2.5 (typical)", 5, "unit"), ("typical_pm25", 0, "1 to 500")]
)
def test_a_doubtful_usual_level_is_refused(read, heading, value, cause):
    with pytest.raises(InputError, match=cause):
        read(f"photo,{heading}\na.jpg,{value}\n")


def test_a_column_of_am_and_pm_belongs_to_the_time(read):
    (photo,) = read("photo,Date,Time,AM/PM,lat,lon\na.jpg,2025-01-29,3:00,PM,45.5,9.2\n")
    assert photo.conditions.taken_at.isoformat() == "2025-01-29T15:00:00+01:00"
