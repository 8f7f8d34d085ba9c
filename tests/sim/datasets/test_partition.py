from datetime import date, timedelta
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_model.errors import InputError
from visionair_sim.datasets.partition import NO_DEVICE, partition, splits
from visionair_sim.datasets.samples import Sample
from visionair_sim.runs.plan import HoldOut


def sample(day, site="a", group=None, pm25=10.0):
    when = date(2025, 1, 1) + timedelta(days=day)
    return Sample(
        f"{site}-{day}", site, group or str(when), pm25, SimpleNamespace(features={}, day=when)
    )


# Groups span two days; unlabelled photos have their own day as their group.
SAMPLES = [sample(day, site, f"g{day // 2:02}") for day in range(24) for site in "abc"]
SAMPLES += [sample(day, pm25=None) for day in range(30)]


@given(st.integers(0, 99), st.integers(2, 20))
def test_every_group_is_tested_once_and_no_photo_of_its_days_is_learned_from(seed, folds):
    found = splits(SAMPLES, HoldOut.DAYS, folds, seed)
    tested = [s for split in found for s in split.test]
    assert sorted(map(id, tested)) == sorted(id(s) for s in SAMPLES if s.pm25)
    for split in found:
        assert not {s.day for s in split.train} & {s.day for s in split.test}
        assert any(s.pm25 is None for s in split.train)


def test_a_held_out_site_gives_no_photo_at_all():
    found = splits(SAMPLES, HoldOut.SITES, 5, 0)
    assert len(found) == 3
    assert all(not {s.site for s in f.train} & {s.site for s in f.test} for f in found)


def test_forward_in_time_knows_nothing_later():
    found = splits(SAMPLES, HoldOut.TIME, 4, 0)
    assert len(found) == 4
    assert all(max(s.day for s in f.train) < min(s.day for s in f.test) for f in found)


@pytest.mark.parametrize(("hold_out", "cause"), [("days", "only 3 days"), ("sites", "two or more")])
def test_too_little_to_hold_out_is_said(hold_out, cause):
    with pytest.raises(InputError, match=cause):
        splits([sample(day) for day in range(3)], HoldOut(hold_out), 5, 0)


@given(st.lists(st.integers(2, 12), min_size=1, max_size=6), st.integers(1, 80), st.integers(0, 9))
def test_devices_get_whole_groups_of_their_own_site(groups_at, devices, seed):
    rows = [
        {"site": f"s{site}", "group": f"g{group}", "day": group + 1, "test": group == groups}
        for site, groups in enumerate(groups_at)
        for group in [*range(groups + 1)] * 2
    ]
    table = partition(
        pd.DataFrame([*rows, {"site": "new", "group": "g0", "day": 1, "test": True}]), devices, seed
    )
    training = table[~table["test"]]
    assert set(training["device"]) == set(range(min(devices, sum(groups_at))))
    assert (table.groupby(["site", "group"])["device"].nunique() == 1).all()
    assert (training.groupby("group")["fold"].nunique() == 1).all()
    if devices >= len(groups_at):
        assert (table.groupby("device")["site"].nunique() == 1).all()
    assert table["device"].iloc[-1] == NO_DEVICE
