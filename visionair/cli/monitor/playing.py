"""A monitor that plays a recording into a library of its own: a manifest, or the rendered city."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from typing import Any

from visionair.cli.monitor import rendered_camera, starting
from visionair_client.monitor.feeds import Tick, recorded_feed
from visionair_client.monitor.log import Log
from visionair_client.monitor.place import Place
from visionair_client.monitor.report import Playing
from visionair_client.monitor.running import Setup, running
from visionair_client.monitor.settings import Settings
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.source import with_recorded_conditions
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError


@dataclass(frozen=True)
class Recording:
    playing: Playing
    place: Place
    feed: Iterator[Tick]
    defaults: dict[str, Any]
    """For the options that are not typed."""


def demo(frames_a_second: float | None) -> Recording:
    camera = rendered_camera.RenderedCamera()
    defaults: dict[str, Any] = {
        "name": "The rendered city",
        "show_picture": True,
        "show_readings": True,
    }
    defaults["every"] = timedelta(hours=1)
    return Recording("synthetic", camera.place, camera.feed(frames_a_second or 1), defaults)


def replayed(
    manifest: Path,
    typed: dict[str, Any],
    labels_until: datetime | None,
    frames_a_second: float | None,
) -> Recording:
    given = Conditions(lat=typed.get("lat"), lon=typed.get("lon"))
    sources = manifest_sources(manifest, given)
    if len(sites := {source.site for source in sources}) > 1:
        raise InputError(f"{manifest}: it has {len(sites)} sites; keep the rows of one camera")
    placed = (replace(one, conditions=one.conditions.filled_from(given)) for one in sources)
    known = (one if one.conditions.taken_at else with_recorded_conditions(one) for one in placed)
    by_time = {at: one for one in known if (at := one.conditions.taken_at)}
    if not (frames := [by_time[at] for at in sorted(by_time)]):
        raise InputError(f"{manifest}: no photo has a time; add a taken_at column")
    first = with_recorded_conditions(frames[0]).conditions
    if first.lat is None or first.lon is None:
        raise InputError(f"{manifest}: its first photo has no place; give --lat and --lon")
    place = Place(first.lat, first.lon)
    if labels_until and labels_until.tzinfo is None:
        labels_until = labels_until.replace(tzinfo=place.zone)
    # Or an hourly camera would be taken for dead before its second frame.
    gaps = [later - earlier for earlier, later in pairwise(sorted(by_time))]
    defaults = {"every": median_low(gaps)} if gaps else {}
    feed = recorded_feed(frames, labels_until, frames_a_second)
    return Recording("replay", place, feed, defaults)


def play(
    recording: Recording, typed: dict[str, Any], open_browser: bool, *, send: bool, then_exit: bool
) -> None:
    place, playing = recording.place, recording.playing
    settings = Settings.model_validate(recording.defaults | typed | asdict(place))
    log = Log(starting.write_line, place.zone)
    with tempfile.TemporaryDirectory(prefix="visionair-") as home:
        setup = Setup(Path(home), settings, place, playing=playing)
        if send:  # Otherwise last year's smoke would alarm those who follow the real monitor.
            notifier = starting.notifier(f"{settings.name} ({playing})")
            setup = replace(setup, mqtt_url=starting.mqtt_url(), notifier=notifier)
        with running(setup, log) as monitor:
            starting.announce(monitor.link, open_browser)
            monitor.follow(starting.until_stopped(recording.feed))
            starting.write_line(
                "That was the last frame." + " Ctrl-C stops the page." * (not then_exit)
            )
            while not then_exit:
                time.sleep(3600)
