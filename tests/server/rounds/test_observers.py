"""A season of `benchmarks/place_and_days.py`."""

from dataclasses import replace
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def curious():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
        import curious.playing

        yield curious


@pytest.fixture(scope="module")
def season(curious, real_data):
    season = curious.beijing.Season.drawn(real_data, seed=1, devices=20, days=60)
    return season, curious.playing.play(season)


@pytest.mark.parametrize("secret", ["station", "forgets"])
def test_only_the_noise_keeps_the_best_observer_under_twice_chance(curious, season, secret):
    season, played = season
    values = range(12) if secret == "station" else season.forgettable
    guesses = [replace(season.cameras[0], **{secret: value}) for value in values]
    replays = [curious.playing.replayed(season, played, guess, lens=0) for guess in guesses]
    assert 1 < len(guesses) * curious.playing.best_possible(replays) < 2
    assert curious.playing.best_possible(replays, noise_sd=1e-3) > 0.9
