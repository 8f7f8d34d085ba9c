"""Each hand-tuned shortcut beside the plain call that it stands in for.

python benchmarks/shortcuts.py DATA
"""

import argparse
import io
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageCms

from visionair_client.features.frame import exact_quantile, frame_of, mean_in, quantile
from visionair_client.features.observation import Observation
from visionair_client.library.intake import observed
from visionair_client.library.library import Library
from visionair_client.views.learning import _median
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.colour_profile import as_srgb
from visionair_data.photos.photo import read_photo
from visionair_data.photos.resizing import area_averaged
from visionair_data.tables.writing import csv_text
from visionair_model.arrays import Mask, Pixels

Work = Callable[[], object]


def cpu_s() -> float:
    """Of this process and its finished children."""
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def compare(
    name: str, shortcut: Work, plain: Work, turns: int = 21, clock: Callable[[], float] = cpu_s
) -> None:
    def milliseconds(work: Work) -> float:
        start = clock()
        work()
        return 1000 * (clock() - start)

    pairs = [(milliseconds(shortcut), milliseconds(plain)) for _ in range(turns)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"{name:52} {ours:9.3f} ms, plain {theirs:9.3f} ms: {theirs / ours:5.1f} times")


def sorted_median(laid: Sequence[tuple[Pixels, Mask]]) -> Pixels:
    """Without regard to what the photos cover, which only favours the plain call."""
    return np.median([pixels for pixels, _ in laid], axis=0).astype(np.uint8)


def views(photos: list[Pixels]) -> None:
    laid = [(pixels, np.ones(pixels.shape[:2], bool)) for pixels in photos]
    compare("Median of 24 photos", lambda: _median(laid), lambda: sorted_median(laid), 5)


def features(photo: Pixels) -> None:
    frame = frame_of(photo)
    light, inside, linear = frame.luminance.ravel(), frame.inside, frame.linear
    compare("Quantile of a sample", lambda: quantile(light, 0.8), lambda: np.quantile(light, 0.8))
    few = light[:1200]
    compare("Exact quantile", lambda: exact_quantile(few, 0.8), lambda: np.quantile(few, 0.8))
    compare("Mean under a mask", lambda: mean_in(linear, inside), lambda: linear[inside].mean(0))
    red, green, blue = frame.channels
    compare(
        "Highest channel",
        lambda: np.maximum(np.maximum(red, green), blue),
        lambda: frame.pixels.max(axis=2),
    )


def reading(phone_photo: Path) -> None:
    large, size = read_photo(phone_photo, max_side_px=1020).pixels, (640, 482)
    compare(
        "Shrinking by way of a whole ratio",
        lambda: area_averaged(large, size),
        lambda: cv2.resize(large, size, interpolation=cv2.INTER_AREA),
    )
    small = area_averaged(large, size)
    with Image.open(phone_photo) as image:
        profiles = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(*profiles, "RGB", "RGB")
        compare(
            "Colour profile as a matrix",
            lambda: as_srgb(small, "RGB", image, None),
            lambda: np.asarray(transform.apply(Image.fromarray(small))),
        )


def writing() -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.gamma(2, 20, (100_000, 4)).round(1)).assign(station="Roof")
    compare(
        "CSV, each distinct value spelled once",
        lambda: csv_text(table),
        lambda: table.to_csv(index=False, float_format="%.10g"),
        3,
    )


def leaving() -> None:
    def run(last: str) -> Work:
        code = f"import gc, pandas, visionair_client.device; {last}"
        return lambda: subprocess.run([sys.executable, "-c", code], check=True)

    compare("A short command that ends with gc.freeze", run("gc.freeze()"), run(""), 5)


def looking_ahead(photos: list[Observation]) -> None:
    """Threads save waiting, not work. With idle cores, the wait is the adding thread's own time."""

    def add(*, ahead: bool) -> None:
        with closing(Library()) as library:
            searches = library.searches(photos) if ahead else [None] * len(photos)
            for number, (seen, search) in enumerate(zip(photos, searches, strict=True)):
                library.add(str(number), "", seen, None, search)

    for name, clock in (("all threads", cpu_s), ("adding thread", time.thread_time)):
        title = f"Adding {len(photos)} photos with look-ahead, {name}"
        compare(title, lambda: add(ahead=True), lambda: add(ahead=False), 3, clock)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    seen = map(observed, manifest_sources(data / "milan/manifest.csv")[:200])
    photos = [photo for photo in seen if isinstance(photo, Observation) and not photo.refusal]
    looking_ahead(photos)
    cv2.setNumThreads(1)
    views([photo.pixels for photo in photos[:24]])
    features(photos[0].pixels)
    reading(data / "phone-photos/pixel6-ultrahdr-park.jpg")
    writing()
    leaving()


if __name__ == "__main__":
    main()
