"""Scores as tables for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table

_HEADINGS = {
    "photos": ("photos", "d"),
    "refused_share": ("refused", ".0%"),
    "rmse": ("RMSE", ".1f"),
    "mae": ("MAE", ".1f"),
    "r2": ("R²", ".2f"),
    "slope": ("slope", ".2f"),
    "intercept": ("intercept", ".1f"),
    "coverage": ("in 90% interval", ".0%"),
    "width": ("width", ".1f"),
    "interval_score": ("interval score", ".1f"),
    "episode_photos": ("episode\nphotos", "d"),
    "caught": ("caught", ".0%"),
    "episode_coverage": ("in 90%\ninterval", ".0%"),
    "episode_mean_estimate": ("mean\nestimate", ".1f"),
    "episode_mean_label": ("mean\nlabel", ".1f"),
    "false_alarms": ("false\nalarms", ".1%"),
}


def table(headings: Sequence[Any], rows: Iterable[Sequence[Any]], *, dense: bool = False) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=dense)
    for index, heading in enumerate(headings):
        result.add_column(str(heading), justify="right" if index else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(str, row))
    return result


def scores_table(
    scores: Mapping[str, Mapping[str, Any]], names: Sequence[str], ranged: Sequence[str] = ()
) -> Table:
    """Return a row for each key of `scores`, with the bootstrap range of those `ranged`."""

    def score(found: Mapping[str, Any], name: str) -> str:
        style = _HEADINGS[name][1]
        if name not in ranged or found[name] is None:
            return cell(found[name], style)
        low, high = found["bootstrap_95"][name]
        return f"{found[name]:{style}} ({low:{style}}, {high:{style}})"

    rows = ([key, *(score(found, name) for name in names)] for key, found in scores.items())
    return table(["", *(_HEADINGS[name][0] for name in names)], rows)


def cell(value: float | None, style: str) -> str:
    return "" if value is None else f"{value:{style}}"
