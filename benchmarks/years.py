"""What a library costs at 500 frames, and at the 50,000 of a year at one every five minutes.

    python benchmarks/years.py "$VISIONAIR_TEST_DATA"

The frames are Milan's, repeated under other times. Times are CPU times. Needs Linux.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import health
import pandas as pd
from fastapi import FastAPI
from fastapi.testclient import TestClient

from visionair_client.device import LIBRARY_FILE, Device
from visionair_client.library.details import Details, conditions_from
from visionair_client.library.entry_store import described
from visionair_client.library.library import Library
from visionair_client.page import history_routes

FRAMES_A_DAY = 137
FIRST_DAY = datetime(2025, 6, 1, 5, 30, tzinfo=UTC)
COPIED = ("view", "known_view", "revision", "placement", "features", "view_features")


def moment(frame: int) -> datetime:
    return FIRST_DAY + timedelta(days=frame // FRAMES_A_DAY, minutes=5 * (frame % FRAMES_A_DAY))


def multiply(home: Path, frames: int) -> None:
    """Replace the library's photos by so many frames, thinned as `take_frame` thins them."""
    with closing(Library(home / LIBRARY_FILE)) as library, library.change():
        photos = library.photos
        real = [(photos.row(entry.id), photos.picture(entry.id)) for entry in library.entries()]
        photos.remove(photos.ids())
        for frame in range(frames):
            row, when = real[frame // 12 % len(real)][0], moment(frame)
            known = replace(conditions_from(json.loads(row["conditions"])), taken_at=when)
            columns = {name: row[name] for name in COPIED} | {"name": f"{when:%Y%m%d-%H%M}.jpg"}
            columns |= {"frame_size": "640×332", "pm25": row["pm25"], "label": row["pm25"]}
            photos.insert(f"{frame:016}", columns | described(Details(known), known, when.date()))
            photos.keep_picture(f"{frame:016}", b"-")
            if frame % 500 == 499:
                library.frames.thin()
        for frame in range(frames):
            if photos.picture(f"{frame:016}"):
                photos.keep_picture(f"{frame:016}", real[frame // 12 % len(real)][1])
        library._db.execute("UPDATE views SET photos = ?1, learned_from = ?1", (frames,))
    Device(home).close()  # which reviews the labels


def median_s(jobs: Iterable, work: Callable) -> float:
    times = []
    for job in jobs:
        started = time.process_time()
        work(job)
        times.append(time.process_time() - started)
    return statistics.median(times)


def command(home: Path, *arguments: object) -> tuple[float, float]:
    """Seconds of CPU, and megabytes at the peak."""
    # A child's peak would start from that of this large process, so a small one goes between.
    program = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=-3); "
        "_, status, used = os.wait4(child.pid, 0); assert not status; "
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
    )
    line = [sys.executable, "-c", program, sys.executable, "-m", "visionair", *map(str, arguments)]
    found = subprocess.check_output(line, env=os.environ | {"VISIONAIR_HOME": str(home)})
    return tuple(map(float, found.split()))


def costs(home: Path, frames: int, sources: list) -> dict[str, float]:
    found = {"library, MB": (home / LIBRARY_FILE).stat().st_size / 1e6}
    days_on = frames // FRAMES_A_DAY + 1
    new = [
        replace(
            s, conditions=replace(s.conditions, taken_at=moment(days_on * FRAMES_A_DAY + 40 + i))
        )
        for i, s in enumerate(sources[:40])
    ]
    with Device(home) as device:

        def take(source: object) -> None:
            assert device.take_frame(source).view == "calibrated"

        found["new frame, s"] = median_s((replace(s, pm25=None) for s in new[:20]), take)
        found["new frame with a label, s"] = median_s(new[20:], take)
    runs = [command(home, "estimate", sources[0].photo) for _ in range(3)]
    found["estimate, s"], found["estimate, MB"] = map(statistics.median, zip(*runs, strict=True))
    (app := FastAPI()).include_router(history_routes.routes(home))
    with TestClient(app) as page:
        found["History, s"] = median_s(["/views"] * 3, page.get)
        found["History, MB sent"] = len(page.get("/views").raise_for_status().content) / 1e6
    found["forget one, s"] = command(home, "forget", f"{frames - 1:016}")[0]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    sources, results = health.daylight(parser.parse_args().data / "milan/manifest.csv"), {}
    with tempfile.TemporaryDirectory() as scratch:
        with Device(real := Path(scratch, "real")) as device:
            device.add(sources)
        for frames in (500, 50_000):
            multiply(home := shutil.copytree(real, Path(scratch, str(frames))), frames)
            results[frames] = costs(home, frames, sources)
    table = pd.DataFrame(results)
    print(table.assign(ratio=table[50_000] / table[500]).round(3).to_string())


if __name__ == "__main__":
    main()
