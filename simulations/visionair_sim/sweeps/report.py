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
from visionair_server.dashboard.schema import Comparison, RunDetail, RunSummary, Variant
from visionair_sim.evaluation.baselines import NO_ROUNDS
from visionair_sim.runs.results import history_of
from visionair_sim.sweeps.curves import save_figures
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
    """Write `rounds.csv`, `table.csv`, `table.tex`, and the figures as SVG and PDF."""
    followed = {run.name: FollowedRun(run, run.name) for run in runs}
    write_atomically(folder / "rounds.csv", comparison_csv([*followed.values()]).encode())
    comparison = compared([run.detail() for run in followed.values()])
    histories, rows, curves = {}, [], []
    for variant in comparison.variants:
        for run in variant.runs:
            about = {"run": run.name} | variant.settings | {"seed": run.settings["seed"]}
            histories[run.name] = history_of(followed[run.name].records()).assign(**about)
        if averaged := _averaged(variant, comparison):
            settings, first = dict(variant.settings), averaged[0].settings
            if first.get("deployed") and "epsilon" in settings:  # Its devices always have a budget.
                settings["epsilon"] = settings["epsilon"] or DEVICE_EPSILON
            rounds = pd.concat(histories[run.name] for run in averaged)
            details = [followed[run.name].detail() for run in averaged]
            rows.append(settings | _scores(variant, details, rounds))
            curves.append((settings, rounds))
    table = pd.DataFrame(rows)
    if rows:
        write_csv(folder / "table.csv", table)
        write_atomically(folder / "table.tex", latex_table(table, comparison.differing).encode())
        save_figures(folder, curves, table)
    history = pd.concat(histories.values(), ignore_index=True)
    return Sweep(folder, list(runs), table, history, comparison)


def _averaged(variant: Variant, comparison: Comparison) -> list[RunSummary]:
    """Return the variant's runs whose seed and city its rivals have finished too."""

    def finished(one: Variant) -> dict[object, RunSummary]:
        runs = (run for run in one.runs if run.final)
        return {(r.settings.get("city"), r.settings["seed"], r.test_photos_id): r for r in runs}

    own = finished(variant)
    rivals = [theirs for theirs in map(finished, comparison.variants) if theirs.keys() & own]
    return [own[key] for key in own if all(key in one for one in rivals)] or [*own.values()]


def _scores(variant: Variant, runs: list[RunDetail], rounds: pd.DataFrame) -> dict[str, Any]:
    assert variant.final
    errors = [run.summary.final.rmse or 0 for run in runs if run.summary.final]
    untrained = [one.rmse for run in runs if (one := run.baselines.get(NO_ROUNDS))]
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
        **variant.final.model_dump(include={"mae", "r2", "coverage"}),
        "upload_mb": rounds["bytes_received"].sum() / len(runs) / 1e6,
        "download_mb": rounds["bytes_sent"].sum() / len(runs) / 1e6,
        "synthetic": runs[0].summary.synthetic,
        "test_photos_id": (variant.test_photos_id or "")[:8],
        "no_rounds_rmse": pd.Series(untrained).mean(),
        "protocol": runs[0].summary.protocol,
    }
