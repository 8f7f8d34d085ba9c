"""What the `dataset` commands share: the options for reading files, and safe output."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from visionair.cli import console
from visionair.cli.options import gathers
from visionair_model.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from visionair_data.readings.reader import ReadOptions

_SHEETS = "Files that do not say it themselves"
_PLACES = "Stations without coordinates"
_TABLE_NAME = re.compile(r"[^.~].*\.((csv|tsv|json)(\.gz)?|xlsx?|ods)", re.IGNORECASE)


def _sheet_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel=_SHEETS, show_default=False
    )


ReadingsTimezone = Annotated[
    str | None, _sheet_option(metavar="ZONE", help="--timezone for --readings, if it differs.")
]
Stations = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A table of station, lat and lon.", rich_help_panel=_PLACES),
]
StationLat = Annotated[
    float | None, typer.Option(help="The station's latitude.", rich_help_panel=_PLACES)
]
StationLon = Annotated[
    float | None, typer.Option(help="The station's longitude.", rich_help_panel=_PLACES)
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output that already exists.")]


class FileListCommand(TyperCommand):
    """Lets one `--readings` or `--sensor` take several files, as a shell's `*.csv` gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        option = None
        for argument in args:
            if argument.startswith("-") or Path(argument).is_dir():
                option = argument if argument in ("--readings", "--sensor") else None
            elif option and spelled_out[-1] != option:
                spelled_out.append(option)
            spelled_out.append(argument)
        return super().parse_args(ctx, spelled_out)


def _sheet_options(
    encoding: Annotated[
        str | None,
        _sheet_option(metavar="NAME", help="Such as cp949 or gbk. Default: Unicode, or cp1252."),
    ] = None,
    header_rows: Annotated[
        str | None,
        _sheet_option(metavar="LINES", help="The header's lines, such as 3 or 1-2; 0 for none."),
    ] = None,
    time_format: Annotated[
        str | None,
        _sheet_option(metavar="PATTERN", help="How times are written, such as '%y%m%d %H%M'."),
    ] = None,
    timezone: Annotated[
        str | None,
        _sheet_option(
            metavar="ZONE", help="Zone of times without an offset: Asia/Kolkata, UTC, +01:00."
        ),
    ] = None,
    day_first: Annotated[
        bool | None, _sheet_option("--day-first/--month-first", help="How to read 01/02/2025.")
    ] = None,
    stamp: Annotated[
        Literal["start", "end"] | None,
        _sheet_option(help="Whether a time is its period's start or its end."),
    ] = None,
    minutes: Annotated[
        float | None,
        _sheet_option(help="Length of a period. Default: the rows' spacing, up to 60."),
    ] = None,
    elevation_m: Annotated[
        float | None,
        _sheet_option(help="The station's height, to convert a pressure given at sea level."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        _sheet_option(
            "--column",
            metavar="NAME=HEADING",
            help="Name a column by heading or position, or a listed parameter: pm25=Dust, time=#1.",
        ),
    ] = None,
    units: Annotated[
        list[str] | None,
        _sheet_option("--unit", metavar="NAME=UNIT", help="Give a unit: wind_speed_ms=km/h."),
    ] = None,
    good_flags: Annotated[
        list[str] | None,
        _sheet_option(
            "--good-flag", metavar="FLAG", help="A quality flag whose rows are to be kept."
        ),
    ] = None,
) -> "ReadOptions":
    from visionair_data.readings.reader import ReadOptions

    return ReadOptions(
        encoding=encoding,
        header_lines=None if header_rows is None else _line_range(header_rows),
        time_format=time_format,
        timezone=timezone,
        day_order=None if day_first is None else "day-first" if day_first else "month-first",
        stamp=stamp,
        minutes=minutes,
        elevation_m=elevation_m,
        columns=_pairs("--column", columns),
        units=_pairs("--unit", units),
        good_flags=tuple(good_flags or ()),
    )


with_sheet_options = gathers("options", _sheet_options)


def for_stations(options: "ReadOptions", readings_timezone: str | None) -> "ReadOptions":
    """Return the options for the files of --readings, which may have a zone of their own."""
    zone = readings_timezone or options.timezone
    return replace(options, timezone=zone, zone_option="--readings-timezone")


def openaq_key() -> str:
    if not (key := os.environ.get("OPENAQ_API_KEY", "").strip()):
        raise InputError("--fetch-readings needs your own OpenAQ key; put it in OPENAQ_API_KEY")
    return key


def read_and_tell(paths: Sequence[Path] | None, options: "ReadOptions") -> "pd.DataFrame":
    """Read readings, and say on standard error how they were understood and what was dropped."""
    from visionair_data.readings.reader import no_readings, read_readings

    if not paths:
        return no_readings()
    readings = read_readings([file for path in paths for file in _tables_at(path)], options)
    for line in readings.read_log.lines():
        console.say(line)
    return readings.table


def _tables_at(path: Path) -> list[Path]:
    """Return the file itself, or the tables directly in a folder."""
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.iterdir()) if _TABLE_NAME.fullmatch(file.name)]
    if not files:
        raise InputError(f"{path}: holds no CSV, JSON or workbook; name the files")
    return files


def check_output(out: Path, inputs: Sequence[Path | None], overwrite: bool) -> None:
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: is also an input; choose another --out")
    if out.exists() and not overwrite:
        raise InputError(f"{out}: already exists; choose another --out, or add --overwrite")


def _line_range(text: str) -> range:
    if text == "0":
        return range(1, 1)
    found = re.fullmatch(r"([1-9]\d?)(?:-(\d\d?))?", text)
    if not found or not (lines := range(int(found[1]), int(found[2] or found[1]) + 1)):
        raise typer.BadParameter("give lines up to 99, as 3 or 1-2", param_hint="--header-rows")
    return lines


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in given or ():
        name, _, value = text.partition("=")
        if not value.strip():
            raise typer.BadParameter(f"{text!r} is not NAME=VALUE", param_hint=option)
        pairs[name.strip().lower()] = value.strip()
    return pairs
