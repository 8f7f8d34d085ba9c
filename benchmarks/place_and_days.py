"""Can a curious server or device name a camera's station, or a day that it forgot?

    python benchmarks/place_and_days.py "$VISIONAIR_TEST_DATA"

Cameras join, pause, add photos and forget over daily rounds. Chance is one in twelve.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from curious import matching, playing
from curious.beijing import STATIONS, Season

DEVICES = (3, 5, 20)
CAMERAS_ASKED_ABOUT = 3
REDRAWS = 10


def trials(season: Season) -> Iterator[tuple[str, str, float]]:
    """Observer, question, and whether it was right. Each answer is the true one equally often."""
    played, cameras, days = playing.play(season), season.cameras, season.forgettable
    expected, rng = playing.expectation(season, played), np.random.default_rng(season.seed)

    def replays(number: int, secret: str, values: range) -> list[playing.Replay]:
        guesses = (replace(cameras[number], **{secret: value}) for value in values)
        return [playing.replayed(season, played, guess, lens=number) for guess in guesses]

    by_station = [replays(number, "station", range(STATIONS)) for number in range(len(cameras))]
    for _ in range(REDRAWS):
        for truth in np.transpose([rng.permutation(STATIONS) for _ in cameras]):
            sent = [own[station] for own, station in zip(by_station, truth, strict=True)]
            for observer in playing.OBSERVERS:
                named = matching.stations(
                    season, playing.seen(played, sent, observer, rng), expected
                )
                yield from ((observer, "station", named[n] == truth[n]) for n in named)
    for number in range(CAMERAS_ASKED_ABOUT):
        by_day = replays(number, "forgets", days)
        yield "best possible", "station", playing.best_possible(by_station[number])
        yield "best possible", "day", playing.best_possible(by_day)
        sent = [own[camera.station] for own, camera in zip(by_station, cameras, strict=True)]
        for (day, replay), observer in product(
            [*zip(days, by_day, strict=True)] * REDRAWS, playing.OBSERVERS
        ):
            sent[number] = replay
            seen = playing.seen(played, sent, observer, rng)
            yield observer, "day", matching.forgotten_day(season, number, seen, expected) == day


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seasons", type=int, default=2)
    given = parser.parse_args()
    rows = [
        (devices, *trial)
        for devices in DEVICES
        for seed in range(given.seasons)
        for trial in trials(Season.drawn(given.data, seed, devices, given.days))
    ]
    table = pd.DataFrame(rows, columns=["devices", "observer", "question", "right"])
    table = pd.concat([table, table.assign(devices="all")]).astype({"right": float})
    right = table.groupby(["question", "observer", "devices"], sort=False)["right"]
    print(right.agg(lambda hits: f"{hits.mean():.1%} of {len(hits)}").unstack().to_string())


if __name__ == "__main__":
    main()
