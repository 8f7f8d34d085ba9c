"""`visionair phone`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from visionair.cli import console, pages
from visionair_web.access import Access

PHONE_PORT = 8763


def phone(
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Only build it, for a web host.")
    ] = None,
    port: pages.Port = PHONE_PORT,
    open_browser: pages.Open = True,
) -> None:
    """Build the phone app, and serve it on this computer. It needs Node.js and uv."""
    from starlette.staticfiles import StaticFiles

    from visionair_phone.build import build

    if out:
        version = build(out, console.say)
        console.out.print(f"Built {version} in {out}. Put its files on any web host with HTTPS.")
        return
    with TemporaryDirectory() as folder:
        build(Path(folder), console.say)
        site = StaticFiles(directory=folder, html=True)
        pages.serve(site, Access(port=port), open_browser, qr_code=False)
