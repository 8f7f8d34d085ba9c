"""Several values for one station and period: from two instruments, or from two downloads."""

from pathlib import Path

import numpy as np
import pandas as pd

from visionair_data.readings.conversion.periods import DAY_MINUTES
from visionair_data.readings.read_log import ReadLog
from visionair_data.readings.sheet import Sheet
from visionair_data.tables.units import QUANTITIES
from visionair_model.errors import InputError

_IDENTITY = ["station", "lat", "lon", "time", "minutes"]
_PERIOD = ["station", "time", "minutes"]
_HOUR = r"([01]?\d|2[0-4])(:\d\d)*"


def tell_instruments_apart(readings: pd.DataFrame, sheet: Sheet) -> None:
    """Add the place or the instrument to a station's name, where that settles its clashes."""
    if _clashes(readings).empty:
        return
    places = readings["lat"].map("at {:g}".format) + readings["lon"].map(", {:g}".format)
    marks = [places] if 2 * places.nunique() <= len(places) else []  # Not a sensor on the move.
    columns = [sheet.columns.get("instrument")]
    columns += [sheet.find([heading]) for heading in sheet.provider.columns["instrument"]]
    for column in dict.fromkeys(column for column in columns if column is not None):
        sheet.log_use("instrument", column)
        marks.append("#" + sheet.text(column)[readings.index])
    for mark in marks:
        kinds = _clashes(readings).join(mark.rename("mark")).groupby(_PERIOD)["mark"].nunique()
        split = readings["station"].isin(kinds[kinds > 1].index.get_level_values("station"))
        readings.loc[split, "station"] += " " + mark[split]
    if len(left := _clashes(readings)) > readings["pm25"].count() / 4:
        _refuse_if_an_unread_column_settles(left, sheet)


def _clashes(readings: pd.DataFrame) -> pd.DataFrame:
    rows = readings[[*_PERIOD, "pm25"]].dropna().drop_duplicates()
    return rows[rows.duplicated(_PERIOD, keep=False)]


def _refuse_if_an_unread_column_settles(clashes: pd.DataFrame, sheet: Sheet) -> None:
    most = clashes.groupby(_PERIOD).size().max()
    for column, heading in enumerate(sheet.headings):
        if not heading or sheet.log.uses[sheet.name][heading]:
            continue
        cells = sheet.text(column)[clashes.index]
        apart = clashes.assign(station=clashes["station"] + cells)
        if cells.nunique() <= 2 * most and _clashes(apart).empty:
            remedy = (
                f"add --column parameter={heading!r} if that says what was measured, or "
                f"--column station={heading!r} if it says where"
            )
            if clashes["minutes"].eq(DAY_MINUTES).all() and cells.str.fullmatch(_HOUR).all():
                remedy = f"if that is the time of day, add --column hour={heading!r}"
            problem = f"has several values for one time, which differ in {heading!r}"
            raise sheet.refusal(f"{problem}; {remedy}")


def refuse_shifted_copies(readings: pd.DataFrame, paths: list[Path]) -> None:
    """Refuse two downloads of a station that agree only when one is moved by a period."""
    if len(paths) < 2 or "pm25" not in readings:
        return
    rows = readings.dropna(subset="pm25")[[*_PERIOD, "pm25", "file"]]
    rows = rows.drop_duplicates(["station", "time", "file"])

    def agreement(moved: pd.DataFrame) -> pd.DataFrame:
        pairs = moved.merge(rows, on=["station", "time"]).query("file_x != file_y")
        same = pairs["pm25_x"] == pairs["pm25_y"]
        return same.groupby([pairs["file_x"], pairs["file_y"]]).agg(["mean", "size"])

    later = agreement(rows.assign(time=rows["time"] + pd.to_timedelta(rows["minutes"], unit="min")))
    unmoved = agreement(rows)["mean"].reindex(later.index).fillna(0)
    for early, late in later.index[(later["mean"] > 0.9) & (later["size"] > 1) & (unmoved < 0.5)]:
        raise InputError(
            f"{paths[late]} has the values of {paths[early]} one period later, so it stamps the "
            "end of each period; give only one of them, or convert it with --stamp end first"
        )


def merge_periods(readings: pd.DataFrame, log: ReadLog) -> pd.DataFrame:
    """Return one row for each station and period, sorted, without values that conflict."""
    quantities = [name for name in QUANTITIES if name in readings and readings[name].notna().any()]
    table = readings[[*_IDENTITY, *quantities]].astype({"station": "str"})
    if "filled" in readings:
        table["filled"] = readings["filled"].eq(True)
    if (repeated := table.duplicated(_IDENTITY, keep=False)).any():
        periods = table[repeated].groupby(_IDENTITY, dropna=False)
        merged = periods.max()
        differ = ~np.isclose(merged[quantities], periods[quantities].min(), 1e-3, equal_nan=True)
        merged[quantities] = merged[quantities].mask(differ)
        merged = merged.reset_index()
        for station, times in merged[differ.any(axis=1)].groupby("station")["time"]:
            first = times.min().isoformat()
            log.drop(str(station), len(times), "period with two different values", first)
        table = pd.concat([table[~repeated], merged.dropna(how="all", subset=quantities)])
    return table.sort_values(_PERIOD, ignore_index=True)
