"""The table of places and times to estimate."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_city.interpolation.model import MapEstimates
from visionair_city.interpolation.targets import Targets
from visionair_city.stations.columns import PLACE, TIME, places_in, seconds_in, tables_with
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_data.readings.conversion.values import read_values
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.readings.reader import ReadLog, ReadOptions
from visionair_data.readings.sheet import Sheet, find_column
from visionair_data.tables.table import Table, key
from visionair_data.tables.writing import csv_text
from visionair_model.conditions import WEATHER

_ANSWERS = ("pm25", "low", "high")
_WEATHER_SHEET = OWN_SHEET.only(WEATHER)


@dataclass(frozen=True, eq=False)
class Points:
    written: pd.DataFrame
    """The user's own columns, to be handed back."""
    values: pd.DataFrame
    """`lat`, `lon`, `time_s`, and any weather."""
    read_log: ReadLog

    def targets(self, hourly: HourlyReadings) -> Targets:
        """Return the points as targets, each in the hour that starts at or before its time."""
        columns = {str(name): column.to_numpy() for name, column in self.values.items()}
        hour = hourly.hour_of(columns.pop("time_s"))
        return Targets.at(hour, columns.pop("lat"), columns.pop("lon"), columns)

    def csv(self, estimates: MapEstimates) -> str:
        return csv_text(self.written.assign(**{n: getattr(estimates, n) for n in _ANSWERS}))


def read_points(path: Path, options: ReadOptions) -> Points:
    read_log, written, values = ReadLog(), [], []
    for table in tables_with(path, PLACE | TIME):
        places = places_in(table)
        weather = read_values(Sheet.of(table, _WEATHER_SHEET, options, read_log))
        values.append(places.assign(time_s=seconds_in(table, options)).join(weather))
        written.append(_as_written(table, places))
    return Points(pd.concat(written), pd.concat(values), read_log)


def _as_written(table: Table, places: pd.DataFrame) -> pd.DataFrame:
    parsed = {find_column(table, OWN_SHEET, name): places[name] for name in PLACE}
    columns: dict[str, pd.Series] = {}
    for column, heading in enumerate(table.headings):
        cells = table.text(column)
        if not heading and (cells == "").all():
            continue
        while heading in columns or key(heading) in _ANSWERS:
            heading = f"given_{heading}"
        # As text, a negative number would be guarded like a formula.
        negative = cells.str.fullmatch(r"-\d+(\.\d+)?").to_numpy(bool)
        values = np.where(negative, cells.where(negative, "nan").to_numpy(float), cells.to_numpy())
        columns[heading] = parsed.get(column, pd.Series(values, cells.index, object))
    return pd.DataFrame(columns)
