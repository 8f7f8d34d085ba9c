"""The city map as the bulletin carries it, and how a device looks itself up without telling anyone.

In JSON: `box`, `end_s`, `stations`, and three arrays of bytes, each as its `shape` and its `codes`
(zlib, then base64). A code is 29 ln(1 + value), rounded, and 255 means no answer.
"""

import base64
import math
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from visionair_data.readings.series import Columns, Doubles, Rows, distance_km

_CODES_PER_LOG = 29
_NO_ANSWER = 255
_LARGEST_PM25 = 5000
_MAX_VALUES = 2_000_000
_ARRAYS = ("cells", "without", "without_km")


@dataclass(frozen=True, eq=False)
class BulletinMap:
    box: Doubles
    """The south, west, north and east edges. The east one may be over 180."""
    end_s: Doubles
    """When each hour ends, in rising order."""
    stations: Doubles
    """Stations × (lat, lon)."""
    cells: Doubles
    """The last of those hours × rows from the south × columns from the west."""
    without: Doubles
    """Hours × stations: the map's value there, made without that station or any beside it."""
    without_km: Doubles
    """How far it then is to the nearest station that was used."""

    def to_document(self) -> dict[str, Any]:
        plain = {name: getattr(self, name).tolist() for name in ("box", "end_s", "stations")}
        return plain | {name: _encoded(getattr(self, name)) for name in _ARRAYS}

    @classmethod
    def from_document(cls, document: Any) -> Self:
        """Read a map from JSON. `Bulletin.from_bytes` reports the errors of a damaged one."""
        box, end_s, stations = (np.array(document[n], float) for n in ("box", "end_s", "stations"))
        cells, without, without_km = (_decoded(document[name]) for name in _ARRAYS)
        if not (
            all(np.isfinite(numbers).all() for numbers in (box, end_s, stations))
            and (box.shape, end_s.ndim, stations.shape[1:], cells.ndim) == ((4,), 1, (2,), 3)
            and (box[:2] < box[2:]).all()
            and (np.diff(end_s) > 0).all()
            and without.shape == without_km.shape == (len(end_s), len(stations))
            and len(cells) <= len(end_s)
        ):
            raise ValueError("not a map")
        return cls(box, end_s, stations, cells, without, without_km)

    def refined(self, past: Columns, photos: Columns, label: Columns, max_km: float) -> Columns:
        """Replace each photo's `past` reading with the map's value, wherever it has one.

        `label` is from `nearest_station`. No photo gets a value made from its label's station.
        """
        time_s, lat, lon = (photos[name] for name in ("time_s", "lat", "lon"))
        hour = np.searchsorted(self.end_s, time_s) - 1
        age_h = (time_s - self.end_s[hour]) / 3600

        # A photo beside a station gets the value that was made without that station.
        labelled = ~np.isnan(label["value"])
        own = np.where(labelled, [label["lat"], label["lon"]], [lat, lon])
        apart_km = distance_km(own[0][:, None], own[1][:, None], *self.stations.T)
        station = apart_km.argmin(axis=1)
        beside = distance_km(lat, lon, *self.stations[station].T) <= max_km
        beside &= apart_km.min(axis=1) <= max_km
        in_cell = np.where(labelled, np.nan, self._in_cell(hour, lat, lon))
        pm25 = np.where(beside, self.without[hour, station], in_cell)
        km = np.where(beside, self.without_km[hour, station], past["past_km"])

        # One station's reading is still better than a map that has fallen behind.
        usable = (hour >= 0) & np.isfinite(pm25) & (age_h <= past["past_age_h"] + 1)
        found = {"past_pm25": pm25, "past_age_h": age_h, "past_km": km}
        return {name: np.where(usable, new, past[name]) for name, new in found.items()}

    def _in_cell(self, hour: Rows, lat: Doubles, lon: Doubles) -> Doubles:
        south, west, north, east = self.box
        hours, rows, columns = self.cells.shape
        index = np.floor(
            [
                hour - (len(self.end_s) - hours),
                (lat - south) / (north - south) * rows,
                (lon - west) % 360 / (east - west) * columns,
            ]
        ).T
        inside = ((index >= 0) & (index < self.cells.shape)).all(axis=1)
        found = np.full(len(lat), np.nan)
        found[inside] = self.cells[tuple(index[inside].astype(int).T)]
        return found


def _encoded(values: Doubles) -> dict[str, Any]:
    codes = np.round(_CODES_PER_LOG * np.log1p(np.minimum(values, _LARGEST_PM25)))
    content = np.where(np.isfinite(values), codes, _NO_ANSWER).astype(np.uint8).tobytes()
    return {"shape": values.shape, "codes": base64.b64encode(zlib.compress(content)).decode()}


def _decoded(packed: Any) -> Doubles:
    shape = [int(size) for size in packed["shape"][:3]]
    if min(shape) < 1 or math.prod(shape) > _MAX_VALUES:
        raise ValueError("not a map")
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(packed["codes"]), _MAX_VALUES)
    except zlib.error as error:
        raise ValueError("not a map") from error
    codes = np.frombuffer(content, np.uint8).reshape(shape)
    values = np.minimum(np.expm1(codes / _CODES_PER_LOG), _LARGEST_PM25).round(1)
    return np.where(codes == _NO_ANSWER, np.nan, values)
