"""A photo's time, place and weather, with what its owner typed kept apart from what was derived."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self

from visionair_data.photos.exif import Metadata, located
from visionair_data.photos.photo import read_metadata
from visionair_data.photos.source import Source, dated
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError

Origin = Literal["typed", "photo", "name", "saved", "shutter", "fetched"]
"""Where a value came from. An earlier origin overrules a later one.

They are the owner, the file's tags, its name, the saved place, the moment at which the page took
the photo, and a weather service.
"""

_UNKNOWN = Conditions()


@dataclass(frozen=True)
class DerivedSource(Source):
    """A source some of whose `conditions` were not typed."""

    origins: Mapping[str, Origin] = field(default_factory=dict)


def with_derived(source: Source, origin: Origin, found: Conditions) -> DerivedSource:
    """Return `source` with what it lacks taken from `found`, which came from `origin`."""
    added = stated(found).keys() - stated(source.conditions).keys()
    origins = {**_origins(source), **dict.fromkeys(added, origin)}
    filled = source.conditions.filled_from(found)
    return replace(DerivedSource(**vars(source)), conditions=filled, origins=origins)


@dataclass(frozen=True)
class Details:
    typed: Conditions = _UNKNOWN
    derived: Mapping[Origin, Conditions] = field(default_factory=dict)
    """What each origin said, even where overruled, so that a correction can be taken back."""
    clock: datetime | None = None
    zone_from_place: bool = False
    """These two are as in `Metadata`."""

    @classmethod
    def of(cls, source: Source) -> Self:
        parts: dict[Origin, dict[str, Any]] = {}
        for name, value in stated(source.conditions).items():
            parts.setdefault(_origins(source).get(name, "typed"), {})[name] = value
        derived = {origin: Conditions(**values) for origin, values in parts.items()}
        typed = derived.pop("typed", _UNKNOWN)
        try:
            tags = read_metadata(source.photo)
        except InputError:
            return cls(typed, derived)  # reported when the photo is read
        recorded = dated(tags, source.name, source.photo)
        derived.pop("photo", None)  # The file itself says it better.
        if tags.clock or stated(tags.conditions):
            derived["photo"] = tags.conditions
        if recorded.clock and not tags.clock:
            derived["name"] = Conditions(recorded.conditions.taken_at)
        return cls(typed, derived, recorded.clock, recorded.zone_from_place)

    @property
    def conditions(self) -> Conditions:
        photo, name, saved, shutter, fetched = map(self._from, _DERIVED)
        given = self.typed if photo.lat is not None else self.typed.filled_from(saved)
        recorded = Metadata(photo.filled_from(name), self.clock, None, self.zone_from_place)
        known = located(recorded, given)
        return known.filled_from(saved).filled_from(shutter).filled_from(fetched)

    @property
    def origins(self) -> dict[str, Origin]:
        """Where each of the known `conditions` came from."""
        found: dict[str, Origin] = {}
        for origin in reversed(_DERIVED):
            found |= dict.fromkeys(stated(self._from(origin)), origin)
        if (taken_at := self.conditions.taken_at) and taken_at.replace(tzinfo=None) == self.clock:
            found["taken_at"] = "name" if "name" in self.derived else "photo"
        return found | dict.fromkeys(stated(self.typed), "typed")

    def updated_by(self, new: "Details") -> Self:
        """Merge in the details of a photo that is added again. What is not said anew stays."""
        # The photo was not taken again.
        first = {"shutter": self.derived["shutter"]} if "shutter" in self.derived else {}
        derived: dict[Any, Conditions] = {**self.derived, **new.derived, **first}
        timed = new if new.clock else self
        typed = new.typed.filled_from(self.typed)
        merged = type(self)(typed, derived, timed.clock, timed.zone_from_place)
        return merged.without_stale_weather(new if "fetched" in new.derived else self)

    def corrected(self, changes: Mapping[str, Any], without: Collection[Origin] = ()) -> Self:
        typed = replace(self.typed, **changes)
        if changes.get("lat") is not None or changes.get("lon") is not None:  # one may be right
            typed = typed.filled_from(Conditions(None, self.conditions.lat, self.conditions.lon))
        if (typed.lat is None) != (typed.lon is None):
            raise InputError("give both latitude and longitude, or neither")
        derived = {origin: known for origin, known in self.derived.items() if origin not in without}
        return replace(self, typed=typed, derived=derived).without_stale_weather(self)

    def without_stale_weather(self, before: "Details") -> Self:
        """Drop what was fetched for the photo if its time or place has changed since `before`."""
        if "fetched" not in self.derived:
            return self
        (when, *where), (then, *there) = (when_and_where(d.conditions) for d in (self, before))
        fetched = self.derived["fetched"]
        if where != there:
            fetched = _UNKNOWN
        elif when != then:
            fetched = Conditions(typical_pm25=fetched.typical_pm25)
        return replace(self, derived={**self.derived, "fetched": fetched})

    def to_json(self) -> str:
        derived = {origin: stated(known) for origin, known in self.derived.items()}
        content = vars(self) | {"typed": stated(self.typed), "derived": derived}
        return json.dumps(content, default=datetime.isoformat)

    @classmethod
    def from_json(cls, text: str) -> Self:
        content = json.loads(text)
        return cls(
            conditions_from(content["typed"]),
            {origin: conditions_from(known) for origin, known in content["derived"].items()},
            content["clock"] and datetime.fromisoformat(content["clock"]),
            content["zone_from_place"],
        )

    def _from(self, origin: Origin) -> Conditions:
        return self.derived.get(origin, _UNKNOWN)


_DERIVED: tuple[Origin, ...] = ("photo", "name", "saved", "shutter", "fetched")


def stated(known: Conditions) -> dict[str, Any]:
    return {name: value for name, value in vars(known).items() if value is not None}


def conditions_json(known: Conditions) -> str:
    return json.dumps(stated(known), default=datetime.isoformat)


def conditions_from(stored: dict[str, Any]) -> Conditions:
    numbers = dict(stored)
    taken_at = numbers.pop("taken_at", None)
    return Conditions(taken_at and datetime.fromisoformat(taken_at), **numbers)


def when_and_where(known: Conditions) -> tuple[object, ...]:
    return known.taken_at, known.lat, known.lon


def is_fetched(source: Source, name: str) -> bool:
    return _origins(source).get(name) == "fetched"


def _origins(source: Source) -> Mapping[str, Origin]:
    return source.origins if isinstance(source, DerivedSource) else {}
