from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from visionair_client.monitor import averages
from visionair_client.monitor.averages import Mean
from visionair_client.monitor.history import SEEN, FrameRecord, Reading
from visionair_model.estimator.scale import MAX_PM25

HOUR = 3600


def frames(values, every_s=300, start_s=1, anchor="labels"):
    return [
        FrameRecord(start_s + number * every_s, SEEN, pm25, pm25 / 2, 2 * pm25, anchor)
        for number, pm25 in enumerate(values)
    ]


def hours(values):
    return {
        n * HOUR: Mean(v, v / 2, 2 * v, True, 12) for n, v in enumerate(values) if v is not None
    }


def test_the_nowcast_is_that_of_the_epas_worked_example():
    """forum.airnowtech.org/t/the-nowcast-for-pm2-5-and-pm10/172, with its missing hour."""
    example = [34.9, 43, 50, 64.9, 69.2, 66.2, 53.7, 48.6, 49.2, 35, None, 21]
    assert averages.nowcast(hours(example), 11 * HOUR)[:3] == (28.4, 14.2, 56.8)
    assert averages.nowcast(hours([900, *example]), 12 * HOUR).pm25 == 28.4
    assert averages.nowcast(hours([*example[:-1], None]), 11 * HOUR) is None


@pytest.mark.parametrize(("values", "expected"), [([0, 0], 0), ([9.1] * 7, 9.1), ([50, 40], 44.4)])
def test_the_nowcast_by_hand(values, expected):
    assert averages.nowcast(hours(values), (len(values) - 1) * HOUR).pm25 == expected


@pytest.mark.parametrize("every_s", [60, 300, 600])
@pytest.mark.parametrize("place", [-1, -2, -3])
def test_one_odd_frame_does_not_move_the_answer(every_s, place):
    values = [10.0] * 30
    values[place] = 200
    now = averages.latest(frames(values, every_s))
    assert now[:3] == (10, 5, 20)


@pytest.mark.parametrize(("every_s", "needed"), [(300, 4), (900, 1), (HOUR, 1)])
def test_a_lasting_change_does(every_s, needed):
    assert averages.latest(frames([10] * 20 + [80] * needed, every_s)).pm25 == 80


@pytest.mark.parametrize("gap_s", [HOUR / 2, 2 * HOUR, 12 * HOUR])
def test_frames_from_before_a_gap_have_no_say(gap_s):
    assert averages.latest(frames([4, 4]) + frames([180], start_s=300 + gap_s)).pm25 == 180


def test_many_frames_do_not_narrow_an_hour_and_one_without_an_anchor_takes_its_number():
    seen = [*frames([10] * 11), FrameRecord(3500, "hidden")]
    assert averages.hourly(seen, UTC) == {0: Mean(10, 5, 20, True, 11)}
    assert not averages.hourly(seen + frames([10], anchor=None), UTC)[0].anchored


def test_hours_and_days_are_local_and_end_on_the_stroke():
    india = ZoneInfo("Asia/Kolkata")
    ten = datetime(2025, 1, 2, 10, tzinfo=india).timestamp()
    assert list(averages.hourly(frames([1, 2], 1, ten), india)) == [ten - HOUR, ten]
    sydney = ZoneInfo("Australia/Sydney")  # its daylight spans midnight in UTC
    morning = datetime(2025, 1, 2, 8, tzinfo=sydney).timestamp()
    seen = averages.hourly(frames([10, 20, 30, 40, 50, 60], HOUR, morning), sydney)
    assert {day: mean.pm25 for day, mean in averages.daily(seen, sydney).items()} == {
        date(2025, 1, 2): 35
    }
    assert averages.daily(hours([10, 20]), UTC) == {}


def test_a_days_interval_holds_milans_whole_days_nine_times_in_ten(real_data):
    """The station's own daytime hours, spoiled as a camera would, against all 24 of them."""
    table = pd.read_csv(real_data / "milan/station.csv").dropna(subset="pm25")
    table = table.assign(day=table["time"].str[:10], hour=table["time"].str[11:13].astype(int))
    rng, inside = np.random.default_rng(0), []
    for _, day in table.groupby("day"):
        if len(day) == 24:
            true = day["pm25"][day["hour"].between(8, 16)].to_numpy()
            error = 0.25 * (rng.normal() + rng.normal(size=9)) / np.sqrt(2)
            said = [(true + 5) * np.exp(error + side * 1.645 * 0.25) - 5 for side in (0, -1, 1)]
            seen = {
                n * HOUR: Mean(*hour, True, 1) for n, hour in enumerate(np.array(said).T.clip(0))
            }
            [mean] = averages.daily(seen, UTC).values()
            inside.append(mean.low <= day["pm25"].mean() <= mean.high)
    assert len(inside) > 100
    assert 0.85 <= np.mean(inside) <= 0.97


def test_a_station_comes_before_a_sensor_in_the_charts():
    sensor = [Reading(end_s, "sensor", end_s - 120, end_s / 60) for end_s in (120, 360, 3720)]
    assert averages.hourly_readings(sensor, UTC) == {0: 4, HOUR: 62}
    both = [*sensor, Reading(HOUR, "station", 0, 9)]
    assert averages.hourly_readings(both, UTC) == {0: 9, HOUR: 62}


def test_no_mean_makes_a_bound_out_of_a_saturated_part():
    seen = frames([100] * 4)
    one, half = ([f._replace(high=MAX_PM25) for f in seen[:n]] + seen[n:] for n in (1, 2))
    assert averages.combined(one).shown() == (100, 50, 200)  # it is outvoted
    assert averages.combined(half).shown() == averages.latest(half).shown() == (100, 50, None)
    by_hour = hours([100] * 4) | {0: averages.combined(half)}
    assert averages.nowcast(by_hour, 3 * HOUR).shown() == (100, 50, None)
    assert [day.at_least for day in averages.daily(by_hour, UTC).values()] == [True]
