"""The dashboard as a FastAPI app."""

import sqlite3
from pathlib import Path

from fastapi import FastAPI, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)

from visionair_model.errors import InputError
from visionair_server.dashboard import federation, run_routes
from visionair_server.dashboard.city import CitySource, city_tab
from visionair_server.dashboard.metrics import RunMetrics, ServerMetrics
from visionair_server.dashboard.run_follower import Runs
from visionair_web.access import Access
from visionair_web.site import Tab, new_site

_STATIC = Path(__file__).with_name("static")
_FALLING_CURVE = "M4 4v16h16M8 6c1 7 4 9 12 10"
_HUB = "M9 12a3 3 0 106 0 3 3 0 10-6 0M12 9V5M9.5 14L6 17M14.5 14l3.5 3M10 3h4M3 17l3 3M21 17l-3 3"


def dashboard(
    runs_folder: Path, server_folder: Path | None, access: Access, city: CitySource | None = None
) -> FastAPI:
    """Shows the simulations under `runs_folder`, and the federation in `server_folder` if any."""
    server = federation.WatchedServer(server_folder) if server_folder else None
    runs = Runs(runs_folder, live=server.run if server else None)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(RunMetrics(runs))

    tabs = [Tab("runs", "Runs", _STATIC / "runs.js", run_routes.routes(runs), _FALLING_CURVE)]
    if server:
        registry.register(ServerMetrics(server))
        routes = federation.routes(server)
        script = _STATIC / "federation.js"
        tabs.insert(0, Tab("federation", "Federation", script, routes, _HUB, server.is_there))
    tabs.append(city_tab(city, server))
    statuses = {InputError: 422, sqlite3.DatabaseError: 503}
    app = new_site("dashboard", tabs, access, statuses=statuses)

    @app.get("/metrics", tags=["Monitoring"], response_class=Response)
    def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app
