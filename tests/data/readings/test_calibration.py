"""The sensors here are synthetic, so that the true relation is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from visionair_data.readings.calibration import MIN_USABLE_R2, Agreement, Calibration, calibrate
from visionair_model.errors import InputError


def side_by_side(days=20):
    """An hourly station, and a 10-minute sensor that reads high, and higher in damp air."""
    rng = np.random.default_rng(0)
    hours = pd.date_range("2025-03-01T00:30Z", periods=24 * days, freq="h")
    pm25 = np.repeat(rng.uniform(10, 90, days), 24) * rng.lognormal(0, 0.4, len(hours))
    humidity = np.repeat(rng.uniform(30, 90, len(hours)), 6)
    place = {"lat": np.nan, "lon": np.nan}
    station = pd.DataFrame({"station": "ref", **place, "time": hours, "minutes": 60, "pm25": pm25})
    raw = (np.repeat(pm25, 6) - 2) / (0.9 - 0.005 * humidity) + rng.normal(0, 2, len(humidity))
    times = pd.date_range(hours[0], periods=len(raw), freq="10min")
    values = {"pm25": raw, "humidity_pct": humidity}
    return pd.DataFrame({"station": "s", **place, "time": times, "minutes": 10, **values}), station


def test_the_true_relation_is_found_and_meets_the_targets(tmp_path):
    report = calibrate(*side_by_side())
    report.calibration.save(tmp_path / "c.json")
    fit = Calibration.load(tmp_path / "c.json")
    assert fit.apply(np.array([100.0, 100]), np.array([40.0, 80])) == pytest.approx(
        [72, 52], abs=0.5
    )
    assert report.held_out.rmse < 1 < 20 < report.raw.rmse
    assert (report.held_out_daily.count, report.held_out_daily.missed_targets()) == (20, [])
    assert report.raw_daily.missed_targets() == ["slope", "error"]


def test_the_score_is_of_days_that_the_fit_did_not_see():
    sensor, station = side_by_side(days=3)
    sensor.loc[sensor.index >= 2 * 144, "pm25"] *= 1.5
    report = calibrate(sensor, station)
    hourly = sensor.groupby(sensor.index // 6)[["pm25", "humidity_pct"]].mean().to_numpy().T
    seen_rmse = np.sqrt(np.mean((report.calibration.apply(*hourly) - station["pm25"]) ** 2))
    assert report.held_out.rmse > 1.25 * seen_rmse


def test_humidity_from_the_station_or_from_nowhere():
    sensor, station = side_by_side()
    humidity = sensor.pop("humidity_pct").to_numpy()[::6]
    dry, damp = (calibrate(sensor, s) for s in (station, station.assign(humidity_pct=humidity)))
    assert (dry.calibration.humidity_from, damp.calibration.humidity_from) == ("nowhere", "weather")
    assert damp.held_out.rmse < dry.held_out.rmse / 3


def test_a_sensor_that_reads_noise_is_not_usable():
    sensor, station = side_by_side()
    sensor["pm25"] = np.random.default_rng(1).uniform(0, 99, len(sensor))
    report = calibrate(sensor, station)
    assert report.calibration.held_out_r2 < MIN_USABLE_R2
    assert "slope" in report.held_out_daily.missed_targets()


def test_agreement_against_scipy():
    reference, sensor = pd.Series([10.0, 20, 30, 40]), pd.Series([13.0, 21, 35, 39])
    line, score = stats.linregress(reference, sensor), Agreement.of(sensor, reference)
    assert (score.slope, score.intercept, score.r2, score.rmse, score.nrmse_pct) == pytest.approx(
        (line.slope, line.intercept, line.rvalue**2, 3, 12)
    )


def test_refusals():
    sensor, station = side_by_side()
    late = sensor.assign(time=sensor["time"] + pd.Timedelta(hours=5.5))
    for arguments, cause in (
        ((late, station), r"5\.5 h ahead of"),
        ((sensor.head(200), station), "on 2 days"),
        ((sensor.iloc[::2], station), "share 0 periods"),
        ((sensor.assign(lat=45, lon=9), station.assign(lat=45.1, lon=9)), r"11\.1 km"),
        ((sensor, pd.concat([station, station.assign(station="other")])), "--station"),
    ):
        with pytest.raises(InputError, match=cause):
            calibrate(*arguments)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 1}', '{"format": 1, "humidity_from": "sensor"}']
)
def test_other_files_are_no_calibration(tmp_path, text):
    (path := tmp_path / "c.json").write_text(text)
    with pytest.raises(InputError, match="not a calibration"):
        Calibration.load(path)
