"""What the owner types about a photo. Whatever they do not touch stays as it was."""

from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from pydantic import AwareDatetime, BaseModel, Field

from visionair_client.library.details import Details, Origin
from visionair_client.page.place import is_same_place
from visionair_model.conditions import WEATHER, check_per_cent
from visionair_model.errors import InputError

TYPED = ("taken_at", "lat", "lon", *WEATHER, "typical_pm25")

_EARLIEST_YEAR = 1990
# Enough for a clock that has missed the end of summer time.
_CLOCK_MAY_LEAD = timedelta(hours=2)
_FOREMOST_ZONE = timezone(timedelta(hours=14))


class Edits(BaseModel):
    """A typed value overrules what the file records."""

    taken_at: AwareDatetime | None = None
    lat: float | None = None
    lon: float | None = None
    temperature_c: float | None = None
    humidity_pct: float | None = None
    wind_speed_ms: float | None = None
    wind_dir_deg: float | None = None
    pressure_hpa: float | None = None
    precip_mm: float | None = None
    typical_pm25: float | None = Field(None, description="The place's median PM2.5, in µg/m³.")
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
        """None takes a typed value back."""
        try:
            check_per_cent(self.humidity_pct)
        except InputError as error:
            raise InputError(str(error).replace("humidity_pct", "The humidity")) from None
        taken_back = dict.fromkeys(filter(None, self.clear.split(",")))
        return taken_back | self.model_dump(include=set(TYPED), exclude_none=True)

    def outdated(self, before: Details) -> list[Origin]:
        """The saved place, and so its usual level, no longer describes a photo that has moved."""
        was, now = before.conditions, before.corrected(self.changes()).conditions
        has_moved = was.lat is not None and not is_same_place(was, now)
        return ["saved"] if has_moved or self.at_saved_place is False else []

    def applied_to(self, before: Details) -> Details:
        return before.corrected(self.changes(), self.outdated(before))


def impossible_time(details: Details) -> str | None:
    """Why no photo can have this time, if that is so."""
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
