"""The log of a read: how each file was understood, what was used and dropped, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

_MAX_LISTED = 40


def listed(texts: Iterable[str]) -> str:
    """Join texts in quotes, without repeats, and cut the list off if it is long."""
    distinct = [repr(text[:80]) for text in dict.fromkeys(texts) if text]
    more = len(distinct) - _MAX_LISTED
    return ", ".join(distinct[:_MAX_LISTED]) + f" and {more:,} more" * (more > 0)


@dataclass
class ReadLog:
    notes: dict[str, list[str]] = field(default_factory=dict)
    """The remarks on each file."""
    uses: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """By file, what each heading or parameter was read as; empty if it was not."""
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many rows or values were dropped, by file and reason."""
    closing_remark: str = ""
    _examples: dict[tuple[str, str], str] = field(default_factory=dict)

    def note(self, file: str, remark: str) -> None:
        if remark not in self.notes.setdefault(file, []):
            self.notes[file].append(remark)

    def drop(self, file: str, count: int, reason: str, example: str) -> None:
        self.dropped[file, reason] += count
        self._examples.setdefault((file, reason), example)

    def lines(self) -> list[str]:
        """Return the log as text, in which files that were read alike share their lines."""
        alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for file in dict.fromkeys([*self.notes, *(file for file, _ in self.dropped)]):
            alike[(*self.notes.get(file, ()), *self._describe_uses(file))].append(file)
        lines = []
        for remarks, files in alike.items():
            first, *rest = (*remarks, *self._describe_drops(files))
            others = f" and {len(files) - 1:,} more" if files[1:] else ""
            lines += [f"{files[0]}{others}: {first}", *(f"  {remark}" for remark in rest)]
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
        if file not in self.notes or file not in self.uses:
            return []
        by_role: dict[str, list[str]] = defaultdict(list)
        for name, role in self.uses[file].items():
            by_role[role].append(name)
        unused = listed(by_role.pop("", []))
        used = "; ".join(f"{role} from {listed(names)}" for role, names in by_role.items())
        return [f"used: {used or 'no column'}"] + [f"not used: {unused}"] * bool(unused)
