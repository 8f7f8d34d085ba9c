"""`visionair join`, `pause` and `sent`."""

import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from visionair.cli import console
from visionair.cli.device.opening import open_device
from visionair.cli.options import in_panel, place
from visionair_model.errors import InputError
from visionair_model.protocol.accounting import DEVICE_EPSILON
from visionair_model.protocol.wire import LABEL_KM, MINUTES_AN_HOUR, Invitation

_watching = in_panel("New photos")


def log_line(line: str) -> None:
    console.say(f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S}  {line}")


def _switch(names: str, text: str) -> Any:
    return typer.Option(names, help=text, show_default=False)


def join(
    invitation: Annotated[
        str | None, typer.Argument(help="From `server invite`. Needed the first time only.")
    ] = None,
    watch: Annotated[
        Path | None, _watching("Take in photos as they appear.", metavar="FOLDER")
    ] = None,
    no_watch: Annotated[bool, _watching("Stop watching.", "--no-watch")] = False,
    lat: Annotated[float | None, _watching("For photos without a place.")] = None,
    lon: Annotated[float | None, _watching("Neither is ever sent.")] = None,
    timezone: Annotated[
        str | None, _watching("Of the camera's clock. Default: the place's.", metavar="ZONE")
    ] = None,
    max_km: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=50,
            help=f"The farthest station that may label a photo. Default: {LABEL_KM:g}.",
        ),
    ] = None,
    allow_unmasked: Annotated[
        bool | None,
        _switch(
            "--allow-unmasked/--masked-only",
            "Send exact updates, which can tell the server this place. Default: masked only.",
        ),
    ] = None,
    open_camera: Annotated[
        bool | None,
        _switch(
            "--open-camera/--private-camera",
            "Teach the model in full, without privacy: the server and other members can then work "
            "out this camera's place and labels. The operator must allow it too. Default: private.",
        ),
    ] = None,
    own_noise: Annotated[
        bool | None,
        _switch(
            "--own-noise/--shared-noise",
            "Add the whole noise here, which needs no trust in the server, and teaches less. "
            "Default: shared, where the network has helpers.",
        ),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Call in: fetch the news, contribute, and end.")
    ] = False,
    minutes_an_hour: Annotated[
        float | None,
        typer.Option(
            min=0.1, max=60, help=f"The most work for the server. Default: {MINUTES_AN_HOUR:g}."
        ),
    ] = None,
    epsilon: Annotated[
        float | None,
        typer.Option(
            help=f"This device's privacy budget for all time. Default: {DEVICE_EPSILON:g}."
        ),
    ] = None,
) -> None:
    """Take part in a federation until stopped. Options are remembered for the next time."""
    if (place(lat, lon) or timezone) and watch is None:
        raise typer.BadParameter("--lat, --lon and --timezone go with --watch")
    if watch and no_watch:
        raise typer.BadParameter("give --watch or --no-watch, not both")
    if once and (watch or open_camera):
        raise typer.BadParameter("--watch and --open-camera are for a device that stays online")
    if epsilon is not None and not 0.01 <= epsilon <= 50:
        raise typer.BadParameter("choose --epsilon from 0.01 to 50")
    invited = None if invitation is None else Invitation.parse(invitation)

    from visionair_client.federation import joining
    from visionair_client.federation.watch import Watch

    options: dict[str, Any] = {
        "allows_unmasked": allow_unmasked,
        "is_open_camera": open_camera,
        "adds_own_noise": own_noise,
        "max_km": max_km,
        "minutes_an_hour": minutes_an_hour,
        "epsilon": epsilon,
    }
    choices = {name: value for name, value in options.items() if value is not None}
    if watch:
        watched = Watch(str(watch.resolve()), lat, lon, timezone)
        watched.check()
        choices["watch"] = asdict(watched)
    elif no_watch:
        choices["watch"] = None
    open_device().close()  # A migration belongs here, and not in the first round.
    try:
        joining.join(invited, choices, log_line, once=once)
    except KeyboardInterrupt:
        console.say("Stopped. `visionair join` connects again.")


def pause(
    off: Annotated[bool, typer.Option("--off", help="Take part again.")] = False,
) -> None:
    """Keep this device out of rounds. It still gets new models and bulletins."""
    from visionair_client.membership import Membership

    with Membership() as membership:
        membership.set_paused(not off)
    console.out.print("This device takes part again." if off else "Paused until `pause --off`.")


def sent(
    last: Annotated[int, typer.Option(min=1, max=10**9, help="How many entries to list.")] = 30,
    entry: Annotated[
        int | None,
        typer.Option(min=1, max=10**15, help="Write this entry's exact headers and body instead."),
    ] = None,
) -> None:
    """List everything that has left this device for a federation."""
    from visionair_client.membership import Membership

    with Membership() as membership:
        if entry is not None:
            if not (content := membership.content_sent(entry)):
                raise InputError(f"entry {entry}: its bytes are not kept; choose a recent one")
            headers = "".join(f"{name}: {value}\n" for name, value in content[0].items())
            sys.stdout.buffer.write(f"{headers}\n".encode() + content[1])
            return
        for one in reversed(membership.sent(last)):
            when = f"{datetime.fromtimestamp(one.at).astimezone():%Y-%m-%d %H:%M:%S}"
            what = one.what + (f", round {one.round}" if one.round else "")
            times = f" ({one.times} times)" if one.times > 1 else ""
            console.out.print(f"{one.id:>6}  {when}  {one.size:>6} B  {what}{times}")
        standing, (requests, size) = membership.standing(), membership.sent_in_all()
    where = f"{standing.name} at {standing.server}" if standing.server else "Not in a federation"
    console.out.print(f"{where}: {standing.activity}. {requests} requests, {size:,} bytes in all.")
    spent, budget = standing.epsilon_spent, standing.epsilon_budget
    console.out.print(f"Privacy budget used in noisy rounds: ε = {spent:.2f} of {budget:g}.")
    if standing.is_open_camera:
        console.out.print(
            "It is set to be an open camera, whose updates have no noise and no budget."
        )
