"""How often photos are refused, how steady their features are, and how long both take.

    python benchmarks/refusals.py "$VISIONAIR_TEST_DATA"

Photos are judged from their pixels alone, without time, place or exposure tags.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from visionair_client.features.frame import frame_of
from visionair_client.features.photo_features import photo_features
from visionair_client.features.refusals import refusal
from visionair_client.features.sky import find_sky
from visionair_data.photos.photo import read_photo
from visionair_data.sun import DAYLIGHT_ELEVATION_DEG, sun_elevation_deg
from visionair_model.arrays import Pixels
from visionair_model.conditions import Conditions
from visionair_sim.datasets.alterations import as_jpeg, blurred, exposed, shaken, veiled

CIVIL_DUSK_DEG = -6


def verdict(pixels: Pixels) -> str | None:
    frame = frame_of(pixels)
    refused = refusal(frame, find_sky(frame), Conditions())
    return refused.kind if refused else None


def print_refusals(name: str, photos: Iterable[Pixels]) -> None:
    verdicts = [verdict(pixels) for pixels in photos]
    kinds = Counter(filter(None, verdicts))
    detail = ", ".join(f"{kind} {count}" for kind, count in kinds.most_common())
    print(f"{name:40} {kinds.total():3} of {len(verdicts):3}  {detail}")


def feature_table(photos: Iterable[Pixels]) -> pd.DataFrame:
    return pd.DataFrame([photo_features(frame, find_sky(frame)) for frame in map(frame_of, photos)])


def print_steadiness(photos: list[Pixels]) -> None:
    plain = feature_table(photos)
    changes = {
        "JPEG": map(as_jpeg, photos),
        "-1 stop": (exposed(pixels, -1) for pixels in photos),
        "+1 stop": (exposed(pixels, 1) for pixels in photos),
    }
    moved = {name: (feature_table(copy) - plain).abs().median() for name, copy in changes.items()}
    print("\nMedian change, in standard deviations across photos")
    print(pd.DataFrame(moved).div(plain.std(), axis=0).round(2))


def print_speed(photos: list[Pixels]) -> None:
    cv2.setNumThreads(1)
    seconds = []
    for pixels in photos:
        start = time.process_time()
        frame = frame_of(pixels)
        sky = find_sky(frame)
        photo_features(frame, sky)
        refusal(frame, sky, Conditions())
        seconds.append(time.process_time() - start)
    print(f"\nSky, features and refusal: {1000 * np.median(seconds):.1f} ms of CPU a photo")


def read_set(manifest: Path) -> list[Pixels]:
    return [read_photo(manifest.parent / name).pixels for name in pd.read_csv(manifest).photo]


def print_by_sun(name: str, manifest: Path, every: int = 1) -> None:
    rows = pd.read_csv(manifest)[::every]
    sun_deg = sun_elevations_deg(rows)
    for light, chosen in (
        ("sun under the horizon", sun_deg.between(CIVIL_DUSK_DEG, 0, "left")),
        ("low sun", sun_deg.between(0, DAYLIGHT_ELEVATION_DEG)),
        ("by day", sun_deg > DAYLIGHT_ELEVATION_DEG),
    ):
        photos = (read_photo(manifest.parent / photo).pixels for photo in rows.photo[chosen])
        print_refusals(f"{name}, {light}", photos)


def sun_elevations_deg(rows: pd.DataFrame) -> "pd.Series[float]":
    times = map(datetime.fromisoformat, rows.taken_at)
    return pd.Series(list(map(sun_elevation_deg, times, rows.lat, rows.lon)), rows.index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the real photos")
    data = parser.parse_args().data

    sun_deg = sun_elevations_deg(pd.read_csv(data / "milan" / "manifest.csv"))
    milan = list(zip(read_set(data / "milan" / "manifest.csv"), sun_deg, strict=True))
    day = [pixels for pixels, sun in milan if sun > DAYLIGHT_ELEVATION_DEG]
    dusk = [pixels for pixels, sun in milan if CIVIL_DUSK_DEG <= sun <= DAYLIGHT_ELEVATION_DEG]
    night = [pixels for pixels, sun in milan if sun < CIVIL_DUSK_DEG]
    india = read_set(data / "india-nepal" / "manifest.csv")
    mixed = day[::3] + india[::6]
    rng = np.random.default_rng(0)

    print_refusals("Milan by day", day)
    print_refusals("  shifted, rolled and exposed", (shaken(pixels, rng) for pixels in day))
    print_refusals("India and Nepal, labelled", india)
    for share in (0.2, 0.07):
        print_refusals(f"Both, veiled to {share:.0%}", (veiled(each, share) for each in mixed))
    for share in (0.005, 0.01):
        print_refusals(f"Both, blurred by {share:.1%}", (blurred(each, share) for each in mixed))
    print_refusals("Milan at night", night)
    print_refusals("  shifted, rolled and exposed", (shaken(pixels, rng) for pixels in night))
    print_refusals("Milan in twilight", dusk)
    print_refusals("Milan's sky alone", (pixels[:85, :200] for pixels in day))
    print_refusals("Milan's ground alone", (pixels[150:] for pixels in day))
    print_refusals("India, unlabelled", read_set(data / "india-nepal" / "unlabelled.csv"))
    print_refusals("Roanoke and Seattle", read_set(data / "unlabelled-cameras" / "manifest.csv"))
    print_by_sun("Vancouver", data / "vancouver" / "manifest.csv", every=7)
    print_by_sun("Chicago", data / "chicago" / "manifest.csv")
    print_steadiness(mixed)
    print_speed(day)


if __name__ == "__main__":
    main()
