"""Writing CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_model.storage.files import write_atomically

_FORMULA = re.compile(r"'*\s*[-=+@]")


def csv_text(table: pd.DataFrame) -> str:
    """Return the table as CSV, with an apostrophe before text that starts like a formula."""
    columns = []
    for _, column in table.items():
        # Several times quicker than `to_csv`, because each distinct value is spelled once.
        codes, distinct = pd.factorize(column)
        columns.append(np.array([*map(_spelled, distinct.tolist()), ""], dtype=object)[codes])
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_spelled, table.columns))
    writer.writerows(zip(*columns, strict=True))
    return text.getvalue()


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write_atomically(path, csv_text(table).encode())


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _spelled(cell: object) -> str:
    if not isinstance(cell, str):
        return f"{cell:.10g}" if isinstance(cell, float) else str(cell)
    # The CSV writer does not quote a lone carriage return, which would start a new row.
    cell = cell.replace("\r", "\n")
    return f"'{cell}" if _FORMULA.match(cell) else cell
