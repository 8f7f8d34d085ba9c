"""A run's estimates and each device's scores, as tables for a researcher."""

from io import StringIO
from pathlib import Path

import pandas as pd

from visionair_data.tables.writing import write_csv
from visionair_sim.evaluation.scores import scores

ESTIMATES_FILE, DEVICES_FILE = "estimates.csv", "devices.csv"
_OF_AN_ESTIMATE = ("name", "site", "group", "device", "method", "pm25", "estimate", "low", "high")
_SCORES = ["rmse", "mae", "coverage", "interval_score"]


def write_per_device(
    folder: Path, table: pd.DataFrame, found: pd.DataFrame, deployed: str | None
) -> pd.DataFrame:
    """Writes both tables and returns the devices. `deployed` is a deployed run's note of them."""
    rows = found[[*_OF_AN_ESTIMATE, "refused"]].rename(columns={"name": "photo"})
    write_csv(folder / ESTIMATES_FILE, rows.round(2))
    devices = table[~table["test"]].groupby("device").size().to_frame("training_photos")
    if deployed:
        devices = pd.read_json(StringIO(deployed)).rename_axis("device").join(devices)
    scored = pd.DataFrame(
        {"device": device, "method": method, "test_photos": len(own)} | scores(own)
        for (device, method), own in found.groupby(["device", "method"], sort=False)
    )[["device", "method", "test_photos", *_SCORES]]
    write_csv(folder / DEVICES_FILE, devices.reset_index().merge(scored, "outer").round(3))
    return devices
