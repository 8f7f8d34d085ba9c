"""The user's table of places and times to estimate."""

from pathlib import Path

import numpy as np
import pandas as pd

from visionair_city.interpolation.model import MapEstimates
from visionair_city.interpolation.targets import Targets
from visionair_city.stations.columns import (
    PLACE,
    TIME,
    coordinates_in,
    tables_with,
    unix_seconds_in,
)
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_data.readings.conversion.values import read_values
from visionair_data.readings.providers.catalog import OWN_SHEET
from visionair_data.readings.reader import ReadLog, ReadOptions
from visionair_data.readings.sheet import Sheet, find_column
from visionair_data.tables.table import Table, key
from visionair_data.tables.writing import csv_text
from visionair_model.conditions import WEATHER


class Points:
    """A file's rows as `targets`, each in the hour that holds its time."""

    def __init__(self, path: Path, hourly: HourlyReadings, options: ReadOptions) -> None:
        self.read_log, as_written, parsed = ReadLog(), [], []
        for table in tables_with(path, PLACE | TIME):
            places = coordinates_in(table)
            weather = read_values(Sheet.of(table, OWN_SHEET.only(WEATHER), options, self.read_log))
            hour = hourly.hour_of(unix_seconds_in(table, options))
            parsed.append(places.assign(hour=hour).join(weather))
            as_written.append(_as_written(table, places))
        self._as_written = pd.concat(as_written)
        columns = {str(name): column.to_numpy() for name, column in pd.concat(parsed).items()}
        self.targets = Targets(columns.pop("hour"), columns.pop("lat"), columns.pop("lon"), columns)

    def csv(self, found: MapEstimates) -> str:
        """Return the user's own columns, followed by the estimates."""
        return csv_text(self._as_written.assign(pm25=found.pm25, low=found.low, high=found.high))


def _as_written(table: Table, places: pd.DataFrame) -> pd.DataFrame:
    """Return the cells as text, under headings that clash with no other and with no estimate."""
    parsed = {find_column(table, OWN_SHEET, name): places[name] for name in PLACE}
    columns: dict[str, pd.Series] = {}
    for column, heading in enumerate(table.headings):
        cells = table.text(column)
        if not heading and (cells == "").all():
            continue
        while heading in columns or key(heading) in ("pm25", "low", "high"):
            heading = f"given_{heading}"
        # As text, a negative number would be escaped like a spreadsheet's formula.
        negative = cells.str.fullmatch(r"-\d+(\.\d+)?").to_numpy(bool)
        values = np.where(negative, cells.where(negative, "nan").to_numpy(float), cells.to_numpy())
        columns[heading] = parsed.get(column, pd.Series(values, cells.index, object))
    return pd.DataFrame(columns)
