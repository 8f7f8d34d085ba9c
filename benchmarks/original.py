"""VisionAir's 2020 result, rerun on its authors' own table under two splits.

python benchmarks/original.py "$VISIONAIR_TEST_DATA"
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold

from visionair_sim.evaluation.baselines import original_network

BLOCK_ROWS = 125
LEFT_OUT = {
    "all ten inputs": [],
    "without the image features": ["contrast", "entropy", "haze_degree"],
    "without the earlier reading": ["pm25_previous"],
}


def rmse_by_method(table: pd.DataFrame, folds: list[tuple[np.ndarray, np.ndarray]]) -> pd.Series:
    pm25 = table["pm25"].to_numpy()
    found = pd.DataFrame(np.nan, table.index, [*LEFT_OUT, "the mean"])
    for train, test in folds:
        for name, columns in LEFT_OUT.items():
            inputs = table.drop(columns=["pm25", *columns]).to_numpy()
            found.loc[test, name] = original_network(inputs[train], pm25[train], inputs[test], 0)
        found.loc[test, "the mean"] = pm25[train].mean()
    found["copy the earlier reading"] = table["pm25_previous"]
    return found.sub(pm25, axis=0).pow(2).mean().pow(0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    table = pd.read_csv(parser.parse_args().data / "visionair-delhi" / "features.csv")
    splits = {
        "random rows, 3 folds": KFold(3, shuffle=True, random_state=0).split(table),
        f"blocks of {BLOCK_ROWS} rows, 5 folds": GroupKFold(5).split(
            table, groups=table.index // BLOCK_ROWS
        ),
    }
    results = {name: rmse_by_method(table, list(folds)) for name, folds in splits.items()}
    print("RMSE in µg/m³", pd.DataFrame(results).round(1), sep="\n")


if __name__ == "__main__":
    main()
