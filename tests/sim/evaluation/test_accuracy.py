"""Guards on real photos. The published figures come from `benchmarks/`."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from visionair_client.device import Device
from visionair_data.manifests.manifest import manifest_sources
from visionair_model.model.checkpoint import Provenance
from visionair_model.model.recipe import Recipe
from visionair_model.progress import no_progress
from visionair_sim.datasets.partition import partition
from visionair_sim.datasets.samples import real_samples
from visionair_sim.datasets.table import examples_of, measured
from visionair_sim.engines.central_training import train_centrally
from visionair_sim.evaluation.baselines import CENTRAL, FEDERATED, ORIGINAL, WEATHER
from visionair_sim.evaluation.cross_validation import CrossValidation, cross_validate, summary
from visionair_sim.runs.plan import HoldOut, Simulation


@pytest.fixture(scope="module")
def milan(real_data):
    manifests = [real_data / "milan" / name for name in ("manifest.csv", "unlabelled.csv")]
    return real_samples(manifests, no_progress, pytest.fail)


def test_milan_on_held_out_days(milan):
    plan = CrossValidation()
    results = summary(cross_validate(milan, plan), milan, plan, "us")
    ours, central, weather, original = (
        results["methods"][name] for name in (FEDERATED, CENTRAL, WEATHER, ORIGINAL)
    )
    assert results["devices"][0] >= 5
    assert results["refused_share"] <= 0.05
    assert ours["rmse"] < min(7.3, 1.08 * central["rmse"], 0.8 * weather["rmse"], original["rmse"])
    assert 0.85 <= ours["coverage"] <= 0.98  # one seed; three together come closer to 0.9
    assert ours["interval_score"] < weather["interval_score"]


def test_a_model_that_has_only_seen_milan_is_not_sure_about_delhi(milan, real_data):
    model = train_centrally(
        examples_of(partition(measured(milan, []), 1, 0)), Recipe(), Provenance()
    )
    delhi = manifest_sources(real_data / "india-nepal/unlabelled.csv")
    with Device() as device:
        answers = device.estimate([s for s in delhi if s.site == "delhi-ito"][::3], model)
        found = [estimate for estimate in answers if not estimate.refused]
    assert len(found) > 15
    assert np.median([estimate.high for estimate in found]) > 200
    assert np.mean([any("unlike" in w for w in e.warnings) for e in found]) > 0.8


def test_intervals_cover_held_out_sites_of_india_and_nepal(real_data):
    samples = real_samples([real_data / "india-nepal/manifest.csv"], no_progress, print)[::2]
    plan = CrossValidation(HoldOut.SITES, simulation=Simulation(rounds=60, rivals=False))
    found = cross_validate(samples, plan)
    # A refused photo is scored with weather alone's interval, which is none of the model's.
    ours = found[(found["method"] == FEDERATED) & ~found["refused"]]
    inside = ours["pm25"].between(ours["low"], ours["high"]).groupby(ours["site"])
    assert inside.size()[["bengaluru", "biratnagar"]].min() > 40
    assert inside.mean()[["bengaluru", "biratnagar"]].min() >= 0.8


def test_the_starter_sees_vancouvers_first_smoke_and_leaves_its_clean_air_alone(real_data):
    """June's photos are added unlabelled, and then labelled."""
    photos = manifest_sources(real_data / "vancouver/manifest.csv")
    photos = [s for s in photos if 9 <= s.conditions.taken_at.hour <= 16 and s.pm25 is not None]
    june = [s for s in photos if s.conditions.taken_at.date() < date(2016, 7, 1)]
    later = photos[len(june) :]
    smoke, clean = [s for s in later if s.pm25 > 25][::3], [s for s in later if s.pm25 <= 12][::5]
    weather = pd.read_csv(real_data / "vancouver/manifest.csv", index_col="photo")[
        "airport_weather"
    ]
    snow = [source for source in later if "Snow" in str(weather[source.name])]
    usual = [replace(s, pm25=None, conditions=replace(s.conditions, typical_pm25=5)) for s in june]
    with Device() as device:
        for added, anchor in ((usual[::2], "typical"), (june[::2], "labels")):
            device.add(added)
            in_smoke, in_clean = (
                [found for found in device.estimate(part) if not found.refused]
                for part in (smoke, clean)
            )
            assert len(in_smoke) + len(in_clean) >= 0.95 * (len(smoke) + len(clean))
            assert {found.anchor for found in (*in_smoke, *in_clean)} == {anchor}
            assert np.mean([found.pm25 > 20 for found in in_smoke]) >= 0.8
            assert np.mean([found.pm25 > 20 for found in in_clean]) <= 0.01
        assert max(found.low or 0 for found in device.estimate(snow)) < 20
