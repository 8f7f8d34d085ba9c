"""Looking photos up in the bulletin, on the device, by the rules of `dataset build`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from visionair_client.library.entry import Entry, lacking
from visionair_client.membership import Membership
from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.manifests import labels
from visionair_data.photos.source import Source, with_recorded_conditions
from visionair_data.readings.reader import no_readings
from visionair_data.readings.series import distance_km
from visionair_model.conditions import PAST, WEATHER, Conditions
from visionair_model.protocol.wire import LABEL_KM

# Beyond this, a station is too poor a label to suggest.
_WORTH_SUGGESTING_KM = 5
# How long before a photo the readings that describe it may begin.
_LOOKS_BACK_S = 3600 * labels.MAX_PAST_AGE_H + 60 * labels.MAX_PERIOD_MINUTES


def informed(sources: Sequence[Source], bulletin_file: Path) -> list[Source]:
    """With the weather and past PM2.5 that they lack, for an estimate."""
    bulletin = Bulletin.from_bytes(bulletin_file.read_bytes(), bulletin_file)
    readings = bulletin.readings
    known = [with_recorded_conditions(source).conditions for source in sources]
    if (photos := _table(known)).empty:
        return list(sources)
    with Membership(bulletin_file.parent) as membership:
        max_km = max(membership.max_km, LABEL_KM)
    label = labels.labels(photos, readings, no_readings(), None, max_km)
    found = labels.weather(photos, readings).join(_past(photos, bulletin, label, max_km))
    rows = _rows(found)
    return [
        replace(source, conditions=_filled(known[row], rows.get(row, {})))
        for row, source in enumerate(sources)
    ]


def completed(entries: Sequence[Entry], bulletin: Bulletin, max_km: float) -> list[Entry]:
    """Those of a library's entries of which the bulletin says more, less or otherwise."""
    readings = bulletin.readings
    photos = _table([entry.conditions for entry in entries])
    photos = photos[photos["time_s"] >= readings["time"].min().timestamp()]
    if photos.empty:
        return []
    label = labels.labels(photos, readings, no_readings(), None, max_km)
    # An owner's label may be the nearest station's, however far, whose last hour would then be
    # that label in disguise.
    nearest = labels.labels(photos, readings, no_readings(), None, labels.MAX_PAST_KM)
    past = _rows(_past(photos, bulletin, nearest, max_km)[nearest["value"].notna()])
    weather = _rows(labels.weather(photos, readings))
    begins = {name: bulletin.begins(name) for name in ("pm25", *WEATHER)}
    begins |= dict.fromkeys(PAST, begins["pm25"])
    changed = []
    for row, labelled in _rows(label).items():
        entry = entries[row]
        # A reading that has only aged out, or whose whole source is down, was not withdrawn.
        needed_from = pd.Timestamp(photos["time_s"][row] - _LOOKS_BACK_S, unit="s", tz="UTC")
        found = {k: v for k, v in entry.from_bulletin.items() if not begins[k] <= needed_from}
        found |= weather[row] | past.get(row, {})
        found |= {"pm25": labelled["value"]} if "value" in labelled else {}
        if (new := entry.with_bulletin(found)) != entry:
            changed.append(new)
    return changed


def out_of_reach(entries: Sequence[Entry], bulletin: Bulletin, max_km: float) -> str | None:
    """Why the bulletin will never label this library's photos, if all its stations are too far."""
    stations = bulletin.readings.dropna(subset=["pm25", "lat", "lon"])
    places = _table([entry.conditions for entry in entries]).drop_duplicates(["lat", "lon"])
    if stations.empty or places.empty or all(entry.pm25 is not None for entry in entries):
        return None
    lat, lon = places["lat"].to_numpy(), places["lon"].to_numpy()
    km, name = min(
        (float(distance_km(lat, lon, row["lat"], row["lon"]).min()), str(row["station"]))
        for row in stations.drop_duplicates(["station", "lat", "lon"]).to_dict("records")
    )
    if km <= max_km:
        return None
    reach = math.ceil(km * 10) / 10
    remedy = f"; `join --max-km {reach:g}` would accept it" if km <= _WORTH_SUGGESTING_KM else ""
    return f"no station can label photos here: the nearest, {name}, is {km:.1f} km away{remedy}"


def _past(
    photos: pd.DataFrame, bulletin: Bulletin, label: pd.DataFrame, max_km: float
) -> pd.DataFrame:
    past = labels.past(photos, bulletin.readings, label, max_km)
    return bulletin.map.refined(past, photos, label, max_km) if bulletin.map else past


def _table(conditions: Sequence[Conditions]) -> pd.DataFrame:
    """Those with a time and a place, under their positions."""
    rows = [(c.taken_at and c.taken_at.timestamp(), c.lat, c.lon) for c in conditions]
    return pd.DataFrame(rows, columns=["time_s", "lat", "lon"], dtype=float).dropna()


def _rows(table: pd.DataFrame) -> dict[int, dict[str, float]]:
    """The numbers that are known in each row."""
    records = table.select_dtypes("number").round(3).to_dict("records")
    return {
        row: {str(name): value for name, value in record.items() if pd.notna(value)}
        for row, record in zip(table.index, records, strict=True)
    }


def _filled(known: Conditions, found: dict[str, float]) -> Conditions:
    return known.filled_from(Conditions(None, **lacking(known, found)))
