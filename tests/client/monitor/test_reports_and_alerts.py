"""From estimates, as a camera would give them, to what people are told."""

import csv
import io
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from visionair_client.device import Device
from visionair_client.library.sight import Sight
from visionair_client.membership import Membership
from visionair_client.monitor.alerts import Alerts, alert_limits_pm25
from visionair_client.monitor.freshness import Sighting, Situation
from visionair_client.monitor.history import SEEN, FrameRecord, History, Reading
from visionair_client.monitor.outputs.metrics import metrics_text
from visionair_client.monitor.report import report_of
from visionair_client.monitor.series import ChartSeries
from visionair_client.monitor.settings import MonitorSettings
from visionair_client.monitor_files import FORMAT_VERSION, erase_history
from visionair_model.errors import InputError
from visionair_model.estimator.distribution import Distribution
from visionair_model.estimator.scale import MAX_PM25

STEP = timedelta(minutes=15)
NIGHT, HIDDEN, NO_DISTANCE = "night", "hidden", "no_distance"


def frame(low, pm25, high, outcome=SEEN, anchor="labels"):
    quantiles = Distribution.through(low, pm25, high).quantiles.astype("<f4").tobytes()
    return FrameRecord(0, outcome, pm25, low, high, anchor, None, quantiles)


class Day:
    """Gives frames a step apart. The alerts are stored and read back after each."""

    def __init__(self, home):
        self.history, self.alerts, self.sightings = History(home), Alerts(), []
        self.now, self.step = datetime(2025, 8, 1, 6, tzinfo=UTC), STEP
        self.scale, self.alert_above = "us", ()

    def see(self, *values, times=1.5, anchor="labels", health="ok", sight=None):
        limits = alert_limits_pm25(self.scale, self.alert_above)
        for value in values:
            self.now += self.step
            if value in (HIDDEN, NO_DISTANCE, "obscured"):
                value = FrameRecord(0, value)
            elif isinstance(value, int):
                value = FrameRecord(0, SEEN, value, value / times, value * times, anchor)
            if isinstance(value, FrameRecord):
                self.history.add_frame(record := value._replace(time_s=self.now.timestamp()))
                self.sightings = [*self.sightings[-9:], Sighting(record.time_s, record)]
            situation = Situation(
                self.now, value != NIGHT, health, self.step, self.sightings, (), sight
            )
            report = report_of(self.history, situation, UTC, self.scale, None)
            self.alerts.watch_air(report, situation, limits, self.scale)
            self.alerts = Alerts.model_validate_json(self.alerts.model_dump_json())
        return report

    @property
    def titles(self):
        return [alert.title for alert in self.alerts.unsent]

    @property
    def told(self):
        return [(alert.begins, f"{alert.at:%H:%M}") for alert in self.alerts.unsent]


@pytest.fixture
def day(private_home):
    return Day(private_home)


def test_a_live_report_has_the_number_its_category_and_the_trend(day):
    report = day.see(*[6] * 8, 20, 20, 20)
    assert (report.status, report.pm25, report.low, report.high) == ("live", 20, 13.3, 30)
    assert (report.category, report.aqi, report.trend) == ("Moderate", 71, "rising")
    assert (report.time, report.hour.pm25, report.nowcast.pm25) == (day.now, 6, 6)
    assert day.see(*[20] * 12).trend == "steady"
    assert day.see(6, 6).trend == "falling"


def test_without_an_anchor_there_is_a_range_and_no_number(day):
    report = day.see(*[20] * 16, times=4, anchor=None)
    assert report.headline == "PM2.5 between 5 and 80 µg/m³ (90% interval)"
    for air in (report, report.last, report.hour, report.nowcast, report.today):
        assert (air.pm25, air.aqi, air.category, air.conclusive) == (None, None, None, False)
        assert air.low < 20 < air.high


@pytest.mark.parametrize(
    ("then", "health", "status"),
    [(NIGHT, "ok", "night"), (HIDDEN, "ok", "blind"), (None, "down", "down")],
)
def test_when_the_air_is_not_seen_the_last_value_comes_with_its_age(day, then, health, status):
    day.see(12, 12, 12)
    report = day.see(*[then] * 12, health=health)
    assert (report.status, report.health) == (status, health)
    assert (report.pm25, report.low, report.high, report.category, report.nowcast) == (None,) * 5
    assert (report.last.pm25, report.last.age_s) == (12, 3 * 3600)


def test_a_view_that_smoke_may_hide_is_not_put_down_to_the_camera_alone(day):
    assert "very thick smoke" in day.see(*[HIDDEN] * 4, health="dirty").details[0]
    assert "needs attention" in day.see(HIDDEN, health="moved").details[0]


def test_one_odd_frame_does_not_change_the_comparison_with_usual_haze(day):
    day.step = timedelta(minutes=5)
    report = day.see(*(FrameRecord(0, SEEN, 10, 2, 50, None, times) for times in (1.0, 1.1, 7.0)))
    assert report.headline == "Close to this view's usual haze"


@pytest.mark.parametrize(
    ("then", "health", "status"),
    [
        (HIDDEN, "ok", "live"),
        (None, "ok", "live"),
        (HIDDEN, "dirty", "blind"),
        (12, "moved", "blind"),
        (HIDDEN, "frozen", "down"),
        (None, "down", "down"),
    ],
)
def test_only_a_healthy_camera_bridges_one_lost_frame(day, then, health, status):
    day.see(12, 12)
    report = day.see(then, health=health)
    assert (report.status, report.pm25) == (status, 12 if status == "live" else None)
    assert day.see(then, then, health=health).pm25 is None


def test_an_episode_is_told_once_and_outlasts_night_and_blindness(day):
    day.see(8, 8, 8, *[80] * 8)
    assert day.told == [(True, "08:00")]
    assert "PM2.5 80 µg/m³" in day.alerts.unsent[0].body
    day.see(*[NIGHT] * 40, *[HIDDEN] * 20, *[55, 55, 60, 60] * 6)
    day.see(*[40] * 20, times=5)
    assert len(day.told) == 1
    day.see(*[8] * 20)
    assert [begins for begins, _ in day.told] == [True, False]


def test_neither_a_passing_cloud_nor_a_wide_guess_starts_one(day):
    day.see(8, 8, 8, 90, 90, 90, 8, 8, 8)
    day.see(90, 90, *[None] * 20)
    day.see(*[30] * 12, times=4)
    day.see(*[30] * 12, times=4, anchor=None)
    assert day.told == []
    day.see(*[150] * 8, times=4, anchor=None)
    assert len(day.told) == 1


def test_a_trouble_is_told_once_when_it_has_lasted_and_once_when_it_is_over():
    alerts, now = Alerts(), datetime(2025, 8, 1, tzinfo=UTC)
    for trouble in ["a", "", "a", "a", None, "a", "a", "b", "b", None, "", "b", "", "", "", ""]:
        alerts.watch_trouble("labels", trouble, now := now + STEP, 2 * STEP)
    assert [(f"{alert.at:%H:%M}", alert.title, alert.body) for alert in alerts.unsent] == [
        ("02:00", "The labels need attention", "b"),
        ("03:45", "The labels are in order again", "Nothing more needs doing."),
    ]


def test_a_newer_releases_history_and_options_are_refused(private_home):
    History(private_home)
    with closing(sqlite3.connect(private_home / "monitor.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    (private_home / "monitor.json").write_text('{"format": 99}')
    for read in (History, MonitorSettings.remembered):
        with pytest.raises(InputError, match="upgrade VisionAir"):
            read(private_home)


def test_the_chance_is_the_frames_own_and_the_interval_holds_an_outvoted_frame(day):
    clean, day.step = frame(5, 10, 20), timedelta(minutes=5)
    report = day.see(clean, clean, clean)
    assert report.chance_unhealthy == round(clean.distribution.chance_from(35.5), 3)
    outvoted = day.see(frame(90, 200, 400))
    assert (outvoted.pm25, outvoted.high, outvoted.conclusive) == (10, 200, False)
    assert "alone reads between 90 and 400 µg/m³" in outvoted.warnings[0]
    assert day.see(clean).warnings == []


@pytest.mark.parametrize("anchor", ["labels", None])
@pytest.mark.parametrize(("low", "starts"), [(20, True), (0, False)])
def test_the_chance_alone_starts_an_episode(day, anchor, low, starts):
    day.see(*[frame(low, 40, 90, anchor=anchor)] * 8)
    assert bool(day.told) == starts


def test_a_frame_that_comes_seconds_early_still_completes_the_hour(day):
    day.see(90, 90, 90, 90)
    day.now -= timedelta(seconds=8)
    day.see(90)
    assert day.told == [(True, "07:14")]


def test_a_hidden_view_may_start_an_episode_and_never_ends_one(day):
    rain, smoke = frame(2, 8, 20, HIDDEN), frame(40, 300, 900, HIDDEN)
    day.see(*[rain] * 8)
    assert day.told == []
    report = day.see(*[smoke] * 8)
    assert (report.status, report.pm25, report.hour, report.last) == ("blind", None, None, None)
    assert "cannot see the air" in day.alerts.unsent[0].body
    assert "between 40 and 900" in day.alerts.unsent[0].body
    day.see(*[rain] * 20)
    assert [begins for begins, _ in day.told] == [True]


def test_a_saturated_view_has_no_upper_end_anywhere(day):
    report = day.see(*[20] * 8, *[frame(120, 300, MAX_PM25)] * 9)
    assert report.headline.startswith("PM2.5 at least 120 µg/m³")
    assert str(report) == "at least 120 µg/m³"
    for air in (report, report.last, report.hour, report.nowcast, report.today):
        assert (air.at_least, air.high, air.conclusive) == (True, None, False)
    assert "at least 120" in day.alerts.unsent[0].body
    metrics = metrics_text(report).decode()
    assert 'visionair_at_least{period="now"} 1' in metrics
    assert 'bound="high"' not in metrics
    for period in ("frame", "hour", "day"):
        today = day.now.date()
        ChartSeries(day.history, UTC).write_csv(table := io.StringIO(), period, today, today)
        rows = list(csv.DictReader(table.getvalue().splitlines()))
        assert (rows[-1]["high"], rows[-1]["at_least"]) == ("", "1")
        assert period == "day" or (rows[0]["high"], rows[0]["at_least"]) == ("30.0", "0")
    assert day.see(*[frame(120, 300, MAX_PM25)] * 4).trend is None


def test_a_blind_view_gives_no_number_and_says_where_to_aim(day):
    assert "Aim at" in day.see(NO_DISTANCE).details[0]
    assert day.see(*[12] * 16, NO_DISTANCE).pm25 == 12  # one such frame is bridged
    blind = Sight.of(400, 0.0005, 0.5, is_blind=True)
    report = day.see(12, NO_DISTANCE, sight=blind)
    assert (report.status, report.headline) == ("blind", "This view cannot show the air")
    assert "Aim at" in report.details[0]
    assert (report.low, report.last, report.hour, report.nowcast, report.today) == (None,) * 5
    assert 'detection_limit_ug_m3{grade="blind"} 400' in metrics_text(report).decode()
    assert day.see(NIGHT, sight=blind).last is None


def test_a_history_of_format_1_carries_on_in_the_middle_of_its_episode(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[2] / "stored/v2/files.zip") as files:
        files.extract("device/monitor.sqlite", tmp_path)
    day = Day(tmp_path / "device")
    day.alerts = Alerts.model_validate_json(day.history.note("alerts"))
    day.alerts.follow_limits([25], ())
    day.now = datetime.fromtimestamp(1.7e9, UTC)
    assert str(day.see(None).last) == "10 µg/m³ (5 to 20)"
    assert day.see(frame(7, 12, 22)).pm25 == 12
    day.see(*[frame(3, 6, 12)] * 8)
    assert [begins for begins, _ in day.told] == [False]
    day.history.save()
    old, *new = History(tmp_path / "device").frames(0, 2e9)
    assert old.quantiles is None
    assert [bool(one.quantiles) for one in new] == [True] * 9


def test_alerts_follow_the_scales_categories_up_and_down_where_air_is_never_clean(day):
    day.scale = "india"
    for pm25 in (75, 180, 400, 151, 75):
        report = day.see(*[pm25] * 10, times=1.1)
    assert day.titles == [
        "PM2.5 is above 60.5 µg/m³, Moderate or worse",
        "PM2.5 is above 120.5 µg/m³, Very Poor or worse",
        "PM2.5 is above 250.5 µg/m³, Severe or worse",
        "PM2.5 has fallen below 250.5 µg/m³",
        "PM2.5 has fallen below 90.5 µg/m³",
    ]
    assert "Most likely Very Poor" in day.alerts.unsent[3].body
    assert day.see(*[75] * 30, times=1.1).nowcast.category == report.category == "Moderate"


def test_several_limits_can_be_given_and_the_categories_above_them_still_count():
    assert alert_limits_pm25("us", ()) == [25, 35.5, 55.5, 125.5, 225.5]
    assert alert_limits_pm25("india", (250, 100)) == [100, 120.5, 250]


def test_a_camera_that_fails_between_its_frames_still_raises_the_alert(day):
    for _ in range(4):
        day.see(90)
        day.see(None, health="down")
    assert len(day.told) == 1


def test_advice_is_never_for_healthy_air_when_unhealthy_air_is_more_likely(day):
    for low, pm25, high in np.sort(np.random.default_rng(0).lognormal(3.5, 1, (40, 3))):
        report = day.see(frame(low, pm25, high, anchor=None))
        assert (report.chance_unhealthy < 0.5) or report.likely_category not in ("Good", "Moderate")
        assert pm25 > 30 or report.likely_category in ("Good", "Moderate")


def test_a_day_is_summed_up_once_at_dusk(day):
    for value in [NIGHT] * 4 + [20] * 40 + [NIGHT] * 120:
        report = day.see(value)
        day.alerts.sum_up_the_day(report)
    assert day.titles == ["The air on 01 Aug", "The air on 02 Aug"]
    seen, unseen = day.alerts.unsent
    assert (f"{seen.at:%H:%M}", seen.body[:35]) == ("17:15", "The day's mean PM2.5 was 20 µg/m³ (")
    assert "does not mean clean air" in unseen.body


def test_an_error_code_is_not_published_as_a_reading(day):
    end_s = day.now.timestamp()
    hours = [(end_s - 3600, 12), (end_s, 985)]
    day.history.add_readings(Reading(at, "station", at - 3600, pm25) for at, pm25 in hours)
    assert day.see(12).reading.pm25 == 12
    rows = ChartSeries(day.history, UTC).rows("hour", day.now.date(), day.now.date())
    assert [row.reading_pm25 for row in rows] == [12, None]


def test_a_table_of_each_day_has_all_that_reaches_or_crosses_midnight(day):
    # In India, a station's hours of UTC run from half past to half past.
    zone, first = ZoneInfo("Asia/Kolkata"), date(2025, 8, 1)
    start_s = datetime(2025, 8, 1, tzinfo=zone).timestamp()
    for hour in range(8 * 24):
        at = start_s + 3600 * hour
        day.history.add_frame(frame(5, 10, 20)._replace(time_s=at))
        day.history.add_readings([Reading(at + 5400, "station", at + 1800, 10 + hour % 7)])
    series = ChartSeries(day.history, zone)
    for one in (first + timedelta(days) for days in range(8)):
        assert len(list(series.rows("frame", one, one))) == 24
        assert sum(bool(row.reading_pm25) for row in series.rows("hour", one, one)) == 24


@pytest.mark.parametrize("is_saved", [False, True])
def test_old_rows_follow_every_change_of_the_history_at_once(day, private_home, is_saved):
    def rows():
        if is_saved:
            day.history.save()
        found = series.rows("hour", day.now.date() - timedelta(days=365), day.now.date())
        return [(row.pm25, row.reading_pm25) for row in found]

    series, then_s = ChartSeries(day.history, UTC), (day.now - timedelta(days=100)).timestamp()
    assert rows() == []
    day.history.add_frame(frame(5, 10, 20)._replace(time_s=then_s))
    assert rows() == [(10, None)]
    for pm25 in (12, 13):
        day.history.add_readings([reading := Reading(then_s, "station", then_s - 3600, pm25)])
        assert rows() == [(10, pm25)]
    day.history.add_readings([], withdrawn=[reading])
    assert rows() == [(10, None)]
    day.history.save()
    erase_history(private_home)
    assert rows() == []


@pytest.mark.parametrize("name", ["monitor.sqlite", "library.sqlite", "federation.sqlite"])
def test_an_emptied_store_is_not_taken_for_a_new_one(private_home, name):
    private_home.mkdir()
    (private_home / name).touch()
    with pytest.raises(InputError, match=f"{name}: is empty"):
        History(private_home), Device(private_home), Membership(private_home)


def test_neither_a_blind_preset_nor_smoke_that_covers_the_view_keeps_an_alert_back(day):
    blind = Sight.of(400, 0.0005, 0.5, is_blind=True)
    for _ in range(3):
        day.see(80)
        day.see(NO_DISTANCE, sight=blind)
    day.see(400, 400)
    day.see(*["obscured"] * 3, health="dirty")
    assert [title.split()[3] for title in day.titles] == ["55.5", "225.5"]


def test_a_stall_is_no_evidence_and_an_old_alert_hides_no_new_smoke(day):
    day.see(*[180] * 5, 4, 4)
    day.now += timedelta(hours=3)
    day.see(4)
    for pm25 in (180, 4):
        day.now += timedelta(days=30)
        day.see(pm25)
    assert [begins for begins, _ in day.told] == [True, True]
    assert day.alerts.limit_exceeded(alert_limits_pm25("us", ())) is None


def test_an_alert_does_not_pass_to_another_limit(day):
    day.see(*[32] * 6, times=1.1)
    day.alerts.follow_limits([250], (250,))
    day.alert_above = (250,)
    day.see(*[32] * 12, times=1.1)
    assert len(day.told) == 1
