"""Looking photos up in the bulletin, on the device, by the rules of `dataset build`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from visionair_client.library.entry import Entry, filled
from visionair_client.membership import Membership
from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.photos.source import Source, with_recorded_conditions
from visionair_data.readings import matching
from visionair_data.readings.series import Columns, distance_km, rows_of
from visionair_model.conditions import PAST, WEATHER, Conditions
from visionair_model.protocol.wire import LABEL_KM

# Beyond this, a station is too poor a label to suggest.
_WORTH_SUGGESTING_KM = 5
# How long before a photo the readings that describe it may begin.
_LOOKS_BACK_S = 3600 * matching.MAX_PAST_AGE_H + 60 * matching.MAX_PERIOD_MINUTES


def informed(sources: Sequence[Source], bulletin_file: Path) -> list[Source]:
    """Return the sources with the weather and past PM2.5 that the bulletin adds, if any."""
    if not bulletin_file.exists():
        return list(sources)
    bulletin = Bulletin.from_bytes(bulletin_file.read_bytes(), bulletin_file)
    known = [with_recorded_conditions(source).conditions for source in sources]
    if not len((photos := _table(known))["row"]):
        return list(sources)
    with Membership(bulletin_file.parent) as membership:
        max_km = max(membership.max_km, LABEL_KM)
    label = matching.nearest_station(photos, bulletin.columns, max_km)
    weather = matching.weather(photos, bulletin.columns)
    rows = _rows(photos, {**weather, **_past(photos, bulletin, label, max_km)})
    return [
        replace(source, conditions=filled(known[row], rows.get(row, {})))
        for row, source in enumerate(sources)
    ]


def completed(entries: Sequence[Entry], bulletin: Bulletin, max_km: float) -> list[Entry]:
    """Return, updated, those entries for which the bulletin's values have changed."""
    readings, photos = bulletin.columns, _table([entry.conditions for entry in entries])
    photos = rows_of(photos, photos["time_s"] >= readings["time"].min())
    if not len(photos["row"]):
        return []
    label = matching.nearest_station(photos, readings, max_km)
    # An owner's label may be the nearest station's, however far, whose last hour would then be
    # that label in disguise.
    nearest = matching.nearest_station(photos, readings, matching.MAX_PAST_KM)
    past = _past(photos, bulletin, nearest, max_km)
    past = {name: np.where(np.isnan(nearest["value"]), np.nan, past[name]) for name in PAST}
    said = _rows(photos, {**matching.weather(photos, readings), **past, "pm25": label["value"]})
    begins_s = {name: bulletin.begins_s(name) for name in ("pm25", *WEATHER)}
    begins_s |= dict.fromkeys(PAST, begins_s["pm25"])
    changed = []
    for (row, found), time_s in zip(said.items(), photos["time_s"], strict=True):
        entry = entries[row]
        # A reading that has only aged out, or whose whole source is down, was not withdrawn.
        kept = {
            k: v for k, v in entry.from_bulletin.items() if begins_s[k] > time_s - _LOOKS_BACK_S
        }
        if (new := entry.with_bulletin(kept | found)) != entry:
            changed.append(new)
    return changed


def out_of_reach(entries: Sequence[Entry], bulletin: Bulletin, max_km: float) -> str | None:
    """Return a warning if all the bulletin's stations are too far to label these photos."""
    every, photos = bulletin.columns, _table([entry.conditions for entry in entries])
    placed = rows_of(every, np.isfinite(every["pm25"] + every["lat"] + every["lon"]))
    stations = set(zip(placed["station"], placed["lat"], placed["lon"], strict=True))
    if not (stations and len(photos["row"])) or all(entry.pm25 is not None for entry in entries):
        return None
    places = np.unique([photos["lat"], photos["lon"]], axis=1)
    km, name = min(
        (float(distance_km(places[0], places[1], lat, lon).min()), str(station))
        for station, lat, lon in stations
    )
    if km <= max_km:
        return None
    reach = math.ceil(km * 10) / 10
    how = f"; `join --max-km {reach:g}`, or Choices in the phone app, would accept it"
    remedy = how if km <= _WORTH_SUGGESTING_KM else ""
    return f"no station can label photos here: the nearest, {name}, is {km:.1f} km away{remedy}"


def _past(photos: Columns, bulletin: Bulletin, label: Columns, max_km: float) -> Columns:
    past = matching.past(photos, bulletin.columns, label, max_km)
    past = bulletin.map.refined(past, photos, label, max_km) if bulletin.map else past
    return {name: past[name] for name in PAST}


def _table(conditions: Sequence[Conditions]) -> Columns:
    """Return the conditions that have a time and a place as columns. `row` is each one's index."""
    rows = [(c.taken_at and c.taken_at.timestamp(), c.lat, c.lon) for c in conditions]
    time_s, lat, lon = np.array(rows, float).reshape(-1, 3).T
    every = {"row": np.arange(len(rows)), "time_s": time_s, "lat": lat, "lon": lon}
    return rows_of(every, np.isfinite(time_s + lat + lon))


def _rows(photos: Columns, found: Columns) -> dict[int, dict[str, float]]:
    """Return the numbers that are known of each photo, by its index."""
    values = np.column_stack([*found.values()]).round(3).tolist()
    return {
        row: {name: value for name, value in zip(found, own, strict=True) if not math.isnan(value)}
        for row, own in zip(photos["row"].tolist(), values, strict=True)
    }
