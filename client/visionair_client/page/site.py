"""The device's page as a FastAPI app."""

from collections.abc import Mapping
from pathlib import Path

from fastapi import APIRouter, FastAPI

from visionair_client.page.routes import STATUSES, device_routes
from visionair_client.page.upload import MAX_UPLOAD_BYTES
from visionair_web.access import Access
from visionair_web.site import Tab, new_site

_STATIC = Path(__file__).with_name("static")
_ICONS = {
    "Estimate": "M3 8h4l2-3h6l2 3h4v11H3zM8.5 13a3.5 3.5 0 107 0 3.5 3.5 0 10-7 0",
    "History": "M4 4v16h16M8 15l4-5 3 3 5-7",
    "Privacy": "M12 3l8 3v6c0 4-3 7-8 9-5-2-8-5-8-9V6zM9 12l2 2 4-4",
}


def device_tabs(routes: Mapping[str, APIRouter]) -> list[Tab]:
    return [
        Tab(title.lower(), title, _STATIC / f"{title.lower()}.js", routes[title], icon)
        for title, icon in _ICONS.items()
    ]


def device_page(home: Path, access: Access, scale: str = "us") -> FastAPI:
    tabs = device_tabs(device_routes(home, over_network=access.tls is not None, scale=scale))
    return new_site("device", tabs, access, statuses=STATUSES, max_body_bytes=MAX_UPLOAD_BYTES)
