"""The dashboard as a FastAPI app."""

import sqlite3
from pathlib import Path

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from visionair_model.errors import InputError
from visionair_server.dashboard import city, federation, run_routes
from visionair_server.dashboard.metrics import DashboardMetrics
from visionair_server.dashboard.run_follower import Runs
from visionair_web.access import Access
from visionair_web.site import Tab, new_site

_STATIC = Path(__file__).with_name("static")
# These are the tabs' icons, as SVG paths.
_CURVE = "M4 4v16h16M8 6c1 7 4 9 12 10"
_HUB = "M9 12a3 3 0 106 0 3 3 0 10-6 0M12 9V5M9.5 14L6 17M14.5 14l3.5 3M10 3h4M3 17l3 3M21 17l-3 3"
_MAP = "M3 6l6-2 6 2 6-2v14l-6 2-6-2-6 2zM9 4v14M15 6v14"


def dashboard(
    runs_folder: Path, server_folder: Path | None, access: Access, readings: city.CitySource = ()
) -> FastAPI:
    """Return a site that shows the simulations under `runs_folder`, a federation and a city map."""
    server = federation.WatchedServer(server_folder) if server_folder else None
    runs = Runs(runs_folder, live=server.run if server else None)
    watched_city, collector = city.WatchedCity(readings, server), DashboardMetrics(runs, server)
    tabs = [
        Tab("runs", "Runs", _STATIC / "runs.js", run_routes.routes(runs), _CURVE),
        Tab("city", "City map", _STATIC / "city.js", city.routes(watched_city), _MAP),
    ]
    if server:
        script, routes = _STATIC / "federation.js", federation.routes(server)
        tabs.insert(0, Tab("federation", "Federation", script, routes, _HUB, server.exists))
    statuses = {InputError: 422, sqlite3.DatabaseError: 503}
    app = new_site("dashboard", tabs, access, statuses=statuses)

    @app.get("/metrics", tags=["Monitoring"], response_class=Response)
    def metrics() -> Response:
        """Get the metrics in Prometheus's text format."""
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)

    return app
