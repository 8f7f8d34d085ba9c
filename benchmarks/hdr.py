"""Does HDR make different cameras agree? Synthetic: rendered phones photograph the same moment.

Run: python benchmarks/hdr.py
"""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd

from visionair_client.features.frame import frame_of
from visionair_client.features.photo_features import photo_features
from visionair_client.features.sky import find_sky
from visionair_data.capture.hdr import merge_bracket
from visionair_data.photos.photo import read_photo
from visionair_model.arrays import Floats, Pixels
from visionair_model.errors import InputError
from visionair_sim.world.camera import Camera
from visionair_sim.world.city import City
from visionair_sim.world.optics import render

VIEWS, MOMENTS, CAMERAS = 12, 5, 6
STOPS = (-2.0, 0.0, 2.0)
TREMOR = 0.25
"""The hand's movement within a bracket, as a share of that between photos."""


def pictures(camera: Camera, radiance: Floats, rng: np.random.Generator) -> dict[str, Pixels]:
    metering = rng.integers(2**32)  # The same draw for the whole bracket: metered once.
    steady = replace(camera, shake=TREMOR * camera.shake)
    frames = []
    for stops in STOPS:
        pixels = camera.develop(radiance, steady.hold(rng), np.random.default_rng(metering), stops)
        frames.append(read_photo(camera.encode(pixels)).pixels)
    return {
        "plain": frames[1],
        "hdr": merge_bracket(frames, STOPS),
        "hdr, steps unknown": merge_bracket(frames),
    }


def measure() -> tuple[pd.DataFrame, int]:
    """Each picture's features, and how many brackets could not be merged."""
    city, rng = City(0), np.random.default_rng(0)
    rows, refused = [], 0
    for view in range(VIEWS):
        scene = city.view(view, 0)
        for number, moment in enumerate(city.moments(view)[::2][:MOMENTS]):
            radiance = render(scene, moment.air, moment.sun, rng, moment.leaf)
            for phone in range(view * CAMERAS, (view + 1) * CAMERAS):
                try:
                    made = pictures(city.camera(phone), radiance, rng)
                except InputError:
                    refused += 1
                    continue
                for kind, pixels in made.items():
                    frame = frame_of(pixels)
                    features = photo_features(frame, find_sky(frame))
                    rows.append({"kind": kind, "view": view, "moment": number, **features})
    return pd.DataFrame(rows), refused


def disagreement(table: pd.DataFrame) -> pd.DataFrame:
    """The spread between cameras at one moment, over the spread between one view's moments.

    As a ratio, it gives no credit to a method that merely flattens a feature.
    """
    moments = table.groupby(["kind", "view", "moment"])
    between_cameras = moments.var().groupby("kind").mean()
    between_moments = moments.mean().groupby(["kind", "view"]).var().groupby("kind").mean()
    return ((between_cameras / between_moments) ** 0.5).T


def main() -> None:
    cv2.setNumThreads(1)
    table, refused = measure()
    ratios = disagreement(table)
    ratios.loc["mean"] = ratios.mean()
    print(f"Synthetic. {VIEWS * MOMENTS * CAMERAS} brackets, {refused} refused. Lower is better.")
    print(ratios.round(2).to_string())

    rng = np.random.default_rng(0)
    views = [rows for _, rows in table.groupby("view")]
    changes = []
    for _ in range(200):
        drawn = [views[i].assign(view=n) for n, i in enumerate(rng.integers(VIEWS, size=VIEWS))]
        means = disagreement(pd.concat(drawn)).mean()
        changes.append(means["hdr"] / means["plain"] - 1)
    low, high = np.quantile(changes, [0.05, 0.95])
    change = ratios["hdr"]["mean"] / ratios["plain"]["mean"] - 1
    print(f"HDR against plain: {change:+.0%} (90% interval over views: {low:+.0%} to {high:+.0%})")


if __name__ == "__main__":
    main()
