"""A FastAPI app with the shared shell: tabs, static files, API docs and a health route."""

import mimetypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Literal

from fastapi import APIRouter, FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from visionair_web.access import Access
from visionair_web.api import new_api
from visionair_web.guard import Guard

_HERE = Path(__file__).parent

# The Windows registry often calls these text/plain, which browsers refuse to run as modules.
mimetypes.add_type("text/javascript", ".js")


@dataclass(frozen=True)
class Tab:
    """One entry of the menu, at `#/SLUG`."""

    slug: str
    title: str
    script: Path
    """A module that exports `show(main, {parts, signal})`; see `static/shell.js`.

    Its folder is served, and the style sheets in that folder are linked.
    """
    router: APIRouter
    """Its routes are served under /api."""
    icon: str = "M4 4h16v16H4z"
    """An SVG path on a grid of 24, drawn as a line."""
    is_shown: Callable[[], bool] = lambda: True
    """It is called each time that the page is loaded."""


class Liveness(BaseModel):
    status: Literal["ok"] = "ok"


def new_site(
    name: str,
    tabs: Sequence[Tab],
    access: Access,
    *,
    statuses: Mapping[type[Exception], int],
    max_body_bytes: int = 100_000,
) -> FastAPI:
    """Return a guarded site. `statuses` gives the exceptions whose message is for the user."""
    app = new_api(name, {tab.title: tab.router for tab in tabs}, statuses)
    if access.tls:  # Compression is worth its time only across a network.
        app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(Guard, access=access, max_body_bytes=max_body_bytes)

    libraries = {
        plotly_folder(): "static/plotly",
        Path(str(files("fastapi_swagger") / "resources")): "static/swagger",
    }
    for folder, url in (static_folders(tabs) | libraries).items():
        app.mount(f"/{url}", StaticFiles(directory=folder))

    @app.get("/", include_in_schema=False)
    def front() -> HTMLResponse:
        return HTMLResponse(front_page(name, tabs))

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        return HTMLResponse((_HERE / "docs.html").read_bytes())

    @app.get("/health", tags=["Monitoring"])
    async def health() -> Liveness:
        """Answer while the process serves requests."""
        return Liveness()

    return app


def plotly_folder() -> Path:
    """Return the folder of plotly.js, which the light install carries without the package."""
    carried = _HERE / "plotly"
    return carried if carried.is_dir() else Path(str(files("plotly") / "package_data"))


def static_folders(tabs: Sequence[Tab]) -> dict[Path, str]:
    """Return each folder's URL. It is relative, so that pages work in any folder of a host."""
    folders = dict.fromkeys(tab.script.parent for tab in tabs)
    numbered = {folder: f"static/tabs{number}" for number, folder in enumerate(folders)}
    return {_HERE / "static": "static/web"} | numbered


def front_page(
    name: str,
    tabs: Sequence[Tab],
    head: str = '<script type="module" src="static/web/shell.js"></script>',
    corner: str = '<a class="api" href="/docs">API</a>',
) -> str:
    """Return the page that holds the tabs. `head` and `corner` are HTML."""
    urls = static_folders(tabs)
    links = (
        f'<a href="#/{tab.slug}" data-script="{urls[tab.script.parent]}/{tab.script.name}">'
        f'<svg viewBox="0 0 24 24" aria-hidden="true"><path d="{tab.icon}"/></svg>'
        f"{escape(tab.title)}</a>"
        for tab in tabs
        if tab.is_shown()
    )
    sheets = (
        f'<link rel="stylesheet" href="{url}/{sheet.name}">'
        for folder, url in urls.items()
        for sheet in sorted(folder.glob("*.css"))
    )
    shell = Template((_HERE / "shell.html").read_text("utf-8"))
    return shell.substitute(
        name=escape(name), links="".join(links), sheets="".join(sheets), head=head, corner=corner
    )
