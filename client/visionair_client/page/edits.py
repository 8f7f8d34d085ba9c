"""What the owner types about a photo. Whatever they do not touch stays as it was."""

from dataclasses import fields
from datetime import UTC, datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

from pydantic import AwareDatetime, BaseModel, Field, create_model

from visionair_client.library.details import Details, Origin
from visionair_client.page.place import is_same_place
from visionair_model.conditions import PAST, Conditions, check_per_cent

TYPED = tuple(field.name for field in fields(Conditions) if field.name not in PAST)

_EARLIEST_YEAR = 1990
# Enough for a clock that has missed the end of summer time.
_CLOCK_MAY_LEAD = timedelta(hours=2)
_FOREMOST_ZONE = timezone(timedelta(hours=14))


if TYPE_CHECKING:
    _Typed = BaseModel
else:
    _KINDS = dict.fromkeys(TYPED, float) | {"taken_at": AwareDatetime}
    _Typed = create_model("Typed", **{name: (kind | None, None) for name, kind in _KINDS.items()})


class Edits(_Typed):
    """A typed value overrules what the file records. PM2.5 is in µg/m³."""

    clear: str = Field(
        "",
        description="The names of typed values to take back, with commas between them.",
        pattern=f"^(({'|'.join(TYPED)})(,|$))*$",
    )
    at_saved_place: bool | None = Field(
        None,
        description="Whether the saved place stands in for a lost one, where the photo's time zone "
        "agrees. By default it does for a new photo, and a kept one stays as it is.",
    )

    def changes(self) -> dict[str, Any]:
        """Return the typed values by name, with None for each that is taken back."""
        typed = self.model_dump(include=set(TYPED), exclude_none=True)
        check_per_cent(typed.get("humidity_pct"), called="The humidity")
        return dict.fromkeys(filter(None, self.clear.split(","))) | typed

    def outdated(self, before: Details) -> list[Origin]:
        """Return the origins to drop. The saved place does not describe a photo that has moved."""
        was, now = before.conditions, before.corrected(self.changes()).conditions
        has_moved = was.lat is not None and not is_same_place(was, now)
        return ["saved"] if has_moved or self.at_saved_place is False else []

    def applied_to(self, before: Details) -> Details:
        return before.corrected(self.changes(), self.outdated(before))


def impossible_time(details: Details) -> str | None:
    """Return why no photo can have this time, if that is so."""
    if (when := details.conditions.taken_at or details.clock) is None:
        return None
    earliest_meant = when if when.tzinfo else when.replace(tzinfo=_FOREMOST_ZONE)
    if earliest_meant > datetime.now(UTC) + _CLOCK_MAY_LEAD:
        fault = "in the future"
    elif when.year < _EARLIEST_YEAR:
        fault = f"before {_EARLIEST_YEAR}"
    else:
        return None
    return f"the photo's time, {when.date()} {when:%H:%M}, is {fault}"
