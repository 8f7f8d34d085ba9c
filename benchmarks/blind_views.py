"""False comfort at views that show next to nothing of the air: rendered ones, and real crops.

    python benchmarks/blind_views.py "$VISIONAIR_TEST_DATA"

Comfort is the share of unhealthy hours whose interval ends below half of the reading.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import cameras
import numpy as np
import pandas as pd
from first_days import SITUATIONS, Measured, figures

from visionair_client.features.observation import observe
from visionair_data.photos.photo import Photo, read_photo
from visionair_model.model.checkpoint import Checkpoint
from visionair_sim.datasets.samples import Sample, rendered_samples
from visionair_sim.world.city import FIRST_PHOTOS, ROOF_CAMERA, City

# The starter was trained on cities 1 to 48.
CITIES, CAMERAS_A_CITY = range(101, 181), 4
NEAR_KM, FARTHEST_PIXELS = 0.05, 600
CROPS = {
    "Evanston's wall": ("evanston", np.s_[:, 175:310]),
    "Evanston's left half": ("evanston", np.s_[:, :315]),
    "Evanston's walkway": ("evanston", np.s_[135:, :330]),
    "Evanston's trees": ("evanston", np.s_[:, 440:]),
    "The skyline camera's roof": ("skyline", np.s_[200:]),
}


def rendered_blind() -> list[cameras.NewCamera]:
    found = []
    for city, number in product(map(City, CITIES), range(CAMERAS_A_CITY)):
        depth_km = city.view(ROOF_CAMERA + number, 0).depth_km
        if np.sort(depth_km[np.isfinite(depth_km)])[-FARTHEST_PIXELS] < NEAR_KM:
            photos = rendered_samples(city, ROOF_CAMERA + number)
            parts = photos[:FIRST_PHOTOS], photos[FIRST_PHOTOS:]
            found.append(cameras.NewCamera(*parts, city.climate.median_pm25))
    return found


def cropped(camera: cameras.NewCamera, folder: Path, crop: object) -> cameras.NewCamera:
    def crop_of(sample: Sample) -> Sample:
        pixels = np.ascontiguousarray(read_photo(folder / sample.name).pixels[crop])
        return replace(sample, seen=observe(Photo(pixels), sample.seen.conditions), cached=False)

    return camera._replace(first=[*map(crop_of, camera.first)], later=[*map(crop_of, camera.later)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, model = parser.parse_args().data, Checkpoint.load()
    real, rendered = cameras.new_cameras(data), rendered_blind()
    views = {f"{len(rendered)} rendered views (synthetic)": rendered} | {
        name: [cropped(real[site], data / "chicago", crop)] for name, (site, crop) in CROPS.items()
    }
    results = {}
    for name, some in views.items():
        tables = [Measured.of(camera) for camera in some]
        later = pd.concat(one.table[one.table["test"]] for one in tables)
        for situation in SITUATIONS:
            rows = pd.concat(one.estimated(model, situation) for one in tables)
            results[name, situation] = figures(rows, later) if len(rows) else {"answered": 0}
    shown = pd.DataFrame.from_dict(results, "index")[["answered", "coverage", "comfort"]]
    print(shown.astype(float).round(3).to_string())


if __name__ == "__main__":
    main()
