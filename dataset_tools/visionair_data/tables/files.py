"""From a file to grids of text, one for a CSV and one for each sheet of a workbook."""

import csv
import gzip
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache, reduce
from itertools import islice
from pathlib import Path
from string import digits
from typing import IO
from xml.parsers import expat

import pandas as pd
from bs4 import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from visionair_model.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")
MAX_BYTES = 500_000_000
MAX_CELLS = 100_000_000
MAX_WORKBOOK_CELLS = 20_000_000
MAX_COLUMNS = 2000
MAX_TITLE_ROWS = 100

IsHeader = Callable[[Sequence[str]], bool]

# Its warning about a binary file would come before our own refusal.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of a plain or gzipped file. By default it is Unicode or Windows-1252."""
    content = _content(path)
    try:
        text = content.decode(encoding) if encoding else _decoded(content).unicode_markup
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path}: {error}; check --encoding") from None
    if text is None or "\0" in text:
        raise InputError(f"{path}: not a text file; save it as CSV (UTF-8) or .xlsx, or unzip it")
    return text.removeprefix("\ufeff")


def is_in_a_code_page(path: Path) -> bool:
    """Return whether the file is text whose letters depend on an encoding that it does not name."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return False
    return not str(_decoded(_content(path)).original_encoding).startswith("utf")


def _decoded(content: bytes) -> UnicodeDammit:
    # A byte-order mark, then these two in order. Statistical detectors misread short UTF-8.
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])


def _content(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: the gzip file is damaged; download it again") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    _check_size(path, len(content))
    return content


def read_grids(
    path: Path, is_header: IsHeader, encoding: str | None = None, header: range | None = None
) -> Iterator[tuple[str, pd.DataFrame, int]]:
    """Yield each sheet's name for messages, its cells by line number, and its header's width."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from _sheets(path)
        return
    text = read_text(path, encoding)
    lines = list(islice(io.StringIO(text[:1_000_000], newline=None), MAX_TITLE_ROWS + 1))
    if not any(line.strip() for line in lines):
        raise InputError(f"{path}: the file is empty")
    if header is not None:
        lines = lines[header.start - 1 :][: len(header) or 1]
    # The separator is the one under which a header appears, so nothing is sniffed.
    headers = [
        (len(row), separator)
        for separator in ",;\t|"
        for line in lines
        if is_header(row := next(csv.reader([line[:100_000]], delimiter=separator), []))
    ]
    if headers:
        width, separator = max(headers, key=lambda found: found[0])
        yield str(path), _split(path, text, separator), width


def _split(path: Path, text: str, separator: str) -> pd.DataFrame:
    content = text.encode()
    mark = separator.encode()
    widths = [line.count(mark) + 1 for line in content.splitlines()]
    _check_shape(path, len(widths), max(widths), MAX_CELLS)
    try:
        grid = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            names=range(max(widths)),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(f"{path}: broken CSV ({cause}); look for an unclosed quote") from None
    return grid.set_axis(grid.index + 1)


def _sheets(path: Path) -> Iterator[tuple[str, pd.DataFrame, int]]:
    try:
        _check_size(path, path.stat().st_size)
        if zipfile.is_zipfile(path):
            _check_zipped_workbook(path)
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in workbook.sheet_names
            }
    except (CalamineError, expat.ExpatError, ValueError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path}: not a workbook that can be read; save it as CSV") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    for name, rows in sheets.items():
        columns = [_as_text(column) for column in zip(*rows, strict=True)]
        grid = pd.DataFrame(dict(enumerate(columns)), index=range(1, len(rows) + 1), dtype=object)
        yield f"{path}, sheet {name}" if len(sheets) > 1 else str(path), grid, len(columns)


def _as_text(column: Sequence[object]) -> list[str]:
    # A workbook stores midnight as a bare date.
    midnight = " 00:00" if any(isinstance(cell, datetime) for cell in column) else ""

    def text(cell: object) -> str:
        if isinstance(cell, float):
            # Never three decimals, which could be read as thousands.
            return re.sub(r"(\.\d{3})$", r"\g<1>0", f"{cell:.15g}")
        if isinstance(cell, timedelta):
            minutes = round(cell.total_seconds() / 60)
            return f"{minutes // 60}:{minutes % 60:02}"
        return f"{cell}{midnight}" if type(cell) is date else str(cell)

    return [text(cell) for cell in column]


def _check_zipped_workbook(path: Path) -> None:
    """Refuse a workbook that is too large, before its reader allocates every cell of it."""
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.lower().endswith(".xml"):
                with archive.open(name) as sheet:
                    _check_shape(path, *_extent(sheet), MAX_WORKBOOK_CELLS)


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    """Return the last row and column with a value. A cell with only a style takes no memory."""
    row = column = last_row = last_column = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, last_row, last_column
        # A row or cell that gives no reference follows the one before it.
        match tag.rpartition(":")[2], attributes.get("r"):
            case "row", number:
                row, column = int(number or row + 1), 0
            case "c", None:
                column += 1
            case "c", str(reference):
                letters = reference.rstrip(digits)
                row, column = int(reference.removeprefix(letters)), _column_number(letters)
            case "v" | "is", _:
                last_row, last_column = max(last_row, row), max(last_column, column)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(sheet)
    return last_row, last_column


@lru_cache(maxsize=MAX_COLUMNS)
def _column_number(letters: str) -> int:
    """Return 1 for A and 27 for AA. Four letters are already past every limit."""
    return reduce(lambda number, letter: 26 * number + int(letter, 36) - 9, letters[:4], 0)


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise InputError(f"{path}: over {MAX_BYTES // 10**6} MB unpacked; split the file")


def _check_shape(path: Path, rows: int, columns: int, max_cells: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > max_cells:
        raise InputError(
            f"{path}: {rows:,} rows by {columns:,} columns is over the limit of {MAX_COLUMNS:,} "
            f"columns or {max_cells:,} cells; delete stray cells or split the file"
        )
