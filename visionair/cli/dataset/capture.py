"""`visionair dataset capture`."""

import os
import signal
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from visionair.cli import console
from visionair.cli.options import Fingerprint, default_duration, duration, place
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError


def capture(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            envvar="VISIONAIR_CAMERA",
            help="A camera's number (0 is the first), a snapshot URL or a stream's URL. "
            "Or, to merge to HDR: the photos of one exposure bracket, or a folder of brackets.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the frames.")] = Path("frames"),
    lat: Annotated[float | None, typer.Option(help="The camera's latitude.")] = None,
    lon: Annotated[float | None, typer.Option(help="The camera's longitude.")] = None,
    every: Annotated[
        timedelta, duration("Between frames, such as 30s, 5m or 1h.", bare_minutes=True)
    ] = default_duration("5m"),
    count: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many frames, not at Ctrl-C.")
    ] = None,
    night: Annotated[bool, typer.Option("--night", help="Capture in the dark too.")] = False,
    hdr: Annotated[
        bool, typer.Option("--hdr", help="Also bracket a local camera, and save an HDR picture.")
    ] = False,
    keep: Annotated[
        timedelta | None,
        duration("Delete the frames that it wrote once they are this old, such as 30d."),
    ] = None,
    write_place: Annotated[
        bool,
        typer.Option(
            "--write-place", help="Put --lat and --lon into each frame, for anyone who gets it."
        ),
    ] = False,
    fingerprint: Fingerprint = None,
) -> None:
    """Take a frame every few minutes in daylight, or merge exposure brackets to HDR."""
    where = place(lat, lon)
    if not timedelta(0) < every <= timedelta(days=1):
        raise typer.BadParameter("give a time above 0 and up to 24h", param_hint="--every")
    if keep is not None and keep < every:
        raise typer.BadParameter("give at least the time between frames", param_hint="--keep")
    if any("://" in source for source in sources) and len(sources) > 1:
        raise typer.BadParameter("give one URL, in quotes; run the command once for each camera")
    if len(sources) > 1 or _is_saved(sources[0]):
        _merge([Path(source) for source in sources], out, Conditions(lat=lat, lon=lon))
        return

    from visionair_data.capture import timed
    from visionair_data.capture.cameras import parse_camera

    source = parse_camera(sources[0], fingerprint)
    if where is None:
        raise InputError("the camera's place decides daylight and labels; give --lat and --lon")
    plan = timed.CapturePlan(out, *where, every.total_seconds(), night, hdr, keep, write_place)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    frames = 0
    with suppress(KeyboardInterrupt):
        for paths in islice(timed.capture(source, plan, console.say), count):
            frames += 1
            console.out.print(*map(str, paths), sep="\n")
    at = "" if write_place else f" --lat {lat} --lon {lon}"
    console.say(f"{frames} captured. Next: visionair dataset build {out}{at} --readings FILE")


def _is_saved(source: str) -> bool:
    # Unlike Path's, these checks do not raise an error that quotes an over-long URL.
    return not source.isdecimal() and (os.path.isfile(source) or os.path.isdir(source))  # noqa: PTH112, PTH113


def _merge(paths: list[Path], out: Path, given: Conditions) -> None:
    from visionair_data.capture.brackets import find_brackets, merge_files

    problems: list[str] = []
    folders = [path for path in paths if path.is_dir()]
    brackets = [found for folder in folders for found in find_brackets(folder, problems.append)]
    if files := [path for path in paths if path not in folders]:
        brackets.append(files)
    if not brackets and not problems:
        raise InputError(f"{paths[0]}: holds no photos to merge; check the path")
    for bracket in brackets:
        try:
            console.out.print(str(merge_files(bracket, out, given)))
        except InputError as error:
            problems.append(str(error))
    for problem in problems:
        console.say(f"error: {problem}")
    if problems:
        raise typer.Exit(1)
