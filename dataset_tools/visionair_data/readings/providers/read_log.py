"""The log of a read: how each file was understood, what was used and dropped, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from visionair_data.tables.table import Table

_MAX_LISTED = 40


def listed(texts: Iterable[str]) -> str:
    """Join texts in quotes, without repeats, and cut the list off if it is long."""
    distinct = [repr(text[:80]) for text in dict.fromkeys(texts) if text]
    more = len(distinct) - _MAX_LISTED
    return ", ".join(distinct[:_MAX_LISTED]) + f" and {more:,} more" * (more > 0)


@dataclass
class ReadLog:
    notes: dict[tuple[str, str], None] = field(default_factory=dict)
    """Pairs of file and remark, in order and without repeats."""
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many were dropped, by file and reason."""
    uses: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """By file, what each heading or parameter was read as; empty if it was not."""
    closing_remark: str = ""
    _examples: dict[tuple[str, str], str] = field(default_factory=dict)

    def note(self, file: str, remark: str) -> None:
        self.notes[file, remark] = None

    def see(self, file: str, names: Iterable[str]) -> None:
        """Record headings or parameters, which count as unused until `use` is called."""
        self.uses[file] = dict.fromkeys(names, "") | self.uses[file]

    def use(self, table: Table, column: int | str, role: str) -> None:
        """Record what a column, or a parameter given by its name, was read as."""
        self.uses[table.name][column if isinstance(column, str) else table.headings[column]] = role

    def forget_use(self, table: Table, role: str) -> None:
        uses = self.uses[table.name]
        uses |= {name: "" for name in uses if uses[name] == role}

    def drop(self, file: str, rows: "pd.Series[bool]", reason: str, example: str) -> None:
        if count := int(rows.sum()):
            self.dropped[file, reason] += count
            self._examples.setdefault((file, reason), example)

    def drop_rows(
        self, table: Table, rows: "pd.Series[bool]", reason: str, column: int | None = None
    ) -> None:
        """Count `rows`, and keep the first one's line, or its cell in `column`, as the example."""
        if rows.any():
            self.drop(table.name, rows, reason, table.point_at(rows, column))

    def lines(self) -> list[str]:
        """Return the log as text, in which files that were read alike share their lines."""
        remarks: dict[str, list[str]] = defaultdict(list)
        for file, remark in self.notes:
            remarks[file].append(remark)
        for file in self.uses.keys() & remarks.keys():
            remarks[file] += self._describe_uses(file)
        for file, _ in self.dropped:
            remarks.setdefault(file, [])
        alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for file, own in remarks.items():
            alike[tuple(own)].append(file)
        lines = []
        for shared, files in alike.items():
            first, *rest = (*shared, *self._describe_drops(files))
            lines.append(
                files[0] + f" and {len(files) - 1:,} more" * bool(files[1:]) + f": {first}"
            )
            lines += [f"  {remark}" for remark in rest]
        return [*lines, self.closing_remark] if self.closing_remark else lines

    def _describe_drops(self, files: list[str]) -> list[str]:
        counts: Counter[str] = Counter()
        examples: dict[str, str] = {}
        for (file, reason), count in self.dropped.items():
            if file in files:
                counts[reason] += count
                example = f"{file}, " * bool(files[1:]) + self._examples[file, reason]
                examples.setdefault(reason, example)
        return [f"dropped {n:,} × {why} (first: {examples[why]})" for why, n in counts.items()]

    def _describe_uses(self, file: str) -> list[str]:
        by_role: dict[str, list[str]] = defaultdict(list)
        for name, role in self.uses[file].items():
            if name:
                by_role[role].append(name)
        unused = by_role.pop("", [])
        used = "; ".join(f"{role} from {listed(names)}" for role, names in by_role.items())
        return [f"used: {used or 'no column'}", f"not used: {listed(unused)}"][: 1 + bool(unused)]
