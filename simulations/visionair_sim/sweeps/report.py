"""A sweep's results as tables and a figure, ready for a paper."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import stdev
from typing import Any

import pandas as pd

from visionair_data.tables.writing import write_csv
from visionair_model.protocol.accounting import DEVICE_EPSILON
from visionair_model.storage.files import write_atomically
from visionair_server.dashboard.comparison import compared, comparison_csv
from visionair_server.dashboard.run_follower import FollowedRun
from visionair_server.dashboard.schema import Comparison, RunSummary, Variant
from visionair_sim.evaluation.baselines import NO_ROUNDS
from visionair_sim.runs.round_table import history_of
from visionair_sim.runs.simulate import stored_plan
from visionair_sim.sweeps.curves import save_curves, save_errors_by_setting
from visionair_sim.sweeps.latex import latex_table


@dataclass(frozen=True, eq=False)
class Sweep:
    folder: Path
    runs: list[Path] = field(repr=False)
    table: pd.DataFrame
    """A row for each setting: the mean over its seeds and cities."""
    history: pd.DataFrame = field(repr=False)
    """A row for each round of each run, with the settings in which the runs differ."""
    comparison: Comparison = field(repr=False)

    @property
    def failed(self) -> list[Path]:
        variants = self.comparison.variants
        return [self.folder / run.name for one in variants for run in one.runs if not run.final]


def reported(folder: Path, runs: Sequence[Path]) -> Sweep:
    """Writes `rounds.csv`, `table.csv`, `table.tex`, and the figures as SVG and PDF."""
    followed = [FollowedRun(run, run.name) for run in runs]
    write_atomically(folder / "rounds.csv", comparison_csv(followed).encode())
    comparison = compared([run.detail() for run in followed])
    histories = {run.name: history_of(run.records()) for run in followed}
    before = {run.name: run.detail().baselines.get(NO_ROUNDS) for run in followed}
    plans = {run.name: stored_plan(run.folder) for run in followed}
    names, rows, curves = comparison.differing, [], []
    for variant in comparison.variants:
        if averaged := _averaged(variant, comparison):
            rounds = pd.concat(histories[run.name] for run in averaged)
            unlearned = pd.Series([one.rmse for run in averaged if (one := before[run.name])])
            plan, settings = plans[averaged[0].name], dict(variant.settings)
            if plan.deployed and "epsilon" in settings:  # A deployed device always has a budget.
                settings["epsilon"] = plan.settings.epsilon or DEVICE_EPSILON
            about = {"no_rounds_rmse": unlearned.mean(), "protocol": plan.protocol}
            rows.append(settings | _scores(variant, averaged, rounds) | about)
            curves.append((settings, rounds))
    table = pd.DataFrame(rows)
    if rows:
        write_csv(folder / "table.csv", table)
        write_atomically(folder / "table.tex", latex_table(table, names).encode())
        save_curves(folder, curves, synthetic=bool(table["synthetic"].any()))
        save_errors_by_setting(folder, table, names)
    history = pd.concat(
        (
            histories[run.name].assign(
                run=run.name, **variant.settings | {"seed": run.settings["seed"]}
            )
            for variant in comparison.variants
            for run in variant.runs
        ),
        ignore_index=True,
    )
    return Sweep(folder, list(runs), table, history, comparison)


def _averaged(variant: Variant, comparison: Comparison) -> list[RunSummary]:
    """Returns the variant's runs whose seed and city its rivals have finished too."""

    def finished(one: Variant) -> dict[tuple[Any, ...], RunSummary]:
        return {
            (run.settings.get("city"), run.settings["seed"], run.test_photos_id): run
            for run in one.runs
            if run.final
        }

    own = finished(variant)
    rivals = [theirs for theirs in map(finished, comparison.variants) if theirs.keys() & own]
    return [own[luck] for luck in own if all(luck in one for one in rivals)] or [*own.values()]


def _scores(variant: Variant, runs: list[RunSummary], rounds: pd.DataFrame) -> dict[str, Any]:
    assert variant.final
    errors = [run.final.rmse or 0 for run in runs if run.final]
    gap = variant.behind_best
    low, high = gap.interval if gap and gap.interval else (None, None)
    return {
        "runs": len(runs),
        "rmse": variant.final.rmse,
        "rmse_sd": stdev(errors) if len(errors) > 1 else None,
        "gap": gap and gap.share,
        "gap_low": low,
        "gap_high": high,
        "rmse_on_the_way": variant.mean_rmse,
        "mae": variant.final.mae,
        "r2": variant.final.r2,
        "coverage": variant.final.coverage,
        "upload_mb": rounds["bytes_received"].sum() / len(runs) / 1e6,
        "download_mb": rounds["bytes_sent"].sum() / len(runs) / 1e6,
        "synthetic": runs[0].synthetic,
        "test_photos_id": (variant.test_photos_id or "")[:8],
    }
