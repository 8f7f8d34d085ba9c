"""The device's API, which is the same on a computer and on a phone."""

import sqlite3
from pathlib import Path

from fastapi import APIRouter

from visionair_client.page import estimating, history_routes, privacy
from visionair_model.errors import InputError

STATUSES: dict[type[Exception], int] = {InputError: 422, sqlite3.DatabaseError: 503, OSError: 503}


def device_routes(
    home: Path, *, over_network: bool = False, on_phone: bool = False, scale: str = "us"
) -> dict[str, APIRouter]:
    """Return each tab's routes, by its title."""
    return {
        "Estimate": estimating.routes(home, over_network, on_phone, scale),
        "History": history_routes.routes(home),
        "Privacy": privacy.routes(home),
    }
