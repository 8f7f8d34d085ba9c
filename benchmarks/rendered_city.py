"""How fast cities render, what they hold, and how their photos compare with real ones.

Run: python benchmarks/rendered_city.py
"""

import os
import time
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from visionair_client.features.frame import frame_of
from visionair_client.features.photo_features import photo_features
from visionair_client.features.refusals import refusal
from visionair_client.features.sky import find_sky
from visionair_data.photos.photo import read_photo
from visionair_model.conditions import Conditions
from visionair_sim.world.city import City, Moment
from visionair_sim.world.scene import Kind, Scene

DATA = Path(os.environ.get("VISIONAIR_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
SEEDS, PHONES = range(1, 61), range(5)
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


def time_to_render(name: str, cities: Iterable[City], phones: range) -> None:
    started = time.process_time()
    photos = sum(len(city.shots(phone)) for city in cities for phone in phones)
    each_ms = 1000 * (time.process_time() - started) / photos
    print(f"{name}: {photos} photos, {each_ms:.1f} ms of CPU each")


def place(city: City) -> dict[str, bool]:
    usual_pm25, year = city.climate.median_pm25, city.year
    wet_share = float(np.mean(year.weather["precip_mm"] > 0.1))
    return {
        "usual PM2.5 under 10": usual_pm25 < 10,
        "usual PM2.5 over 35": usual_pm25 > 35,
        "mountainous": city.terrain.mountain_share > 0.5,
        "coastal": city.terrain.sea_share > 0.5,
        "rain in over 15% of hours": wet_share > 0.15,
        "rain in under 3% of hours": wet_share < 0.03,
        "a week of lying snow": sum(year.snow(24 * day).cover > 0.5 for day in range(365)) >= 7,
        "smoke episodes": city.climate.smoke_episodes > 0,
    }


def sights(city: City, moment: Moment, scene: Scene) -> dict[str, bool]:
    air, sun = moment.air, moment.sun
    assert moment.conditions.taken_at
    hour = int((moment.conditions.taken_at - city.climate.start).total_seconds() / 3600)
    turn_deg = abs((sun.azimuth_deg - scene.heading_deg + 180) % 360 - 180)
    return {
        "any": True,
        "mountains": Kind.MOUNTAIN in scene.kind,
        "sea": Kind.SEA in scene.kind,
        "rain": air.precip_mm - air.snow_mm > 0.1,
        "falling snow": air.snow_mm > 0.1,
        "lying snow": moment.snow.cover > 0.5,
        "fog": air.fog_per_km > 0,
        "mountains in cloud": scene.height_km.max() > air.cloud_base_km,
        "facing a low sun": air.cloud_cover < 0.5 and max(turn_deg, sun.elevation_deg) < 30,
        "smoke": city.year.smoke.pm25[hour] > city.year.pm25[hour] / 2,
        "humid smog": air.pm25 > 35 and air.humidity_pct > 75,
    }


def census(cities: list[City]) -> None:
    """How common each kind of place and photo is, and how often the product refuses the photo."""
    print((100 * pd.DataFrame(map(place, cities)).mean()).round().to_string())
    rows, truths = [], []
    for city, phone in product(cities, PHONES):
        scene = city.view(phone, 0)
        for moment, shot in zip(city.moments(phone), city.shots(phone), strict=True):
            if moment.view == 0:
                frame = frame_of(read_photo(shot.jpeg).pixels)
                refused = refusal(frame, find_sky(frame), shot.conditions, None) is not None
                rows.append(sights(city, moment, scene))
                truths.append({"refused": refused, "pm25": moment.air.pm25})
    truth = pd.DataFrame(truths)
    kinds = {
        name: {
            "% of photos": 100 * has.mean(),
            "% refused": 100 * truth["refused"][has].mean(),
            "median PM2.5": truth["pm25"][has].median(),
        }
        for name, has in pd.DataFrame(rows).items()
    }
    print(pd.DataFrame(kinds).T.round(1).to_string())


def main() -> None:
    cv2.setNumThreads(1)
    cities = [City(seed) for seed in SEEDS]
    time_to_render("city 0", [City(0)], range(40))
    time_to_render("other cities", cities[:10], PHONES)
    census(cities)

    shots = (shot for city in cities for phone in PHONES for shot in city.shots(phone)[::8])
    samples: dict[str, list[Sample]] = {
        "synthetic": [(s.jpeg, s.conditions, s.pm25) for s in shots]
    }
    if DATA.is_dir():
        samples |= {name: real(name) for name in ("milan", "india-nepal")}
        samples["vancouver"] = real("vancouver")[::7]
    tables = {name: summary(name, rows) for name, rows in samples.items()}
    print(pd.concat(tables, axis=1).round(2).to_string())


if __name__ == "__main__":
    main()
