import shutil
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from visionair_data.manifests.build import BuildInputs, build_manifest
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.file_names import NamePattern, place_in_name, time_in_name
from visionair_data.photos.source import Source
from visionair_data.readings.calibration import Calibration
from visionair_data.readings.series import Series, distance_km
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError

HERE = Conditions(lat=45, lon=9)
DEGREES_PER_KM = 1 / 111.195


def reading(station, km, start, minutes=60, **values):
    """A reading on 1 March 2025 (UTC), `km` north of the camera."""
    place = {"lat": 45 + km * DEGREES_PER_KM, "lon": 9 + 0 * km}
    time = pd.Timestamp(f"2025-03-01T{start}Z")
    return {"station": station, **place, "time": time, "minutes": minutes, **values}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "roof"


@pytest.fixture
def photograph(folder):
    rng = np.random.default_rng(0)

    def photograph(name, **save):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        blocks = Image.fromarray(rng.integers(60, 200, (6, 8, 3), dtype=np.uint8))
        blocks.resize((480, 360), Image.Resampling.BILINEAR).save(path, **save)
        return path

    return photograph


@pytest.fixture
def build(folder, photograph, tmp_path):
    def build(names=(), readings=(), sensor=(), **options):
        for name in names:
            photograph(name)
        tables = {k: pd.DataFrame(v) for k, v in (("readings", readings), ("sensor", sensor)) if v}
        inputs = BuildInputs(**{"fallback": HERE, "timezone": "UTC", **tables, **options})
        return build_manifest(folder, tmp_path / "manifest.csv", inputs, overwrite=True)

    return build


def at(*clocks):
    return [f"20250301-{clock}.jpg" for clock in clocks]


def test_station_then_sensor_then_nothing(build, tmp_path):
    built = build(
        at("1000", "1100", "1130", "1230", "1330"),
        [
            reading("near", 0.3, "10:00", pm25=10),
            reading("next", 0.9, "10:00", pm25=11),
            reading("next", 0.9, "11:00", pm25=12),
            reading("far", 1.1, "12:00", pm25=13),
            reading("far", 1.1, "13:00", pm25=14),
        ],
        [
            reading("mine", np.nan, "10:55", 10, pm25=20),
            reading("mine", np.nan, "12:25", 10, pm25=21),
        ],
    )
    assert [row.pm25 for row in manifest_sources(tmp_path / "manifest.csv")] == [
        None,
        10,
        12,
        21,
        None,
    ]
    labelled = built.manifest.dropna(subset="pm25")
    assert labelled["label_source"].tolist() == ["station:near", "station:next", "sensor:mine"]
    assert labelled["label_km"].tolist() == [0.3, 0.9, 0]
    assert "far, is 1.1 km away" in " ".join(built.unlabelled)


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        (reading("a", 0, "00:00", 1440, pm25=9), {}, "daily mean"),
        (reading("a", 0, "10:00", pm25=9, filled=True), {}, "interpolated"),
        (reading("a", 0, "11:00", pm25=9), {}, "no PM2.5 reading covers"),
        (reading("a", 0, "10:00", pm25=9), {"fallback": Conditions()}, "--lat and --lon"),
        (reading("a", 0, "10:00", temperature_c=9), {}, "no PM2.5 was given"),
    ],
)
def test_what_labels_nothing_says_why(build, row, options, cause):
    built = build(at("1030"), [row], **options)
    assert built.manifest["pm25"].isna().all()
    assert cause in next(iter(built.unlabelled))


def test_a_reading_without_a_place_is_said_to_lack_one(build):
    rows = [reading("a", 0, "09:00", pm25=9), reading("b", np.nan, "10:00", pm25=9)]
    assert "has no lat and lon" in next(iter(build(at("1030"), rows).unlabelled))


def test_a_sensor_that_was_elsewhere_labels_nothing(build):
    built = build(at("1030"), sensor=[reading("mine", 5, "10:00", pm25=9)])
    assert built.manifest["pm25"].isna().all()


def test_two_sensors_without_a_place_are_not_chosen_between(build):
    with pytest.raises(InputError, match="'a' and 'b' both cover"):
        build(at("1030"), sensor=[reading(name, np.nan, "10:00", pm25=9) for name in "ab"])


def test_past_pm25_is_over_and_from_another_instrument(build):
    own = [
        reading(name, km, start, pm25=10)
        for name, km in (("own", 0.5), ("alias", 0.6))
        for start in ("09:00", "10:00")
    ]
    other = [reading("other", 8, "08:00", pm25=30), reading("other", 8, "10:00", pm25=31)]
    columns = ["past_pm25", "past_age_h", "past_km", "past_source"]
    assert build(at("1030"), own + other).manifest.loc[0, columns].tolist() == [30, 1.5, 8, "other"]
    assert build(at("1130"), own).manifest["past_pm25"].isna().all()


def test_weather_comes_from_a_service_at_the_nearest_hour(build):
    built = build(
        at("1010", "1050"),
        [
            reading("monitor", 0, "10:00", pm25=9, temperature_c=30, wind_speed_ms=2),
            reading("service", np.nan, "10:00", temperature_c=10, precip_mm=1),
            reading("service", np.nan, "11:00", temperature_c=11, precip_mm=0),
            reading("abroad", 500, "10:00", humidity_pct=50),
        ],
    )
    weather = built.manifest[["temperature_c", "precip_mm", "wind_speed_ms"]]
    assert weather.to_numpy().tolist() == [[10, 1, 2], [11, 1, 2]]
    assert built.manifest["humidity_pct"].isna().all()


def test_a_calibration_is_applied_with_the_sensors_humidity(build):
    sensor = [reading("s", 0, "10:00", pm25=40, humidity_pct=50), reading("s", 0, "11:00", pm25=40)]
    fit = Calibration(2, 0.5, 0.1, -0.001, 0, 100, "sensor", held_out_r2=0.9)
    built = build(at("1030", "1130"), sensor=sensor, calibration=fit)
    assert built.manifest["pm25"].dropna().tolist() == [2 + 20 + 5 - 2]
    assert "needs humidity" in next(iter(built.unlabelled))
    with pytest.raises(InputError, match="did not follow"):
        build(sensor=sensor, calibration=Calibration(2, 0, 0, 0, 0, 100, "sensor", 0.1))


def test_exif_then_name_then_options(build, photograph):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2025:03:02 08:00:00"}
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (28.0, 36.0, 0.0), 3: "E", 4: (77.0, 12.0, 0.0)}
    photograph("a-20250301-1000.jpg", exif=exif)
    fallback = Conditions(datetime.fromisoformat("2025-03-03T12:00Z"), 45, 9)
    names = ["b-20250701-1000_lat51.5_lon-0.1.jpg", "c.jpg"]
    manifest = build(names, fallback=fallback, timezone=None).manifest
    assert manifest[["taken_at", "lat", "time_source"]].to_numpy().tolist() == [
        ["2025-03-02T08:00:00+05:30", 28.6, "exif"],
        ["2025-07-01T10:00:00+01:00", 51.5, "name"],
        ["2025-03-03T12:00:00+00:00", 45, "option"],
    ]


def test_a_zone_is_asked_for(build):
    with pytest.raises(InputError, match="--timezone"):
        build(at("1030"), fallback=Conditions(), timezone=None)


def test_copies_and_bursts_share_a_group(build, photograph, folder):
    original = photograph("20250301-120000.jpg")
    shutil.copy(original, folder / "20250305-120000.jpg")
    Image.open(original).resize((320, 240)).save(folder / "forwarded.jpg", quality=75)
    built = build(["20250302-235958.jpg", "20250303-000003.jpg", "20250303-000503.jpg"])
    assert built.manifest["group"].str[-2:].tolist() == ["01", "02", "02", "03", "01", "01"]
    assert built.manifest["duplicate_of"].dropna().tolist() == ["roof/20250301-120000.jpg"] * 2
    assert built.groups.bursts == [[1, 2]]


def test_photos_are_untouched_and_a_broken_one_is_skipped(build, photograph, folder, tmp_path):
    paths = [photograph("=north/20250301-1000.jpg"), photograph("2025/20250301-1100.jpg")]
    (folder / "broken.jpg").write_bytes(b"not a photo")
    before = [(path.read_bytes(), path.stat().st_mtime_ns) for path in paths]
    built = build()
    assert [(path.read_bytes(), path.stat().st_mtime_ns) for path in paths] == before
    assert "broken.jpg" in built.unreadable[0]
    rows = manifest_sources(tmp_path / "manifest.csv")
    assert {row.photo: row.site for row in rows} == {paths[0]: "=north", paths[1]: "roof"}
    assert Image.open(built.contact_sheet).format == "PNG"


def test_nothing_is_overwritten_unasked_and_the_sheet_is_no_photo(photograph, folder):
    photograph("a.jpg")
    out = folder / "manifest.csv"
    build_manifest(folder, out, BuildInputs())
    out.write_text("edited by hand")
    with pytest.raises(InputError, match="--overwrite"):
        build_manifest(folder, out, BuildInputs())
    assert out.read_text() == "edited by hand"
    assert len(build_manifest(folder, out, BuildInputs(), overwrite=True).manifest) == 1


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("IMG_20250129_160005.jpg", "2025-01-29T16:00:05"),
        ("IMG20250129160005.jpg", "2025-01-29T16:00:05"),
        ("PXL_20250129_160005123.MP.jpg", "2025-01-29T16:00:05+00:00"),
        ("cam-2025-01-29-08.30-1-34.jpg", "2025-01-29T08:30:00"),
        ("2025-01-29 at 4.30.05 PM.jpg", "2025-01-29T16:30:05"),
        ("roof_2025-01-29_04-30-05_PM.jpg", "2025-01-29T16:30:05"),
        ("roof_2025-01-29_12-30-05-am_7.jpg", "2025-01-29T00:30:05"),
        ("roof_2025-01-29_04-30-05_PM2.5_40.jpg", "2025-01-29T04:30:05"),
        ("roof_2025-01-29_04-30-05_pm_25.jpg", "2025-01-29T04:30:05"),
        ("2025-01-29/1600.jpg", "2025-01-29T16:00:00"),
        ("20250129T160005-0500.jpg", "2025-01-29T16:00:05-05:00"),
        ("20250129-160005-0100.jpg", "2025-01-29T16:00:05"),
        ("2025-01-29/IMG_1600.jpg", None),
        ("IMG-20250129-WA0012.jpg", None),
        ("WhatsApp Image 2025-01-29 at 16.00.05.jpg", None),
        ("20251329-1600.jpg", None),
        ("2025/01/29/Roof_16-00-05.jpg", "2025-01-29T16:00:05"),
        ("2025-01-09/roof_09-01-25.jpg", None),
        ("2025-01-29/1234/00001-capture.jpg", None),
        ("2025-01-29_16-00-00/frame7.jpg", None),
        ("roof-1738166405.123456-ab12cd.jpg", "2025-01-29T16:00:05+00:00"),
        ("1738166405123.jpg", "2025-01-29T16:00:05+00:00"),
        ("FB_IMG_1738166405123.jpg", None),
        ("1738166405_0123456789_o.jpg", None),
        ("cam_1701291600.jpg", None),
    ],
)
def test_time_in_name(name, time):
    found = time_in_name(name)
    assert (found and found.isoformat()) == time


@pytest.mark.parametrize(
    ("numbers", "is_clock"),
    [
        (["0958", "0959", "0960"], False),
        (["0001", "0002", "0003"], False),
        (["000001", "000002"], False),
        (["0110", "0150", "0190"], False),
        (["0958", "0959", "1000"], True),
        (["0000", "0005"], True),
        (["160001", "160002"], True),
    ],
)
def test_a_counter_is_not_a_clock(build, folder, numbers, is_clock):
    built = build(at(*numbers))
    assert set(built.manifest["taken_at"] != "") == {is_clock}
    for file in folder.iterdir():
        assert bool(Source(file, file.name).metadata().clock) == is_clock


@pytest.mark.parametrize(
    ("pattern", "name", "time"),
    [
        ("%d-%m-%Y_%H%M", "cam7_29-01-2025_0905.jpg", "2025-01-29T09:05:00"),
        ("%y%m%d/*_%I.%M%p", "250129/roof_4.30PM.jpg", "2025-01-29T16:30:00"),
        ("%d%b%Y %H%z", "9Jan2025 16+0530.jpg", "2025-01-09T16:00:00+05:30"),
        ("%y%m%d%H", "2501291.jpg", None),
        ("%d-%m-%Y_%H%M", "31-02-2025_0905.jpg", None),
    ],
)
def test_a_pattern_for_other_names(pattern, name, time):
    found = NamePattern(pattern).time_in(name)
    assert (found and found.isoformat()) == time


def test_a_pattern_dates_the_photos_or_is_refused(build):
    built = build(["01.03.25 1130.jpg"], name_time="%d.%m.%y %H%M")
    assert built.manifest["taken_at"].tolist() == ["2025-03-01T11:30:00+00:00"]
    for pattern, cause in (("%d.%m.%y", "year, month, day and hour"), ("%Y%m%d%H", "fits no name")):
        with pytest.raises(InputError, match=cause):
            build(name_time=pattern)


def hourly(station, km, values):
    """Ending with the hour from 11:00 to 12:00."""
    last = reading(station, km, "11:00")
    ages = pd.to_timedelta(range(len(values))[::-1], unit="h")
    return [
        last | {"time": last["time"] - age, "pm25": v} for age, v in zip(ages, values, strict=True)
    ]


@pytest.mark.parametrize("kind", ["readings", "sensor"])
@pytest.mark.parametrize("values", [[0] * 72, [12, 14, 999]], ids=["stuck", "absurd"])
def test_a_doubted_reading_is_named_and_labels_nothing_unless_trusted(build, kind, values):
    given = {kind: hourly("near", 0.3, values)}
    built = build(at("1130"), **given)
    assert built.manifest["pm25"].isna().all()
    [problem] = built.problems
    assert problem.startswith("near: left out")
    assert list(built.unlabelled) == ["its reading looks stuck or absurd (see --trust-readings)"]
    assert build(**given, trust_readings=True).manifest["pm25"].tolist() == values[-1:]


def test_the_next_station_stands_in_for_a_stuck_one_and_an_episode_is_kept(build):
    readings = hourly("near", 0.3, [0] * 72) + hourly("next", 0.9, [20, 300, 700, 999])
    row = build(at("1130"), readings).manifest.iloc[0]
    assert (row["pm25"], row["label_source"]) == (999, "station:next")
    assert pd.isna(row["past_pm25"])


def test_place_in_name():
    assert place_in_name("cam_-33.8688_151.2093.jpg") == (-33.8688, 151.2093)
    assert place_in_name("2025-01-29_16.30_1.25.jpg") is None


def test_distance_between_london_and_paris():
    assert distance_km(51.5074, -0.1278, 48.8566, 2.3522) == pytest.approx(343.6, abs=0.2)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)), min_size=1))
def test_covering_agrees_with_a_plain_search(periods):
    spans = sorted(((start, start + length) for start, length in periods), key=lambda s: s[1])
    start_s, end_s = np.array(spans, float).T
    times = np.arange(-1.0, 42)
    _, covered = Series("s", start_s, end_s, *[start_s] * 3).covering(times)
    assert covered.tolist() == [any(a < time <= b for a, b in spans) for time in times]
