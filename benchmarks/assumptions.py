"""Chooses the estimator's free numbers on all real cameras but one, and scores them on that one.

    python benchmarks/assumptions.py "$VISIONAIR_TEST_DATA" MODEL

MODEL should have been trained on none of the cameras. A camera's score is the mean of its interval
scores with labels, with a usual level and with nothing.
"""

import argparse
import sys
from functools import cache
from pathlib import Path

import cameras
import numpy as np
import pandas as pd
from first_days import SITUATIONS, Measured, log_interval_score

from visionair_model.estimator import assumptions
from visionair_model.model.checkpoint import Checkpoint

CHOICES = {
    "ANY_AIR_PM25": (7, 10, 15, 20),
    "ANY_AIR_SPREAD": (0.7, 0.9, 1.1),
    "PLACE_SPREAD": (0.4, 0.55, 0.7),
    "MOST_WEEKS": (2, 4, 9),
    "FAR_SCENERY_CHANCE": (0.1, 0.3, 0.5),
    "FALSE_HAZE_REACH": (2, 4, 8, 1000),
    "RIGHT_LEVEL_CHANCE": (0, 0.2, 0.5),
    "GAIN_SPREAD": (0.05, 0.15, 0.3),
}
Settings = tuple[float, ...]


def assume(settings: Settings) -> None:
    """In every module that has imported them."""
    for module in [module for name, module in sys.modules.items() if name.startswith("visionair")]:
        for name, value in zip(CHOICES, settings, strict=True):
            if name in vars(module):
                setattr(module, name, value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()
    model = Checkpoint.load(arguments.model)
    tables = {name: Measured.of(one) for name, one in cameras.new_cameras(arguments.data).items()}
    shipped = tuple(getattr(assumptions, name) for name in CHOICES)

    @cache
    def scored(settings: Settings, camera: str) -> list[float]:
        assume(settings)
        return [log_interval_score(tables[camera].estimated(model, case)) for case in SITUATIONS]

    def chosen_on(names: list[str]) -> Settings:
        """By coordinate descent, from the first choice of each."""
        best = tuple(choices[0] for choices in CHOICES.values())
        for _ in range(2):
            for at, choices in enumerate(CHOICES.values()):
                tried = [(*best[:at], value, *best[at + 1 :]) for value in choices]
                best = min(tried, key=lambda one: np.mean([scored(one, name) for name in names]))
        return best

    chosen = {name: chosen_on([other for other in tables if other != name]) for name in tables}
    print(pd.DataFrame(chosen | {"none": chosen_on(list(tables)), "shipped": shipped}, CHOICES))
    results = {
        (name, case): scored(settings, name)
        for name in tables
        for case, settings in (("left out", chosen[name]), ("shipped", shipped))
    }
    print(pd.DataFrame.from_dict(results, "index", columns=SITUATIONS).round(2))


if __name__ == "__main__":
    main()
