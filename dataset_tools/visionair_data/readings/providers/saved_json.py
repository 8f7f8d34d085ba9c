"""The JSON of Open-Meteo and OpenAQ as saved to a file, and OpenAQ's as just fetched."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from visionair_data.readings.conversion.clashes import merge_periods
from visionair_data.readings.conversion.convert import convert
from visionair_data.readings.providers.catalog import OPEN_METEO
from visionair_data.readings.sheet import Provider, Sheet
from visionair_data.tables.files import read_text
from visionair_data.tables.table import Table
from visionair_model.errors import InputError

Json = dict[str, Any]

_OPENAQ_COLUMNS = ("lat", "lon", "time", "end", "parameter", "unit", "value")
_OPENAQ = Provider("OpenAQ", signature=(), columns={name: (name,) for name in _OPENAQ_COLUMNS})


def openaq_table(results: list[Json], station: str, lat: float, lon: float) -> pd.DataFrame:
    """Return a sensor's hourly values in the readings format, without the flagged ones."""
    place = {"coordinates": {"latitude": lat, "longitude": lon}}
    sheet = Sheet.of(_openaq([one | place for one in results], station), _OPENAQ)
    readings = convert(sheet).assign(station=station)
    return merge_periods(readings, sheet.log) if len(readings) else readings


def read_json(path: Path) -> list[tuple[Table, Provider]]:
    text, name = read_text(path), str(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{path}: not valid JSON; download it again") from None
    try:
        if isinstance(document, list):
            return [(_open_meteo(place, name), OPEN_METEO) for place in document]
        if "results" in document:
            return [(_openaq(document["results"], name), _OPENAQ)]
        if "iaqi" in document.get("data", ()):
            raise InputError(
                f"{path}: WAQI's values are an index (AQI), not a concentration; "
                "download µg/m³ from the station's own agency or from OpenAQ"
            )
        return [(_open_meteo(document, name), OPEN_METEO)]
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


def _openaq(results: list[Json], name: str) -> Table:
    if results and not {"period", "parameter", "value"} <= results[0].keys():
        holds = (
            "latest values, which lack their parameter, unit and period"
            if "value" in results[0]
            else "a list of places or sensors, which lacks measurements"
        )
        raise InputError(f"{name}: holds {holds}; download OpenAQ's /sensors/ID/hours")
    rows = [
        (
            (result.get("coordinates") or {}).get("latitude"),
            (result.get("coordinates") or {}).get("longitude"),
            result["period"]["datetimeFrom"]["utc"],
            result["period"]["datetimeTo"]["utc"],
            result["parameter"]["name"],
            result["parameter"]["units"],
            result["value"],
            _is_doubtful(result),
        )
        for result in results
    ]
    return _table(name, [*_OPENAQ_COLUMNS, "flagged"], rows, [])


def _is_doubtful(result: Json) -> bool:
    """Return whether a mean is flagged, or lacks the 75% of its period that it needs."""
    complete_pct = (result.get("coverage") or {}).get("percentComplete")
    is_flagged = (result.get("flagInfo") or {}).get("hasFlags")
    return bool(is_flagged) or (complete_pct is not None and complete_pct < 75)


def _table(
    name: str, headings: list[str], rows: Iterable[Sequence[object]], titles: list[list[str]]
) -> Table:
    text = [["" if cell is None else str(cell) for cell in row] for row in rows]
    cells = pd.DataFrame(text, range(1, len(text) + 1), range(len(headings)), dtype=object)
    return Table(name, headings, cells, titles)
