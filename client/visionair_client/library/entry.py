"""A photo in the library: what its owner said of it, and what the bulletin adds."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Literal, Self

from visionair_client.health.state import CameraState
from visionair_client.library.details import conditions_from
from visionair_data.readings.doubts import Doubt
from visionair_model.conditions import PAST, Conditions
from visionair_model.model.inputs import input_values


@dataclass(frozen=True)
class Entry:
    id: str
    name: str
    day: date
    pm25: float | None
    conditions: Conditions
    features: dict[str, float]
    """The photo's features, with its view features once its view is learned."""
    view: int | None
    from_bulletin: dict[str, float] = field(default_factory=dict, compare=False)
    """Those of `pm25` and the conditions that came from the bulletin and not from the owner."""
    label_removed: bool = False
    """The owner removed its label, so the bulletin gives it no other."""
    label_from_readings: bool = False
    """A camera's label that was looked up by its time, and may be looked up again."""
    doubt: Doubt | None = None
    """Why its label is not believed."""
    health: CameraState = CameraState.OK
    outdated: bool = False
    """An earlier release measured it, and there is no picture to measure again."""
    fetched_typical_pm25: float | None = field(default=None, compare=False)

    @classmethod
    def from_record(cls, record: sqlite3.Row) -> Self:
        view_features = json.loads(record["view_features"] or "{}")
        if shift := record["shift"] and json.loads(record["shift"]):
            view_features = {k: value + shift.get(k, 0) for k, value in view_features.items()}
        entry = cls(
            id=record["id"],
            name=record["name"],
            day=date.fromordinal(record["day"]),
            pm25=record["pm25"],
            conditions=conditions_from(json.loads(record["conditions"])),
            features=json.loads(record["features"]) | view_features,
            view=record["known_view"],
            label_removed=bool(record["label_removed"]),
            label_from_readings=bool(record["from_readings"]),
            doubt=record["doubt"] and Doubt(record["doubt"]),
            health=CameraState(record["health"]),
            outdated=bool(record["outdated"]),
            fetched_typical_pm25=record["fetched_typical_pm25"],
        )
        found = json.loads(record["bulletin"])
        return entry.with_bulletin(found) if found else entry

    @cached_property
    def values(self) -> dict[str, float]:
        """The model's inputs, unscaled."""
        return input_values(self.features, self.conditions)

    @property
    def typical(self) -> tuple[float | None, bool]:
        """The place's usual PM2.5, and whether a model gave it."""
        pm25 = self.conditions.typical_pm25
        return pm25, pm25 == self.fetched_typical_pm25

    @property
    def is_sound(self) -> bool:
        """Whether its measurements may calibrate a view and train a model."""
        return self.health is CameraState.OK and not self.outdated

    @property
    def believed_pm25(self) -> float | None:
        return self.pm25 if self.is_sound and self.doubt is None else None

    @property
    def label_origin(self) -> Literal["typed", "readings", "bulletin"] | None:
        if self.pm25 is None:
            return None
        if "pm25" in self.from_bulletin:
            return "bulletin"
        return "readings" if self.label_from_readings else "typed"

    @property
    def own_conditions(self) -> Conditions:
        given = self.from_bulletin.keys() - {"pm25"}
        return replace(self.conditions, **dict.fromkeys(given))

    def with_bulletin(self, found: Mapping[str, float]) -> Self:
        """Return the entry with `found` as the bulletin's values. The owner's own always win."""
        own = self.own_conditions
        pm25 = None if "pm25" in self.from_bulletin else self.pm25
        label = {}
        if pm25 is None and not self.label_removed and "pm25" in found:
            label["pm25"] = pm25 = found["pm25"]
        unwanted = ("pm25", *PAST) if pm25 is None else ("pm25",)
        added = _lacking(own, {name: found[name] for name in found if name not in unwanted})
        return replace(self, pm25=pm25, conditions=filled(own, added), from_bulletin=label | added)


def filled(known: Conditions, found: Mapping[str, float]) -> Conditions:
    return known.filled_from(Conditions(None, **_lacking(known, found)))


def _lacking(known: Conditions, found: Mapping[str, float]) -> dict[str, float]:
    """Return what `found` adds to `known`. A past reading goes with its own age and distance."""
    kept = PAST if known.past_pm25 is not None else ()
    return {k: v for k, v in found.items() if k not in kept and getattr(known, k) is None}
