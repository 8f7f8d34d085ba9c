"""`visionair monitor`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from visionair.cli.monitor.options import option, with_typed_settings
from visionair.cli.options import moment
from visionair.cli.pages import Open
from visionair_model.protocol.wire import Invitation

_ONCE = "For this run only"
_PLAY = "Without a camera: these leave the device as it is"
# A recording brings its own frames and readings, so it takes none of these options.
_OF_A_CAMERA = (
    *("source", "every", "fingerprint", "timezone", "readings", "fetch_readings", "max_km"),
    *("sensor", "fetch_weather", "fetch_typical_pm25"),
)


@with_typed_settings
def monitor(
    typed: dict[str, Any],
    join: Annotated[
        str | None,
        option(
            "Join a federation. The monitor takes part from then on.", _ONCE, metavar="INVITATION"
        ),
    ] = None,
    reset: Annotated[
        bool, option("First forget the remembered options.", _ONCE, "--reset")
    ] = False,
    without: Annotated[
        list[str] | None, option("Forget one, as in --without sensor.", _ONCE, metavar="OPTION")
    ] = None,
    systemd: Annotated[
        bool, option("Remember the options, print a systemd unit, and exit.", _ONCE, "--systemd")
    ] = False,
    test_alert: Annotated[
        bool, option("Send a message to VISIONAIR_ALERT_URLS, and exit.", _ONCE, "--test-alert")
    ] = False,
    open_browser: Open = True,
    demo: Annotated[bool, option("Play the rendered city.", _PLAY, "--demo")] = False,
    replay: Annotated[
        Path | None, option("Play one camera's photos.", _PLAY, metavar="MANIFEST")
    ] = None,
    labels_until: Annotated[
        str | None, option("From then on, a replay's labels are only shown.", _PLAY, metavar="DATE")
    ] = None,
    speed: Annotated[
        float | None,
        option("Frames a second. Default: 1 for the demo, and no limit for a replay.", _PLAY),
    ] = None,
    send: Annotated[bool, option("Send alerts and MQTT too, marked.", _PLAY, "--send")] = False,
    then_exit: Annotated[bool, option("Stop after the last frame.", _PLAY, "--then-exit")] = False,
) -> None:
    """Turn a camera into an air-quality monitor, with a live page, an API, MQTT and alerts.

    SOURCE is a camera's number, a snapshot or stream URL, or a folder.
    The options are remembered, so the next time `visionair monitor` is enough.
    """
    if sum((demo, bool(replay), systemd, test_alert, join is not None)) > 1:
        raise typer.BadParameter(
            "give only one of --demo, --replay, --join, --systemd, --test-alert"
        )
    invitation = None if join is None else Invitation.parse(join)
    if demo or replay:
        unwanted = (*_OF_A_CAMERA, *(("lat", "lon") if demo else ()))
        if name := next((name for name in unwanted if name in typed), None):
            spelled = "SOURCE" if name == "source" else f"--{name.replace('_', '-')}"
            raise typer.BadParameter(f"{spelled} is for a camera; leave it out")
    elif speed is not None or send or then_exit:
        raise typer.BadParameter("--speed, --send and --then-exit go with --demo or --replay")
    if labels_until and not replay:
        raise typer.BadParameter("--labels-until goes with --replay")
    if speed is not None and not speed >= 0.01:
        raise typer.BadParameter("give 0.01 or more", param_hint="--speed")
    until = moment("--labels-until", labels_until, date_will_do=True) if labels_until else None

    from visionair.cli.monitor import live, playing

    with suppress(KeyboardInterrupt):
        if demo or replay:
            if replay:
                recording = playing.replayed(replay, typed, until, speed)
            else:
                recording = playing.demo(typed, speed)
            playing.play(recording, open_browser, send=send, then_exit=then_exit)
            return
        settings = live.chosen_settings(typed, without or [], reset=reset)
        if test_alert:
            live.send_test_alert(settings)
        elif systemd:
            live.print_unit(settings, typed)
        else:
            live.watch(settings, typed, invitation, open_browser)
