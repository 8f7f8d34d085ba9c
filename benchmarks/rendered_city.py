"""How fast the city renders, and how its photos compare with real ones on the product's features.

Run: python benchmarks/rendered_city.py
"""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import pandas as pd

from visionair_client.features.frame import frame_of
from visionair_client.features.photo_features import photo_features
from visionair_client.features.refusals import refusal
from visionair_client.features.sky import find_sky
from visionair_data.photos.photo import read_photo
from visionair_model.conditions import Conditions
from visionair_sim.world.city import City

DATA = Path(os.environ.get("VISIONAIR_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
Sample = tuple[Path | bytes, Conditions, float]


def real(name: str) -> list[Sample]:
    rows = pd.read_csv(DATA / name / "manifest.csv").to_dict("records")
    return [
        (
            DATA / name / row["photo"],
            Conditions(pd.Timestamp(row["taken_at"]).to_pydatetime(), row["lat"], row["lon"]),
            row["pm25"],
        )
        for row in rows
    ]


def summary(name: str, samples: Iterable[Sample]) -> pd.DataFrame:
    rows, refused = [], 0
    for source, conditions, pm25 in samples:
        photo = read_photo(source)
        frame = frame_of(photo.pixels)
        sky = find_sky(frame)
        if refusal(frame, sky, conditions, photo.metadata.exposure_ev100):
            refused += 1
        else:
            rows.append(photo_features(frame, sky) | {"pm25": pm25})
    print(f"{name}: {len(rows)} photos, and {refused} refused")
    table = pd.DataFrame(rows)
    spread = table.quantile([0.1, 0.5, 0.9]).T
    return spread.assign(spearman=table.corr("spearman")["pm25"])


def main() -> None:
    cv2.setNumThreads(1)
    city, started = City(0), time.process_time()
    photos = sum(len(city.shots(phone)) for phone in range(100))
    print(f"{photos} photos, {1000 * (time.process_time() - started) / photos:.1f} ms of CPU each")

    shots = (shot for phone in range(100) for shot in City(phone // 5).shots(phone)[::4])
    samples: dict[str, list[Sample]] = {
        "synthetic": [(s.jpeg, s.conditions, s.pm25) for s in shots]
    }
    if DATA.is_dir():
        samples |= {name: real(name) for name in ("milan", "india-nepal")}
    tables = {name: summary(name, rows) for name, rows in samples.items()}
    print(pd.concat(tables, axis=1).round(2).to_string())


if __name__ == "__main__":
    main()
