"""Which readings `visionair dashboard` maps."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd

    from visionair_server.dashboard.city import CitySource

CityReadings = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="Stations for the city map, as `dataset read` prints them. "
        "Default: the server's, or without a server the rendered city's.",
    ),
]


def dashboard_city(readings: list[Path] | None, server: Path | None) -> "CitySource | None":
    from visionair_server.dashboard.city import CitySource

    if readings:
        for path in readings:
            path.stat()  # A mistyped name is refused now, not when the tab is opened.
        return CitySource.of_files(readings)
    return None if server else CitySource(_rendered_readings, synthetic=True)


def _rendered_readings() -> "pd.DataFrame":
    from visionair_sim.world.readings import station_readings

    return station_readings()
