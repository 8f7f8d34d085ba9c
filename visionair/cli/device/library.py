"""`visionair add`, `forget`, `trust` and `library`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from visionair.cli import console, options
from visionair.cli.device.estimate import gather_sources
from visionair.cli.device.opening import open_device
from visionair_model.conditions import Conditions

if TYPE_CHECKING:
    from visionair_client.library.entry import Entry
    from visionair_client.library.summary import Summary


def _named_photos(listed_by: str) -> Any:
    return typer.Argument(help=f"Photos, folders or manifests, or names or ids from `{listed_by}`.")


@options.with_conditions
def add(
    photos: options.Photos,
    conditions: Conditions,
    pm25: Annotated[
        float | None, typer.Option(help="What a sensor or a nearby station read, in µg/m³.")
    ] = None,
    fetch_weather: options.FetchWeather = False,
    fetch_typical_pm25: options.FetchTypicalPm25 = False,
) -> None:
    """Put photos, labelled or not, into this device's library, and learn their views."""
    from visionair_client.library.intake import labelled

    sources = gather_sources(photos, conditions, fetch_weather, fetch_typical_pm25)
    with open_device() as device:
        try:
            with console.progress() as progress:
                results = device.add(sources if pm25 is None else labelled(sources, pm25), progress)
        except KeyboardInterrupt:
            kept = _some(len(device.ids()), "photo")
            console.say(f"Stopped. The library has {kept}; the same command adds the rest.")
            raise
        refused = [result for result in results if result.refused]
        for result in refused:
            console.say(f"refused: {result.photo}: {result.refused}")
        if undated := sum(result.undated for result in results):
            console.warn(
                f"{_some(undated, 'photo')} of unknown date, taken to be of today; see --taken-at"
            )
        console.out.print(f"Added {len(results) - len(refused)} of {_some(len(results), 'photo')}.")
        _describe(device.summary())
    if refused:
        raise typer.Exit(1)


def forget(
    photos: Annotated[list[Path] | None, _named_photos("library --photos")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Forget every photo.")] = False,
) -> None:
    """Take photos out of this device's library, with all that the device derived from them."""
    from visionair_client.monitor_files import HISTORY_FILE, erase_history
    from visionair_data.home import device_home

    if everything == bool(photos):
        raise typer.BadParameter("name the photos to forget, or give --all")
    with open_device() as device:
        ids = device.ids_of(photos) if photos else device.ids()
        with console.progress() as progress:
            device.forget(ids, progress)
        if everything:
            erase_history(device_home())
        console.out.print(
            f"Forgot {_some(len(ids), 'photo')} and all that this device derived from them. "
            "Updates that a federation has already averaged cannot be recalled."
        )
        if not everything and (device_home() / HISTORY_FILE).exists():
            console.out.print("The monitor's past estimates stay; `forget --all` erases them too.")
        _describe(device.summary())


def trust(
    photos: Annotated[list[Path] | None, _named_photos("library --doubted")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Trust every doubted label.")] = False,
) -> None:
    """Use labels that this device doubts, because you know that they are right."""
    if everything == bool(photos):
        raise typer.BadParameter("name the photos whose labels are right, or give --all")
    with open_device() as device:
        ids = device.ids_of(photos) if photos else [e.id for e in device.doubted_entries()]
        trusted = device.trust(ids) if ids else 0
        console.out.print(f"Trusted {_some(trusted, 'doubted label')}.")
        _describe(device.summary())


def library(
    photos: Annotated[bool, typer.Option("--photos", help="List every photo too.")] = False,
    doubted: Annotated[
        bool, typer.Option("--doubted", help="List the photos whose labels are doubted too.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show the views, labels and models that this device holds, and its camera's health."""
    with open_device() as device:
        entries = device.entries() if photos else device.doubted_entries() if doubted else []
        summary = device.summary()
    if as_json:
        listed = {"photos": list(map(_as_json, entries))} if photos or doubted else {}
        print(json.dumps(summary.to_json() | listed))
        return
    for entry in entries:
        label = "no label" if entry.pm25 is None else f"{entry.pm25:g} µg/m³"
        view = "no view" if entry.view is None else f"view {entry.view}"
        left_out = f"  (left out: {why})" if (why := _left_out(entry)) else ""
        console.out.print(f"{entry.id}  {entry.day}  {view:<9} {label:<12} {entry.name}{left_out}")
    _describe(summary)


def _left_out(entry: "Entry") -> str | None:
    if entry.is_sound:
        return entry.doubt and f"{entry.doubt} label"
    return "no picture to measure again" if entry.outdated else f"{entry.health} camera"


def _as_json(entry: "Entry") -> dict[str, object]:
    taken_at = entry.conditions.taken_at
    same = ("id", "name", "view", "pm25", "label_origin", "doubt", "health")
    when = {"day": entry.day.isoformat(), "taken_at": taken_at and taken_at.isoformat()}
    return {name: getattr(entry, name) for name in same} | when


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _describe(summary: "Summary") -> None:
    from visionair_client.views.store import PHOTOS_FOR_A_VIEW

    say = console.out.print
    for one in sorted(summary.views, key=lambda one: one.view or math.inf):
        if one.view is None:
            say(
                f"{_some(one.photos, 'photo')} of no known view; a view is learned from "
                f"{PHOTOS_FOR_A_VIEW} or more that show its sky and horizon."
            )
        else:
            days = _some(one.labelled_days, "day")
            say(f"View {one.view}: {one.photos} photos, with labels on {days}.")
        if one.sight:
            say(f"  {one.sight.sentence}")
        if one.unsound_photos:
            unsound = _some(one.unsound_photos, "photo")
            say(f"  Left out, for a veiled lens or a changed camera: {unsound}.")
        for labels in summary.doubted:
            if labels.view == one.view:
                say(f"  {labels}")
    if summary.doubted:
        say("`library --doubted` lists those labels. If they are right, `trust` them.")
    if not summary.views:
        say("The library is empty.")
    if camera := summary.camera:
        say(f"Camera: {camera.state}. {camera.reason}".rstrip())
    tuned = ", tuned on this device's labels" if summary.model_tuned else ""
    say(f"Model {summary.model} ({summary.model_origin}){tuned}.")
