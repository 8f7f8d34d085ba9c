"""A photo's time, place and weather as the page shows them, each with where it came from."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from visionair_client.health.state import CameraState
from visionair_client.library.details import Details, Origin, stated, when_and_where
from visionair_client.library.entry import Entry, filled
from visionair_model.conditions import WEATHER, Conditions

ShownOrigin = Origin | Literal["bulletin"]

_PARTS = {"time": "taken_at", "place": "lat", "past": "past_pm25", "typical": "typical_pm25"}


@dataclass(frozen=True)
class Kept:
    """A photo's entry in the library."""

    id: str
    name: str
    day: date
    label: float | None
    label_origin: Literal["typed", "readings", "bulletin"] | None
    doubt: str | None
    """Why its label is left out."""
    health: CameraState


@dataclass(frozen=True, kw_only=True)
class Description:
    conditions: Conditions = field(default_factory=Conditions)
    typed: Conditions = field(default_factory=Conditions)
    """The part of `conditions` that is the owner's own word."""
    clock: datetime | None = None
    """What clocks showed at the photo: known even where the zone, and so `taken_at`, is not."""
    origins: dict[str, ShownOrigin | Literal["mixed"]] = field(default_factory=dict)
    """Where the `time`, `place`, `weather`, and `past` and `typical` PM2.5 came from, if known."""
    weather_origins: dict[str, ShownOrigin] = field(default_factory=dict)
    """The same for each of the weather's quantities."""
    kept: Kept | None = None
    """It is None unless the library has this photo."""


def kept_of(entry: Entry) -> Kept:
    doubt = entry.doubt and entry.doubt.reason
    return Kept(
        entry.id, entry.name, entry.day, entry.pm25, entry.label_origin, doubt, entry.health
    )


def description_of(
    details: Details, entry: Entry | None, informed: Conditions | None = None
) -> Description:
    """Describe a photo. `informed` is its conditions with what today's bulletin adds to them."""
    known = informed or details.conditions
    if entry and when_and_where(entry.conditions) == when_and_where(known):
        earlier = {name: value for name, value in entry.from_bulletin.items() if name != "pm25"}
        known = filled(known, earlier)
    own = details.origins
    by_name: dict[str, ShownOrigin] = {name: own.get(name, "bulletin") for name in stated(known)}
    weather = {name: by_name[name] for name in WEATHER if name in by_name}
    origins: dict[str, ShownOrigin | Literal["mixed"]] = {
        part: by_name[name] for part, name in _PARTS.items() if name in by_name
    }
    if details.clock:
        origins.setdefault("time", "name" if "name" in details.derived else "photo")
    if sources := set(weather.values()):
        origins["weather"] = sources.pop() if len(sources) == 1 else "mixed"
    return Description(
        conditions=known,
        typed=details.typed,
        clock=known.taken_at.replace(tzinfo=None) if known.taken_at else details.clock,
        origins=origins,
        weather_origins=weather,
        kept=kept_of(entry) if entry else None,
    )
