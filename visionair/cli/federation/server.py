"""`visionair server`."""

import json
import shlex
import sys
import time
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visionair.cli import console, pages
from visionair.cli.dataset import file_options as shared
from visionair.cli.federation.join import log_line
from visionair.cli.options import default_duration, duration, in_panel, place
from visionair.cli.research.simulation_options import Delta, Epsilon, PerRound
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.wire import MAX_HEARTBEAT_S
from visionair_server.rounds.settings import PRIVATE_ROUNDS, REAL_PER_ROUND, ROBUST, Settings
from visionair_sim.runs.plan import PRIVACY
from visionair_web.access import is_loopback

if TYPE_CHECKING:
    from visionair_data.readings.reader import ReadOptions
    from visionair_server.deployment.folder import ServerFolder
    from visionair_server.deployment.roster import Member

app = typer.Typer(help="Run a federation of real devices.", no_args_is_help=True)

_FOLDER = pages.SERVER_FOLDER
_LOOPBACK = "127.0.0.1"
_privacy, _bulletin, _phones = in_panel(PRIVACY), in_panel("Bulletin"), in_panel("Phones")

Folder = Annotated[
    Path, typer.Option("--dir", envvar="VISIONAIR_SERVER", help="The server's folder.")
]


def _opened(folder: Path) -> "ServerFolder":
    from visionair_server.deployment.folder import ServerFolder

    return ServerFolder(folder)


def _dir_option(folder: Path) -> str:
    return "" if folder == _FOLDER else f" --dir {shlex.quote(folder.as_posix())}"


@app.command()
def init(
    folder: Folder = _FOLDER,
    host: Annotated[
        str, typer.Option(help="The name or IP address by which devices reach this machine.")
    ] = _LOOPBACK,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port that they use.")] = 8443,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The first model. Default: the starter.")
    ] = None,
    per_round: PerRound = REAL_PER_ROUND,
    strategy: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="fedavg, fedprox, fedadam, or flwr:NAME or MODULE:NAME if it needs only the mean.",
        ),
    ] = Settings.strategy,
    robust: Annotated[
        bool,
        _privacy(
            "Take the median of unmasked updates, from devices whose owners allow it.", "--robust"
        ),
    ] = False,
    epsilon: Epsilon = None,
    delta: Delta = Settings.delta,
    rounds: Annotated[int | None, _privacy("With --epsilon.", min=1, max=10**6)] = None,
) -> None:
    """Make a server's folder: its certificate authority, keys, settings and first model."""
    from visionair_server.deployment.folder import ServerFolder
    from visionair_server.rounds.strategies.catalogue import STRATEGIES
    from visionair_server.rounds.strategy_adapter import StrategyAdapter

    strategy = STRATEGIES.normalised(strategy)
    if rounds and epsilon is None:
        raise typer.BadParameter("--rounds goes with --epsilon; or give it to `server run`")
    if strategy == ROBUST and not robust:
        raise typer.BadParameter("the median gives up secure aggregation; ask for it with --robust")
    if robust and strategy not in (ROBUST, Settings.strategy):
        raise typer.BadParameter("--robust is a strategy of its own; leave --strategy out")
    settings = Settings(
        rounds or PRIVATE_ROUNDS,
        per_round,
        ROBUST if robust else strategy,
        secure=not robust,
        epsilon=epsilon,
        delta=delta,
    )
    StrategyAdapter(settings)  # refuses a strategy that cannot work with them
    with ServerFolder.create(folder, host, port, settings, Checkpoint.load(model)) as server:
        bind = "" if is_loopback(server.host) else " --bind 0.0.0.0"
        console.out.print(
            f"Made {folder}, for {server.address}, with {server.settings.privacy}.\n"
            f"Next: visionair server run{_dir_option(folder)}{bind}\n"
            f"Then, for each device: visionair server invite{_dir_option(folder)}"
        )


@app.command(cls=shared.FileListCommand)
@shared.with_sheet_options
def run(
    options: "ReadOptions",
    folder: Folder = _FOLDER,
    bind: Annotated[
        str, typer.Option(help="The address to listen on; 0.0.0.0 lets other machines in.")
    ] = _LOOPBACK,
    every: Annotated[
        timedelta, duration("Between rounds; 0 runs them back to back.", bare_minutes=True)
    ] = default_duration("24h"),
    min_devices: Annotated[
        int | None, typer.Option(help="The fewest for a round. Default: 3.")
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="End training after this many rounds in all.")
    ] = None,
    deadline: Annotated[
        timedelta, duration("For a device to answer a message. It gets at least 8s.")
    ] = default_duration("60s"),
    heartbeat: Annotated[
        timedelta, duration("A device is offline after two are missed.")
    ] = default_duration("30s"),
    dashboard_port: Annotated[
        int, typer.Option(min=0, max=65535, help="On loopback; 0 takes any free port.")
    ] = pages.DASHBOARD_PORT,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="From `dataset features`: judges each new checkpoint."),
    ] = None,
    readings: Annotated[
        list[Path] | None,
        _bulletin("Station and weather files, read again when they change.", metavar="FILE..."),
    ] = None,
    bulletin_days: Annotated[float, _bulletin("How far back it goes.", min=0.1, max=400)] = 7,
    fetch_readings: Annotated[
        bool, _bulletin("Ask OpenAQ hourly, with your key in OPENAQ_API_KEY.", "--fetch-readings")
    ] = False,
    fetch_weather: Annotated[bool, _bulletin("Ask Open-Meteo hourly.", "--fetch-weather")] = False,
    lat: Annotated[float | None, _bulletin("The city's centre, for what is fetched.")] = None,
    lon: Annotated[float | None, _bulletin("The same.")] = None,
    radius_km: Annotated[float, _bulletin("Around the centre.", min=0.1, max=90)] = 15,
    station_lat: shared.StationLat = None,
    station_lon: shared.StationLon = None,
    stations: shared.Stations = None,
    app_url: Annotated[str | None, _phones("Where the phone app is hosted.", metavar="URL")] = None,
    public_url: Annotated[
        str | None, _phones("Where phones reach this server, by HTTPS.", metavar="URL")
    ] = None,
    phone_port: Annotated[
        int, _phones("Plain HTTP on loopback, for your reverse proxy.", min=1, max=65535)
    ] = 8444,
    certificate: Annotated[
        Path | None, _phones("Serve that port on --bind with TLS, and no proxy.", metavar="PEM")
    ] = None,
    key_file: Annotated[Path | None, _phones("Its private key.", "--key", metavar="PEM")] = None,
) -> None:
    """Serve the devices and run the rounds, until stopped."""
    every_s, deadline_s, heartbeat_s = (one.total_seconds() for one in (every, deadline, heartbeat))
    if not (1 <= heartbeat_s <= MAX_HEARTBEAT_S and 1 <= deadline_s <= 3600):
        raise typer.BadParameter("--heartbeat is from 1s to 60s, and --deadline from 1s to 1h")
    centre = place(lat, lon)
    if (fetch_readings or fetch_weather) != bool(centre):
        raise typer.BadParameter("--fetch-readings and --fetch-weather go with --lat and --lon")
    if any((app_url, public_url, certificate, key_file)) and not (app_url and public_url):
        raise typer.BadParameter("phones need both --app-url and --public-url")
    key = shared.openaq_key() if fetch_readings else None

    from visionair_server.bulletin.bulletin_publisher import BulletinInputs
    from visionair_server.deployment.phone_port import PhonePort
    from visionair_server.deployment.schedule import Timetable
    from visionair_server.deployment.serving import ServeOptions, serve

    with _opened(folder) as server:
        if is_loopback(bind) and not is_loopback(server.host):
            console.warn(f"other machines cannot reach {server.address} without --bind 0.0.0.0")
    options = replace(options, lat=station_lat, lon=station_lon, stations=stations)
    files = tuple(readings or ())
    sources = BulletinInputs(files, options, bulletin_days, centre, radius_km, fetch_weather, key)
    timetable, phones = Timetable(every_s, deadline_s, min_devices, rounds), None
    if app_url and public_url:
        phones = PhonePort(app_url, public_url, phone_port, certificate, key_file)
    command = shlex.join(["visionair", *sys.argv[1:]])
    service = ServeOptions(bind, timetable, heartbeat_s, validation, sources, phones, command)
    try:
        with pages.dashboard_beside(folder, dashboard_port) as link:
            log_line(f"Dashboard: {link}")
            serve(folder, service, log_line)
    except KeyboardInterrupt:
        console.say("Stopped. The same command carries on from here.")


@app.command()
def invite(
    name: Annotated[
        str | None, typer.Argument(help="What to call the device. Default: device-1, device-2...")
    ] = None,
    folder: Folder = _FOLDER,
    expires: Annotated[timedelta, duration("How long it can wait to be used.")] = default_duration(
        "3d"
    ),
    phones: Annotated[
        int | None, typer.Option(help="Make a link and a QR code that so many phones can use.")
    ] = None,
    qr: Annotated[
        Path | None, typer.Option(metavar="PNG", help="With --phones: also save the QR code.")
    ] = None,
) -> None:
    """Print an invitation that one device can use once, or one link for many phones."""
    import segno

    if qr and (phones is None or qr.exists() or not qr.parent.is_dir()):
        raise typer.BadParameter("--qr goes with --phones, and names a new file in some folder")
    hours, until = expires / timedelta(hours=1), _clock(time.time() + expires.total_seconds())
    with _opened(folder) as server:
        name, invitation = server.invite(name, hours, phones)
    if phones is None:
        console.say(f"For {name}, once, until {until}. On the device: visionair join INVITATION")
    else:
        segno.make_qr(invitation).terminal(sys.stderr, compact=True, border=2)
        console.say(f"For {phones} phones, until {until}. `server revoke {name}` withdraws it.")
    console.out.print(invitation)
    if qr:
        segno.make_qr(invitation).save(str(qr), kind="png", scale=10)


@app.command()
def revoke(
    name: Annotated[str, typer.Argument(help="A name from `server status`.")],
    folder: Folder = _FOLDER,
) -> None:
    """Shut a device out, or withdraw an invitation."""
    with _opened(folder) as server:
        server.revoke(name)
    console.out.print(f"Revoked {name}.")


@app.command()
def allow_open(
    name: Annotated[str, typer.Argument(help="A device or an invitation, from `server status`.")],
    folder: Folder = _FOLDER,
    off: Annotated[bool, typer.Option("--off", help="Make it a private device again.")] = False,
) -> None:
    """Let a device that you trust be an open camera, which counts in full in every round."""
    with _opened(folder) as server:
        server.roster.allow_open(name, is_allowed=not off)
    allowed = "may be an open camera, once its owner runs `visionair join --open-camera`"
    console.out.print(f"{name} {'takes part only privately' if off else allowed}.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new ZIP file.")], folder: Folder = _FOLDER
) -> None:
    """Write the server's whole state to one file. It may be running."""
    from visionair_server.deployment.backup import back_up

    back_up(folder, file)
    console.out.print(f"Wrote {file}. It holds the server's private key, so keep it private.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="From `server backup`.")],
    folder: Folder = _FOLDER,
    last_round: Annotated[
        int | None, typer.Option(min=0, help="For a server with --epsilon: the last that it ran.")
    ] = None,
) -> None:
    """Make a server's folder from a backup."""
    from visionair_server.deployment.backup import restore as restore_folder

    restore_folder(file, folder, last_round)
    console.out.print(
        f"Restored {folder}. The backup's open query and open invitations are withdrawn.\n"
        "Revoke again any device that was revoked since, and invite again any that joined since.\n"
        f"Next: visionair server run{_dir_option(folder)}, with the options that it had"
    )


@app.command()
def rollback(
    to_round: Annotated[
        int, typer.Argument(metavar="ROUND", help="A round from `server status`; 0 is the start.")
    ],
    folder: Folder = _FOLDER,
) -> None:
    """Publish an earlier checkpoint again, and go on training from it."""
    with _opened(folder) as server:
        server.roll_back(to_round)
        console.out.print(f"Published round {to_round}'s checkpoint ({server.checkpoint().id}).")


@app.command()
def status(
    folder: Folder = _FOLDER,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the published model there.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For a program to read.")] = False,
) -> None:
    """Show the devices, the latest rounds, the published checkpoint, the bulletin and privacy."""
    with _opened(folder) as server:
        if save and save.exists():
            raise InputError(f"{save}: already exists; choose another --save")
        if save:
            server.checkpoint().save(save)
        now, members = server.status(), server.members()
        records = server.store.records(first=now.rounds - 9)
    if now.warning:
        console.warn(now.warning)
    if as_json:
        lists = {"devices": members, "latest_rounds": records}
        print(json.dumps(asdict(now) | lists, default=asdict))
        return
    say = console.out.print
    is_ahead = now.next_round_at and now.next_round_at > time.time()
    when = f", at {_clock(now.next_round_at)}" if is_ahead else ""
    spent = f", ε = {now.epsilon_spent:.2f} of {now.epsilon_budget:g}" if now.epsilon_budget else ""
    say(f"{now.address}: {now.activity}{when}.")
    say(f"Privacy: {now.privacy}{spent}.")
    say(f"Published: round {now.published_round} ({now.published_id}).")
    if now.bulletin:
        say(f"Bulletin: {now.bulletin}.")
    say(f"Devices: {now.enrolled} enrolled, {now.online} online, {now.ready} ready.")
    for member in members:
        say(f"  {member.name}: {_described(member)}")
    say("\n".join(now.outlook.in_words))
    for record in records:
        say(f"{_clock(record.finished_at)}  {record.in_words()}")


def _described(member: "Member") -> str:
    words: list[str] = ["ready" if member.ready else "online" if member.online else member.standing]
    if member.kind != "always on":
        words.append(member.kind)
    elif member.may_be_open:
        words.append("may be an open camera")
    if member.last_seen_at:
        words.append(f"last seen {_clock(member.last_seen_at)}")
    if member.phones:
        words.append(f"used by {member.phones_joined} of {member.phones} phones")
    return ", ".join(words)


def _clock(unix_s: float | None) -> str:
    return f"{datetime.fromtimestamp(unix_s or 0).astimezone():%Y-%m-%d %H:%M}"
