import numpy as np
import pytest

from visionair_city.interpolation.model import CityMap
from visionair_city.interpolation.targets import Targets
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_sim.world.city import City
from visionair_sim.world.readings import station_readings

HOURS = np.arange(240, 288)


@pytest.fixture(scope="module")
def with_s3_raised(made_up):
    """The map when these quantities are multiplied at s3 from hour 200 on. It measures no other."""

    def make(**factors):
        readings = made_up()
        rng = np.random.default_rng(1)
        raised = (readings["station"] == "s3") & (readings.index >= 10 * 200)
        usual = {"pm25": 1, "pm10": 1.5, "co": 12}
        columns = {
            name: readings["pm25"] * usual[name] * np.where(raised, factor, 1)
            for name, factor in factors.items()
        }
        columns["co"] = columns.get("co", np.nan) * rng.lognormal(0, 0.1, len(readings))
        return CityMap(HourlyReadings.of(readings.assign(**columns)))

    return make


def north_of_s3(city, km):
    place = city.hourly.lat[3] + km / 111.2, city.hourly.lon[3]
    return city.estimate(Targets(HOURS, *place))


@pytest.mark.parametrize("factor", [1.6, 2.5, 6])
def test_where_nothing_tells_the_estimate_follows_the_station_but_only_close_by(
    with_s3_raised, factor
):
    calm, city = with_s3_raised(pm25=1), with_s3_raised(pm25=factor)
    beside, usual = north_of_s3(city, 0.3), calm.hourly.pm25[HOURS, 3]

    assert np.mean(beside.pm25 / (factor * usual)) == pytest.approx(1, abs=0.1)
    assert np.mean(beside.high >= factor * usual) > 0.85
    if factor > 2:
        assert np.mean(beside.low <= usual) > 0.85
        assert "hot spot or a fault" in city.screening.cautions(HOURS)[0]
        without = north_of_s3(calm.silencing(calm.hourly.names == "s3"), 7)
        assert np.mean(north_of_s3(city, 7).pm25 / without.pm25) == pytest.approx(1, abs=0.05)


def test_smoke_that_the_other_instruments_see_too_is_believed(with_s3_raised):
    city = with_s3_raised(pm25=3, pm10=2.5, co=2.5)

    assert city.screening.cautions(HOURS) == []
    assert np.isfinite(city.screening.only_corroborated().pm25[HOURS, 3]).all()
    assert np.mean(north_of_s3(city, 0.3).pm25 / city.hourly.pm25[HOURS, 3]) > 0.9


@pytest.mark.parametrize(
    "factors",
    [{"pm10": 3}, {"pm10": 3, "co": 1}, {"pm10": 0.01}],
    ids=["one optical sensor gives both", "no gas follows", "the PM10 is what is broken"],
)
def test_weak_evidence_decides_nothing(with_s3_raised, factors):
    assert with_s3_raised(pm25=3, **factors).screening.possible_hot_spot[HOURS, 3].all()


def test_the_rendered_citys_hot_spot_is_not_underestimated():
    city = CityMap(HourlyReadings.of(station_readings()))
    hour, station = np.nonzero(city.screening.possible_hot_spot[: city.hourly.hours])
    (hot,) = set(station)
    hour, place = hour[hour < hour[0] + 1000], (city.hourly.lat[hot] + 0.005, city.hourly.lon[hot])
    truth = City(0).pm25_at(*place)[hour]

    found = city.estimate(Targets(hour, *place))

    assert len(hour) > 20
    assert found.pm25.mean() == pytest.approx(truth.mean(), rel=0.15)
