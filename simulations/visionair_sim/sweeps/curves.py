"""A sweep's figures: the error by round, and by each setting that is a number."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from visionair_model.storage.files import write_atomically

Curve = tuple[Mapping[str, Any], pd.DataFrame]
"""Settings, and every round of the runs that have them."""
# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_LINES = ("-", "--", "-.", ":")
_MARKERS = "osD^v"
_SIDE_BY_SIDE = ("scenario", "partition")
_LOG_SCALE_FROM = 8
_STYLE: Any = {
    "text.parse_math": False,  # labels are users' text
    "pdf.fonttype": 42,  # which journals ask for
    "svg.hashsalt": "visionair",  # so that the same sweep writes the same file
}


def save_curves(folder: Path, curves: Sequence[Curve], *, synthetic: bool) -> None:
    with mpl.rc_context(_STYLE):
        _save(_figure(curves, synthetic), folder / "curves")


def save_errors_by_setting(folder: Path, table: pd.DataFrame, settings: Sequence[str]) -> None:
    """Plots the error against each number that varies among rows that are otherwise alike."""
    for name in settings:
        rows = table.assign(value=pd.to_numeric(table[name].astype(str), errors="coerce"))
        others = [one for one in settings if one != name]
        values = rows.groupby(_labels(rows, others))["value"].transform("nunique")
        if (on_a_line := values > 1).any():
            rows = rows[on_a_line | rows["value"].isna()].sort_values("value", kind="stable")
            with mpl.rc_context(_STYLE):
                figure = _by_setting(rows, name, others)
                _save(figure, folder / f"error-by-{name.replace('_', '-')}")


def _save(figure: Figure, stem: Path) -> None:
    for suffix, undated in (("svg", {"Date": None}), ("pdf", {"CreationDate": None})):
        figure.savefig(content := io.BytesIO(), format=suffix, metadata=undated)
        write_atomically(stem.with_suffix(f".{suffix}"), content.getvalue())


def _by_setting(table: pd.DataFrame, name: str, others: Sequence[str]) -> Figure:
    """Plots the error against the column `value`. A row that has none is a level line."""
    labels = _labels(table, [one for one in others if table[one].nunique(dropna=False) > 1])
    figure = Figure(figsize=(6.4, 4 + 0.2 * labels.nunique()), layout="constrained")
    axes, values = figure.subplots(), sorted(set(table["value"].dropna()))
    untrained = table.groupby("value")["no_rounds_rmse"]
    start_alike = untrained.nunique().max() == 1
    for number, (label, rows) in enumerate(table.groupby(labels, sort=False)):
        colour, along = _COLOURS[number % len(_COLOURS)], rows.dropna(subset="value")
        x, marker = along["value"], _MARKERS[number % len(_MARKERS)]
        if len(along):
            spread = along["rmse_sd"].astype(float).fillna(0)
            axes.errorbar(x, along["rmse"], spread, marker=marker, color=colour, label=label)
            if not start_alike:
                axes.plot(x, along["no_rounds_rmse"], ":", c=colour, label=f"{label}, no rounds")
        for rmse in rows.loc[rows["value"].isna(), "rmse"]:
            axes.axhline(rmse, color=colour, linestyle="--", label=f"{label}, without {name}")
    if start_alike:
        axes.plot(untrained.first(), ":", color="grey", label="no rounds")
    if values[0] > 0 and values[-1] >= _LOG_SCALE_FROM * values[0]:
        axes.set_xscale("log")
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.minorticks_off()
    axes.set_xlabel(name.replace("_", " ").capitalize())
    axes.set_ylabel("Held-out RMSE (µg/m³)" + ", synthetic" * bool(table["synthetic"].any()))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    figure.legend(
        loc="outside lower center",
        title="The mean over the runs, and its standard deviation",
        title_fontsize="small",
        fontsize="small",
        frameon=False,
    )
    return figure


def _figure(curves: Sequence[Curve], synthetic: bool) -> Figure:
    names = list(curves[0][0])
    by_panel = [name for name in _SIDE_BY_SIDE if name in names and len(names) > 1][:1]
    by_line = [name for name in names if name not in by_panel]
    panels, labels = (
        list(dict.fromkeys(_label(settings, part) for settings, _ in curves))
        for part in (by_panel, by_line)
    )
    inches = (max(6.4, 1 + 3.2 * len(panels)), 3.4 + 0.2 * len(labels))
    figure = Figure(figsize=inches, layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    lines, tops = {}, []
    for settings, rounds in curves:
        axes = all_axes[panels.index(_label(settings, by_panel))]
        number = labels.index(label := _label(settings, by_line))
        colour, line = _COLOURS[number % len(_COLOURS)], _LINES[number % len(_LINES)]
        errors = rounds.groupby("round")["test_rmse"].agg(["mean", "min", "max"])
        (lines[label or "federated"],) = axes.plot(
            errors["mean"], color=colour, linestyle=line, linewidth=1.3
        )
        axes.fill_between(errors.index, errors["min"], errors["max"], fc=colour, alpha=0.18)
        tops.append(errors["max"].iloc[len(errors) // 10 :].max())
    for axes, title in zip(all_axes, panels, strict=True):
        axes.set_title(title, fontsize="medium")
        axes.set_xlabel("Round")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    # The first rounds' errors can be many times the rest, and may run off the top.
    lowest = min(rounds["test_rmse"].min() for _, rounds in curves)
    all_axes[0].set_ylim(0.97 * lowest, 1.05 * max(tops))
    all_axes[0].set_ylabel("Held-out RMSE (µg/m³)" + ", synthetic" * synthetic)
    figure.legend(
        *(lines.values(), lines.keys()),
        loc="outside lower center",
        title="The mean over the runs, and their range",
        title_fontsize="small",
        fontsize="small",
        frameon=False,
    )
    return figure


def _labels(table: pd.DataFrame, names: Sequence[str]) -> "pd.Series[str]":
    labels = [_label(row, names) or "federated" for _, row in table.iterrows()]
    return pd.Series(labels, table.index)


def _label(settings: "Mapping[str, Any] | pd.Series[Any]", names: Sequence[str]) -> str:
    return ", ".join(f"{name}: {settings[name]}" for name in names if pd.notna(settings[name]))
