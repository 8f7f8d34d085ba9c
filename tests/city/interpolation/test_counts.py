import numpy as np
import pytest

from visionair_city.evaluation.evaluate import MAP, evaluate
from visionair_city.evaluation.folds import hold_out, partition
from visionair_city.interpolation.corrections import fit_corrections
from visionair_city.interpolation.counts import CountTables
from visionair_city.interpolation.kriging import Kernel
from visionair_city.interpolation.model import MapSettings
from visionair_city.interpolation.parts import Part
from visionair_city.interpolation.targets import StationContext, Targets
from visionair_city.stations.geometry import Projection
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.screening import Screening

ALWAYS, TIME_OF_DAY = 0, 1


@pytest.fixture
def counted(made_up):
    """Looks up s0's place. It reads highest, s1 (1 km away) second, and s2 and s3 are far off."""
    readings = made_up(4, 12)
    number = readings["station"].str[1].astype(int)
    lat = 45.5 + np.array([1, 2, 50, 60])[number] / 111.2
    hourly = HourlyReadings.of(readings.assign(lat=lat, lon=9.21, pm25=50.0 - number))
    screening = Screening(hourly)

    def look_up(hour, key=ALWAYS, without=-1):
        targets = Targets(hour, hourly.lat[0], hourly.lon[0], without=without)
        context = StationContext(screening, Projection(45.5, 9.2), Kernel(), targets)
        _, counts, in_smallest_square = CountTables(screening).look_up(context, key)
        return *counts[0], in_smallest_square[0]

    return look_up


def test_only_earlier_days_are_counted(counted):
    assert counted(48) == counted(71) == (96, 0, True)
    assert counted(72) == (144, 0, True)


def test_the_station_being_predicted_is_not_counted(counted):
    assert counted(72, without=0) == (72, 0, True)


def test_a_rare_key_backs_off_to_the_city(counted):
    assert counted(48, TIME_OF_DAY) == (16, 16, False)
    assert counted(96, TIME_OF_DAY) == (32, 0, True)


def test_counts_help_where_districts_differ_sharply(made_up):
    readings = made_up(60, 10, reach_km=3000, radius_km=11)
    projection = Projection.around(readings["lat"].to_numpy(), readings["lon"].to_numpy())
    east, north = projection.km(readings["lat"].to_numpy(), readings["lon"].to_numpy()).T
    hourly = HourlyReadings.of(
        readings.assign(pm25=readings["pm25"] * np.where(east * north > 0, 1.4, 1))
    )
    folds = hold_out(hourly, partition(hourly, 10)[:3], range(200, 240))

    plain, counts = (
        evaluate(folds, MapSettings(frozenset(p)))[MAP]["rmse"] for p in ([], [Part.COUNTS])
    )

    assert counts < 0.9 * plain


def test_a_feature_that_only_names_the_stations_is_not_kept():
    rng = np.random.default_rng(0)
    hour, station = np.divmod(np.arange(4000), 10)
    missed = rng.normal(0, 1, 10)[station] + rng.normal(0, 0.3, 4000)
    names = {Part.SURROUNDINGS: np.eye(10)[station]}
    assert not fit_corrections(names, missed, np.ones(4000), hour, station)[0]
