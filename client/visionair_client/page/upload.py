"""An uploaded photo, with its time, place and weather settled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import AwareDatetime, Field

from visionair_client.device import Device
from visionair_client.library.details import DerivedSource, Details, stated, with_derived
from visionair_client.library.entry import Entry
from visionair_client.membership import LOOKUP_SERVICE, Membership
from visionair_client.page.edits import Edits, impossible_time
from visionair_client.page.place import Place, is_same_place, saved_place
from visionair_data.photos.exif import in_zone_of
from visionair_data.photos.file_names import may_hold_a_counter
from visionair_data.photos.source import Source
from visionair_model.conditions import Conditions

MAX_UPLOAD_BYTES = 100_000_000

_OTHER_ZONE = (
    "Your saved place was not used: this photo's clock is set to another time zone. "
    "Type in where it was taken."
)
_MAYBE_A_COUNTER = (
    "The time was read from digits in the file's name that may be a frame number. "
    "Check it before you keep this photo."
)


class Given(Edits):
    """All that comes with an uploaded photo."""

    name: str = Field("photo", max_length=255)
    shutter_at: AwareDatetime | None = Field(None, description="Used if no other time is known.")
    fetch_weather: bool = Field(False, description="Sends the place, to 0.1°, to Open-Meteo.")
    fetch_typical_pm25: bool = Field(False, description="Sends the place, to 0.1°, to Open-Meteo.")


@dataclass(frozen=True)
class Refused:
    reason: str
    remedy: str
    why: str | None = None
    """An explanation, where the reason is not plain from the photo."""


@dataclass(frozen=True)
class Upload:
    source: Source
    details: Details
    entry: Entry | None
    """The library's entry, if this photo is kept already."""
    problems: list[str]
    refused: Refused | None = None


def settled(content: bytes, given: Given, home: Path, *, afresh: bool = False) -> Upload:
    """Settle a photo's conditions from its file, the library, what is given and the saved place.

    `afresh` ignores the library. A weather service may be slow, so hold no lock around this.
    """
    file = Source(content, given.name)
    with Device(home) as device:
        photo_id = "" if afresh else file.id() or ""
        entry, held = device.entry(photo_id), device.details(photo_id)
    if entry and held:
        file, details = replace(file, name=entry.name), held
    else:
        details = Details.of(with_derived(file, "shutter", Conditions(given.shutter_at)))
    details = given.applied_to(details)

    problems: list[str] = []
    wants_saved_place = entry is None if given.at_saved_place is None else given.at_saved_place
    if wants_saved_place and (place := saved_place(home)):
        if details.conditions.lat is None and _in_another_zone(details, place):
            problems.append(_OTHER_ZONE)
        else:
            details = _with_saved(details, place)

    dated_by_name = "name" in details.derived and not details.typed.taken_at
    if not entry and dated_by_name and may_hold_a_counter(file.name):
        problems.append(_MAYBE_A_COUNTER)

    reason = impossible_time(details)
    refused = Refused(reason, "type in when it was taken") if reason else None
    if not refused and (given.fetch_weather or given.fetch_typical_pm25):
        details, failures = _looked_up(details, given, home)
        problems += failures
    source = DerivedSource(content, file.name, details.conditions, origins=details.origins)
    return Upload(source, details, entry, problems, refused)


def _looked_up(details: Details, given: Given, home: Path) -> tuple[Details, list[str]]:
    """Fetch what is asked for and still unknown, and log each request. Also return the failures."""
    from visionair_data.live.open_meteo import fetch_typical_pm25, fetch_weather  # loads httpx

    def log(subject: str, query: Mapping[str, object]) -> None:
        what = "at {latitude}, {longitude}, from {start_date} to {end_date}".format_map(query)
        with Membership(home) as membership:
            route = subject.replace(" ", "-")
            membership.record(LOOKUP_SERVICE, route, f"a request for the {subject} {what}", {}, b"")

    known = before = details.conditions
    problems: list[str] = []
    for is_wanted, fetch, subject in (
        (given.fetch_weather, fetch_weather, "weather"),
        (given.fetch_typical_pm25, fetch_typical_pm25, "air quality"),
    ):
        if is_wanted:
            (known,), failures = fetch([known], partial(log, subject))
            problems += failures
    if new := {name: value for name, value in stated(known).items() if name not in stated(before)}:
        fetched = replace(details.derived.get("fetched", Conditions()), **new)
        details = replace(details, derived={**details.derived, "fetched": fetched})
    return details, problems


def _with_saved(details: Details, place: Place) -> Details:
    """Add the saved place, or only its usual level if the photo has a place of its own nearby."""
    known = details.conditions
    saved = Conditions(lat=place.lat, lon=place.lon, typical_pm25=place.typical_pm25)
    if known.lat is not None:
        if "saved" in details.derived or not (place.typical_pm25 and is_same_place(known, saved)):
            return details
        saved = Conditions(typical_pm25=place.typical_pm25)
    placed = replace(details, derived={**details.derived, "saved": saved})
    return placed.without_stale_weather(details)


def _in_another_zone(details: Details, place: Place) -> bool:
    """Return whether the photo's clock was set to another zone than the saved place's."""
    times = {origin: known.taken_at for origin, known in details.derived.items()}
    # Cameras name files in UTC wherever they are, so such a name says nothing of the place.
    named = times.get("name")
    when = times.get("photo") or (named if named and named.utcoffset() else times.get("shutter"))
    there = when and in_zone_of(when.replace(tzinfo=None), place.lat, place.lon)
    return there is not None and there != when
