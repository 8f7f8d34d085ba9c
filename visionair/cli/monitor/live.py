"""A monitor of a real camera or folder, from its options."""

import os
import signal
import sys
import webbrowser
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from visionair.cli import console
from visionair.cli.dataset.file_options import openaq_key
from visionair.cli.device.opening import open_device
from visionair.cli.monitor.systemd import unit
from visionair.cli.pages import has_a_screen
from visionair_client.monitor import readings
from visionair_client.monitor.alerts import Alert
from visionair_client.monitor.federating import enrol_device, federate, is_enrolled
from visionair_client.monitor.feeds import Tick, camera_feed, folder_feed
from visionair_client.monitor.outputs.notifier import ALERT_VARIABLE, notifier_from_environment
from visionair_client.monitor.running import RunningMonitor
from visionair_client.monitor.settings import MonitorSettings
from visionair_client.monitor_files import SECRETS_FILE
from visionair_data.capture.cameras import parse_camera
from visionair_data.home import device_home
from visionair_data.live.local_sensor import LocalSensor
from visionair_data.time_zones import parse_zone
from visionair_model.errors import InputError
from visionair_model.protocol.wire import Invitation

_CAMERA_VARIABLE = "VISIONAIR_CAMERA"


def chosen_settings(typed: dict[str, Any], without: list[str], *, reset: bool) -> MonitorSettings:
    """Return the remembered options, changed by those that were typed or taken back."""
    for option in without:
        if (
            field := option.lstrip("-").replace("-", "_").lower()
        ) not in MonitorSettings.model_fields:
            raise InputError(f"--without {option}: no remembered option has this name; see --help")
        typed = {field: MonitorSettings.model_fields[field].default} | typed
    source = typed.get("source") or ""
    # Unlike Path's, these checks do not raise an error that quotes an over-long URL.
    if not source.isdecimal() and os.path.isdir(source):  # noqa: PTH112
        typed = typed | {"source": str(Path(source).resolve())}
    elif os.path.isfile(source):  # noqa: PTH113
        raise InputError(f"{source}: a file; give its folder, or a manifest with --replay")
    elif source:
        parse_camera(source, typed.get("fingerprint"))
    if "source" in typed:  # Another camera has another certificate.
        typed = {"fingerprint": None} | typed
    return (MonitorSettings() if reset else MonitorSettings.remembered(device_home())).model_copy(
        update=typed
    )


def watch(
    settings: MonitorSettings,
    typed: dict[str, Any],
    invitation: Invitation | None,
    open_browser: bool,
) -> None:
    home, (feed, folder), sources = device_home(), _feed(settings), _local_sources(settings, typed)
    if settings.fetch_readings:
        sources.append(readings.OpenAq(settings, openaq_key()))
    has_level = sources or settings.typical_pm25 or settings.fetch_typical_pm25
    bulletin = readings.BulletinReadings(home, settings.place)
    open_device().close()  # A migration belongs here, where it can show its progress.
    with closing(RunningMonitor(home, settings, [*sources, bulletin], sends=True)) as running:
        if invitation:
            enrol_device(home, invitation)
        settings.remember(home)
        announce(running.link, open_browser)
        log = running.monitor.log
        log.say("Monitoring. Ctrl-C stops it, and `visionair monitor` starts it again.")
        if not (has_level or is_enrolled(home)):
            log.say(
                "For single numbers, give --sensor, --readings or --fetch-readings, unless this "
                "view has labels already. --typical-pm25 narrows the ranges."
            )
        federate(home, folder, settings.max_km if invitation or "max_km" in typed else None, log)
        running.follow(until_stopped(feed))


def print_unit(settings: MonitorSettings, typed: dict[str, Any]) -> None:
    """Check and remember the options, and print the systemd unit that runs the monitor."""
    _feed(settings)
    _local_sources(settings, typed)
    settings.remember(home := device_home().absolute())
    print(unit(home, home / SECRETS_FILE), end="")
    needed = [] if settings.source else [_CAMERA_VARIABLE]
    needed += ["OPENAQ_API_KEY"] if settings.fetch_readings else []
    console.say(
        f"The service reads secrets from {home / SECRETS_FILE}, one NAME=VALUE a line."
        + (f" It needs {' and '.join(needed)} there." if needed else "")
    )


def send_test_alert(settings: MonitorSettings) -> None:
    if not (notifier := notifier_from_environment(settings.name)):
        raise InputError(f"{ALERT_VARIABLE} is not set; put Apprise's addresses in it")
    now, body = datetime.now(UTC), "This monitor's alerts will arrive here."
    test = Alert(at=now, subject="test", begins=False, title="A test", body=body)
    if notifier.deliver([test], now):
        raise InputError(f"{notifier.problem}; check {ALERT_VARIABLE} and the connection")
    console.out.print("Sent.")


def announce(link: str, open_browser: bool) -> None:
    console.out.print(link)
    if open_browser and sys.stdout.isatty() and has_a_screen():
        webbrowser.open(link)


def until_stopped(feed: Iterable[Tick]) -> Iterator[Tick]:
    """Yield the ticks. Ctrl-C or SIGTERM raises `KeyboardInterrupt` at once, and at the next tick.

    Once is not enough: Python drops an exception in a finaliser, and so do some compiled libraries.
    """
    is_stopped = False

    def stop(*_: object) -> None:
        nonlocal is_stopped
        is_stopped = True
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    for tick in feed:
        if is_stopped:
            raise KeyboardInterrupt
        yield tick


def _feed(settings: MonitorSettings) -> tuple[Iterator[Tick], Path | None]:
    """Return the source's feed, and its folder if it is one. A folder that has gone is awaited."""
    if not (source := settings.source or os.environ.get(_CAMERA_VARIABLE)):
        raise InputError("give a camera or a folder with --lat and --lon, or try --demo")
    place = settings.place
    zone = parse_zone(settings.timezone) if settings.timezone else place.zone
    try:
        return camera_feed(parse_camera(source, settings.fingerprint), place, settings.every), None
    except InputError:
        if not (Path(source).is_absolute() or os.path.isdir(source)):  # noqa: PTH112
            raise
    folder = Path(source).absolute()
    return folder_feed(folder, zone), folder


def _local_sources(
    settings: MonitorSettings, typed: dict[str, Any]
) -> list[readings.ReadingSource]:
    """Return the sensor and files. A file just named must be right; a remembered one is awaited."""
    sources: list[readings.ReadingSource] = []
    if settings.sensor:
        sources.append(readings.SensorReadings(LocalSensor.at(settings.sensor), settings.every))
    if settings.readings:
        if "readings" in typed:
            (checked := readings.ReadingFiles(settings)).fetch(datetime.now(UTC))
            for line in checked.understood:
                console.say(line)
        sources.append(readings.ReadingFiles(settings))
    return sources
