"""What has to be known to read a table of readings, whether a provider or the user says it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Literal

import pandas as pd

from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.tables.table import Table
from visionair_data.tables.times import DayOrder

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
class TableContext:
    """What a provider says outside its columns: in title rows, or by its nature."""

    station: str | None = None
    lat: float | None = None
    lon: float | None = None
    zone: tzinfo | None = None
    elevation_m: float | None = None


Adjust = Callable[[pd.DataFrame, Table, ReadLog], None]


@dataclass(frozen=True)
class Provider:
    name: str
    signature: tuple[str, ...]
    """Headings that together identify the provider."""
    columns: Mapping[str, tuple[str, ...]]
    """Our name, to the headings it may have, best first."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit of each quantity whose heading may not name it, where that is not ours."""
    zone: str | None = None
    standard_time: bool = False
    """Its times are local, but never summer time."""
    stamp: Stamp | None = "start"
    """None if only the user knows."""
    stamp_is_inferred: bool = False
    """The source does not say so itself, so the user may know better."""
    minutes: float | None = None
    """None if the spacing of the rows has to tell."""
    gapless: bool = False
    """Every period has a row, so that even a long spacing is the period's length."""
    day_order: str = ""
    context: Callable[[Table, ReadOptions], TableContext] | None = None
    adjust: Adjust | None = None
    """Changes the readings in place, once they are in our names and units."""
    note: str = ""
    confirm: Callable[[Table], bool] | None = None
    """Further evidence, where other tables may have the same signature."""
    by_meaning: bool = False
    """Its columns are found by what their headings and cells say, not only by `columns`."""
    positions: Mapping[str, int] | None = None
    """The columns so found in one table, by our names."""
    stated: TableContext = field(default_factory=TableContext)
    """What that table's titles and headings say of those columns."""
