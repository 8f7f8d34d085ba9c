"""What some providers need beyond a description of their columns."""

import re
from pathlib import PurePath
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd

from visionair_data.readings.providers.description import ReadOptions, TableContext
from visionair_data.readings.providers.read_log import ReadLog
from visionair_data.tables.table import Table, key
from visionair_data.tables.units import POLLUTANTS
from visionair_data.time_zones import parse_zone, zone_at
from visionair_model.errors import InputError


def is_cpcb_portal(table: Table) -> bool:
    """Return whether a table with "From Date" and "To Date" has CPCB's title or dates too."""
    title = " ".join(cell for row in table.titles for cell in row)
    dates = table.cells[table.keys.index("fromdate")].head(20)
    return bool(re.search("pollution control board|cpcb", title, re.IGNORECASE)) or any(
        re.fullmatch(r"\d\d-\d\d-\d{4} \d\d:\d\d", cell) for cell in dates
    )


def is_cpcb_repository(table: Table) -> bool:
    """Return whether the table has a column that only India's stations report under that name."""
    return not {"ethbenzene", "mpxylene", "totrf", "vws", "at", "bp"}.isdisjoint(table.keys)


def cpcb_station(table: Table, options: ReadOptions) -> TableContext:
    """Find the station's name above the header, in the title block or in the file's name."""
    titles = [[cell for cell in row if cell] for row in table.titles]
    is_indented = titles and len(titles[-1]) == 1 and not table.titles[-1][0]
    if is_indented and key(titles[-1][0]) != "remarks":
        return TableContext(titles[-1][0].replace("  ", ", "))
    if listed := [row[1] for row in titles if len(row) > 1 and key(row[0]) == "station"]:
        return TableContext(listed[0])
    in_file_name = re.search(r"site_\d+_(.+)_\w+$", PurePath(table.name).stem)
    return TableContext(in_file_name[1] if in_file_name else None)


def cpcb_pressure(readings: pd.DataFrame, table: Table, read_log: ReadLog) -> None:
    """Read a column that is headed mmHg as hPa if it is over 820, which no air has in mmHg."""
    if (column := table.find(["BP"])) is not None:
        read_log.use(table, column, "pressure_hpa")
        values = table.numbers(column).values
        readings["pressure_hpa"] = values if values.median() > 820 else values * 1.333224


# Posts that are not themselves the name of a zone.
_POST_ZONES = dict.fromkeys(("newdelhi", "chennai", "mumbai", "hyderabad"), "Asia/Kolkata")
_POST_ZONES |= dict.fromkeys(("beijing", "chengdu", "guangzhou", "shenyang"), "Asia/Shanghai")
_POST_ZONES |= dict.fromkeys(("islamabad", "lahore", "peshawar"), "Asia/Karachi")


def embassy_zone(table: Table, options: ReadOptions) -> TableContext:
    site, parameter = (table.text(table.keys.index(name)) for name in ("site", "parameter"))
    sites = {key(name) for name in set(site[parameter != ""])} - {""}
    cities = {key(zone.rpartition("/")[2]): zone for zone in sorted(available_timezones())}
    zones = {(cities | _POST_ZONES).get(site) for site in sites}
    if len(zones) == 1 and (zone := zones.pop()):
        return TableContext(zone=ZoneInfo(zone))
    if options.lat is not None and options.lon is not None and not options.timezone:
        return TableContext(zone=zone_at(options.lat, options.lon))
    return TableContext()


def epa_site_codes(readings: pd.DataFrame, table: Table, read_log: ReadLog) -> None:
    """Name each site by state, county and number, since each county counts from 1."""
    columns = [table.keys.index(name) for name in ("statecode", "countycode", "sitenum")]
    for column in columns:
        read_log.use(table, column, "station")
    state, county, site = map(table.text, columns)
    readings["station"] = state.str.zfill(2) + "-" + county.str.zfill(3) + "-" + site.str.zfill(4)


def stuck_humidity(readings: pd.DataFrame, table: Table, read_log: ReadLog) -> None:
    """Drop the humidities at the ends of a DHT22's range, which a worn one reports in any air."""
    if "humidity_pct" in readings:
        stuck = readings["humidity_pct"].isin([1, 99.9])
        read_log.drop_rows(table, stuck, "humidity_pct at the sensor's limit of 1 or 99.9")
        readings["humidity_pct"] = readings["humidity_pct"].mask(stuck)


def open_meteo_place(table: Table, options: ReadOptions) -> TableContext:
    for i, names in enumerate(table.titles):
        if "utcoffsetseconds" not in map(key, names):
            continue
        if key(names[0]) == "locationid":
            raise InputError(f"{table.name}: holds several places; download one place a file")
        try:
            facts = dict(zip(map(key, names), table.titles[i + 1], strict=False))
            lat, lon, offset_s = (
                float(facts[name].replace(",", "."))
                for name in ("latitude", "longitude", "utcoffsetseconds")
            )
            elevation_m = float(facts.get("elevation", "nan").replace(",", ".") or "nan")
            hours, minutes = divmod(abs(round(offset_s / 60)), 60)
        except (IndexError, KeyError, OverflowError, ValueError):
            raise InputError(
                f"{table.name}: the row with its place and UTC offset is damaged; download it again"
            ) from None
        zone = parse_zone(f"{'-' if offset_s < 0 else '+'}{hours}:{minutes:02}")
        return TableContext(f"open-meteo {lat:.2f} {lon:.2f}", lat, lon, zone, elevation_m)
    return TableContext()


def open_meteo_periods(readings: pd.DataFrame, table: Table, read_log: ReadLog) -> None:
    """Move precipitation to the period before its stamp, and mark pollutants as modelled."""
    if "precip_mm" in readings:
        fallen = readings.drop_duplicates("time").set_index("time")["precip_mm"]
        ends = readings["time"] + pd.to_timedelta(readings["minutes"], unit="min")
        readings["precip_mm"] = fallen.reindex(ends).to_numpy()
        read_log.note(table.name, "precip_mm is moved back one row, to the period in which it fell")
    if any(name in readings for name in POLLUTANTS):
        readings["filled"] = True
        read_log.note(table.name, "pollutants are a model's output (CAMS): marked filled")
