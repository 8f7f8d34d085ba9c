import io
from datetime import datetime

import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from visionair_data.photos.exif import located
from visionair_data.photos.photo import read_metadata, read_photo
from visionair_model.conditions import Conditions

NOON = {"DateTimeOriginal": "2025:07:01 12:00:00"}
DELHI = {
    "GPSLatitudeRef": "N",
    "GPSLatitude": (28, 36, 0),
    "GPSLongitudeRef": "E",
    "GPSLongitude": (77, 12, 0),
}


def tagged(**tags):
    exif = Image.Exif()
    for name, value in tags.items():
        group, names = (IFD.GPSInfo, GPS) if name.startswith("GPS") else (IFD.Exif, Base)
        exif.get_ifd(group)[names[name]] = value
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", exif=exif)
    return read_photo(file.getvalue()).metadata


def gps_clock(*time, date="2025:07:01"):
    return {"GPSDateStamp": date, "GPSTimeStamp": time}


def when(conditions):
    return conditions.taken_at and conditions.taken_at.isoformat()


@pytest.mark.parametrize(
    ("tags", "offset"),
    [
        ({"OffsetTime": "+01:00", "OffsetTimeOriginal": "+02:00"}, "+02:00"),
        ({"OffsetTimeOriginal": "-03:30"}, "-03:30"),
        ({"OffsetTimeOriginal": "   :  ", **DELHI}, "+05:30"),
        (gps_clock(6, 14, 30), "+05:45"),
        (gps_clock(23, 0, 0, date="2025:06:30"), "+13:00"),
        ({**gps_clock(6, 41, 0), **DELHI}, "+05:30"),  # A stale fix: the place decides.
        ({**gps_clock(12, 0, 0), **DELHI}, "+05:30"),  # Local time in the GPS tag.
        (DELHI, "+05:30"),
        ({"OffsetTime": "+01:00"}, None),
        (gps_clock(6, 41, 0), None),
        ({}, None),
    ],
)
def test_the_zone_comes_from_the_offset_then_the_gps_clock_then_the_place(tags, offset):
    photo = tagged(**NOON, **tags)
    assert when(photo.conditions) == (offset and f"2025-07-01T12:00:00{offset}")
    assert photo.clock.isoformat() == "2025-07-01T12:00:00"


@pytest.mark.parametrize("clock", ["0000:00:00 00:00:00", "    :  :  ", "1970:01:01 00:05:00"])
def test_a_clock_that_was_never_set_is_unknown(clock):
    photo = tagged(DateTimeOriginal=clock, **DELHI)
    assert (photo.clock, photo.conditions.taken_at) == (None, None)


def test_south_and_west_are_negative():
    place = tagged(**DELHI | {"GPSLatitudeRef": "S", "GPSLongitudeRef": "W"}).conditions
    assert (place.lat, place.lon) == pytest.approx((-28.6, -77.2))


@pytest.mark.parametrize("denominator", [0, 1])
def test_a_blanked_place_is_unknown(denominator):
    zero = (IFDRational(0, denominator),) * 3
    photo = tagged(**NOON, **DELHI | {"GPSLatitude": zero, "GPSLongitude": zero})
    assert photo.conditions == Conditions()


def test_a_place_that_contradicts_the_offset_is_dropped_unless_the_gps_clock_agrees():
    tags = {**NOON, **DELHI, "OffsetTimeOriginal": "-04:00"}
    assert tagged(**tags).conditions.lat is None
    assert tagged(**tags, **gps_clock(16, 0, 0)).conditions.lat == pytest.approx(28.6)


def test_sunny_sixteen_is_about_ev_15():
    photo = tagged(FNumber=16.0, ExposureTime=IFDRational(1, 400), ISOSpeedRatings=400)
    assert photo.exposure_ev100 == pytest.approx(14.64, abs=0.01)
    assert tagged(FNumber=0.0, ExposureTime=0.01, ISOSpeedRatings=100).exposure_ev100 is None


def test_what_the_user_gives_wins_and_the_camera_fills_the_rest():
    given = Conditions(taken_at=datetime.fromisoformat("2025-01-01T09:00+01:00"), humidity_pct=40)
    conditions = located(tagged(**NOON, **DELHI), given)
    assert (conditions.taken_at, conditions.humidity_pct) == (given.taken_at, 40)
    assert conditions.lat == pytest.approx(28.6)


@pytest.mark.parametrize(
    ("tags", "offset"),
    [({}, "+02:00"), (DELHI, "+02:00"), ({"OffsetTimeOriginal": "+03:00"}, "+03:00")],
)
def test_a_given_place_sets_the_zone_only_where_none_was_recorded(tags, offset):
    conditions = located(tagged(**NOON, **tags), Conditions(lat=45.5, lon=9.2))
    assert when(conditions) == f"2025-07-01T12:00:00{offset}"


def test_a_clock_with_no_zone_and_no_place_gives_no_time():
    assert located(tagged(**NOON), Conditions()) == Conditions()


@pytest.mark.parametrize(
    ("name", "taken_at", "lat"),
    [
        ("nokia-harbour-gps-offset.jpg", "2022-08-14T14:12:31+03:00", 60.147),
        ("htc-hazy.jpg", "2011-05-06T09:59:48+02:00", 45.501),
        ("htc-hazy.webp", "2011-05-06T09:59:48+02:00", 45.501),
        ("iphone8-indoor.heic", "2018-02-05T15:11:44+08:00", 23.178),
        ("iphone11-gps-offset.heic", "2020-05-04T18:39:11-04:00", None),
        ("pixel6-ultrahdr-park.jpg", "2023-10-06T19:26:15+02:00", None),
        ("seine.avif", "2023-08-05T17:16:53+02:00", 48.822),
        ("galaxy-j3-rotated.jpg", None, None),
        ("launchpad-no-exif.jpg", None, None),
    ],
)
def test_real_phones(real_data, name, taken_at, lat):
    conditions = read_metadata(real_data / "phone-photos" / name).conditions
    assert when(conditions) == taken_at
    assert conditions.lat == pytest.approx(lat, abs=0.001)
