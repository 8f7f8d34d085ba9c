"""A short season of `benchmarks/place_and_days.py`."""

from dataclasses import replace
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def curious():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
        # With all weights in the step, as large cohorts send it, there is the most to find.
        patch.setattr("visionair_model.protocol.private_update._COHORT_FOR_ALL_WEIGHTS", 0)
        import curious.matching
        import curious.playing

        yield curious


@pytest.fixture(scope="module")
def season(curious, real_data):
    season = curious.beijing.Season.drawn(real_data, seed=1, devices=3, days=60)
    return season, curious.playing.play(season)


def test_exact_steps_would_name_the_stations(curious, season):
    season, played = season
    seen = curious.playing.seen_by_server(played, noisy=False)
    named = curious.matching.stations(season, seen, curious.playing.expectation(season, played))
    assert sum(named[n] == camera.station for n, camera in enumerate(season.cameras)) >= 2


@pytest.mark.parametrize("secret", ["station", "forgets"])
def test_under_the_noise_no_observer_does_twice_as_well_as_chance(curious, season, secret):
    season, played = season
    values = range(12) if secret == "station" else season.forgettable
    guesses = [replace(season.cameras[0], **{secret: value}) for value in values]
    assert 1 < len(guesses) * curious.playing.best_possible(season, played, 0, guesses) < 2
