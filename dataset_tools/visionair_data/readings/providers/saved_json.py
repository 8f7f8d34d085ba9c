"""The JSON of Open-Meteo and OpenAQ as saved to a file, and OpenAQ's as just fetched."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from visionair_data.readings.providers.catalog import OPEN_METEO, OWN_SHEET
from visionair_data.readings.providers.convert import convert, merge_periods
from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.tables.files import read_text
from visionair_data.tables.table import Table
from visionair_model.errors import InputError

Json = dict[str, Any]

_OPENAQ = replace(OWN_SHEET, name="OpenAQ", stamp="start", by_meaning=False)


def openaq_table(results: list[Json], station: str, lat: float, lon: float) -> pd.DataFrame:
    """A sensor's `hours` or `measurements` in the readings format, without the flagged ones."""
    with _expected_shape("OpenAQ's answer"):
        table = _openaq(results, "OpenAQ's answer", station, lat, lon)
    read_log = ReadLog()
    return merge_periods(convert(table, _OPENAQ, ReadOptions(), read_log), read_log)


def read_json(path: Path) -> list[tuple[Table, Provider]]:
    text, name = read_text(path), str(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{path}: not valid JSON; download it again") from None
    with _expected_shape(name):
        if isinstance(document, list):
            return [(_open_meteo(place, name), OPEN_METEO) for place in document]
        if "results" in document:
            return [(_openaq(document["results"], name, None, None, None), _OPENAQ)]
        if "iaqi" in document.get("data", ()):
            raise InputError(
                f"{path}: WAQI's values are an index (AQI), not a concentration; "
                "download µg/m³ from the station's own agency or from OpenAQ"
            )
        return [(_open_meteo(document, name), OPEN_METEO)]


@contextmanager
def _expected_shape(name: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        lack = f" (it lacks {error})" if isinstance(error, KeyError) else ""
        raise InputError(
            f"{name}: neither Open-Meteo's hourly values nor OpenAQ's measurements{lack}; "
            "download one of those, or a CSV"
        ) from None


def _open_meteo(document: Json, name: str) -> Table:
    if document.get("error"):
        reason = " ".join(str(document.get("reason")).split())
        raise InputError(f"{name}: holds Open-Meteo's error, not weather ({reason}); ask again")
    hourly, units = document["hourly"], document["hourly_units"]
    facts = ["latitude", "longitude", "utc_offset_seconds"]
    headings = [f"{variable} ({units[variable]})" for variable in hourly]
    facts += ["elevation"] * (document.get("elevation") is not None)
    titles = [facts, [str(document[fact]) for fact in facts]]
    return _table(name, headings, zip(*hourly.values(), strict=True), titles)


def _openaq(
    results: list[Json], name: str, station: str | None, lat: float | None, lon: float | None
) -> Table:
    if results and not {"period", "parameter", "value"} <= results[0].keys():
        holds = (
            "latest values, which lack their parameter, unit and period"
            if "value" in results[0]
            else "a list of places or sensors, which lacks measurements"
        )
        raise InputError(f"{name}: holds {holds}; download OpenAQ's /sensors/ID/hours")
    rows = [
        (
            station,
            (result.get("coordinates") or {}).get("latitude") if lat is None else lat,
            (result.get("coordinates") or {}).get("longitude") if lon is None else lon,
            result["period"]["datetimeFrom"]["utc"],
            result["period"]["datetimeTo"]["utc"],
            result["parameter"]["name"],
            result["parameter"]["units"],
            result["value"],
            _is_doubtful(result),
        )
        for result in results
    ]
    headings = ["station", "lat", "lon", "time", "end", "parameter", "unit", "value", "flagged"]
    return _table(name, headings, rows, [])


def _is_doubtful(result: Json) -> bool:
    """Whether it is flagged, or lacks the 75% of its period that a valid mean needs."""
    complete_pct = (result.get("coverage") or {}).get("percentComplete")
    is_flagged = (result.get("flagInfo") or {}).get("hasFlags")
    return bool(is_flagged) or (complete_pct is not None and complete_pct < 75)


def _table(
    name: str, headings: list[str], rows: Iterable[Sequence[object]], titles: list[list[str]]
) -> Table:
    text = [["" if cell is None else str(cell) for cell in row] for row in rows]
    cells = pd.DataFrame(text, range(1, len(text) + 1), range(len(headings)), dtype=object)
    return Table(name, headings, cells, titles)
