import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from visionair_city.interpolation.model import CityMap
from visionair_city.interpolation.targets import Targets
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_client.library.bulletin_lookup import completed, informed
from visionair_client.library.entry import Entry
from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.photos.source import Source
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_server.bulletin.bulletin_publisher import BulletinInputs, BulletinPublisher

HOUR = 118
TAKEN_AT = datetime(2024, 12, 31, 23, tzinfo=UTC) + timedelta(hours=HOUR + 1, minutes=30)


@pytest.fixture
def publish(tmp_path):
    def content(readings, say=lambda line: None):
        readings.to_csv(tmp_path / "readings.csv", index=False)
        return BulletinPublisher(
            BulletinInputs((tmp_path / "readings.csv",)), say, tmp_path
        ).content

    return content


@pytest.fixture
def look_up(tmp_path):
    def conditions(content, lat, lon, taken_at=TAKEN_AT):
        (tmp_path / "bulletin.json").write_bytes(content)
        Image.new("RGB", (64, 64)).save(photo := tmp_path / "photo.jpg")
        source = Source(photo, "photo", conditions=Conditions(taken_at, lat, lon))
        return informed([source], tmp_path / "bulletin.json")[0].conditions

    return conditions


def test_a_device_finds_its_own_cell_for_the_last_finished_hour(made_up, publish, look_up):
    readings = made_up(days=5)
    content, city = publish(readings), CityMap(HourlyReadings.of(readings))
    lat, lon = np.array([45.44, 45.5, 45.58]), np.array([9.33, 9.1, 9.22])

    found = [look_up(content, *place) for place in zip(lat, lon, strict=True)]

    expected = city.estimate(Targets(HOUR, lat, lon))
    assert [one.past_pm25 for one in found] == pytest.approx(expected.pm25, rel=0.035)
    assert [one.past_km for one in found] == pytest.approx(expected.nearest_km, rel=0.01)
    assert {one.past_age_h for one in found} == {0.5}
    assert not {one.past_pm25 for one in found} & set(city.hourly.pm25[HOUR])


@pytest.mark.parametrize("later_h", [0, 1], ids=["labelled", "label yet to come"])
def test_a_photo_beside_a_station_gets_nothing_of_it_or_its_twin(
    made_up, publish, look_up, later_h
):
    readings = made_up(days=5)
    own = readings[readings["station"] == "s0"]
    readings = pd.concat(
        [readings, own.assign(station="s0 again", lat=own["lat"] + 0.001)], ignore_index=True
    )
    lately = readings["station"].str.startswith("s0") & (
        readings["time"] > TAKEN_AT - timedelta(hours=9)
    )
    smoky = readings.assign(pm25=readings["pm25"].mask(lately, 400))
    where = own["lat"].iloc[0] - 0.004, own["lon"].iloc[0], TAKEN_AT + timedelta(hours=later_h)

    usual, found = (look_up(publish(table), *where) for table in (readings, smoky))

    assert (found.past_pm25, found.past_km) == (usual.past_pm25, usual.past_km)
    assert found.past_km > 2
    assert found.past_pm25 not in set(
        readings["pm25"][readings["time"] > TAKEN_AT - timedelta(hours=3)]
    )


def test_off_the_grid_a_device_takes_the_nearest_station(made_up, publish, look_up):
    readings = made_up(days=5)
    found = look_up(publish(readings), 45.9, 9.2)
    assert found.past_pm25 in HourlyReadings.of(readings).pm25[HOUR]


def test_readings_that_cannot_be_mapped_still_go_out(made_up, publish):
    readings, said = made_up(3, 1), []
    assert Bulletin.from_bytes(publish(readings[readings["station"] == "s0"])).map is None
    scattered = readings.assign(lat=readings["lat"].mask(readings["station"] == "s0", 10))
    assert Bulletin.from_bytes(publish(scattered, said.append)).map is None
    assert any("without a city map" in line for line in said)


@pytest.mark.parametrize(
    "damage",
    [
        {"box": [1, 2, 3]},
        {"end_s": [5, 4]},
        {"stations": []},
        {"cells": {"shape": [10**5] * 3, "codes": ""}},
        {"cells": {"shape": [1, 1, 1], "codes": "AAAA"}},
        {"without": None},
    ],
)
def test_a_damaged_map_is_refused(made_up, publish, damage):
    document = json.loads(publish(made_up(3, 0.25)))
    document["map"] |= damage
    with pytest.raises(InputError, match="damaged"):
        Bulletin.from_bytes(json.dumps(document).encode())


def test_a_station_that_is_set_aside_reaches_no_device(made_up, publish, look_up):
    readings, said = made_up(6, 5), []
    stuck = (readings["station"] == "s0") & (readings.index >= 6 * 60)
    content = publish(readings.assign(pm25=readings["pm25"].mask(stuck, 900)), said.append)

    assert Bulletin.from_bytes(content).readings["pm25"].count() == (~stuck).sum()
    where = readings["lat"][0] - 0.015, readings["lon"][0]
    assert look_up(content, *where, TAKEN_AT - timedelta(hours=30)).past_pm25 < 200
    assert any("set aside: s0" in line for line in said)


@pytest.mark.parametrize("stations", [2, 3, 4, 5])
def test_a_dispute_among_few_stations_gives_no_device_a_wrong_number(made_up, publish, stations):
    readings = made_up(stations, 5)
    air = HourlyReadings.of(readings)
    wrong = (readings["station"] == "s0") & (readings.index >= stations * 100)
    content = publish(readings.assign(pm25=readings["pm25"].mask(wrong, readings["pm25"] + 200)))
    photos = [
        Entry(
            "id", "photo", TAKEN_AT.date(), None, Conditions(TAKEN_AT, lat + 0.002, lon), {}, None
        )
        for lat, lon in zip(air.lat, air.lon, strict=True)
    ]
    bulletin = Bulletin.from_bytes(content)

    labels = {entry.conditions.lat: entry.pm25 for entry in completed(photos, bulletin, 1)}

    assert labels[air.lat[0] + 0.002] is None
    assert labels[air.lat[1] + 0.002] == (None if stations == 2 else air.pm25[HOUR + 1, 1])
    highest = 1.25 * air.pm25[-30:].max()
    assert highest < 200
    assert np.nanmax(bulletin.map.cells) < highest
    assert np.nanmax(bulletin.map.without) < highest
    in_dispute = bulletin.map.end_s > air.end_s(np.array(99))
    assert np.isnan(bulletin.map.without[in_dispute]).all() == (stations < 5)
    assert np.isnan(bulletin.map.cells[in_dispute[-24:]]).all() == (stations < 5)


def test_a_dispute_among_three_does_not_end_when_one_is_outvoted(made_up, publish, look_up):
    readings = made_up(3, 5)
    air = HourlyReadings.of(readings)
    readings["pm25"] += 500 * (readings["station"] == "s0") * (readings.index >= 3 * 24)

    found = look_up(content := publish(readings), air.lat[0] + 0.015, air.lon[0])

    assert np.isnan(Bulletin.from_bytes(content).map.cells).all()
    assert found.past_pm25 in air.pm25[HOUR, 1:]
    assert found.past_km > 3


@pytest.mark.parametrize("broken", [False, True])
def test_beside_a_possible_hot_spot_the_map_sends_no_low_value(made_up, publish, broken):
    readings = made_up(8, 5)
    readings = readings.assign(pm10=1.5 * readings["pm25"]) if broken else readings
    readings["pm25"] *= np.where((readings["station"] == "s0") & (readings.index >= 8 * 60), 3, 1)

    sent = Bulletin.from_bytes(publish(readings)).map

    lat, lon = np.full((2, 2), (readings["lat"][0], readings["lon"][0])).T
    near, far = sent._in_cell(np.full(2, HOUR), lat - [0.01, 0.06] * np.sign(lat - 45.5), lon)
    assert np.isfinite([near, sent.without[HOUR, 0], far]).tolist() == [broken, broken, True]


def test_two_stations_that_never_agree_give_their_weather_alone(made_up, publish):
    readings, said = made_up(2, 2), []
    stuck = readings["pm25"].mask(readings["station"] == "s0", 900)

    bulletin = Bulletin.from_bytes(publish(readings.assign(pm25=stuck), said.append))

    assert (bulletin.map, bulletin.readings["pm25"].count()) == (None, 0)
    assert any("disagree grossly" in line for line in said)


def test_in_a_dispute_the_past_is_that_of_the_last_hour_before_it(made_up, publish, look_up):
    readings = made_up(2, 5)
    air = HourlyReadings.of(readings)
    wrong = (readings["station"] == "s0") & (readings.index >= 2 * (HOUR - 3))
    content = publish(readings.assign(pm25=readings["pm25"].mask(wrong, 900)))

    found = look_up(content, air.lat[0] + 0.015, air.lon[0])

    assert found.past_age_h == 4.5
    assert found.past_pm25 == pytest.approx(air.pm25[HOUR - 4, 0], rel=0.1)


def test_a_source_of_weather_alone_reaches_the_map_but_is_no_station(made_up, publish, tmp_path):
    readings = made_up(4, 1)
    content = publish(readings.assign(pm25=readings["pm25"].mask(readings["station"] == "s0")))

    assert "s0" in set(pd.read_csv(tmp_path / "city-readings.csv")["station"])
    assert len(Bulletin.from_bytes(content).map.stations) == 3


@pytest.mark.parametrize("days", [7, 48])
def test_a_long_dispute_lets_no_older_reading_out(made_up, tmp_path, days):
    readings, said = made_up(2, 50), []
    readings["pm25"] += 900 * (readings["station"] == "s0")
    readings.to_csv(path := tmp_path / "readings.csv", index=False)

    publisher = BulletinPublisher(BulletinInputs((path,), days=days), said.append, tmp_path)

    assert Bulletin.from_bytes(publisher.content).readings["pm25"].count() == 0
    assert f"{2 * 24 * days} PM2.5 readings are withheld" in said[-1]


def test_labels_are_taken_back_when_nothing_is_left_to_send(made_up, tmp_path):
    readings = made_up(2, 5)[["station", "lat", "lon", "time", "pm25"]]
    own = readings[readings["station"] == "s0"]
    own.to_csv(path := tmp_path / "readings.csv", index=False)
    publisher = BulletinPublisher(BulletinInputs((path,)), print, tmp_path)
    known = Conditions(TAKEN_AT, own["lat"][0], own["lon"][0])
    photo = Entry("id", "photo", TAKEN_AT.date(), None, known, {}, None)
    (labelled,) = completed([photo], Bulletin.from_bytes(publisher.content), 1)
    assert labelled.pm25 is not None

    readings["pm25"] += 900 * (readings["station"] == "s1")
    readings.to_csv(path, index=False)
    publisher.refresh()

    (after,) = completed([labelled], Bulletin.from_bytes(publisher.content), 1)
    assert after.pm25 is None


@pytest.mark.parametrize("hours", [1, 6])
def test_a_jump_at_one_of_many_stations_is_withheld_at_once(made_up, publish, hours):
    readings = made_up(6, 5)
    jumped = (readings["station"] == "s0") & (readings.index >= len(readings) - 6 * hours)
    readings["pm25"] += 200 * jumped
    assert not CityMap(HourlyReadings.of(readings)).screening.set_aside.any()

    sent = Bulletin.from_bytes(publish(readings)).readings

    assert sent["pm25"].max() < 200
    assert sent["pm25"].count() == (~jumped).sum()


def test_the_operator_is_told_how_the_files_were_read_and_again_if_that_changes(tmp_path):
    def written(heading, hours):
        rows = (f"a,45,9,2025-01-13T{hour:02}:00Z,20,x" for hour in range(hours))
        path.write_text("\n".join([f"station,lat,lon,time,pm25,{heading}", *rows]))

    path, said = tmp_path / "stations.csv", []
    written("remark", 2)
    publisher = BulletinPublisher(BulletinInputs((path,)), said.append, tmp_path)
    assert any("add --stamp end" in line for line in said)
    for heading, hours in (("remark", 3), ("colour", 4)):
        written(heading, hours)
        publisher.refresh()
    unused = [line.strip() for line in said if "not used" in line]
    assert unused == ["not used: 'remark'", "not used: 'colour'"]
