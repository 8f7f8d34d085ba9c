"""A sweep's table in LaTeX. It needs only the package booktabs."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "\n": " "}
)
_HEADINGS = (
    *("Runs", r"RMSE ($\mu$g/m$^3$)", r"Gap (\%)"),
    *("On the way", r"Coverage (\%)", "Upload (MB)"),
)


def latex_table(table: pd.DataFrame, settings: Sequence[str]) -> str:
    """Return a `tabular`, with a rule between rows that were scored on different photos."""
    headings = [*(_escaped(name.replace("_", " ").capitalize()) for name in settings), *_HEADINGS]
    lines = [
        "% RMSE: mean and standard deviation over the runs. Gap: to the best, with a 95% interval.",
        rf"\begin{{tabular}}{{{'l' * len(settings)}{'r' * len(_HEADINGS)}}}",
        r"\toprule",
        _line(headings),
    ]
    for _, alike in table.groupby("test_photos_id", sort=False):
        lines.append(r"\midrule")
        for row in alike.to_dict("records"):
            lines.append(_line([*(_escaped(row[name]) for name in settings), *_scores(row)]))
    lines.append(r"\bottomrule")
    if table["synthetic"].any():
        note = r"\footnotesize Synthetic: the photos are of a rendered city."
        lines.append(_line([rf"\multicolumn{{{len(headings)}}}{{l}}{{{note}}}"]))
    return "\n".join([*lines, r"\end{tabular}", ""])


def _scores(row: dict[Any, Any]) -> list[str]:
    rmse, gap = f"{row['rmse']:.2f}", ""
    if pd.notna(row["rmse_sd"]):
        rmse += rf" \pm {row['rmse_sd']:.2f}"
    if pd.notna(row["gap"]):
        gap = f"${100 * row['gap']:+.1f}$" if row["gap"] else "best"
    if pd.notna(row["gap_low"]):
        gap += f" (${100 * row['gap_low']:+.1f}$ to ${100 * row['gap_high']:+.1f}$)"
    return [
        *(str(row["runs"]), f"${rmse}$", gap, f"{row['rmse_on_the_way']:.2f}"),
        *(f"{100 * row['coverage']:.0f}", f"{row['upload_mb']:.2f}"),
    ]


def _escaped(value: object) -> str:
    return "--" if pd.isna(value) else str(value).translate(_ESCAPES)


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
