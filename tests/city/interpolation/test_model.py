import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from visionair_city.evaluation.evaluate import CITY_MEAN, INVERSE_DISTANCE, MAP, evaluate
from visionair_city.evaluation.folds import hold_out, partition, with_filled_pm25
from visionair_city.interpolation.model import NO_READING, TOO_FAR, CityMap, MapSettings
from visionair_city.interpolation.parts import Part
from visionair_city.interpolation.siting import best_sites
from visionair_city.interpolation.targets import Targets
from visionair_city.stations.geometry import MapGrid
from visionair_city.stations.hourly_readings import HourlyReadings

LAT, LON = np.array([45.5, 45.45, 45.6]), np.array([9.2, 9.1, 9.35])


def answers(readings, hour, settings=None, lat=LAT, lon=LON):
    found = CityMap(HourlyReadings.of(readings), settings).estimate(Targets(hour, lat, lon))
    return np.array([found.low, found.pm25, found.high])


def hour_of(readings):
    return (readings["time"] - readings["time"].min()) // pd.Timedelta(hours=1)


@pytest.mark.parametrize("hour", [0, 30, 96, 200])
def test_nothing_later_than_the_hour_changes_an_estimate(made_up, hour):
    readings, everything = made_up(), MapSettings(frozenset(Part))
    later = hour_of(readings) > hour
    newcomer = readings[later & (readings["station"] == "s1")].assign(station="a", lat=45.9)
    changed = readings.assign(
        pm25=readings["pm25"].mask(later, 500), humidity_pct=readings["humidity_pct"].mask(later, 5)
    )

    expected = answers(readings[~later], hour, everything)

    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(
        answers(pd.concat([changed, newcomer]), hour, everything), expected
    )


def test_filled_rows_count_for_nothing(made_up):
    readings = made_up()
    filled = np.random.default_rng(0).random(len(readings)) < 0.2
    marked = readings.assign(filled=filled, pm25=readings["pm25"].mask(filled, 900))
    np.testing.assert_array_equal(answers(marked, 250), answers(readings[~filled], 250))


def test_a_filled_row_is_scored_without_its_weather(made_up):
    readings = made_up(3, 1)
    readings["filled"] = hour_of(readings) == 5
    (fold,) = hold_out(HourlyReadings.of(readings), [["s0"]], range(24), with_filled_pm25(readings))

    assert len(fold.truth) == 24
    for weather in fold.targets.weather.values():
        assert np.flatnonzero(np.isnan(weather)).tolist() == [5]
    assert "humidity_pct" in fold.targets.weather


@pytest.mark.parametrize(
    ("stations", "fault"), [(2, lambda x: 999.9), (3, lambda x: 3 * x), (4, lambda x: 3 * x)]
)
def test_the_interval_spans_a_dispute_among_too_few_stations(made_up, stations, fault):
    readings, hours = made_up(stations), np.arange(200, 288)
    air = HourlyReadings.of(readings).pm25[hours, 0]
    wrong = (readings["station"] == "s0") & (hour_of(readings) >= 200)
    city = CityMap(
        HourlyReadings.of(
            readings.assign(pm25=readings["pm25"].mask(wrong, fault(readings["pm25"])))
        )
    )
    beside = np.full(88, city.hourly.lat[0] + 0.005), np.full(88, city.hourly.lon[0])

    found = city.estimate(Targets(hours, *beside))

    assert np.mean((found.low <= air) & (air <= found.high)) > 0.85
    assert "disagree grossly" in city.screening.cautions(hours)[-1]
    assert CityMap(HourlyReadings.of(readings)).screening.disputed.mean() < 0.1


def test_an_estimate_does_not_depend_on_what_else_is_asked(made_up):
    readings, hours = made_up(), np.array([250, 3, 120])
    together = answers(readings, hours)
    for row, hour in enumerate(hours):
        np.testing.assert_array_equal(answers(readings, hour)[:, row], together[:, row])


def test_the_interval_grows_with_distance_until_there_is_no_answer(made_up):
    city = CityMap(HourlyReadings.of(made_up()))
    lat = city.hourly.lat.max() + np.array([0, 0.1, 0.3, 0.6, 0.7])
    found = city.estimate(Targets(250, lat, np.full(5, city.hourly.lon[city.hourly.lat.argmax()])))

    assert (np.diff((found.high - found.low)[:4]) > 0).all()
    assert np.isnan(found.pm25).tolist() == [False] * 4 + [True]
    assert found.refusals() == {TOO_FAR: 1}


def test_the_interval_grows_with_silence_until_there_is_no_answer(made_up):
    city = CityMap(HourlyReadings.of(made_up()))
    hours = city.hourly.last_hour + np.array([0, 1, 3, 6, 7, -(10**6)])
    found = city.estimate(Targets(hours, np.full(6, 45.5), np.full(6, 9.2)))

    assert (np.diff((found.high - found.low)[:4]) > 0).all()
    assert found.refusals() == {NO_READING: 2}


@settings(max_examples=20)
@given(
    st.integers(1, 5),
    st.sampled_from([1 / 24, 1.5, 3]),
    st.sampled_from([None, 0, 12]),
    st.sampled_from([0.001, 15]),
    st.floats(0, 0.8),
)
def test_any_small_network_gets_an_ordered_interval(made_up, stations, days, flat, radius_km, gaps):
    readings = made_up(stations, days, radius_km=radius_km)
    last = hour_of(readings).max()
    kept = (np.random.default_rng(0).random(len(readings)) >= gaps) | readings.index.isin(
        [0, len(readings) - 1]
    )
    readings = readings[kept] if flat is None else readings[kept].assign(pm25=flat)

    with np.errstate(all="raise", under="ignore"):
        low, pm25, high = answers(readings, last, MapSettings(frozenset(Part) - {Part.UAIR}))

    assert ((low >= 0) & (low <= pm25) & (pm25 < high)).all()
    assert flat is None or (pm25 == flat).all()


def test_beats_interpolation_with_honest_intervals_in_a_made_up_city(made_up):
    hourly = HourlyReadings.of(made_up(25, 24))
    scores = evaluate(hold_out(hourly, partition(hourly, 5), range(400, 576)), MapSettings())

    assert scores[MAP]["rmse"] < 0.97 * scores[INVERSE_DISTANCE]["rmse"] < scores[CITY_MEAN]["rmse"]
    assert 0.85 < scores[MAP]["coverage"] < 0.95
    assert scores[MAP]["readings"] == 25 * 176


@pytest.mark.parametrize(
    ("fault", "has_pm10"),
    [
        (lambda x: 0 * x, False),
        (lambda x: 999, False),
        (lambda x: 3 * x, True),
        (lambda x: x + 200, True),
    ],
)
def test_a_station_that_reads_wrongly_for_days_is_set_aside(made_up, fault, has_pm10):
    readings = made_up(days=20)
    readings = readings.assign(pm10=1.5 * readings["pm25"]) if has_pm10 else readings
    wrong = (readings["station"] == "s3") & (hour_of(readings) >= 384)
    city = CityMap(
        HourlyReadings.of(
            readings.assign(pm25=readings["pm25"].mask(wrong, fault(readings["pm25"])))
        )
    )
    hours = np.arange(410, 480)
    beside = np.full(70, city.hourly.lat[3] + 0.005), np.full(70, city.hourly.lon[3])

    found = city.estimate(Targets(hours, *beside))

    without = answers(readings[~wrong], hours, None, *beside)
    assert np.abs(found.pm25 / without[1] - 1).mean() < 0.03
    assert city.screening.cautions(hours)[0].endswith("and set aside: s3 (70 h)")


def test_the_interval_allows_that_a_doubted_station_is_right(made_up):
    readings = made_up()
    fire = (readings["station"] == "s3") & (hour_of(readings) >= 250)
    place = readings[fire].iloc[:1]
    low, pm25, high = answers(
        readings.assign(pm25=readings["pm25"].mask(fire, 800)),
        280,
        None,
        place["lat"].to_numpy(),
        place["lon"].to_numpy(),
    )
    assert low < pm25 < 120
    assert high > 400


def test_the_correction_learns_that_wind_brings_changes_late(made_up):
    readings = made_up(14, 20, radius_km=30)
    east_km, hours = (readings["lon"] - 9.2) * 77.9, hour_of(readings)
    from_deg = np.where(hours // 48 % 2, 90, 270)
    late_h = east_km * np.where(from_deg == 270, 1, -1) / 15
    front = 8 + 3 * np.sin((hours - late_h) / 2.3)
    hourly = HourlyReadings.of(
        readings.assign(pm25=front**2, wind_dir_deg=from_deg, wind_speed_ms=4.0)
    )
    folds = hold_out(hourly, partition(hourly, 2), range(390, 480))

    plain, windy = (
        evaluate(folds, MapSettings(frozenset(parts)))[MAP]["rmse"] for parts in ([], [Part.WIND])
    )

    assert windy < 0.8 * plain


def test_the_best_new_site_is_in_the_gap(made_up):
    readings = made_up(40, 3)
    hourly = HourlyReadings.of(readings[(readings["lat"] < 45.5) | (readings["lon"] < 9.2)])
    first, second, _ = best_sites(CityMap(hourly), MapGrid.covering(hourly.lat, hourly.lon), 71)
    assert (first.lat > 45.55, first.lon > 9.27) == (True, True)
    assert 1 > first.gain > second.gain > 0
