"""Which stations are held out together, and what is left to estimate them from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from visionair_city.interpolation.targets import Targets
from visionair_city.stations.columns import names_in, tables_with
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_data.readings.series import measured
from visionair_model.arrays import Floats
from visionair_model.errors import InputError


class Fold(NamedTuple):
    """The stations that may be used, and the readings of others to be estimated from them."""

    known: HourlyReadings
    targets: Targets
    truth: Floats


def hold_out(
    hourly: HourlyReadings,
    groups: Sequence[Sequence[str]],
    hours: range,
    truth: HourlyReadings | None = None,
) -> list[Fold]:
    """Make a fold for each group of stations, scored against their own readings or `truth`."""
    truth = truth or hourly
    shift = int(truth.hour_of(hourly.start_s))
    folds = []
    for group in groups:
        hour, station = np.nonzero(np.isfinite(truth.pm25) & np.isin(truth.names, group))
        scored = (hours.start <= hour - shift) & (hour - shift < hours.stop)
        hour, station = hour[scored], station[scored]
        known = hourly.without(group)
        if len(hour) and np.isfinite(known.pm25).any():
            weather = {name: series[hour, station] for name, series in truth.weather.items()}
            targets = Targets(hour - shift, truth.lat[station], truth.lon[station], weather)
            folds.append(Fold(known, targets, truth.pm25[hour, station]))
    if not folds:
        raise InputError(
            "nothing can be held out: it takes two stations with PM2.5 in the period; "
            "check --from and --to"
        )
    return folds


def with_filled_pm25(readings: pd.DataFrame) -> HourlyReadings:
    """Return a `truth` that includes filled PM2.5, but not filled weather, which is an input."""
    own = readings[["station", "lat", "lon", "time", "minutes", "pm25"]]
    weather = measured(readings).drop(columns=[*own, "filled"], errors="ignore")
    return HourlyReadings.of(own.join(weather))


def partition(hourly: HourlyReadings, folds: int) -> list[list[str]]:
    """Deal the stations into folds from south to north, so that every fold spans the city."""
    order = np.argsort(hourly.lat, kind="stable")
    measuring = np.isfinite(hourly.pm25[:, order]).any(axis=0)
    names = list(dict.fromkeys(hourly.names[order[measuring]]))
    return [names[fold::folds] for fold in range(min(folds, len(names)))]


def read_folds(path: Path, hourly: HourlyReadings) -> list[list[str]]:
    """Read the groups of stations from a table of `station` and `fold`."""
    table = tables_with(path, {"station": ["station"], "fold": ["fold"]})[0]
    station = table.find(["station"]) or 0
    names = table.text(station)
    for wrong, problem in (
        (~names.isin(hourly.names), "has no readings; check its spelling"),
        (names.duplicated(), "is listed twice; keep one"),
    ):
        if wrong.any():
            raise table.error(wrong, station, problem)
    return [list(group) for _, group in names.groupby(names_in(table, ["fold"]))]
