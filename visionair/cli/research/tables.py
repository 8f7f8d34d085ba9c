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


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, dense: bool = False) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=dense)
    for index, heading in enumerate(headings):
        result.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        result.add_row(*row)
    return result


def scores_table(
    scores: Mapping[str, Mapping[str, Any]], names: Sequence[str], ranged: Sequence[str] = ()
) -> Table:
    """Returns a row for each key of `scores`, with the bootstrap range of those `ranged`."""

    def cell(found: Mapping[str, Any], name: str) -> str:
        style = _HEADINGS[name][1]
        if found[name] is None:
            return ""
        if name not in ranged:
            return f"{found[name]:{style}}"
        low, high = found["bootstrap_95"][name]
        return f"{found[name]:{style}} ({low:{style}}, {high:{style}})"

    rows = ([key, *(cell(found, name) for name in names)] for key, found in scores.items())
    return table(["", *(_HEADINGS[name][0] for name in names)], rows)
