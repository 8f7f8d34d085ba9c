"""How quickly photos become estimates and features, each beside its peer.

    python benchmarks/estimating.py DATA [warm] [process] [folder]

Rivals take turns, and each figure is a median. Needs Linux, two cores and a quiet machine.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

import visionair
from visionair_client.device import Device
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.photo import read_photo
from visionair_data.photos.source import Source
from visionair_sim.datasets.alterations import jpeg_of, shaken

PHONE_PHOTO = "phone-photos/pixel6-ultrahdr-park.jpg"
MILAN_DAY = "20250220"
LARGE_PHOTOS = 120
VISIONAIR = (sys.executable, "-m", "visionair")
# A child's peak memory starts from its parent's, so a small parent has to stand in between.
PEAK_KB = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def enlarge(webcam: Path, out: Path) -> Path:
    """To 12 megapixels, with a sensor's grain, and with a clock and GPS but no offset."""
    pixels = cv2.resize(cv2.imread(str(webcam)), (4810, 2495), interpolation=cv2.INTER_CUBIC)
    grain = np.random.default_rng(0).standard_normal(pixels.shape[:2], np.float32)
    grain = cv2.merge([7 * cv2.GaussianBlur(grain, (0, 0), 0.6)] * 3)
    pixels = cv2.add(pixels, grain, dtype=cv2.CV_8U)
    exif, n = Image.Exif(), webcam.stem
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{n[:4]}:{n[4:6]}:{n[6:8]} {n[9:11]}:00:00"
    place = exif.get_ifd(IFD.GPSInfo)
    place |= {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (45.0, 31.0, 12.0)}
    place |= {GPS.GPSLongitudeRef: "E", GPS.GPSLongitude: (9.0, 12.0, 0.0)}
    Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)).save(out, quality=95, exif=exif)
    return out


def libraries(data: Path, scratch: Path) -> dict[str, Path]:
    """Homes that know both photos' views: Milan from other days, the park from shaken copies."""
    rng, park = np.random.default_rng(0), read_photo(data / PHONE_PHOTO).pixels
    parks = [Source(jpeg_of(shaken(park, rng, 0)), f"park-{n}") for n in range(3)]
    milan = [s for s in manifest_sources(data / "milan/manifest.csv") if MILAN_DAY not in s.name]
    india = manifest_sources(data / "india-nepal/manifest.csv")
    homes = {}
    for name, sources in (("small", parks + milan[::12]), ("large", parks + milan + india)):
        with Device(scratch / name) as device:
            device.add(sources)
            entries = device.entries()
        views = {entry.view for entry in entries} - {None}
        homes[f"{len(entries)} photos, {len(views)} views"] = scratch / name
    return homes


def medians_s(rivals: list[Callable[[], object]], turns: int) -> list[float]:
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(turns):
        for rival, taken in zip(rivals, times, strict=True):
            started = time.perf_counter()
            rival()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken) for taken in times]


def run(home: Path, *command: object) -> bytes:
    environment = os.environ | {"VISIONAIR_HOME": str(home)}
    return subprocess.run(
        list(map(str, command)), env=environment, check=True, capture_output=True
    ).stdout


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def warm(photos: dict[str, Path], homes: dict[str, Path]) -> None:
    """Through the Python API, which opens the library and loads the model on every call."""
    for library, home in homes.items():
        os.environ["VISIONAIR_HOME"] = str(home)
        for name, photo in photos.items():
            if visionair.estimate(photo)[0].view not in ("known", "calibrated"):
                sys.exit(f"{name}: its view was not recognised")
            rivals = [partial(visionair.estimate, photo), partial(cv2.imread, str(photo))]
            ours_s, peer_s = medians_s(rivals, 21)
            row(
                f"Warm estimate: {name}, {photo.stat().st_size / 1e6:.1f} MB; {library}",
                f"{1e3 * ours_s:.0f} ms",
                f"`cv2.imread` {1e3 * peer_s:.0f} ms",
                f"{ours_s / peer_s:.2f} of it",
            )


def process(photo: Path, homes: dict[str, Path]) -> None:
    estimate = (*VISIONAIR, "estimate", photo)
    rivals = [partial(run, home, *estimate) for home in homes.values()]
    rivals.append(partial(run, photo.parent, sys.executable, "-c", "import tensorflow"))
    medians_s(rivals, 1)  # compiles the bytecode
    *ours, peer_s = medians_s(rivals, 5)
    for (library, home), ours_s in zip(homes.items(), ours, strict=True):
        peak_mb = int(run(home, sys.executable, "-c", PEAK_KB, *estimate)) * 1024 / 1e6
        row(
            f"`visionair estimate`, whole process; {library}",
            f"{ours_s:.2f} s, {peak_mb:.0f} MB",
            f"`import tensorflow` {peer_s:.2f} s",
            f"{ours_s / peer_s:.2f} of it",
        )


def folder(name: str, photos: Path, home: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))
    tables = set()

    def features(count: int, *, cached: bool = False) -> None:
        # Moving a cache aside takes no time to speak of, and deleting it would.
        if not cached and home.exists():
            home.rename(Path(tempfile.mkdtemp(dir=home.parent), "used"))
        pinned = ("taskset", "-c", ",".join(map(str, cores[:count])))
        tables.add(run(home, *pinned, *VISIONAIR, "dataset", "features", photos))

    run(home, *VISIONAIR, "dataset", "features", min(photos.iterdir()))  # compiles the bytecode
    rivals = [partial(features, 1), partial(features, 2), partial(features, 2, cached=True)]
    one_s, two_s, again_s = medians_s(rivals, 3)
    if len(tables) > 1:
        sys.exit(f"{name}: the runs gave different features")
    work = f"Features of {len(list(photos.iterdir()))} {name}"
    row(f"{work}, two cores", f"{two_s:.1f} s", f"One core {one_s:.1f} s", f"{one_s / two_s:.2f}×")
    row(f"{work}, again", f"{again_s:.1f} s", f"First run {two_s:.1f} s", f"{two_s / again_s:.1f}×")


def main(data: Path, parts: list[str], scratch: Path) -> None:
    # As after an installation, and as in a user's shell.
    os.environ.setdefault("PYTHONPYCACHEPREFIX", str(scratch / "bytecode"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    webcam = data / "milan/photos"
    row("Work", "VisionAir", "Peer", "Ratio")
    print("|---|---|---|---|")
    if "warm" in parts or "process" in parts:
        homes = libraries(data, scratch)
        milan = enlarge(webcam / f"{MILAN_DAY}-1200.jpg", scratch / "milan.jpg")
    if "warm" in parts:
        warm({"a Pixel 6 photo": data / PHONE_PHOTO, "Milan enlarged": milan}, homes)
    if "process" in parts:
        process(milan, {"empty device": scratch / "empty", **homes})
    if "folder" in parts:
        folder("Milan photos", webcam, scratch / "home")
        (large := scratch / "enlarged").mkdir()
        for photo in sorted(webcam.glob("*-1[0-5]00.jpg"))[:LARGE_PHOTOS]:
            enlarge(photo, large / photo.name)
        folder("enlarged to 12 megapixels", large, scratch / "home")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), sys.argv[2:] or ["warm", "process", "folder"], Path(temporary))
