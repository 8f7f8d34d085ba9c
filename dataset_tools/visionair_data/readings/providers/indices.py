"""Tables that are headed like concentrations, but whose values are an air quality index."""

import re

import pandas as pd

from visionair_data.readings.layout.roles import holds_numbers
from visionair_data.readings.providers.description import Provider, ReadOptions
from visionair_data.readings.providers.values import find_column, unit_in_heading
from visionair_data.tables.table import Table
from visionair_data.tables.units import POLLUTANTS, is_index
from visionair_model.errors import InputError

_INDEX_IN_A_TITLE = re.compile(r"aqi|(quality|pollution) index", re.IGNORECASE)
_WAQI_CITIES = {"date", "city", "specie", "median", "variance"}


def refuse_disguised_index(table: Table, provider: Provider, options: ReadOptions) -> None:
    """Refuse values that are evidently an AQI, unless the file or the user gives a unit."""
    units = find_column(table, provider, "unit")
    if "pm25" in {*options.units, *provider.units} or (
        units is not None and any(table.text(units))
    ):
        return
    if evidence := _evidence(table, provider):
        raise InputError(
            f"{table.name}: {evidence} an index (AQI), not a concentration; "
            "if these are concentrations, add --unit pm25=ug/m3"
        )


def _evidence(table: Table, provider: Provider) -> str | None:
    if _WAQI_CITIES.issubset(table.keys):
        return "laid out like WAQI's table of cities, whose values are"
    column = find_column(table, provider, "pm25")
    if column is None or unit_in_heading(table, provider, column, "pm25"):
        return None
    pm25 = table.numbers(column).values
    if not pm25.dropna().mod(1).eq(0).all():
        return None
    if _is_like_waqis_history(table):
        return "laid out like WAQI's history, whose values are"
    if any(_INDEX_IN_A_TITLE.search(cell) for row in table.titles for cell in row):
        return f"by its title, {table.headings[column]!r} is"
    if overall := _overall_index(table, provider, pm25):
        return f"{overall!r} is the highest of the pollutants' columns, so each is"
    return None


def _is_like_waqis_history(table: Table) -> bool:
    return (
        table.keys[:2] == ["date", "pm25"]
        and set(table.keys) <= {"date", "", *POLLUTANTS}
        and table.headings[1].casefold() == "pm25"
        and not table.text(0).str.contains(":").any()
    )


def _overall_index(table: Table, provider: Provider, pm25: "pd.Series[float]") -> str | None:
    """Return the heading of an index that is each row's highest value, as in US EPA reports."""
    pollutants = {find_column(table, provider, name) for name in POLLUTANTS}
    for column, heading in enumerate(table.headings):
        if is_index(heading) and column not in pollutants and holds_numbers(table, column):
            index = table.numbers(column).values
            values = [table.numbers(one).values for one in pollutants if one is not None]
            is_highest = pd.concat(values, axis=1).max(axis=1).eq(index)[index > 0]
            # India's and China's indices equal a low PM10 in µg/m³, but never PM2.5.
            if is_highest.mean() > 0.9 and pm25.eq(index)[index > 0].any():
                return heading
    return None
