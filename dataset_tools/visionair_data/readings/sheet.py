"""A sheet: a table, with all that its provider, its titles and the user say about reading it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import pandas as pd

from visionair_data.readings.layout.headings import quantity_in, unit_in_name
from visionair_data.readings.read_log import ReadLog
from visionair_data.tables.table import Table, bracketed, key
from visionair_data.tables.times import DayOrder
from visionair_data.tables.units import QUANTITIES, is_index

Stamp = Literal["start", "end"]


@dataclass(frozen=True)
class ReadOptions:
    """What the user adds. None of it overrides what a file, or its known provider, says."""

    timezone: str | None = None
    encoding: str | None = None
    header_lines: range | None = None
    """The lines that make up the header, counted from 1. An empty range means no header."""
    time_format: str | None = None
    """A `strptime` pattern."""
    day_order: DayOrder | None = None
    stamp: Stamp | None = None
    minutes: float | None = None
    station: str | None = None
    lat: float | None = None
    lon: float | None = None
    elevation_m: float | None = None
    stations: Path | None = None
    """A table of `station`, `lat` and `lon`."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name for a column, to its heading, its position (`#3`) or a parameter that it lists."""
    units: Mapping[str, str] = field(default_factory=dict)
    good_flags: tuple[str, ...] = ()
    zone_option: str = "--timezone"
    """The option that sets `timezone`, for a refusal to name."""


@dataclass(frozen=True)
class Provider:
    """A source of files, and what is known about them."""

    name: str
    signature: tuple[str, ...]
    """Headings that together identify the provider."""
    columns: Mapping[str, tuple[str, ...]]
    """Our name for a column, to the headings that it may have, best first."""
    is_general: bool = False
    """Its layout varies, so columns are found by what their headings and cells mean."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit of each quantity whose heading may not name it, where that is not ours."""
    zone: str | None = None
    standard_time: bool = False
    """Its times are local, but never summer time."""
    stamp: Stamp | None = "start"
    """Whether a time is the start or the end of its period; None if only the user knows."""
    stamp_is_inferred: bool = False
    """The source does not say so itself, so the user may know better."""
    minutes: float | None = None
    """The length of a period; None if the spacing of the rows has to tell."""
    gapless: bool = False
    """Every period has a row, so that even a long spacing is the period's length."""
    day_order: str = ""
    """Such as `d-m` or `m/d`."""
    confirm: Callable[[Table], bool] = lambda table: True
    """Looks for further evidence, where other tables may have the same signature."""
    prepare: Callable[["Sheet"], "Sheet"] = lambda sheet: sheet
    """Adds what the provider says outside its columns, such as the station in a title."""
    adjust: Callable[[pd.DataFrame, "Sheet"], None] = lambda readings, sheet: None
    """Changes the readings in place, once they are in our names and units."""

    def only(self, names: Iterable[str]) -> Self:
        """Return the provider with these of its columns, so that no other is looked for."""
        return replace(self, columns={name: self.columns[name] for name in names})


@dataclass(frozen=True, kw_only=True)
class Sheet(Table):
    """A table that knows what its columns hold, and logs how it is read."""

    provider: Provider
    options: ReadOptions
    log: ReadLog
    columns: Mapping[str, int]
    """The position of each column that is to be read, by our name for it."""
    station: str = ""
    """The station that a title, a heading or the file's name gives."""
    stated: Mapping[str, float] = field(default_factory=dict)
    """Whichever of `lat`, `lon` and `elevation_m` the titles give."""
    offsets_s: tuple[float, ...] = ()
    """The offsets of its times from UTC, once they are read. They hint at the country."""

    @classmethod
    def of(
        cls,
        table: Table,
        provider: Provider,
        options: ReadOptions | None = None,
        log: ReadLog | None = None,
        columns: Mapping[str, int] | None = None,
    ) -> Self:
        """Return the table as a sheet. By default its columns are those that the provider lists."""
        if columns is None:
            found = {name: find_column(table, provider, name) for name in provider.columns}
            columns = {name: column for name, column in found.items() if column is not None}
        return cls(
            *(table.name, table.headings, table.cells, table.titles, table.header_line),
            provider=provider,
            options=options or ReadOptions(),
            log=log or ReadLog(),
            columns=columns,
        )

    def in_zone(self, zone: str) -> Self:
        return replace(self, provider=replace(self.provider, zone=zone))

    def texts(self, name: str) -> list[str | None]:
        """Return the cells of the column `name`, with None for an empty or absent one."""
        if name not in self.columns:
            return [None] * len(self.cells)
        return [cell or None for cell in self.text(self.columns[name])]

    def unit_in_heading(self, name: str) -> str:
        """Return the unit that the heading of the column `name` gives, or an empty text."""
        heading = self.headings[self.columns[name]]
        if (quantity := quantity_in(heading)) and quantity.name == name:
            return quantity.unit
        in_name = unit_in_name(key(heading), name, self.provider.columns.get(name, ()))
        return in_name or bracketed(heading)

    def use(self, name: str) -> int | None:
        """Return the column that has our `name`, if any, and log that it is read."""
        if name in self.columns:
            self.log_use(name, self.columns[name])
        return self.columns.get(name)

    def log_use(self, role: str, *columns: int | str) -> None:
        """Log what columns, or parameters given by their names, were read as."""
        names = (one if isinstance(one, str) else self.headings[one] for one in columns)
        self.log.uses[self.name] |= dict.fromkeys(filter(None, names), role)

    def log_present(self, names: Iterable[str]) -> None:
        """Log headings or parameters, which count as not used until they are read."""
        self.log.uses[self.name] = dict.fromkeys(names, "") | self.log.uses[self.name]

    def log_dropped(self, rows: "pd.Series[bool]", reason: str, column: int | None = None) -> None:
        """Count `rows`, and keep the first one's line, or its cell in `column`, as the example."""
        if rows.any():
            self.log.drop(self.name, int(rows.sum()), reason, self.point_at(rows, column))

    def note(self, remark: str) -> None:
        self.log.note(self.name, remark)


def find_column(table: Table, provider: Provider, name: str) -> int | None:
    """Return the best column that the provider lists for `name`, preferring one with values."""
    headings = provider.columns.get(name, ())
    found = [column for heading in headings if (column := table.find([heading])) is not None]
    found += [c for c, known in enumerate(table.keys) if unit_in_name(known, name, headings)]
    if name in QUANTITIES:
        found = [column for column in found if not is_index(table.headings[column])]
    return min(found, key=table.is_blank, default=None)
