"""What some providers need beyond a description of their columns."""

import math
import re
from dataclasses import replace
from pathlib import PurePath

import pandas as pd

from visionair_data.readings.sheet import Sheet
from visionair_data.tables.table import Table, key
from visionair_data.tables.units import POLLUTANTS
from visionair_data.time_zones import zone_if_placed, zone_names

# Embassies and consulates whose city is not itself the name of a zone.
_POST_ZONES = dict.fromkeys(("newdelhi", "chennai", "mumbai", "hyderabad"), "Asia/Kolkata")
_POST_ZONES |= dict.fromkeys(("beijing", "chengdu", "guangzhou", "shenyang"), "Asia/Shanghai")
_POST_ZONES |= dict.fromkeys(("islamabad", "lahore", "peshawar"), "Asia/Karachi")


def is_cpcb_portal(table: Table) -> bool:
    """Return whether a table with "From Date" and "To Date" has CPCB's title or dates too."""
    dates = table.cells[table.keys.index("fromdate")].head(20)
    has_title = re.search("pollution control board|cpcb", table.title_text, re.IGNORECASE)
    return bool(has_title or dates.str.fullmatch(r"\d\d-\d\d-\d{4} \d\d:\d\d").any())


def cpcb_station(sheet: Sheet) -> Sheet:
    """Find the station's name above the header, in the title block or in the file's name."""
    titles = [[cell for cell in row if cell] for row in sheet.titles]
    is_indented = titles and len(titles[-1]) == 1 and not sheet.titles[-1][0]
    if is_indented and key(titles[-1][0]) != "remarks":
        return replace(sheet, station=titles[-1][0].replace("  ", ", "))
    names = [row[1] for row in titles if len(row) > 1 and key(row[0]) == "station"]
    names += re.findall(r"site_\d+_(.+)_\w+$", PurePath(sheet.name).stem)
    return replace(sheet, station=names[0]) if names else sheet


def cpcb_pressure(readings: pd.DataFrame, sheet: Sheet) -> None:
    """Read a column that is headed mmHg as hPa if it is over 820, which no air has in mmHg."""
    if (column := sheet.find(["BP"])) is not None:
        sheet.log_use("pressure_hpa", column)
        values = sheet.numbers(column).values
        readings["pressure_hpa"] = values if values.median() > 820 else values * 1.333224


def embassy_zone(sheet: Sheet) -> Sheet:
    """Take the zone from the name of the embassy's city, or else from the place given."""
    site, parameter = (sheet.text(sheet.columns[name]) for name in ("station", "parameter"))
    cities = {key(zone.rpartition("/")[2]): zone for zone in zone_names().values()} | _POST_ZONES
    zones = {cities.get(key(name)) for name in set(site[parameter != ""]) if key(name)}
    if len(zones) == 1 and (zone := zones.pop()):
        return sheet.in_zone(zone)
    local = zone_if_placed(sheet.options.lat, sheet.options.lon)
    return sheet.in_zone(local.key) if local and not sheet.options.timezone else sheet


def epa_site_codes(readings: pd.DataFrame, sheet: Sheet) -> None:
    """Name each site by state, county and number, since each county counts from 1."""
    columns = [sheet.keys.index(name) for name in ("statecode", "countycode", "sitenum")]
    sheet.log_use("station", *columns)
    state, county, site = map(sheet.text, columns)
    readings["station"] = state.str.zfill(2) + "-" + county.str.zfill(3) + "-" + site.str.zfill(4)


def stuck_humidity(readings: pd.DataFrame, sheet: Sheet) -> None:
    """Drop the humidities at the ends of a DHT22's range, which a worn one reports in any air."""
    if "humidity_pct" in readings:
        stuck = readings["humidity_pct"].isin([1, 99.9])
        sheet.log_dropped(stuck, "humidity_pct at the sensor's limit of 1 or 99.9")
        readings["humidity_pct"] = readings["humidity_pct"].mask(stuck)


def open_meteo_place(sheet: Sheet) -> Sheet:
    """Read the place and the zone from the two rows above the header."""
    for names, cells in zip(sheet.titles, [*sheet.titles[1:], []], strict=False):
        if "utcoffsetseconds" not in map(key, names):
            continue
        if key(names[0]) == "locationid":
            raise sheet.refusal("holds several places; download one place a file")
        facts = {key(n): cell.replace(",", ".") for n, cell in zip(names, cells, strict=False)}
        try:
            lat, lon = float(facts["latitude"]), float(facts["longitude"])
            elevation_m = float(facts.get("elevation") or "nan")
            minutes = round(float(facts["utcoffsetseconds"]) / 60)
        except (KeyError, OverflowError, ValueError):
            problem = "the row with its place and UTC offset is damaged; download it again"
            raise sheet.refusal(problem) from None
        stated = {"lat": lat, "lon": lon}
        stated |= {} if math.isnan(elevation_m) else {"elevation_m": elevation_m}
        zone = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60}:{abs(minutes) % 60:02}"
        return replace(
            sheet.in_zone(zone), station=f"open-meteo {lat:.2f} {lon:.2f}", stated=stated
        )
    return sheet


def open_meteo_periods(readings: pd.DataFrame, sheet: Sheet) -> None:
    """Move precipitation to the period before its stamp, and mark pollutants as modelled."""
    if "precip_mm" in readings:
        fallen = readings.drop_duplicates("time").set_index("time")["precip_mm"]
        ends = readings["time"] + pd.to_timedelta(readings["minutes"], unit="min")
        readings["precip_mm"] = fallen.reindex(ends).to_numpy()
        sheet.note("precip_mm is moved back one row, to the period in which it fell")
    if any(name in readings for name in POLLUTANTS):
        readings["filled"] = True
        sheet.note("pollutants are a model's output (CAMS): marked filled")
