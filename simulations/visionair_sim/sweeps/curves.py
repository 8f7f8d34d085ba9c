"""A sweep's figures: the error by round, and by each setting that is a number."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from visionair_sim.evaluation.plots import COLOURS, STYLE, save

Curve = tuple[Mapping[str, Any], pd.DataFrame]
"""Settings, and every round of the runs that have them."""
_LINES, _MARKERS = ("-", "--", "-.", ":"), "osD^v"
_SIDE_BY_SIDE = ("scenario", "partition")
_LOG_SCALE_FROM = 8
_LEGEND: Any = {"loc": "outside lower center", "fontsize": "small", "title_fontsize": "small"}


@mpl.rc_context(STYLE)
def save_figures(folder: Path, curves: Sequence[Curve], table: pd.DataFrame) -> None:
    """Plot the error by round, and by each number that varies among rows otherwise alike."""
    figures, settings = {"curves": _by_round(curves)}, list(curves[0][0])
    for name in settings:
        rows = table.assign(value=pd.to_numeric(table[name].astype(str), errors="coerce"))
        others = [one for one in settings if one != name]
        on_a_line = rows.groupby(_labels(rows, others))["value"].transform("nunique") > 1
        if on_a_line.any():
            rows = rows[on_a_line | rows["value"].isna()].sort_values("value", kind="stable")
            figures[f"error-by-{name.replace('_', '-')}"] = _by_setting(rows, name, others)
    for stem, figure in figures.items():
        figure.axes[0].set_ylabel("Held-out RMSE (µg/m³)" + ", synthetic" * any(table["synthetic"]))
        for suffix in ("svg", "pdf"):
            save(figure, folder / f"{stem}.{suffix}")


def _by_round(curves: Sequence[Curve]) -> Figure:
    names = list(curves[0][0])
    by_panel = [name for name in _SIDE_BY_SIDE if name in names and len(names) > 1][:1]
    by_line = [name for name in names if name not in by_panel]
    titles, labels = (
        list(dict.fromkeys(_label(settings, part) for settings, _ in curves))
        for part in (by_panel, by_line)
    )
    figure = Figure((max(6.4, 1 + 3.2 * len(titles)), 3.4 + 0.2 * len(labels)))
    panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    lines, tops = {}, []
    for settings, rounds in curves:
        axes = panels[titles.index(title := _label(settings, by_panel))]
        axes.set(title=title, xlabel="Round")
        number = labels.index(label := _label(settings, by_line))
        colour, line = COLOURS[number % len(COLOURS)], _LINES[number % len(_LINES)]
        errors = rounds.groupby("round")["test_rmse"].agg(["mean", "min", "max"])
        (lines[label or "federated"],) = axes.plot(errors["mean"], line, color=colour, lw=1.3)
        axes.fill_between(errors.index, errors["min"], errors["max"], fc=colour, alpha=0.18)
        # The first rounds' errors can be many times the rest, and may run off the top.
        tops.append(errors["max"].iloc[len(errors) // 10 :].max())
    lowest = min(rounds["test_rmse"].min() for _, rounds in curves)
    panels[0].set_ylim(0.97 * lowest, 1.05 * max(tops))
    figure.legend(lines.values(), lines, title="The mean over the runs, and their range", **_LEGEND)
    return figure


def _by_setting(table: pd.DataFrame, name: str, others: Sequence[str]) -> Figure:
    """Plot the error against the column `value`. A row that has none is a level line."""
    labels = _labels(table, [one for one in others if table[one].nunique(dropna=False) > 1])
    figure = Figure((6.4, 4 + 0.2 * labels.nunique()))
    axes, values = figure.subplots(), sorted(set(table["value"].dropna()))
    untrained = table.groupby("value")["no_rounds_rmse"]
    start_alike = untrained.nunique().max() == 1
    for number, (label, rows) in enumerate(table.groupby(labels, sort=False)):
        colour, marker = COLOURS[number % len(COLOURS)], _MARKERS[number % len(_MARKERS)]
        if len(along := rows.dropna(subset="value")):
            x, spread = along["value"], along["rmse_sd"].astype(float).fillna(0)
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
    figure.legend(title="The mean over the runs, and its standard deviation", **_LEGEND)
    return figure


def _labels(table: pd.DataFrame, names: Sequence[str]) -> "pd.Series[str]":
    labels = [_label(row, names) or "federated" for _, row in table.iterrows()]
    return pd.Series(labels, table.index)


def _label(settings: "Mapping[str, Any] | pd.Series[Any]", names: Sequence[str]) -> str:
    return ", ".join(f"{name}: {settings[name]}" for name in names if pd.notna(settings[name]))
