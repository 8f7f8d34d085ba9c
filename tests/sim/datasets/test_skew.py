import numpy as np
import pandas as pd
import pytest

from visionair_model.errors import InputError
from visionair_sim.datasets.skew import NO_TRAINER, PARTITIONS, dealt_anew, levels_of

ROWS = np.arange(1500)
TABLE = pd.DataFrame(
    {"pm25": np.random.default_rng(0).gamma(2, 10, len(ROWS)), "day": ROWS // 5}
).assign(device=ROWS // 75, test=ROWS // 5 % 5 == 0, refused=False, fold=0)


def holdings(name, seed=0):
    table = dealt_anew(TABLE, PARTITIONS.make(name), seed)
    assert (table["trainer"] == NO_TRAINER).equals(TABLE["test"])
    assert table.drop(columns="trainer").equals(TABLE)
    training = table[~table["test"]]
    counts = pd.crosstab(training["trainer"], levels_of(training["pm25"].to_numpy()))
    assert len(counts) == 20
    return counts


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("iid", 0.2, 0.32), ("dirichlet(100)", 0.2, 0.34), ("dirichlet(0.05)", 0.7, 1)],
)
def test_a_small_alpha_gives_each_device_few_levels(name, least, most):
    counts = holdings(name)
    assert set(counts.sum(axis=1)) == {60}
    assert least < counts.max(axis=1).mean() / 60 < most
    assert counts.equals(holdings(name))
    assert not counts.equals(holdings(name, seed=1))


def test_quantities_spread_as_asked():
    spreads = [np.log(holdings(f"quantity({sigma})").sum(axis=1)).std() for sigma in (0, 1)]
    assert spreads == pytest.approx([0.13, 1], abs=0.25)


def test_a_users_function_meets_no_held_out_day():
    def by_day(photos, devices, rng):
        assert not set(photos["day"]) & set(TABLE.loc[TABLE["test"], "day"])
        return photos["day"] % devices

    dealt = dealt_anew(TABLE, by_day, 0)
    assert dealt["trainer"].equals((TABLE["day"] % 20).mask(TABLE["test"], NO_TRAINER))


@pytest.mark.parametrize("answer", [None, [0], np.full(1200, 0.5), np.full(1200, 20)])
def test_a_partition_that_is_none_is_refused(answer):
    with pytest.raises(InputError, match=r"each of the 1200 photos .* from 0 to 19"):
        dealt_anew(TABLE, lambda *_: answer, 0)


def test_a_column_of_sorted_photos_is_matched_to_its_photos():
    def by_level(photos, devices, rng):
        ranked = photos.sort_values("pm25")
        return ranked.assign(half=np.arange(len(ranked)) * 2 // len(ranked))["half"]

    pm25 = dealt_anew(TABLE, by_level, 0).groupby("trainer")["pm25"]
    assert pm25.max()[0] <= pm25.min()[1]
