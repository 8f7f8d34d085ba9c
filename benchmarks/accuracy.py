"""A real camera's held-out accuracy, as `visionair evaluate --seeds 3` gives it.

    python benchmarks/accuracy.py "$VISIONAIR_TEST_DATA" milan
    python benchmarks/accuracy.py "$VISIONAIR_TEST_DATA" vancouver

Milan's models are also tested on mishandled copies of its photos.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cameras
import numpy as np
import pandas as pd

from visionair_client.features.observation import observe
from visionair_data.photos.photo import Photo, read_photo
from visionair_sim.datasets.alterations import shaken
from visionair_sim.datasets.samples import Sample
from visionair_sim.evaluation.baselines import FEDERATED
from visionair_sim.evaluation.cross_validation import cross_validate
from visionair_sim.evaluation.plan import CrossValidation
from visionair_sim.evaluation.scores import with_bootstrap

MARK = " shaken, stops: "


def mishandled(sample: Sample, folder: Path, stops: int, rng: np.random.Generator) -> Sample:
    pixels = shaken(read_photo(folder / sample.name, max_side_px=None).pixels, rng, stops)
    seen = observe(Photo(pixels), sample.seen.conditions)
    return replace(sample, name=f"{sample.name}{MARK}{stops:+}", seen=seen, scored_only=True)


def row(rows: pd.DataFrame) -> dict[str, object]:
    found = with_bootstrap(rows)
    low, high = found.pop("bootstrap_95")["rmse"]
    shares = {"refused": rows["refused"].mean(), "known_view": (rows["view"] >= 0).mean()}
    return found | shares | {"rmse_95": f"{low:.1f}-{high:.1f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("camera", choices=["milan", "vancouver"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.camera == "milan":
        folder, rng = arguments.data / "milan", np.random.default_rng(0)
        samples = cameras.milan(arguments.data)
        samples += [mishandled(s, folder, by, rng) for s in samples if s.scorable for by in (-1, 1)]
    else:
        samples = cameras.around_midday(cameras.vancouver(arguments.data))
    found = cross_validate(samples, CrossValidation(seeds=arguments.seeds))
    found["change"] = found["name"].str.partition(MARK)[2]

    plain, ours = found[found["change"] == ""], found[found["method"] == FEDERATED]
    print(f"{plain['name'].nunique()} photos, {plain['devices'].min()} or more devices")
    for parts in (
        plain.groupby("method", sort=False),
        ours[ours["change"] == ""].groupby("seed"),
        ours.groupby("change"),
    ):
        table = pd.DataFrame.from_dict({name: row(rows) for name, rows in parts}, orient="index")
        print(table.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
