"""`visionair app` and `dashboard`."""

import os
import secrets
import socket
import ssl
import sys
import time
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from visionair.cli import console
from visionair.cli.device.opening import open_device
from visionair.cli.options import AqiScale, Scale
from visionair_model.errors import InputError
from visionair_web.access import Access, Tls, is_loopback

if TYPE_CHECKING:
    import pandas as pd
    from starlette.types import ASGIApp

APP_PORT = 8760
DASHBOARD_PORT = 8761
SERVER_FOLDER = Path("visionair-server")
_RUNS = Path("runs")
_SHORTEST_TOKEN = 20
_BROWSER_STARTS_WITHIN_S = 60

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
Open = Annotated[
    bool, typer.Option("--open/--no-open", help="Open a browser, when run from a terminal.")
]
Certificate = Annotated[
    Path | None, typer.Option(metavar="PEM", help="For TLS. Default: one that VisionAir makes.")
]
Key = Annotated[Path | None, typer.Option(metavar="PEM", help="The certificate's private key.")]


def app(
    lan: Annotated[
        bool, typer.Option("--lan", help="Let your phone reach the page, with TLS.")
    ] = False,
    host: Annotated[
        str | None, typer.Option(help="Default: loopback, or with --lan the home network's.")
    ] = None,
    port: Port = APP_PORT,
    certificate: Certificate = None,
    key: Key = None,
    open_browser: Open = True,
    scale: Scale = AqiScale.US,
) -> None:
    """Serve this device's page: estimates, each view's history, and what has left the device."""
    from visionair_client.page.place import saved_place
    from visionair_client.page.site import device_page
    from visionair_data.home import device_home
    from visionair_web.lan import lan_address

    saved_place(device_home())  # A later release's file is refused before the page replaces it.
    open_device().close()  # A migration belongs here, and not in the first request.
    if (host := host or (lan_address() if lan else "127.0.0.1")) is None:
        raise InputError("this computer is on no home network; join one, or give --host")
    access = _access(host, port, certificate, key, with_tls=lan)
    serve(device_page(device_home(), access, scale.value), access, open_browser, qr_code=lan)


def dashboard(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]",
            help="A run, a folder of runs, or a server's folder. "
            "Default: where `simulate` and `server init` put theirs.",
        ),
    ] = None,
    readings: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Stations for the city map, as `dataset read` prints them. "
            "Default: the server's, or without a server the rendered city's.",
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="Any address but loopback gets TLS.")] = "127.0.0.1",
    port: Port = DASHBOARD_PORT,
    certificate: Certificate = None,
    key: Key = None,
    open_browser: Open = True,
) -> None:
    """Serve the dashboard of simulation runs and a live federation."""
    from visionair_server.dashboard.site import dashboard as dashboard_app
    from visionair_server.deployment.folder import ServerFolder

    if folder and not folder.is_dir():
        raise InputError(f"{folder}: not a folder; name a run, a folder of runs or a server's")
    usual = Path(os.environ.get("VISIONAIR_SERVER") or SERVER_FOLDER)
    candidates = [folder, *sorted(folder.glob("*/"))] if folder else [usual]
    server = next(
        (one for one in candidates if os.access(one, os.X_OK) and ServerFolder.is_at(one)), None
    )
    runs = folder if folder and folder != server else _RUNS
    access = _access(host, port, certificate, key, with_tls=False)
    awaited = folder / SERVER_FOLDER if folder else usual  # where `server init` would make one
    for path in readings or ():
        path.stat()  # A mistyped name is refused now, not when the tab is opened.
    site = dashboard_app(runs, server or awaited, access, readings or _rendered_readings)
    serve(site, access, open_browser, qr_code=False)


def _rendered_readings() -> "pd.DataFrame":
    from visionair_sim.world.readings import station_readings

    return station_readings()


@contextmanager
def dashboard_beside(server_folder: Path, port: int) -> Iterator[str]:
    """Serve a server's dashboard on loopback while the block runs, and yield its link."""
    from visionair_server.dashboard.site import dashboard as dashboard_app
    from visionair_web.serving import serving

    access = Access(token=_token())
    site = dashboard_app(_RUNS, server_folder, access)
    with ExitStack() as stack:
        try:
            link = stack.enter_context(serving(site, replace(access, port=port)))
        except OSError as error:  # A busy port is no reason to stop a federation.
            console.warn(f"the dashboard takes a free port instead: {error}")
            link = stack.enter_context(serving(site, access))
        yield link


def serve(site: "ASGIApp", access: Access, open_browser: bool, *, qr_code: bool) -> None:
    import segno

    from visionair_web.serving import serving

    with suppress(KeyboardInterrupt), serving(site, access) as link:
        print(link, flush=True)
        if qr_code:
            console.say("Scan this with a phone on the same network:")
            segno.make_qr(link).terminal(sys.stderr, compact=True, border=2)
        if access.token:
            console.say("Anyone who has this link can use the page, so keep it to yourself.")
        console.say("Press Ctrl-C to stop.")
        if open_browser and sys.stdout.isatty() and not access.tls and has_a_screen():
            with suppress(OSError), leading_to(link) as file:
                webbrowser.open(file.as_uri())
                time.sleep(_BROWSER_STARTS_WITHIN_S)
        while True:
            time.sleep(3600)


@contextmanager
def leading_to(link: str) -> Iterator[Path]:
    """Yield a private file that opens `link`, since every account can read a browser's arguments.

    It is in the home folder and not hidden, or a browser that is installed as a snap is denied it.
    """
    with TemporaryDirectory(prefix="visionair-opening-", dir=Path.home()) as folder:
        file = Path(folder) / "VisionAir.html"
        file.write_text(f'<meta http-equiv="refresh" content="0; url={escape(link)}">')
        yield file


def has_a_screen() -> bool:
    """Return False where Python would start a text browser in this terminal."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())


def _token() -> str:
    token = os.environ.get("VISIONAIR_TOKEN") or secrets.token_urlsafe(18)
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise InputError(f"VISIONAIR_TOKEN: use {_SHORTEST_TOKEN} or more ASCII characters")
    return token


def _access(
    host: str, port: int, certificate: Path | None, key: Path | None, *, with_tls: bool
) -> Access:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes

    if (certificate is None) != (key is None):
        raise typer.BadParameter("give both --certificate and --key, or neither")
    token = _token()
    if is_loopback(host) and not with_tls and not certificate:
        return Access(host, port, token)
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    own = certificate is None
    if not (certificate and key):
        certificate, key = _own_certificate(name)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
        loaded = x509.load_pem_x509_certificate(certificate.read_bytes())
        named = loaded.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (OSError, ValueError, x509.ExtensionNotFound):
        raise InputError(
            f"{certificate}, {key}: not a PEM certificate for a host name or address, and its key; "
            "check both"
        ) from None
    if own:
        console.say(
            "Browsers warn once about this computer's own certificate. Its SHA-256 fingerprint:\n"
            + loaded.fingerprint(hashes.SHA256()).hex(":").upper()
        )
    names = frozenset(map(str.lower, [name, *named.get_values_for_type(x509.DNSName)]))
    return Access(host, port, token, Tls(certificate, key, names))


def _own_certificate(name: str) -> tuple[Path, Path]:
    """Return a certificate and key for a host. They are kept, so that a phone asks only once."""
    from visionair_data.home import device_home
    from visionair_server.deployment import certificates

    device_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = device_home() / "certificates" / quote(name, safe="")
    if not (folder / certificates.CERTIFICATE_FILE).exists():
        certificates.create_certificates(folder, name)
    return folder / certificates.CERTIFICATE_FILE, folder / certificates.KEY_FILE
