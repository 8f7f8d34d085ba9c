from contextlib import closing
from dataclasses import replace
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_model.errors import InputError
from visionair_model.model.examples import NO_VIEW
from visionair_model.model.spec import CURRENT
from visionair_server.rounds.run_store import RunStore
from visionair_sim.datasets.builders import real_tables
from visionair_sim.datasets.partition import Split
from visionair_sim.datasets.samples import real_samples
from visionair_sim.datasets.scenarios import change_in, dirty_season, staged
from visionair_sim.engines.phones import Phones
from visionair_sim.runs import preparation
from visionair_sim.runs.plan import Failures, Scenario, Simulation
from visionair_sim.runs.simulate import resume, simulate


def quiet(*_):
    pass


@pytest.fixture(scope="module")
def tables():
    plan = Simulation.of({"devices": 4})
    measured = preparation.measure(plan, tuple(Scenario), quiet, quiet)
    return {
        name: preparation.partitioned(Simulation.of({"devices": 4, "scenario": name}), found, quiet)
        for name, found in measured.items()
    }


@given(st.integers(0, 364))
def test_the_dirty_season_surrounds_the_dirtiest_day(peak):
    days = np.arange(365)
    is_dirty = dirty_season(days + 1, 40 + 20 * np.cos(2 * np.pi * (days - peak) / 365))
    for offset, expected in ((0, True), (80, True), (-80, True), (100, False), (-100, False)):
        day = date(2025, 1, 1) + timedelta((peak + offset) % 365)
        assert is_dirty(SimpleNamespace(day=day)) is expected


def test_before_the_season_no_device_holds_a_photo_of_it(tables):
    before, after = tables["season"].before, tables["season"].after
    old, tested = before[~before["test"]], before[before["test"]]

    def from_new_year(rows):
        days = np.array([date.fromordinal(day).timetuple().tm_yday for day in rows["day"]])
        return np.minimum(days, 366 - days)

    # This city is dirtiest in the first days of January.
    assert from_new_year(old).min() > 60
    assert from_new_year(tested).max() < 120
    assert set(tested["name"]) == set(after.loc[after["test"], "name"])
    assert (~after["test"]).sum() == (~tables["steady"].after["test"]).sum() > len(old)
    both = old.merge(after, on="name")
    assert (both["fold_x"] == both["fold_y"]).all()


def test_newcomers_views_are_unknown_until_they_join(tables):
    before, after = tables["newcomers"].before, tables["newcomers"].after
    assert not set(before.loc[before["test"], "site"]) & set(before.loc[~before["test"], "site"])
    assert (before.loc[before["test"], "view"] == NO_VIEW).all()
    assert (after.loc[after["test"], "view"] != NO_VIEW).mean() > 0.5
    assert (preparation.devices_in(before), preparation.devices_in(after)) == (2, 4)


def test_an_extra_device_holds_some_days_of_a_rendered_one_and_no_test_photo(tables):
    table = tables["steady"].after
    phones = Phones(table, CURRENT.inputs, Failures(poisoned=0.25), seed=0, extra=9996)
    assert len(phones) == 10_000
    source, extra, other = (phones[device].own for device in (1, 9997, 9993))
    assert set(extra.day) < set(source.day)
    assert set(extra.day) != set(other.day)
    assert set(extra.day) == set(phones[9997].own.day)
    assert not set(extra.day) & set(table.loc[table["test"], "day"])
    kinds = [type(phones[device]).__name__ for device in range(0, 10_000, 10)]
    assert kinds.count("PoisonedPhone") == pytest.approx(250, abs=50)


class StoppedError(Exception):
    pass


def test_a_run_stopped_on_either_side_of_the_change_ends_as_an_unbroken_one(tmp_path):
    options = {"devices": 40, "rendered": 2, "rounds": 8, "per_round": 30, "rivals": False}
    plan = Simulation.of(options | {"scenario": "newcomers"})

    def stop_after(last):
        def progress(stage, done, total):
            if (stage, done) == ("Federated rounds", last):
                raise StoppedError

        return progress

    with pytest.raises(StoppedError):
        simulate(plan, tmp_path / "broken", stop_after(2))
    for last in (4, 6):
        with pytest.raises(StoppedError):
            resume(tmp_path / "broken", {}, stop_after(last))
    broken, whole = resume(tmp_path / "broken", {}), simulate(plan, tmp_path / "whole")
    assert broken.model.read_bytes() == whole.model.read_bytes()
    assert broken.before_change == whole.before_change != whole.scores["federated"]
    assert (whole.devices, whole.devices_reusing) == (40, 38)
    with closing(RunStore.open(whole.folder)) as store:
        assert [record.asked for record in store.records()] == [20] * 4 + [30] * 4


def test_one_site_has_no_newcomers(album, tmp_path):
    one_site = album.with_name("one-site.csv")
    one_site.write_text(album.read_text().replace("phone-1", "phone-0"))
    with pytest.raises(InputError, match="two or more sites"):
        simulate(Simulation.of({"data": [one_site], "scenario": "newcomers"}), tmp_path / "run")
    assert not list((tmp_path / "run").iterdir())


@pytest.mark.parametrize("seed", range(3))
def test_a_newcomer_with_few_days_is_still_tested(album, seed):
    rows = pd.read_csv(album)
    rows["group"] = rows.index.where(rows["site"] == "phone-0", 100 + rows.index % 2)
    rows.to_csv(few_days := album.with_name(f"few-days-{seed}.csv"), index=False)
    [tables] = real_tables([few_days], seed, [Scenario.NEWCOMERS], quiet, quiet).values()
    assert set(tables.after.loc[tables.after["test"], "site"]) == {"phone-1"}


def test_two_cameras_may_use_the_same_names(album):
    samples = real_samples([album], quiet, quiet)
    samples = [replace(sample, name=sample.name[2:]) for sample in samples]
    split = Split(samples[::2], samples[1::2])
    change = {Scenario.NEWCOMERS: change_in(Scenario.NEWCOMERS, split.train)}
    after = staged(split, change)[Scenario.NEWCOMERS].after
    assert set(after.loc[after["test"], "site"]) == {"phone-1"}
