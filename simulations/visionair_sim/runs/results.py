"""What a finished simulation leaves in its folder, and gives to its caller."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from io import StringIO
from pathlib import Path

import pandas as pd

from visionair_data.tables.writing import write_csv
from visionair_server.rounds.run_store import RoundRecord, RunStore
from visionair_sim.datasets.samples import short_names
from visionair_sim.evaluation import plots
from visionair_sim.evaluation.baselines import FEDERATED, UNTUNED
from visionair_sim.evaluation.scores import Scores, by_method, confusion, scores
from visionair_sim.runs.plan import Simulation
from visionair_sim.runs.preparation import devices_in, extra_devices

_OF_A_PHOTO = ["name", "site", "group", "device", "method", "pm25", "estimate", "low", "high"]
_OF_A_DEVICE = ["device", "method", "test_photos", "rmse", "mae", "coverage", "interval_score"]


@dataclass(frozen=True)
class Run:
    folder: Path
    synthetic: bool
    devices: int
    devices_reusing: int
    """Those of them that hold other devices' photos."""
    rounds: int
    training_photos: int
    test_photos: int
    refused_photos: int
    scores: dict[str, Scores]
    """On the held-out photos, by method."""
    before_change: Scores | None
    """The federated model's on the same photos, just before the scenario's change."""
    privacy: str
    epsilon_spent: float | None
    """By the run or, under the deployed protocol, by the private device that spent the most."""
    protocol: str

    @property
    def model(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def score_table(self) -> pd.DataFrame:
        """The scores, with a row for each method."""
        return pd.DataFrame.from_dict(self.scores, orient="index").rename_axis("method")

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each held-out photo and method."""
        return pd.read_csv(self.folder / "estimates.csv")

    @property
    def device_scores(self) -> pd.DataFrame:
        """A row for each device and method."""
        return pd.read_csv(self.folder / "devices.csv")

    @property
    def history(self) -> pd.DataFrame:
        """A row for each round."""
        with RunStore.open(self.folder, only_to_read=True) as store:
            return history_of(store.records())


def history_of(records: Sequence[RoundRecord]) -> pd.DataFrame:
    """Return a row for each round. Bytes are as the server sent and received them."""
    table = pd.DataFrame(map(asdict, records), columns=[item.name for item in fields(RoundRecord)])
    for name in ("dropped", "rejected"):
        table[name] = [sum(by_reason.values()) for by_reason in table[name]]
    return table.rename(columns={"number": "round", "epsilon": "epsilon_spent"})


def write_results(
    plan: Simulation, folder: Path, store: RunStore, table: pd.DataFrame, estimates: pd.DataFrame
) -> Run:
    """Write the tables and plots of a run that trained on `table`, and mark it as finished."""
    devices = table[~table["test"]].groupby("device").size().to_frame("training_photos")
    records, reusing = store.records(), extra_devices(plan, table)
    epsilon_spent = records[-1].epsilon
    if plan.deployed:
        devices = pd.read_json(StringIO(store.note("devices"))).rename_axis("device").join(devices)
        epsilon_spent = float(devices["epsilon_spent"].fillna(0).max())
    _write_tables(folder, devices, estimates)
    ours = estimates[estimates["method"] == FEDERATED]
    run = Run(
        folder=folder,
        synthetic=not plan.data,
        devices=devices_in(table) + reusing,
        devices_reusing=reusing,
        rounds=plan.rounds,
        training_photos=len(table) - len(ours),
        test_photos=len(ours),
        refused_photos=int(ours["refused"].sum()),
        scores=by_method(estimates[estimates["method"] != UNTUNED]),
        before_change=store.note("before_change"),
        privacy=plan.server_settings.privacy,
        epsilon_spent=epsilon_spent,
        protocol=plan.protocol,
    )
    photos = f"{short_names(plan.data) or 'Rendered city (synthetic)'}, {run.devices} devices"
    title = f"{photos}\n{plan.protocol}"
    plots.learning_curve(
        folder / "learning-curve.png", records, run.scores, title, plan.change_after
    )
    plots.estimate_against_truth(folder / "estimates.png", ours, title)
    plots.holdings(folder / "partition.png", table, f"{photos}; partition: {plan.partition}")
    for_dashboard = {
        "confusion": confusion(ours, "us"),
        "estimates": ours[["pm25", "estimate", "low", "high"]].round(1).to_dict("list"),
    }
    store.keep_note("results", asdict(run) | {"folder": None} | for_dashboard)
    return run


def _write_tables(folder: Path, devices: pd.DataFrame, estimates: pd.DataFrame) -> None:
    photos = estimates[[*_OF_A_PHOTO, "refused"]].rename(columns={"name": "photo"})
    write_csv(folder / "estimates.csv", photos.round(2))
    scored = pd.DataFrame(
        {"device": device, "method": method, "test_photos": len(rows)} | scores(rows)
        for (device, method), rows in estimates.groupby(["device", "method"], sort=False)
    )[_OF_A_DEVICE]
    write_csv(folder / "devices.csv", devices.reset_index().merge(scored, "outer").round(3))
