"""A monitor that plays a recording into a library of its own: a manifest, or the rendered city."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from visionair.cli import console
from visionair.cli.monitor.live import announce, until_stopped
from visionair_client.monitor.feeds import Tick, recorded_feed
from visionair_client.monitor.report import Playing
from visionair_client.monitor.running import RunningMonitor
from visionair_client.monitor.settings import MonitorSettings
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.source import with_recorded_conditions
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError


class Recording(NamedTuple):
    playing: Playing
    settings: MonitorSettings
    feed: Iterator[Tick]


def demo(typed: dict[str, Any], frames_a_second: float | None) -> Recording:
    from visionair.cli.monitor.rendered_camera import RenderedCamera

    camera = RenderedCamera()
    defaults = {"name": "The rendered city", "every": timedelta(hours=1), **vars(camera.place)}
    settings = MonitorSettings(show_picture=True, show_readings=True).model_copy(
        update=defaults | typed
    )
    return Recording("synthetic", settings, camera.feed(frames_a_second or 1))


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
    # Or an hourly camera would be taken for dead before its second frame.
    gaps = [later - earlier for earlier, later in pairwise(sorted(by_time))]
    pace = {"every": median_low(gaps)} if gaps else {}
    settings = MonitorSettings.model_validate(pace | typed | {"lat": first.lat, "lon": first.lon})
    if labels_until and labels_until.tzinfo is None:
        labels_until = labels_until.replace(tzinfo=settings.place.zone)
    return Recording("replay", settings, recorded_feed(frames, labels_until, frames_a_second))


def play(recording: Recording, open_browser: bool, *, send: bool, then_exit: bool) -> None:
    """Play it. It sends nothing unasked, or last year's smoke would alarm a monitor's followers."""
    playing, settings, feed = recording
    with (
        TemporaryDirectory(prefix="visionair-") as home,
        closing(RunningMonitor(Path(home), settings, playing=playing, sends=send)) as running,
    ):
        announce(running.link, open_browser)
        running.follow(until_stopped(feed))
        console.say("That was the last frame." + ("" if then_exit else " Ctrl-C stops the page."))
        while not then_exit:
            time.sleep(3600)
