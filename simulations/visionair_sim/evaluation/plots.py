"""The pictures that `simulate` and `evaluate` leave in their folders."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from visionair_model.storage.files import write_atomically
from visionair_server.rounds.run_store import RoundRecord
from visionair_sim.datasets.skew import LEVELS, levels_of, trainers_of
from visionair_sim.evaluation.baselines import FEDERATED
from visionair_sim.evaluation.scores import Scores

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_BLUE, _ORANGE = COLOURS[:2]
_RIVALS_LINES = ((0, (3, 1, 1, 1, 1, 1)), "--", "-.", ":", (0, (6, 4)))
STYLE: Any = {
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.grid": True,
    "grid.alpha": 0.2,
    "legend.frameon": False,
    "text.parse_math": False,  # titles and labels hold users' text
    "pdf.fonttype": 42,  # which journals ask for
    "svg.hashsalt": "visionair",  # so that the same figure gives the same file
}
_UNDATED = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def learning_curve(
    path: Path,
    records: Sequence[RoundRecord],
    final: dict[str, Scores],
    subject: str,
    change_after: int,
) -> None:
    errors = pd.Series({record.number: record.test_rmse for record in records}, dtype=float)
    rivals = {name: found["rmse"] or 0 for name, found in final.items() if name != FEDERATED}
    with _plot(path, f"Held-out error by round\n{subject}", (8, 4.8)) as axes:
        axes.plot(errors, color=_BLUE, label="federated, before devices' own tuning")
        if change_after:
            axes.axvline(change_after + 0.5, color="black", linewidth=0.8, label="the change")
        for number, (name, rmse) in enumerate(rivals.items()):
            line, colour = _RIVALS_LINES[number], COLOURS[1 + number]
            axes.axhline(rmse, color=colour, linestyle=line, label=f"{name}: {rmse:.1f}")
        # The first rounds' errors can be many times the rest, and may run off the top.
        top = 1.15 * max(*rivals.values(), errors.quantile(0.75))
        axes.set(xlabel="Round", ylabel="RMSE (µg/m³)", ylim=(0, top))
        axes.legend(loc="lower left", ncols=3, fontsize="small")


def estimate_against_truth(path: Path, rows: pd.DataFrame, subject: str) -> None:
    pm25, estimate = rows["pm25"], rows["estimate"]
    top, inside = 1.3 * max(*pm25, *estimate, 10), pm25.between(rows["low"], rows["high"])
    ticks = [tick for tick in (0, 5, 10, 20, 50, 100, 200, 500, 1000) if tick < top]
    with _plot(path, f"Estimates on held-out photos\n{subject}", (6.4, 6.4)) as axes:
        axes.plot([0, top], [0, top], color="black", linewidth=0.8)
        axes.vlines(pm25, rows["low"], rows["high"], color=_BLUE, alpha=0.1, linewidth=1)
        for part, words, colour, marker in (
            (inside, "inside", _BLUE, "o"),
            (~inside, "outside", _ORANGE, "x"),
        ):
            label = f"label {words} the interval: {part.mean():.0%}"
            axes.scatter(pm25[part], estimate[part], 14, colour, marker=marker, label=label)
        for set_scale, axis in ((axes.set_xscale, axes.xaxis), (axes.set_yscale, axes.yaxis)):
            set_scale("asinh", linear_width=10)
            axis.set_ticks(ticks, list(map(str, ticks)))
        axes.minorticks_off()
        axes.set(xlabel="Label (µg/m³)", xlim=(0, top))
        axes.set(ylabel="Estimate and 90% interval (µg/m³)", ylim=(0, top))
        axes.legend(loc="upper left")


def holdings(path: Path, table: pd.DataFrame, subject: str) -> None:
    """Plot each device's training photos by PM2.5 level, with the cleanest devices first."""
    training = table[~table["test"]]
    pm25, trainer = training["pm25"], trainers_of(training)
    level = levels_of(pm25.to_numpy())
    counts = pd.crosstab(trainer, level).loc[pm25.groupby(trainer).mean().sort_values().index]
    edges, below = np.arange(len(counts) + 1), np.zeros(len(counts))
    with _plot(path, f"Who trains on what\n{subject}", (8, 4.2)) as axes:
        for number in np.unique(level):
            labels, above = pm25[level == number], below + counts[number].to_numpy()
            colour = mpl.colormaps["cividis_r"](number / (LEVELS - 1))
            words = f"{labels.min():.0f} to {labels.max():.0f}"
            axes.stairs(above, edges, baseline=below, fill=True, color=colour, label=words)
            below = above
        axes.set(xlabel="Devices, in order of their mean label", xlim=(0, len(counts)))
        axes.set(ylabel="Photos", ylim=(0, None))
        axes.locator_params(integer=True)
        axes.legend(title="µg/m³", loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)


def method_errors(path: Path, methods: dict[str, dict[str, Any]], subject: str) -> None:
    with _plot(path, f"Held-out error\n{subject}", (8, 4.2)) as axes:
        for row, (name, found) in enumerate(methods.items()):
            colour, rmse = _BLUE if name == FEDERATED else "grey", found["rmse"]
            axes.hlines(row, *found["bootstrap_95"]["rmse"], color=colour)
            axes.plot(rmse, row, "o", color=colour)
            axes.text(rmse, row - 0.15, f"{rmse:.1f}", ha="center", va="bottom")
        axes.set(xlabel="RMSE, with its 95% range over groups (µg/m³)", xlim=(0, None))
        axes.set_yticks(range(len(methods)), list(methods))
        axes.set_ylim(len(methods) - 0.5, -0.7)


def aqi_confusion(path: Path, table: dict[str, Any], subject: str) -> None:
    counts = np.array(table["counts"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with _plot(path, f"Categories of the {table['scale']}\n{subject}", (7.6, 6.4)) as axes:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, str(count or ""), ha="center", va="center", color=colour)
        axes.set_xticks(range(len(counts)), table["categories"], rotation=30, ha="right")
        axes.set_yticks(range(len(counts)), table["categories"])
        axes.set(xlabel="Estimate", ylabel="Label")
        axes.grid(False)


def save(figure: Figure, path: Path) -> None:
    content, metadata = io.BytesIO(), _UNDATED[path.suffix]
    figure.savefig(content, format=path.suffix[1:], dpi=120, metadata=metadata)
    write_atomically(path, content.getvalue())


@contextmanager
def _plot(path: Path, title: str, inches: tuple[float, float]) -> Iterator[Axes]:
    """Give axes to draw on, and save them afterwards."""
    with mpl.rc_context(STYLE):
        figure = Figure(inches)
        yield figure.add_subplot(title=title)
        save(figure, path)
