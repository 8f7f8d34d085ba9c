"""Asking Open-Meteo about a photo's place, with each request that leaves written to the log."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from visionair_client.library.details import Details, stated
from visionair_client.membership import LOOKUP_SERVICE, Membership
from visionair_model.conditions import Conditions


def looked_up(
    details: Details, home: Path, *, weather: bool, typical_pm25: bool
) -> tuple[Details, list[str]]:
    """With what was asked for and is still unknown. Also returns what went wrong."""
    known = before = details.conditions
    problems: list[str] = []
    if weather:
        from visionair_data.live.open_meteo import fetch_weather  # loads httpx

        (known,), failures = fetch_weather([known], partial(_log, home, "weather"))
        problems += failures
    if typical_pm25:
        from visionair_data.live.open_meteo import fetch_typical_pm25

        (known,), failures = fetch_typical_pm25([known], partial(_log, home, "air quality"))
        problems += failures
    if new := {name: value for name, value in stated(known).items() if name not in stated(before)}:
        fetched = replace(details.derived.get("fetched", Conditions()), **new)
        details = replace(details, derived={**details.derived, "fetched": fetched})
    return details, problems


def _log(home: Path, subject: str, query: Mapping[str, object]) -> None:
    what = (
        f"a request for the {subject} at {query['latitude']}, {query['longitude']}, "
        f"from {query['start_date']} to {query['end_date']}"
    )
    with Membership(home) as membership:
        membership.record(LOOKUP_SERVICE, subject.replace(" ", "-"), what, {}, b"")
