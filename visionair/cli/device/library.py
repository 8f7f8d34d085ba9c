"""`visionair add`, `forget` and `library`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visionair.cli import console, options
from visionair.cli.device.estimate import gather_sources
from visionair.cli.device.opening import open_device
from visionair_model.conditions import Conditions

if TYPE_CHECKING:
    from visionair_client.device import Device
    from visionair_client.library.entry import Entry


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
        with console.progress() as progress:
            results = device.add(sources if pm25 is None else labelled(sources, pm25), progress)
        refused = [result for result in results if result.refused]
        for result in refused:
            console.say(f"refused: {result.photo}: {result.refused}")
        if undated := sum(result.undated for result in results):
            console.warn(
                f"{_some(undated, 'photo')} of unknown date, taken to be of today; see --taken-at"
            )
        console.out.print(f"Added {len(results) - len(refused)} of {_some(len(results), 'photo')}.")
        _describe(device)
    if refused:
        raise typer.Exit(1)


def forget(
    photos: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Photos, folders or manifests, or names or ids from `library --photos`."
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Forget every photo.")] = False,
) -> None:
    """Take photos out of this device's library, with all that the device derived from them."""

    if everything == bool(photos):
        raise typer.BadParameter("name the photos to forget, or give --all")
    with open_device() as device:
        ids = device.ids_of(photos) if photos else [entry.id for entry in device.entries()]
        with console.progress() as progress:
            device.forget(ids, progress)
        console.out.print(
            f"Forgot {_some(len(ids), 'photo')} and all that this device derived from them. "
            "Updates that a federation has already averaged cannot be recalled."
        )
        _describe(device)


def library(
    photos: Annotated[bool, typer.Option("--photos", help="List every photo too.")] = False,
) -> None:
    """Show the views, labels and models that this device holds."""

    with open_device() as device:
        for entry in device.entries() if photos else ():
            label = "no label" if entry.pm25 is None else f"{entry.pm25:g} µg/m³"
            view = "no view" if entry.view is None else f"view {entry.view}"
            console.out.print(f"{entry.id}  {entry.day}  {view:<9} {label:<12} {entry.name}")
        _describe(device)


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _describe(device: "Device") -> None:
    from visionair_client.views.store import PHOTOS_FOR_A_VIEW
    from visionair_model.model.checkpoint import Checkpoint

    by_view: dict[int | None, list[Entry]] = defaultdict(list)
    for entry in device.entries():
        by_view[entry.view].append(entry)
    lone = by_view.pop(None, [])
    for view, entries in sorted(by_view.items()):
        days = {entry.day for entry in entries if entry.pm25 is not None}
        console.out.print(
            f"View {view}: {len(entries)} photos, with labels on {_some(len(days), 'day')}."
        )
    if lone:
        console.out.print(
            f"{_some(len(lone), 'photo')} of no known view; a view is learned from "
            f"{PHOTOS_FOR_A_VIEW} or more that show its sky and horizon."
        )
    if not lone and not by_view:
        console.out.print("The library is empty.")
    shared = device.shared_model()
    tuned = ", tuned on this device's labels" if device.personal_model(shared) else ""
    origin = "the starter" if shared.id == Checkpoint.load().id else shared.provenance.method
    console.out.print(f"Model {shared.id} ({origin}){tuned}.")
