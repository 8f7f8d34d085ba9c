"""A photo in the library: what its owner said of it, and what the bulletin adds."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Self

from visionair_model.conditions import PAST, Conditions


@dataclass(frozen=True)
class Entry:
    id: str
    name: str
    day: date
    pm25: float | None
    conditions: Conditions
    features: dict[str, float]
    """With the view features, once its view is learned."""
    view: int | None
    from_bulletin: dict[str, float] = field(default_factory=dict, compare=False)
    """Those of `pm25` and the conditions that are not the owner's."""
    label_removed: bool = False
    """By the owner, so the bulletin gives no other."""

    @classmethod
    def from_record(cls, record: sqlite3.Row) -> Self:
        known = json.loads(record["conditions"])
        known["taken_at"] = known["taken_at"] and datetime.fromisoformat(known["taken_at"])
        view_features = json.loads(record["view_features"] or "{}")
        entry = cls(
            id=record["id"],
            name=record["name"],
            day=date.fromordinal(record["day"]),
            pm25=record["pm25"],
            conditions=Conditions(**known),
            features=json.loads(record["features"]) | view_features,
            view=record["view"] if view_features else None,
            label_removed=bool(record["label_removed"]),
        )
        found = json.loads(record["bulletin"])
        return entry.with_bulletin(found) if found else entry

    @property
    def own_conditions(self) -> Conditions:
        given = self.from_bulletin.keys() - {"pm25"}
        return replace(self.conditions, **dict.fromkeys(given))

    def with_bulletin(self, found: Mapping[str, float]) -> Self:
        """With `found` in place of what the bulletin gave before. The owner is never overruled."""
        own = self.own_conditions
        pm25 = None if "pm25" in self.from_bulletin else self.pm25
        label = {}
        if pm25 is None and not self.label_removed and "pm25" in found:
            label["pm25"] = pm25 = found["pm25"]
        unwanted = ("pm25", *PAST) if pm25 is None else ("pm25",)
        added = lacking(own, {name: found[name] for name in found if name not in unwanted})
        conditions = own.filled_from(Conditions(None, **added))
        return replace(self, pm25=pm25, conditions=conditions, from_bulletin=label | added)


def lacking(known: Conditions, found: Mapping[str, float]) -> dict[str, float]:
    """What `found` adds to `known`. A past reading goes with its own age and distance."""
    kept = PAST if known.past_pm25 is not None else ()
    return {k: v for k, v in found.items() if k not in kept and getattr(known, k) is None}
