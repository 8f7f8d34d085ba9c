"""The monitor's page and API, as a FastAPI app. No route changes anything."""

import sqlite3
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST

import visionair_web
from visionair_client.monitor.outputs.metrics import metrics_text
from visionair_client.monitor.page.content import PageContent, StartingError
from visionair_client.monitor.report import Report
from visionair_client.monitor.series import Period
from visionair_model.errors import InputError
from visionair_web.access import Access
from visionair_web.api import new_api
from visionair_web.guard import Guard
from visionair_web.site import plotly_folder

FRONT_PAGE = Path(__file__).with_name("index.html")
_CSV_BYTES_IN_MEMORY = 5_000_000
_UNREADABLE = "The monitor's history cannot be read. Its owner will find the cause in its log."


def static_folders() -> dict[str, Path]:
    """Return the folders of scripts and styles, by their addresses relative to the page."""
    return {
        "static/monitor": Path(__file__).with_name("static"),
        "static/web": Path(visionair_web.__file__).with_name("static"),
        "static/plotly": plotly_folder(),
    }


def monitor_page(content: PageContent, access: Access, warn: Callable[[str], None]) -> FastAPI:
    app = new_api("monitor", routers={}, statuses={})
    if access.public:
        app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(Guard, access=access, max_body_bytes=0)
    for path, folder in static_folders().items():
        app.mount(f"/{path}", StaticFiles(directory=folder))

    @app.exception_handler(InputError)
    @app.exception_handler(sqlite3.DatabaseError)
    def unavailable(request: Request, error: Exception) -> JSONResponse:
        detail = str(error)
        if not isinstance(error, StartingError):  # Its own words could name a file.
            warn(detail)
            detail = _UNREADABLE
        return JSONResponse({"detail": detail}, 503, {"Retry-After": "2"})

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    def front() -> FileResponse:
        return FileResponse(FRONT_PAGE)

    @app.get("/page.json", include_in_schema=False)
    def page() -> Response:
        return Response(content.document(), media_type="application/json")

    @app.get("/picture.jpg", include_in_schema=False)
    def picture() -> Response:
        if (jpeg := content.monitor.picture) is None:
            raise HTTPException(404, "This monitor shows no picture.")
        return Response(jpeg, media_type="image/jpeg")

    @app.get("/api/now")
    def now() -> Report:
        """The air now, or why it is not known."""
        return content.report

    @app.get("/estimates.csv", response_class=StreamingResponse)
    def estimates(
        first: Annotated[date | None, Query(alias="from")] = None,
        last: Annotated[date | None, Query(alias="to")] = None,
        by: Period = "hour",
    ) -> StreamingResponse:
        """The history, from one local date to another, both included."""
        if first and last and first > last:
            raise HTTPException(422, "from: it is later than to")
        # It is written whole before it is sent, so that a failure cannot pass for a short table.
        file = SpooledTemporaryFile(_CSV_BYTES_IN_MEMORY, "w+", newline="")  # noqa: SIM115
        content.write_csv(file, by, first or date.min, last or date.max)
        return StreamingResponse(_chunks(file), media_type="text/csv")

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(metrics_text(content.report), media_type=CONTENT_TYPE_LATEST)

    return app


def _chunks(file: IO[str]) -> Iterator[str]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(1 << 16), "")
