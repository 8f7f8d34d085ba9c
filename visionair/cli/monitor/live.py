"""A monitor of a real camera or folder, from its options."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from visionair.cli import console
from visionair.cli.dataset.file_options import openaq_key
from visionair.cli.device.opening import open_device
from visionair.cli.monitor import starting
from visionair.cli.monitor.systemd import SECRETS_FILE, unit
from visionair_client.monitor import readings
from visionair_client.monitor.alerts import ALERT_VARIABLE, Alert
from visionair_client.monitor.federating import enrol_device, federate, is_enrolled
from visionair_client.monitor.feeds import Tick, camera_feed, folder_feed
from visionair_client.monitor.log import Log
from visionair_client.monitor.place import Place
from visionair_client.monitor.running import Setup, running
from visionair_client.monitor.settings import Settings
from visionair_data.capture.cameras import parse_camera
from visionair_data.home import device_home
from visionair_data.live.local_sensor import LocalSensor
from visionair_data.time_zones import parse_zone
from visionair_model.errors import InputError
from visionair_model.protocol.wire import Invitation

_CAMERA_VARIABLE = "VISIONAIR_CAMERA"


def chosen_settings(typed: dict[str, Any], without: list[str], *, reset: bool) -> Settings:
    for option in without:
        if (field := option.lstrip("-").replace("-", "_").lower()) not in Settings.model_fields:
            raise InputError(f"--without {option}: no remembered option has this name; see --help")
        typed = {field: Settings.model_fields[field].default} | typed
    source = typed.get("source") or ""
    # Unlike Path's, these checks do not raise an error that quotes an over-long URL.
    if not source.isdecimal() and os.path.isdir(source):  # noqa: PTH112
        typed = typed | {"source": str(Path(source).resolve())}
    elif os.path.isfile(source):  # noqa: PTH113
        raise InputError(f"{source}: a file; give its folder, or a manifest with --replay")
    elif source:
        parse_camera(source, typed.get("fingerprint"))
    if "source" in typed:  # another camera has another certificate
        typed = {"fingerprint": None} | typed
    return (Settings() if reset else Settings.remembered(device_home())).model_copy(update=typed)


def watch(
    settings: Settings, typed: dict[str, Any], invitation: Invitation | None, open_browser: bool
) -> None:
    home, (feed, folder) = device_home(), _feed(settings)
    place = _place(settings)
    sources = _reading_sources(settings, typed)
    if settings.fetch_readings:
        sources.append(readings.OpenAq(openaq_key(), place.lat, place.lon, settings.max_km))
    sources.append(readings.BulletinReadings(home, place.lat, place.lon))
    notifier = starting.notifier(settings.name)
    setup = Setup(home, settings, place, sources, None, starting.mqtt_url(), notifier)
    open_device().close()  # A migration belongs here, where it can show its progress.
    log = Log(starting.write_line, place.zone)
    with running(setup, log) as monitor:
        if invitation:
            enrol_device(home, invitation)
        settings.remember(home)
        starting.announce(monitor.link, open_browser)
        log.say("Monitoring. Ctrl-C stops it, and `visionair monitor` starts it again.")
        has_level = settings.typical_pm25 or settings.fetch_typical_pm25 or is_enrolled(home)
        if not (has_level or any(source.labels_frames for source in sources)):
            log.say(
                "For single numbers, give --sensor, --readings or --fetch-readings, unless this "
                "view has labels already. --typical-pm25 narrows the ranges."
            )
        federate(home, folder, settings.max_km if invitation or "max_km" in typed else None, log)
        monitor.follow(starting.until_stopped(feed))


def print_unit(settings: Settings, typed: dict[str, Any]) -> None:
    home = device_home().absolute()
    _feed(settings)
    _reading_sources(settings, typed)
    settings.remember(home)
    print(unit(home), end="")
    needed = [] if settings.source else [_CAMERA_VARIABLE]
    needed += ["OPENAQ_API_KEY"] if settings.fetch_readings else []
    console.say(
        f"The service reads secrets from {home / SECRETS_FILE}, one NAME=VALUE a line."
        + f" It needs {' and '.join(needed)} there." * bool(needed)
    )


def send_test_alert(settings: Settings) -> None:
    if not (notifier := starting.notifier(settings.name)):
        raise InputError(f"{ALERT_VARIABLE} is not set; put Apprise's addresses in it")
    now, body = datetime.now(UTC), "This monitor's alerts will arrive here."
    test = Alert(at=now, subject="test", begins=False, title="A test", body=body)
    if notifier.deliver([test], now):
        raise InputError(f"{notifier.problem}; check {ALERT_VARIABLE} and the connection")
    console.out.print("Sent.")


def _place(settings: Settings) -> Place:
    if settings.lat is None or settings.lon is None:
        raise InputError("the camera's place decides daylight and labels; give --lat and --lon")
    return Place(settings.lat, settings.lon)


def _feed(settings: Settings) -> tuple[Iterator[Tick], Path | None]:
    """And the source, if it is a folder. One that has gone since it was chosen is waited for."""
    if not (source := settings.source or os.environ.get(_CAMERA_VARIABLE)):
        raise InputError("give a camera or a folder with --lat and --lon, or try --demo")
    place = _place(settings)
    zone = parse_zone(settings.timezone) if settings.timezone else place.zone
    try:
        camera = parse_camera(source, settings.fingerprint)
        return camera_feed(camera, place, settings.every), None
    except InputError:
        if not Path(source).is_absolute():
            raise
    return folder_feed(Path(source), zone), Path(source)


def _reading_sources(settings: Settings, typed: dict[str, Any]) -> list[readings.ReadingSource]:
    """Those at home. A file that was just named must be right; a remembered one is waited for."""
    place = _place(settings)
    near = place.lat, place.lon, settings.max_km
    sources: list[readings.ReadingSource] = []
    if settings.sensor:
        sources.append(readings.SensorReadings(LocalSensor.at(settings.sensor), settings.every))
    if settings.readings:
        if "readings" in typed:
            (checked := readings.ReadingFiles(settings.readings, *near)).fetch(datetime.now(UTC))
            for line in checked.understood:
                console.say(line)
        sources.append(readings.ReadingFiles(settings.readings, *near))
    return sources
