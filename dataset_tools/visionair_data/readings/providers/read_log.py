"""The log of a read: how each file was understood, what was dropped, and why."""

from collections import Counter
from dataclasses import dataclass, field

import pandas as pd


@dataclass
class ReadLog:
    notes: dict[tuple[str, str], None] = field(default_factory=dict)
    """Pairs of file and remark, in order and without repeats."""
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many were dropped, by file and reason."""
    _examples: dict[tuple[str, str], str] = field(default_factory=dict)

    def note(self, file: str, remark: str) -> None:
        self.notes[file, remark] = None

    def drop(self, file: str, rows: "pd.Series[bool]", reason: str, example: str = "") -> None:
        """Count `rows`. Without an example, the first one's label is taken for its line."""
        if count := int(rows.sum()):
            self.dropped[file, reason] += count
            self._examples.setdefault((file, reason), example or f"line {rows.idxmax()}")

    def lines(self) -> list[str]:
        by_file: dict[str, list[str]] = {}
        for file, remark in self.notes:
            by_file.setdefault(file, []).append(remark)
        for (file, reason), count in self.dropped.items():
            example = self._examples[file, reason]
            by_file.setdefault(file, []).append(f"dropped {count:,} × {reason} (first: {example})")
        return [
            f"  {remark}" if i else f"{file}: {remark}"
            for file, remarks in by_file.items()
            for i, remark in enumerate(remarks)
        ]
