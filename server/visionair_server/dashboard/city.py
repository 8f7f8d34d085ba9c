"""The City map tab's routes, and the readings that it watches."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import pandas as pd
from fastapi import APIRouter, HTTPException, Query

from visionair_city.results import Pattern
from visionair_data.readings.reader import read_readings
from visionair_model.errors import InputError
from visionair_model.storage.files import change_stamps
from visionair_server.dashboard.city_schema import CityHour, CityOverview, CityPlace
from visionair_server.dashboard.federation import WatchedServer
from visionair_server.deployment.folder import READINGS_FILE

if TYPE_CHECKING:
    from visionair_server.dashboard.city_maps import CityMaps

CitySource = Sequence[Path] | Callable[[], pd.DataFrame]
"""Files of readings, or a function that renders synthetic ones."""


class WatchedCity:
    """The readings to map. A server's are used unless files were given."""

    def __init__(self, source: CitySource, server: WatchedServer | None) -> None:
        self._source, self._server = source, server
        self._lock = threading.Lock()
        self._stamps: object = None
        self._maps: CityMaps | None = None

    def maps(self) -> "CityMaps | None":
        """Return the maps, made anew if a file has changed, or None while a file is missing."""
        source = self._source
        if (callable(source) or not source) and self._server and self._server.exists():
            source = [self._server.folder / READINGS_FILE]
        with self._lock:
            stamps = [] if callable(source) else change_stamps(source)
            if not (source and all(stamps)):
                return None
            if stamps != self._stamps:
                self._maps, self._stamps = _maps_of(source), stamps
            return self._maps

    def covering(self, hour: int = 0) -> "CityMaps":
        if not (maps := self.maps()):
            raise HTTPException(404, "There are no station readings yet.")
        if not 0 <= hour <= maps.overview.last_hour:
            raise HTTPException(404, "The readings do not cover that hour.")
        return maps


def _maps_of(source: CitySource) -> "CityMaps":
    from visionair_server.dashboard.city_maps import CityMaps  # This is slow to import.

    if callable(source):
        return CityMaps(source(), synthetic=True)
    try:
        return CityMaps(read_readings(source).table, synthetic=False)
    except InputError as error:
        hint = " (an option of `visionair dataset read`: give the dashboard what that prints)"
        raise InputError(f"{error}{hint if ' --' in str(error) else ''}") from None


def routes(city: WatchedCity) -> APIRouter:
    router = APIRouter(prefix="/city")
    # Requests take turns, so that many viewers wait for one result and share it. Patterns are
    # slow, and have their own lock so that they do not hold up the slider.
    mapping, factorising = threading.Lock(), threading.Lock()

    @router.get("")
    def overview() -> CityOverview | None:
        """Get the grid, the hours that can be mapped and the best new sites, or null for no map."""
        return maps.overview if (maps := city.maps()) else None

    @router.get("/hours/{hour}")
    def one_hour(hour: int) -> CityHour:
        """Get every cell and station. Hours count from the overview's `start`."""
        with mapping:
            return city.covering(hour).hour(hour)

    @router.get("/hours/{hour}/place")
    def one_place(
        hour: int,
        lat: Annotated[float, Query(ge=-90, le=90)],
        lon: Annotated[float, Query(ge=-180, le=180)],
    ) -> CityPlace:
        """Get what `visionair city estimate` gives for this exact point."""
        with mapping:
            return city.covering(hour).place(hour, lat, lon)

    @router.get("/patterns")
    def patterns() -> list[Pattern]:
        """Get the recurring patterns behind the readings, with the largest first."""
        with factorising:
            return city.covering().analysis.patterns

    @router.get("/patterns/cautions")
    def pattern_cautions() -> list[str]:
        """Get the warnings of `visionair city patterns`, which take longer than the patterns."""
        with factorising:
            return city.covering().pattern_cautions

    return router
