"""The bulletin: recent station readings and weather, the same for every device.

It is one JSON object: `format`, and `readings` as a list of values for each column, with `time` in
Unix seconds; `map` if there is one (see `city_map`); and if any PM2.5 is withheld, `withheld`,
the positions of its rows. A reader ignores any other member, so a later release can add one.
"""

import json
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from visionair_data.bulletin.city_map import BulletinMap
from visionair_data.readings.series import Columns, columns_of, measured
from visionair_model.arrays import Mask
from visionair_model.conditions import RANGES, WEATHER
from visionair_model.errors import InputError
from visionair_model.protocol.wire import MAX_BULLETIN_BYTES
from visionair_model.storage.files import refuse_newer

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
MAX_STATIONS = 2000
_QUANTITIES = ("pm25", *WEATHER)
_LIMITS = {name: RANGES[name] for name in ("lat", "lon", *_QUANTITIES)}
_LIMITS |= {"time": (0, 2**33), "minutes": (0, 366 * 1440)}


@dataclass(frozen=True, eq=False)
class Bulletin:
    columns: Columns
    """The columns of the readings format, with one for every quantity."""
    map: BulletinMap | None = None
    withheld: tuple[int, ...] = ()
    """The rows whose PM2.5 was taken out. Devices drop the labels that came from them."""

    @classmethod
    def of(
        cls, readings: "pd.DataFrame", days: float, now: datetime, unsure: Mask | None = None
    ) -> Self:
        """Make a bulletin of the `days` up to the newest reading, even if that one is `unsure`.

        The PM2.5 of `unsure` rows is withheld. Interpolated PM2.5 and forecasts are left out.
        """
        table = readings.reindex(columns=["station", *_LIMITS])
        table["pm25"] = table["pm25"].where(table.index.isin(measured(readings).index))
        table["unsure"] = table["pm25"].notna() & (False if unsure is None else unsure)
        table = table[table["time"] <= now].dropna(subset=list(_QUANTITIES), how="all")
        with_pm25 = table.dropna(subset="pm25")
        newest = (with_pm25 if len(with_pm25) else table)["time"].max()
        table = table[table["time"] > newest - timedelta(days=days)].reset_index(drop=True)
        withheld = table.pop("unsure")
        table["pm25"] = table["pm25"].mask(withheld)
        return cls(columns_of(table), withheld=tuple(table.index[withheld].tolist()))

    @cached_property
    def readings(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(dict(self.columns))
        return table.assign(time=pd.to_datetime(table["time"], unit="s", utc=True))

    def begins_s(self, quantity: str) -> float:
        """Return the time of the first given or withheld value of a quantity, or infinity."""
        rows = ~np.isnan(self.columns[quantity])
        if quantity == "pm25":
            rows |= np.isin(np.arange(len(rows)), self.withheld)
        return float(np.min(self.columns["time"][rows].astype(float), initial=math.inf))

    def to_bytes(self) -> bytes:
        table = self.readings.assign(time=self.columns["time"].astype("int64"))
        columns = table.round(5).astype(object).where(table.notna(), None).to_dict("list")
        document = {"format": FORMAT_VERSION, "readings": columns}
        document |= {"map": self.map.to_document()} if self.map else {}
        document |= {"withheld": self.withheld} if self.withheld else {}
        content = json.dumps(document, separators=(",", ":")).encode()
        if len(content) > MAX_BULLETIN_BYTES or table["station"].nunique() > MAX_STATIONS:
            raise InputError(
                f"the bulletin would pass {MAX_BULLETIN_BYTES // 10**6} MB or {MAX_STATIONS} "
                "stations; give fewer stations, or fewer --bulletin-days"
            )
        return content

    @classmethod
    def from_bytes(cls, content: bytes, name: object = "the server's copy") -> Self:
        try:
            document = json.loads(content)
            refuse_newer(name, "a bulletin", document["format"], FORMAT_VERSION)
            city_map = BulletinMap.from_document(document["map"]) if "map" in document else None
            withheld = tuple(map(int, document.get("withheld", ())))
            return cls(_checked(document["readings"]), city_map, withheld)
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
            raise InputError(f"{name}: a damaged bulletin; `join` fetches another") from None


def _checked(stored: Any) -> Columns:
    stations, numbers = list(stored["station"]), {n: np.array(stored[n], float) for n in _LIMITS}
    for name, (least, most) in _LIMITS.items():
        values = numbers[name]
        if values.shape != (len(stations),) or (values < least).any() or (values > most).any():
            raise ValueError("not readings")
    is_complete = None not in stations and np.isfinite(numbers["time"] + numbers["minutes"]).all()
    if not is_complete or not 0 < len(set(stations)) <= MAX_STATIONS:
        raise ValueError("not readings")
    return {"station": np.array([*map(str, stations)], object)} | numbers
