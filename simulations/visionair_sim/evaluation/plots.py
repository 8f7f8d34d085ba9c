"""The pictures that `simulate` and `evaluate` leave in their folders."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from visionair_model.storage.files import write_atomically
from visionair_server.rounds.run_store import RoundRecord
from visionair_sim.datasets.skew import LEVELS, levels_of, trainers_of
from visionair_sim.evaluation.baselines import FEDERATED
from visionair_sim.evaluation.scores import Scores

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _ORANGE = "#0072B2", "#D55E00"
_RIVALS = (
    *(("#56B4E9", (0, (3, 1, 1, 1, 1, 1))), ("#009E73", "--"), ("#E69F00", "-.")),
    *(("#CC79A7", ":"), ("#777777", (0, (6, 4)))),
)


def learning_curve(
    path: Path,
    records: Sequence[RoundRecord],
    final: dict[str, Scores],
    subject: str,
    change_after: int,
) -> None:
    axes = _axes(f"Held-out error by round\n{subject}", "Round", "RMSE (µg/m³)", (8, 4.8))
    errors = np.array([record.test_rmse for record in records], float)
    axes.plot(
        [record.number for record in records], errors, color=_BLUE, label="federated, shared model"
    )
    rivals = {name: found["rmse"] or 0 for name, found in final.items() if name != FEDERATED}
    if change_after:
        axes.axvline(change_after + 0.5, color="black", linewidth=0.8, label="the change")
    for (name, rmse), (colour, line) in zip(rivals.items(), _RIVALS[-len(rivals) :], strict=True):
        axes.axhline(rmse, color=colour, linestyle=line, label=f"{name}: {rmse:.1f}")
    # The first rounds' errors can be many times the rest, and may run off the top.
    axes.set_ylim(0, 1.15 * max(*rivals.values(), np.nanpercentile(errors, 75)))
    axes.legend(loc="lower left", ncols=3, fontsize="small", frameon=False)
    _save(axes, path)


def estimate_against_truth(path: Path, rows: pd.DataFrame, subject: str) -> None:
    title = f"Estimates on held-out photos\n{subject}"
    axes = _axes(title, "Label (µg/m³)", "Estimate and 90% interval (µg/m³)", (6.4, 6.4))
    top = 1.3 * max(rows["pm25"].max(), rows["estimate"].max(), 10)
    axes.plot([0, top], [0, top], color="black", linewidth=0.8)
    axes.vlines(rows["pm25"], rows["low"], rows["high"], color=_BLUE, alpha=0.1, linewidth=1)
    inside = rows["pm25"].between(rows["low"], rows["high"])
    for part, words, colour, marker in (
        (inside, "inside", _BLUE, "o"),
        (~inside, "outside", _ORANGE, "x"),
    ):
        label = f"label {words} the interval: {part.mean():.0%}"
        axes.scatter(
            rows["pm25"][part], rows["estimate"][part], 14, colour, marker=marker, label=label
        )
    ticks = [tick for tick in (0, 5, 10, 20, 50, 100, 200, 500, 1000) if tick < top]
    for set_scale, axis in ((axes.set_xscale, axes.xaxis), (axes.set_yscale, axes.yaxis)):
        set_scale("asinh", linear_width=10)
        axis.set_ticks(ticks)
        axis.set_major_formatter(ScalarFormatter())
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlim=(0, top), ylim=(0, top))
    axes.legend(loc="upper left", frameon=False)
    _save(axes, path)


def holdings(path: Path, table: pd.DataFrame, subject: str) -> None:
    """Plots each device's training photos by PM2.5 level, with the cleanest devices first."""
    training = table[~table["test"]]
    pm25, trainer = training["pm25"], trainers_of(training)
    level = levels_of(pm25.to_numpy())
    counts = pd.crosstab(trainer, level).loc[pm25.groupby(trainer).mean().sort_values().index]
    title = f"Who trains on what\n{subject}"
    axes = _axes(title, "Devices, in order of their mean label", "Photos", (8, 4.2))
    edges, below = np.arange(len(counts) + 1), np.zeros(len(counts))
    for number in np.unique(level):
        labels, photos = pm25[level == number], counts[number].to_numpy()
        colour, above = colormaps["cividis_r"](number / (LEVELS - 1)), below + photos
        words = f"{labels.min():.0f} to {labels.max():.0f}"
        axes.stairs(above, edges, baseline=below, fill=True, color=colour, label=words)
        below = above
    axes.set(xlim=(0, len(counts)), ylim=(0, None))
    axes.locator_params(integer=True)
    axes.legend(title="µg/m³", loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
    _save(axes, path)


def method_errors(path: Path, methods: dict[str, dict[str, Any]], subject: str) -> None:
    axes = _axes(
        f"Held-out error\n{subject}", "RMSE, with its 95% range over groups (µg/m³)", "", (8, 4.2)
    )
    for row, (name, found) in enumerate(methods.items()):
        colour = _BLUE if name == FEDERATED else "#777777"
        axes.hlines(row, *found["bootstrap_95"]["rmse"], color=colour)
        axes.plot(found["rmse"], row, "o", color=colour)
        axes.annotate(
            f"{found['rmse']:.1f}",
            (found["rmse"], row),
            (0, 6),
            textcoords="offset points",
            ha="center",
        )
    axes.set_yticks(range(len(methods)), list(methods))
    axes.set(xlim=(0, None), ylim=(len(methods) - 0.5, -0.7))
    _save(axes, path)


def aqi_confusion(path: Path, table: dict[str, Any], subject: str) -> None:
    axes = _axes(f"Categories of the {table['scale']}\n{subject}", "Estimate", "Label", (7.6, 6.4))
    counts = np.array(table["counts"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, str(count or ""), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(counts)), table["categories"], rotation=30, ha="right")
    axes.set_yticks(range(len(counts)), table["categories"])
    axes.grid(False)
    _save(axes, path)


def _axes(title: str, x_label: str, y_label: str, inches: tuple[float, float]) -> Axes:
    axes = Figure(figsize=inches, layout="constrained").subplots()
    # Titles hold file names, which must not be read as mathematics.
    axes.set_title(title, parse_math=False, fontsize="medium")
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return axes


def _save(axes: Axes, path: Path) -> None:
    picture = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(picture, format="png", dpi=120)
    write_atomically(path, picture.getvalue())
